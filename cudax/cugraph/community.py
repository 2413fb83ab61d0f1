"""Communities, triangles, cores and trusses. All take a symmetric graph."""

from __future__ import annotations

from typing import Any

from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.results import Communities, Edges, Values
from clcuda.cudax.cugraph.scope import Scope, real, whole
from clcuda.cudax.cugraph.structure import subgraphs


def _communities(
    run: Scope, name: str, max_level: int, resolution: float, **arguments: Any
) -> Communities:
    result = run.make(
        name,
        "cugraph_hierarchical_clustering_result_free",
        max_level=whole(max_level, "max_level", 1),
        resolution=real(resolution, "resolution"),
        **arguments,
    )
    return Communities(
        run.block("cugraph_hierarchical_clustering_result_get_vertices", result),
        run.block("cugraph_hierarchical_clustering_result_get_clusters", result),
        run.get("cugraph_hierarchical_clustering_result_get_modularity", result),
    )


def louvain(
    graph: Graph, *, resolution: float = 1.0, threshold: float = 1e-7, max_level: int = 100
) -> Communities:
    require(graph, "louvain", "symmetric")
    threshold = real(threshold, "threshold")
    with graph._use() as run:
        return _communities(run, "cugraph_louvain", max_level, resolution, threshold=threshold)


def leiden(
    graph: Graph,
    *,
    resolution: float = 1.0,
    theta: float = 1.0,
    max_level: int = 100,
    seed: int | None = None,
) -> Communities:
    require(graph, "leiden", "symmetric")
    if theta != 1:
        raise ValueError(f"theta must be 1, not {theta}: cuGraph's C library takes no other")
    with graph._use() as run:
        arguments = {"theta": 1.0, "rng_state": run.random_state(seed)}
        return _communities(run, "cugraph_leiden", max_level, resolution, **arguments)


def ecg(
    graph: Graph,
    *,
    min_weight: float = 0.0001,
    ensemble_size: int = 100,
    resolution: float = 1.0,
    threshold: float = 1e-7,
    max_level: int = 10,
    seed: int | None = None,
) -> Communities:
    """Ensemble clustering: Louvain on weights that many short, random runs have voted for."""
    require(graph, "ecg", "symmetric")
    shares = {"min_weight": min_weight, "resolution": resolution, "threshold": threshold}
    for name, value in shares.items():
        if not 0 < value <= 1:
            raise ValueError(f"ecg's {name} must be above 0 and at most 1, not {value}")
    with graph._use() as run:
        return _communities(
            run,
            "cugraph_ecg",
            max_level,
            resolution,
            min_weight=float(min_weight),
            ensemble_size=whole(ensemble_size, "ensemble_size", 1),
            threshold=float(threshold),
            rng_state=run.random_state(seed),
        )


def triangle_count(graph: Graph) -> Values:
    require(graph, "triangle_count", "symmetric", "simple")
    with graph._use() as run:
        result = run.make(
            "cugraph_triangle_count", "cugraph_triangle_count_result_free", start=None
        )
        return Values(
            run.block("cugraph_triangle_count_result_get_vertices", result),
            run.block("cugraph_triangle_count_result_get_counts", result),
        )


def _cores(run: Scope) -> Any:
    # The default, in plus out, would count each edge twice.
    run.defaults["degree_type"] = run.constant("K_CORE_DEGREE_TYPE_IN")
    return run.make("cugraph_core_number", "cugraph_core_result_free")


def core_number(graph: Graph) -> Values:
    require(graph, "core_number", "symmetric", "simple")
    with graph._use() as run:
        result = _cores(run)
        return Values(
            run.block("cugraph_core_result_get_vertices", result),
            run.block("cugraph_core_result_get_core_numbers", result),
        )


def k_core(graph: Graph, k: int) -> Edges:
    """The arcs between vertices whose core number is at least `k`."""
    require(graph, "k_core", "symmetric", "simple")
    k = whole(k, "k")
    with graph._use() as run:
        # Left to find the core numbers itself, cuGraph has been seen to ignore `degree_type`.
        cores = _cores(run)
        result = run.make("cugraph_k_core", "cugraph_k_core_result_free", k=k, core_result=cores)
        return Edges(
            run.block("cugraph_k_core_result_get_src_vertices", result),
            run.block("cugraph_k_core_result_get_dst_vertices", result),
            run.block("cugraph_k_core_result_get_weights", result) if graph.weighted else None,
        )


def k_truss(graph: Graph, k: int) -> Edges:
    """The largest subgraph in which each edge lies in at least `k - 2` triangles."""
    require(graph, "k_truss", "symmetric", "simple")
    k = whole(k, "k", 2)
    with graph._use() as run:
        return subgraphs(graph, run, "cugraph_k_truss_subgraph", grouped=False, k=k)
