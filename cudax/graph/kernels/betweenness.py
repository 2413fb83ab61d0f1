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
_BYTES_A_VERTEX, _BYTES_AN_ITEM = 44, 28
_MOST_BYTES = 1 << 30
_MOST_GPU_WORKERS, _BUSY_GPU_WORKERS = 1 << 14, 1 << 11
_EDGES_A_THREAD = 8
_EDGES_A_TURN = 1 << 25  # for one worker, between reports of progress
_Flows = tuple[bool, Placed]  # whether the paths along each arc are wanted, and their sums


def betweenness_centrality(
    graph: Graph, sources: Array | None, normalized: bool, endpoints: bool, weighted: bool
) -> Array:
    total = _sums(graph, sources, endpoints, weighted, by_edges=False)
    return total * _scale(graph, sources, normalized, endpoints)


def edge_betweenness_centrality(
    graph: Graph, sources: Array | None, normalized: bool, weighted: bool
) -> Array:
    """A value for each edge, in the order of `graph.edges()`."""
    flows = _sums(graph, sources, False, weighted, by_edges=True)
    if not graph.directed:
        both = scratch(len(flows), np.float64)
        rows = launch.rows(graph).pattern
        _KERNELS.run("add-opposites", len(graph), len(graph), *rows, place(flows), both)
        flows = fetch(both)[graph._edge_entries()[2]]
    return flows * _scale(graph, sources, normalized, endpoints=True)


def _sums(
    graph: Graph, sources: Array | None, endpoints: bool, weighted: bool, by_edges: bool
) -> Array:
    """The paths through each vertex, or along each arc."""
    n, weighted = len(graph), weighted and graph.weighted
    chosen = np.arange(n, dtype=np.int32) if sources is None else sources.astype(np.int32)
    wanted = launch.cores() if launch.on_host() else _MOST_GPU_WORKERS
    workers = max(1, min(wanted, len(chosen), _MOST_BYTES // (_BYTES_A_VERTEX * n)))
    total = None
    # Distances by weight are found for one source at a time, which many sources would outweigh.
    if not launch.on_host() and not (weighted and workers >= _BUSY_GPU_WORKERS):
        total = _by_levels(graph, chosen, endpoints, weighted, flows := _flows(graph, by_edges))
    if total is None:
        total = _by_sources(
            graph, chosen, endpoints, weighted, workers, flows := _flows(graph, by_edges)
        )
    if not np.isfinite(total).all():
        raise ValueError(
            "two vertices have more shortest paths between them than a float can count"
        )
    return fetch(flows[1]) if by_edges else total


def _flows(graph: Graph, by_edges: bool) -> _Flows:
    return by_edges, filled(len(graph._csr.indices) if by_edges else 1, 0, np.float64)


def _by_sources(
    graph: Graph, chosen: Array, endpoints: bool, weighted: bool, workers: int, flows: _Flows
) -> Array:
    n, rows = len(graph), launch.rows(graph, weighted)
    size = workers * n
    lists = [scratch(size if used else 1, np.int32) for used in (True, weighted, weighted)]
    notes = filled(size, -1, np.float64), scratch(size, np.float64), filled(size, 0, np.float64)
    scores = filled(size, 0, np.float64)
    step = workers * (1 + _EDGES_A_TURN // (len(rows.indices) + n))
    for start in range(0, len(chosen), step):
        part = chosen[start : start + step]
        task = workers, len(part), place(part), endpoints
        _KERNELS.workers("accumulate", workers, n, *rows, *task, *lists, *notes, scores, *flows)
        progress.advance("sources", len(part), len(chosen))
    total: Array = fetch(scores).reshape(workers, n).sum(0)
    return total


def _by_levels(
    graph: Graph, chosen: Array, endpoints: bool, weighted: bool, flows: _Flows
) -> Array | None:
    """None if a weight is lost in a distance, as only one thread's order can then rank the ends."""
    n, rows = len(graph), launch.rows(graph, weighted)
    places = launch.row_places(n, len(rows.indices))
    slots = max(1, min(len(chosen), _MOST_BYTES // (_BYTES_AN_ITEM * n + 4 * places)))
    size, queue = slots * n, scratch(slots * places, np.int32)
    keys, waiting = (
        filled(size, paths.UNREACHED, np.uint64),
        filled(size if weighted else 1, 0, np.int32),
    )
    sums = filled(size, 0, np.float64), filled(size, 0, np.float64)
    levels = filled(n + 2, 0, np.int64), scratch(n + 2, np.int64)
    scores, blocks = (
        filled(n, 0, np.float64),
        launch.grid(slots * len(rows.indices) // _EDGES_A_THREAD),
    )
    for start in range(0, len(chosen), slots):
        part = chosen[start : start + slots]
        if weighted:
            for slot, source in enumerate(part.tolist()):
                _LEVELS.run("take-distances", n, n, slot, paths.distance_keys(graph, source), keys)
            absorbed, counted = filled(1, 0, np.int32), (len(part), keys, waiting)
            _LEVELS.run("count-arcs", size * launch.WARP, n, *rows, *counted, absorbed)
            if fetch(absorbed)[0]:
                return None
        task = len(part), place(part)
        notes = queue, *levels, keys, waiting, *sums
        _LEVELS.rounds("sweep", blocks, n, *rows, *task, *notes, *flows)
        _LEVELS.run("collect", n, n, *task, endpoints, keys, *sums, scores)
        progress.advance("sources", len(part), len(chosen))
    return fetch(scores)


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
