"""Louvain communities: move vertices while modularity rises, merge each community, and repeat."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

import clcuda.api as cu
from clcuda.cudax.graph import progress
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import Placed, fetch, filled, place, scratch
from clcuda.cudax.graph.kernels.products import strengths

_BY_VERTICES = launch.Kernels("modularity", "louvain")
_BY_EDGES = launch.Kernels("modularity", "louvain_edges")
_WHOLE = 2.0**60
_GAIN_UNIT = 1e-12
# A small graph has nearly a batch for each vertex, which is the sequential algorithm.
_SMALL_GRAPH = 1 << 17
_BATCHES_IF_SMALL, _BATCHES_IF_LARGE = 256, 16
_MOST_PASSES, _REFINING_PASSES = 64, 2
# A level ends with the pass that adds less than this share of the level's gain.
_SETTLED_IF_SMALL, _SETTLED_IF_LARGE = 1e-3, 0.1


@dataclass
class _Level:
    rows: launch.Rows
    degrees: Array
    strengths: Array  # out and in, as shares of _WHOLE
    cut: float  # the share of the weight that lies between different vertices

    def modularity(self, resolution: float) -> float:
        shares = self.strengths / _WHOLE
        return 1 - self.cut - resolution * float((shares[:, 0] * shares[:, 1]).sum())


def louvain(
    graph: Graph,
    resolution: float,
    threshold: float,
    max_level: int | None,
    weighted: bool,
    seed: int,
) -> Array:
    """A number for each vertex's community."""
    level, total = _first_level(graph, weighted)
    if total == 0:
        return np.arange(len(graph), dtype=np.int32)
    random, modularity = np.random.default_rng(seed), level.modularity(resolution)
    steps: list[tuple[_Level, Array]] = []
    for _ in islice(count(), max_level):
        communities = _move(level, None, total, resolution, random)
        merged = _merge(level, communities, total)
        gain = merged.modularity(resolution) - modularity
        if gain <= 0 or len(merged.degrees) == len(level.degrees):
            break
        steps.append((level, communities))
        level, modularity = merged, modularity + gain
        if gain <= threshold:
            break
    # On the way back, vertices may leave communities that later merging made a poor fit.
    labels = steps.pop()[1] if steps else np.arange(len(graph), dtype=np.int32)
    for level, communities in reversed(steps):
        labels = _move(level, labels.take(communities), total, resolution, random)
    return labels


def _first_level(graph: Graph, weighted: bool) -> tuple[_Level, float]:
    """The graph without directions, and its total weight."""
    csr, loops = graph._csr, np.zeros(len(graph))
    if graph._loop_count:
        entries = np.flatnonzero(csr.rows() == csr.indices)
        loops[csr.indices[entries]] = csr.weights[entries] if weighted else 1  # type: ignore[index]
    out = strengths(graph, weighted)
    if graph.directed:
        both = np.stack([out, strengths(graph, weighted, transposed=True)], axis=1)
    else:
        both = np.stack([(out + loops) / 2] * 2, axis=1)
    total = float(both[:, 0].sum())
    if total and not 1e-300 < total < 1e300:
        raise ValueError("the weights are too large or too small for louvain; rescale them")
    plain = graph._variant(undirected=True) if weighted else launch.both_ways(graph, loops=True)
    shares = (both / (total or 1) * _WHOLE).astype(np.int64)
    cut = 1 - float(loops.sum()) / (total or 1)
    return _Level(launch.rows(plain, weighted=True), plain._csr.degrees(), shares, cut), total


def _move(
    level: _Level, start: Array | None, total: float, resolution: float, random: np.random.Generator
) -> Array:
    """Each vertex's community, numbered from zero, once moving gains little more."""
    n, entries = len(level.degrees), len(level.rows.indices)
    linked = np.flatnonzero(level.degrees).astype(np.int32)
    if not len(linked):
        return np.arange(n, dtype=np.int32)
    small = entries < _SMALL_GRAPH
    batch_count = min(_BATCHES_IF_SMALL if small else _BATCHES_IF_LARGE, len(linked))
    batches = np.zeros(n, np.uint8)
    batches[linked] = random.permutation(len(linked)) % batch_count
    order, starts = launch.grouped(batches[linked])
    order = linked[order]
    if start is None:
        communities, totals = place(np.arange(n, dtype=np.int32)), level.strengths.copy()
    else:
        communities, totals = place(start), np.zeros_like(level.strengths)
        for side in (0, 1):
            np.add.at(totals[:, side], start, level.strengths[:, side])
    standing = place(level.strengths), place(totals), communities, filled(n, True, np.bool_)
    rates, gained = (1 / total, resolution), 0.0
    if launch.on_host():
        run_pass = _pass_by_vertices(level, rates, batches, order, starts, standing)
    else:
        run_pass = _pass_by_edges(level, rates, order, starts, standing)
    for _ in range(_MOST_PASSES if start is None else _REFINING_PASSES):
        own = run_pass()
        progress.advance("passes")
        gained += (gain := int(own[0]) * _GAIN_UNIT)
        if gain <= gained * (_SETTLED_IF_SMALL if small else _SETTLED_IF_LARGE):
            break
    found = fetch(communities)
    used = np.zeros(n, np.int32)
    used[found] = 1
    numbers: Array = np.cumsum(used, dtype=np.int32) - 1
    return numbers.take(found)


def _pass_by_vertices(
    level: _Level,
    rates: tuple[float, float],
    batches: Array,
    order: Array,
    starts: Array,
    standing: tuple[Placed, ...],
) -> Callable[[], Array]:
    n, batch_count = len(level.degrees), len(starts) - 1
    schedule = batch_count, len(level.rows.indices) // batch_count, batches, order, starts
    moves = scratch(n, np.int32), scratch(n, np.int32), scratch(n, np.float64)
    blocks, tables = launch.tables(level.degrees)
    arguments = *level.rows, *rates, *schedule, *standing, *moves, *tables
    return lambda: _BY_VERTICES.rounds("move-vertices", blocks, *arguments)


def _pass_by_edges(
    level: _Level,
    rates: tuple[float, float],
    order: Array,
    starts: Array,
    standing: tuple[Placed, ...],
) -> Callable[[], Array]:
    n, entries, batch_count = len(level.degrees), len(level.rows.indices), len(starts) - 1
    edge_starts = place(launch.offsets_of(level.degrees[order]))
    schedule = batch_count, place(order), place(starts), edge_starts, _rows(edge_starts, entries)
    notes = [filled(n, 0, dtype) for dtype in (np.bool_, np.int64, np.int64)]
    tables = filled(entries, 0, np.uint32), filled(2 * entries, -1, np.int32)
    arguments = *level.rows, *rates, *schedule, *standing, *notes, *tables
    sums, largest = filled(2 * entries, 0, np.int64), entries // batch_count
    wide = 4 * batch_count if largest > launch.GPU_WORK_LIMIT else 0
    blocks = launch.grid(2 * largest)
    return lambda: _BY_EDGES.rounds("move-vertices", blocks, *arguments, sums, expected=wide)


def _rows(starts: Placed, count: int) -> Placed:
    rows = scratch(count, np.int32)
    _BY_EDGES.run("find-rows", count, count, len(starts) - 1, starts, rows)
    return rows


def _merge(level: _Level, communities: Array, total: float) -> _Level:
    members, starts = launch.grouped(communities)
    if launch.on_host():
        rows, degrees = _merge_rows(level, communities, members, starts)
    else:
        rows, degrees = _merge_edges(level.rows, communities, len(starts) - 1)
    sums = np.add.reduceat(level.strengths[members], starts[:-1])
    weight = rows.weights.sum() if launch.on_host() else cu.sum(rows.weights)
    return _Level(rows, degrees, sums, float(weight) / (2 * total))


def _merge_rows(
    level: _Level, communities: Array, members: Array, starts: Array
) -> tuple[launch.Rows, Array]:
    size = len(starts) - 1
    bounds = np.minimum(np.add.reduceat(level.degrees[members], starts[:-1], dtype=np.int64), size)
    room, degrees = launch.offsets_of(bounds), scratch(size, np.int64)
    spaced = [scratch(int(bounds.sum()), dtype) for dtype in (np.int32, np.float64)]
    blocks, tables = launch.tables(bounds)
    groups, outputs = (communities, members, starts), (room, degrees, *spaced)
    _BY_VERTICES.blocks("merge-rows", blocks, size, *level.rows, *groups, *outputs, *tables)
    entries = [scratch(int(degrees.sum()), dtype) for dtype in (np.int32, np.float64)]
    rows = launch.Rows(launch.offsets_of(degrees), entries[0], entries[1], True)
    _BY_VERTICES.run("close-gaps", size, size, room, *spaced, *rows[:3])
    return rows, degrees


def _merge_edges(rows: launch.Rows, communities: Array, size: int) -> tuple[launch.Rows, Array]:
    count = len(rows.indices)
    pairs, crosses = scratch(count, np.int64), scratch(count, np.bool_)
    ends = _rows(rows.offsets, count), rows.indices, place(communities)
    _BY_EDGES.run("pair-communities", count, count, *ends, size, pairs, crosses)
    pairs, weights = cu.compact(pairs, crosses), rows.weights
    if rows.weighted:
        pairs, weights = cu.sort_by_key(pairs, cu.compact(weights, crosses))
    else:
        pairs = cu.sort(pairs)
    count = len(pairs)
    places, is_first = scratch(count, np.int64), scratch(count, np.bool_)
    _BY_EDGES.run("mark-runs", count, count, pairs, places, is_first)
    firsts, lengths = cu.compact(places, is_first), filled(size, 0, np.int64)
    merged = [scratch(len(firsts), dtype) for dtype in (np.int32, np.float64)]
    runs = len(firsts), firsts, count, pairs, weights, rows.weighted
    _BY_EDGES.run("add-runs", len(firsts) * launch.WARP, *runs, size, lengths, *merged)
    degrees = fetch(lengths)
    return launch.Rows(place(launch.offsets_of(degrees)), merged[0], merged[1], True), degrees
