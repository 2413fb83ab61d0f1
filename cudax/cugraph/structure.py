"""Degrees, subgraphs and spanning trees."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.results import Degrees, Edges
from clcuda.cudax.cugraph.rows import on_host
from clcuda.cudax.cugraph.scope import Scope, length, vector, whole


def degrees(graph: Graph) -> Degrees:
    require(graph)
    with graph._use() as run:
        result = run.make("cugraph_degrees", "cugraph_degrees_result_free", source_vertices=None)
        incoming = "cugraph_degrees_result_get_in_degrees"
        outgoing = incoming if graph.symmetric else "cugraph_degrees_result_get_out_degrees"
        return Degrees(
            run.block("cugraph_degrees_result_get_vertices", result),
            run.block(incoming, result),
            run.block(outgoing, result),
        )


def subgraphs(graph: Graph, run: Scope, name: str, grouped: bool, **arguments: Any) -> Edges:
    result = run.make(name, "cugraph_induced_subgraph_result_free", **arguments)
    return Edges(
        run.block("cugraph_induced_subgraph_get_sources", result),
        run.block("cugraph_induced_subgraph_get_destinations", result),
        run.block("cugraph_induced_subgraph_get_edge_weights", result) if graph.weighted else None,
        run.block("cugraph_induced_subgraph_get_subgraph_offsets", result) if grouped else None,
    )


def ego_subgraphs(graph: Graph, centers: Any, radius: int = 1) -> Edges:
    """For each centre, the arcs among the vertices within `radius` hops of it."""
    require(graph)
    ids, radius = graph._ids(centers, "centers"), whole(radius, "radius", 1)
    # cuGraph refuses a radius that is longer than any path, and one of 0.
    if not (radius := min(radius, graph._vertex_count - 1)):
        return induced_subgraphs(graph, ids, range(length(ids) + 1))
    with graph._use() as run:
        view = graph._members(run, ids, "centers")
        return subgraphs(
            graph, run, "cugraph_extract_ego", True, source_vertices=view, radius=radius
        )


def induced_subgraphs(graph: Graph, vertices: Any, offsets: Any = None) -> Edges:
    """The arcs among `vertices`, or among each `vertices[offsets[i]:offsets[i + 1]]`."""
    require(graph)
    ids = graph._ids(vertices, "vertices")
    cuts = vector([0, length(ids)] if offsets is None else np.array(offsets), "offsets", np.uint64)
    if len(cuts) < 2 or cuts[0] or cuts[-1] != length(ids) or (cuts[1:] < cuts[:-1]).any():
        raise ValueError(f"offsets must rise from 0 to {length(ids)}, the number of vertices")
    with graph._use() as run:
        graph._members(run, ids, "vertices")
        ids, cuts = _once_each(on_host(ids), cuts.astype(np.int64))
        return subgraphs(
            graph,
            run,
            "cugraph_extract_induced_subgraph",
            True,
            subgraph_offsets=run.view(cuts.astype(np.uint64)),
            subgraph_vertices=run.view(ids),
        )


def _once_each(ids: NDArray[Any], cuts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Drops the repeats within each group: cuGraph would repeat their arcs."""
    groups = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    ids = ids[np.lexsort((ids, groups))]
    fresh = np.append(True, (ids[1:] != ids[:-1]) | (groups[1:] != groups[:-1]))
    return ids[fresh], groups[fresh].searchsorted(np.arange(len(cuts)))


def minimum_spanning_tree(graph: Graph) -> Edges:
    """A lightest tree in each component."""
    require(graph, "minimum_spanning_tree", "symmetric", "weights", "int32")
    with graph._use() as run:
        return subgraphs(graph, run, "cugraph_minimum_spanning_tree", grouped=False)
