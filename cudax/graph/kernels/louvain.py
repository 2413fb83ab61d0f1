"""Louvain communities: move vertices while modularity rises, merge each community, and repeat."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

import clcuda.api as cu
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import Placed, fetch, filled, place, scratch
from clcuda.cudax.graph.kernels.products import strengths

_BY_VERTICES = launch.Kernels("modularity", "louvain")
_BY_EDGES = launch.Kernels("modularity", "louvain_edges")
_WHOLE = 2.0**60
# A small graph has nearly a batch for each vertex, which is the sequential algorithm.
_SMALL_GRAPH = 1 << 17
_BATCHES_IF_SMALL, _BATCHES_IF_LARGE = 256, 16
_MANY_VERTICES = 1 << 14  # chance deals so many evenly, and a shuffle is slow
_MOST_PASSES, REFINING_PASSES = 64, 2
# A level ends with the pass that adds less than this share of the level's gain.
_SETTLED_IF_SMALL, _SETTLED_IF_LARGE = 1e-3, 0.1


@dataclass
class Level:
    rows: launch.Rows
    degrees: Array
    strengths: Array  # out and in, as shares of _WHOLE
    cut: float  # the share of the weight that lies between different vertices

    @property
    def is_small(self) -> bool:
        return len(self.rows.indices) < _SMALL_GRAPH

    def modularity(self, resolution: float) -> float:
        shares = self.strengths / _WHOLE
        return 1 - self.cut - resolution * float((shares[:, 0] * shares[:, 1]).sum())


class Batches(NamedTuple):
    """The vertices that have edges, dealt at random into `size` batches."""

    size: int
    work: int
    numbers: Array
    order: Array
    starts: Array


def louvain(
    graph: Graph,
    resolution: float,
    threshold: float,
    max_level: int | None,
    weighted: bool,
    seed: int,
) -> Array:
    """A number for each vertex's community."""
    level, total = first_level(graph, weighted)
    if total == 0:
        return np.arange(len(graph), dtype=np.int32)
    random, modularity = np.random.default_rng(seed), level.modularity(resolution)
    steps: list[tuple[Level, Array]] = []
    for _ in islice(count(), max_level):
        communities = move(level, None, total, resolution, draw_batches(level, random))
        merged = merge(level, communities, total)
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
        batches = draw_batches(level, random)
        labels = move(level, labels.take(communities), total, resolution, batches, REFINING_PASSES)
    return labels


def first_level(graph: Graph, weighted: bool) -> tuple[Level, float]:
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
        raise ValueError("the weights are too large or too small for modularity; rescale them")
    plain = graph._variant(undirected=True) if weighted else launch.both_ways(graph, loops=True)
    shares = (both / (total or 1) * _WHOLE).astype(np.int64)
    cut = 1 - float(loops.sum()) / (total or 1)
    return Level(launch.rows(plain, weighted=True), plain._csr.degrees(), shares, cut), total


def draw_batches(level: Level, random: np.random.Generator) -> Batches:
    linked = np.flatnonzero(level.degrees > 0).astype(np.int32)
    count = min(_BATCHES_IF_SMALL if level.is_small else _BATCHES_IF_LARGE, len(linked))
    if len(linked) < _MANY_VERTICES:
        drawn = (random.permutation(len(linked)) % count).astype(np.uint8)
    else:
        drawn = random.integers(count, size=len(linked), dtype=np.uint8)
        drawn[:count] = random.permutation(count)  # an empty batch would end a pass
    numbers = np.zeros(len(level.degrees), np.uint8)
    numbers[linked] = drawn
    order, starts = launch.grouped(drawn)
    work = len(level.rows.indices) // max(count, 1)
    return Batches(count, work, numbers, linked.take(order), starts)


def move(
    level: Level,
    start: Array | None,
    total: float,
    resolution: float,
    batches: Batches,
    passes: int = _MOST_PASSES,
) -> Array:
    """Each vertex's community, numbered from zero, once moving gains little more."""
    n = len(level.degrees)
    if not batches.size:
        return np.arange(n, dtype=np.int32)
    if start is None:
        communities, totals = place(np.arange(n, dtype=np.int32)), level.strengths.copy()
    else:
        communities, totals = place(start), np.zeros_like(level.strengths)
        for side in (0, 1):
            np.add.at(totals[:, side], start, level.strengths[:, side])
    standing = place(level.strengths), place(totals), communities
    settled = _SETTLED_IF_SMALL if level.is_small else _SETTLED_IF_LARGE
    task = passes, settled, *level.rows, 1 / total, resolution
    (_move_by_vertices if launch.on_host() else _move_by_edges)(level, task, batches, standing)
    return renumbered(fetch(communities))


def renumbered(labels: Array) -> Array:
    """Labels that are less than their count, with the unused ones left out."""
    used = np.zeros(len(labels), np.int32)
    used[labels] = 1
    numbers: Array = np.cumsum(used, dtype=np.int32) - 1
    return numbers.take(labels)


def _move_by_vertices(
    level: Level, task: tuple[Any, ...], batches: Batches, standing: tuple[Placed, ...]
) -> None:
    n = len(level.degrees)
    moves = scratch(n, np.int32), filled(n, -1, np.int32), scratch(n, np.float64)
    blocks, tables = launch.tables(level.degrees)
    arguments = *task, *batches, *standing, filled(n, True, np.bool_), *moves, *tables
    _BY_VERTICES.rounds("move-vertices", blocks, *arguments, unit="passes")


def _move_by_edges(
    level: Level, task: tuple[Any, ...], batches: Batches, standing: tuple[Placed, ...]
) -> None:
    n, entries = len(level.degrees), len(level.rows.indices)
    batch_count, largest, _, order, starts = batches
    edge_starts = place(launch.offsets_of(level.degrees[order]))
    schedule = batch_count, place(order), place(starts), edge_starts, _rows(edge_starts, entries)
    notes = [filled(n, 0, dtype) for dtype in (np.bool_, np.int64, np.int64)]
    tables = filled(entries, 0, np.uint32), filled(2 * entries, -1, np.int32)
    sums = filled(2 * entries, 0, np.int64)
    arguments = *task, *schedule, *standing, filled(n, True, np.bool_), *notes, *tables, sums
    wide = 4 * batch_count if largest > launch.GPU_WORK_LIMIT else 0
    blocks = launch.grid(2 * largest)
    _BY_EDGES.rounds("move-vertices", blocks, *arguments, expected=wide, unit="passes")


def _rows(starts: Placed, count: int) -> Placed:
    rows = scratch(count, np.int32)
    _BY_EDGES.run("find-rows", count, count, len(starts) - 1, starts, rows)
    return rows


def merge(level: Level, communities: Array, total: float) -> Level:
    members, starts = launch.grouped(communities)
    if launch.on_host():
        rows, degrees = _merge_rows(level, communities, members, starts)
    else:
        rows, degrees = _merge_edges(level.rows, communities, len(starts) - 1)
    sums = np.add.reduceat(level.strengths.take(members, axis=0), starts[:-1])
    weight = rows.weights.sum() if launch.on_host() else cu.sum(rows.weights)
    return Level(rows, degrees, sums, float(weight) / (2 * total))


def _merge_rows(
    level: Level, communities: Array, members: Array, starts: Array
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
