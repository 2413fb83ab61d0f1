"""ForceAtlas2, which places vertices in the plane."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from clcuda.api.devices.registry import device
from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.results import Positions
from clcuda.cudax.cugraph.rows import on_host
from clcuda.cudax.cugraph.scope import length, real, same_length, vector, whole


def _undirected(graph: Graph) -> AbstractContextManager[Graph]:
    """cuGraph takes masses from the arcs that leave, and attracts along only half of the arcs."""
    if graph.symmetric:
        return nullcontext(graph)
    arcs = graph.edges()
    with device(graph._device):
        columns = arcs.sources, arcs.targets, arcs.weights, graph.vertices()
        return Graph(*columns, symmetrize=True, multigraph=graph._multigraph, check=graph._check)


def force_atlas2(
    graph: Graph,
    *,
    max_iterations: int = 500,
    start: Positions | tuple[Any, Any, Any] | None = None,
    outbound_attraction_distribution: bool = True,
    lin_log_mode: bool = False,
    edge_weight_influence: float = 1.0,
    jitter_tolerance: float = 1.0,
    barnes_hut_optimize: bool = True,
    barnes_hut_theta: float = 0.5,
    scaling_ratio: float = 2.0,
    strong_gravity_mode: bool = False,
    gravity: float = 1.0,
    seed: int | None = None,
) -> Positions:
    """`start` is an earlier result, or the ids, x and y of every vertex. Arcs count as edges."""
    require(graph, "force_atlas2", "int32")
    ids = x = y = None
    if start is not None:
        ids, x, y = (start.vertices, start.x, start.y) if isinstance(start, Positions) else start
        ids = graph._ids(ids, "start's vertices")
        x, y = vector(x, "start's x", np.float32), vector(y, "start's y", np.float32)
        same_length(vertices=ids, x=x, y=y)
        if length(ids) != (count := graph._vertex_count):  # cuGraph would read past the end
            raise ValueError(f"start places {length(ids)} vertices, but the graph has {count}")
        if graph._check and len(np.unique(on_host(ids))) < count:
            raise ValueError("start places a vertex twice, and so misses another")
    unused = [
        f"vertex_{what}_{part}"
        for what in ("radius", "mobility", "mass")
        for part in ("vertices", "values")
    ]
    with _undirected(graph) as edges, edges._use() as run:
        result = run.make(
            "cugraph_force_atlas2",
            "cugraph_layout_result_free",
            rng_state=run.random_state(seed),
            max_iter=whole(max_iterations, "max_iterations", 1),
            start_vertices=None if ids is None else edges._members(run, ids, "start's vertices"),
            x_start=run.view(x),
            y_start=run.view(y),
            outbound_attraction_distribution=bool(outbound_attraction_distribution),
            lin_log_mode=bool(lin_log_mode),
            prevent_overlapping=False,
            overlap_scaling_ratio=100.0,
            edge_weight_influence=real(edge_weight_influence, "edge_weight_influence"),
            jitter_tolerance=real(jitter_tolerance, "jitter_tolerance"),
            barnes_hut_optimize=bool(barnes_hut_optimize),
            barnes_hut_theta=real(barnes_hut_theta, "barnes_hut_theta", 0, 1),
            scaling_ratio=real(scaling_ratio, "scaling_ratio"),
            strong_gravity_mode=bool(strong_gravity_mode),
            gravity=real(gravity, "gravity"),
            verbose=False,
            **dict.fromkeys(unused),
        )
        return Positions(
            run.block("cugraph_layout_result_get_vertices", result),
            run.block("cugraph_layout_result_get_x_axis", result),
            run.block("cugraph_layout_result_get_y_axis", result),
        )
