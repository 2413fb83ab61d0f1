"""Betweenness centrality, scaled as NetworkX scales it."""

from __future__ import annotations

import math

import numpy as np

from clcuda.cudax.graph import progress
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch, paths
from clcuda.cudax.graph.kernels.launch import Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("betweenness")
_LEVELS = launch.Kernels("betweenness_levels")
_BYTES_A_VERTEX, _BYTES_A_PIECE = 44, 12
_BYTES_AN_ITEM = 32, 40  # without weights and with; two batches' zeroed arrays may live at once
_MOST_BYTES = 1 << 30
_MOST_GPU_WORKERS, _BUSY_GPU_WORKERS = 1 << 14, 1 << 11
_LONGEST_ROW = 64  # that a GPU's thread takes whole
_WIDE_ROUNDS = 16
_EDGES_A_TURN = 1 << 25  # for one worker, between reports of progress


def betweenness_centrality(
    graph: Graph, sources: Array | None, normalized: bool, endpoints: bool, weighted: bool
) -> Array:
    total = _sums(graph, sources, endpoints, weighted, by_edges=False)
    return total * _scale(graph, sources, normalized, endpoints)


def edge_betweenness_centrality(
    graph: Graph, edges: tuple[Array, ...], sources: Array | None, normalized: bool, weighted: bool
) -> Array:
    """A value for each of `edges`, which are the graph's `_edge_entries`."""
    flows, (firsts, seconds, upper) = _sums(graph, sources, False, weighted, by_edges=True), edges
    sums: Array = flows[upper]
    if not graph.directed:  # the other arcs are stored in the order of the edges' second ends
        order = launch.stable_order(seconds)
        if graph._loop_count:
            order = order[(firsts != seconds).take(order)]
        np.add.at(sums, order, flows[~upper])
    sums *= _scale(graph, sources, normalized, endpoints=True)
    return sums


def _sums(
    graph: Graph, sources: Array | None, endpoints: bool, weighted: bool, by_edges: bool
) -> Array:
    """The paths through each vertex, or along each arc."""
    n, weighted = len(graph), weighted and graph.weighted
    chosen = np.arange(n, dtype=np.int32) if sources is None else sources.astype(np.int32)
    wanted = launch.cores() if launch.on_host() else _MOST_GPU_WORKERS
    workers = max(1, min(wanted, len(chosen), _MOST_BYTES // (_BYTES_A_VERTEX * n)))
    given, found = (graph, chosen, endpoints, weighted, by_edges), None
    # Distances by weight are found for one source at a time, which many sources would outweigh.
    if not launch.on_host() and not (weighted and workers >= _BUSY_GPU_WORKERS):
        found = _by_levels(*given)
    scores, flows = found or _by_sources(*given, workers)
    if not np.isfinite(scores).all():
        raise ValueError(
            "two vertices have more shortest paths between them than a float can count"
        )
    return flows if by_edges else scores


def _by_sources(
    graph: Graph, chosen: Array, endpoints: bool, weighted: bool, by_edges: bool, workers: int
) -> tuple[Array, Array]:
    n, rows = len(graph), launch.rows(graph, weighted)
    size, arcs = workers * n, len(rows.indices) * by_edges
    lists = [scratch(size if used else 1, np.int32) for used in (True, weighted, weighted)]
    notes = [filled(size, first, np.float64) for first in (-1, 0, 0)]
    fits = workers * (_BYTES_A_VERTEX * n + 8 * arcs) <= _MOST_BYTES
    copies = workers if launch.on_host() and fits else 1
    scores, flows = filled(size, 0, np.float64), filled(copies * arcs, 0, np.float64)
    sums = scores, by_edges, flows, arcs if copies == workers else 0
    step = workers * (1 + _EDGES_A_TURN // (len(rows.indices) + n))
    for start in range(0, len(chosen), step):
        part = chosen[start : start + step]
        task = not graph.directed, workers, len(part), place(part), endpoints
        _KERNELS.workers("accumulate", workers, n, *rows, *task, *lists, *notes, *sums)
        progress.advance("sources", len(part), len(chosen))
    return fetch(scores).reshape(workers, n).sum(0), fetch(flows).reshape(copies, arcs).sum(0)


def _by_levels(
    graph: Graph, chosen: Array, endpoints: bool, weighted: bool, by_edges: bool
) -> tuple[Array, Array] | None:
    """None if a weight is lost in a distance, as only one thread's order can then rank the ends."""
    n, rows = len(graph), launch.rows(graph, weighted)
    arcs, backward = len(rows.indices), launch.rows(graph, weighted, transposed=True)[:3]
    firsts, hubs = graph._cached("hub pieces", lambda: _hub_pieces(graph))
    needed = _BYTES_AN_ITEM[weighted] * n + _BYTES_A_PIECE * len(hubs)
    slots = max(1, min(len(chosen), _MOST_BYTES // needed))
    size, tasks = slots * n, slots * (n + len(hubs))
    keys = scratch(size if weighted else 1, np.uint64)
    sums = scratch(size, np.float64), scratch(size, np.float64)
    lists = scratch(tasks - size, np.float64), scratch(tasks, np.int32)
    history = scratch(n + 2, np.int64), scratch(n + 2, np.int64)
    scores, pairs = filled(n, 0, np.float64), filled(n * endpoints, 0, np.int64)
    flows = filled(arcs * by_edges, 0, np.float64)
    for start in range(0, len(chosen), slots):
        part = chosen[start : start + slots]
        count, marks = len(part), filled(2 * size, 0, np.uint8)
        levels, waiting = (filled(size * used, 0, np.int32) for used in (not weighted, weighted))
        if weighted:
            for slot, source in enumerate(part.tolist()):
                found = paths.distance_keys(graph, source)
                _LEVELS.run("take-distances", n, n, count, slot, found, keys)
            absorbed, counted = filled(1, 0, np.int32), (count, keys, waiting)
            _LEVELS.run("count-arcs", size * launch.WARP, n, *rows[:3], *counted, absorbed)
            if fetch(absorbed)[0]:
                return None
        task, notes = (count, place(part), by_edges), (keys, levels, marks, *sums)
        given = n, *rows, *backward, _LONGEST_ROW, firsts, hubs, *task, *notes, waiting
        blocks, work = launch.grid(tasks), (count * arcs,)
        _LEVELS.rounds("sweep", blocks, *given, *lists, *history, own=work, expected=_WIDE_ROUNDS)
        _LEVELS.run("collect", n, n, *task, marks, sums[0], scores, endpoints, pairs)
        if by_edges:
            _LEVELS.run("collect-flows", arcs, n, *rows, count, *notes, flows)
        progress.advance("sources", count, len(chosen))
    return fetch(scores) + (fetch(pairs) if endpoints else 0), fetch(flows)


def _hub_pieces(graph: Graph) -> tuple[Placed, Placed]:
    """`firsts` and `hubs`. One thread joins a hub's pieces, so more would not be quicker."""
    n, degrees = len(graph), np.maximum(graph._csr.degrees(), graph._transpose.degrees())
    pieces = np.ceil(np.minimum(degrees / _LONGEST_ROW, np.sqrt(degrees))).astype(np.int32)
    pieces[degrees <= _LONGEST_ROW] = 0
    firsts = (n + launch.offsets_of(pieces)).astype(np.int32)
    return place(firsts), place(np.arange(n, dtype=np.int32).repeat(pieces))


def _scale(graph: Graph, sources: Array | None, normalized: bool, endpoints: bool) -> Array | float:
    ends = len(graph) if endpoints else len(graph) - 1
    if ends < 2:
        return 1.0
    whole = 1 / (ends - 1) if normalized else ends / (1 if graph.directed else 2)
    if sources is None or endpoints:
        return whole / (ends if sources is None else len(sources))
    # A sampled vertex is not between itself and anything, so it had one source fewer.
    scales = np.full(len(graph), whole / len(sources))
    scales[sources] = whole / (len(sources) - 1) if len(sources) > 1 else math.nan
    return scales
