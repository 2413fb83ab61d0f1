"""Shortest paths and connected components."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.results import Paths, Values
from clcuda.cudax.cugraph.rows import on_host
from clcuda.cudax.cugraph.scope import Scope, length, real, whole
from clcuda.cudax.cugraph.vectors import zero_where_reached


def _paths(run: Scope, name: str, **arguments: Any) -> Paths:
    result = run.make(name, "cugraph_paths_result_free", compute_predecessors=True, **arguments)
    return Paths(
        run.block("cugraph_paths_result_get_vertices", result),
        run.block("cugraph_paths_result_get_distances", result),
        run.block("cugraph_paths_result_get_predecessors", result),
    )


def bfs(
    graph: Graph,
    sources: Any,
    *,
    depth_limit: int | None = None,
    direction_optimizing: bool = False,
) -> Paths:
    """Hops from the nearest of `sources`: one id, or an array of them."""
    require(graph, "direction-optimising BFS", *["symmetric"] * bool(direction_optimizing))
    ids = graph._ids([sources] if isinstance(sources, int | np.integer) else sources, "sources")
    # cuGraph casts the limit to the id type, where a larger one turns negative.
    deepest = int(np.iinfo(graph._id_type).max) - 1
    if depth_limit is not None:
        deepest = min(deepest, whole(depth_limit, "depth_limit", 1, 2**64 - 1))
    with graph._use() as run:
        view = graph._members(run, ids, "sources")
        if length(ids) > 1:  # cuGraph wants them once each, and in its own order
            with graph.vertices() as listed:
                order = np.array(listed)
            view = run.view(order[np.isin(order, on_host(ids))])
        return _paths(
            run,
            "cugraph_bfs",
            sources=view,
            direction_optimizing=bool(direction_optimizing),
            depth_limit=deepest,
        )


def sssp(graph: Graph, source: int, *, cutoff: float = math.inf) -> Paths:
    """Weighted distances from `source`. Those over `cutoff` count as unreachable."""
    require(graph, "sssp", "weights")
    source = whole(source, "source", 0, int(np.iinfo(graph._id_type).max))
    largest = float(np.finfo(graph._weight_type).max)
    bound = graph._weight_type.type(min(real(cutoff, "cutoff", 0, math.inf), largest))
    if bound < largest:  # cuGraph's own bound is exclusive
        bound = np.nextafter(bound, graph._weight_type.type(math.inf))
    with graph._use() as run:
        graph._members(run, graph._ids([source], "source"), "source")
        # cuGraph searches in steps of the mean weight times 32 over the mean degree, without end
        # if that is zero.
        if not graph._mean_weight:
            hops = bfs(graph, source)
            return replace(hops, distances=zero_where_reached(hops.distances, graph._weight_type))
        if graph._mean_weight < np.finfo(graph._weight_type).tiny:
            raise ValueError("the weights are too small for cuGraph's sssp; rescale them")
        return _paths(run, "cugraph_sssp", source=source, cutoff=float(bound))


def _labels(graph: Graph, name: str) -> Values:
    with graph._use() as run:
        result = run.make(name, "cugraph_labeling_result_free")
        return Values(
            run.block("cugraph_labeling_result_get_vertices", result),
            run.block("cugraph_labeling_result_get_labels", result),
        )


def weakly_connected_components(graph: Graph) -> Values:
    """An arbitrary label for each component."""
    require(graph, "weakly_connected_components", "symmetric")
    return _labels(graph, "cugraph_weakly_connected_components")


def strongly_connected_components(graph: Graph) -> Values:
    """An arbitrary label for each component."""
    require(graph, "strongly_connected_components", "directed")
    return _labels(graph, "cugraph_strongly_connected_components")
