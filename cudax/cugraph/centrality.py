"""PageRank, Katz, eigenvector, HITS and betweenness.

With no `epsilon`, an iteration goes on until the sum of its errors is under 1e-4, however large the
graph. It then runs in float64 where float32 could not get there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clcuda.api.convergence import MOST_STEPS, SETTLED_CHANGE, pagerank_change, pagerank_steps
from clcuda.api.memory.block import MemoryBlock
from clcuda.cudax.cugraph.errors import ConvergenceError
from clcuda.cudax.cugraph.graph import Graph, require
from clcuda.cudax.cugraph.path_counts import refuse_overflow
from clcuda.cudax.cugraph.results import EdgeValues, Hits, Ranks, Values
from clcuda.cudax.cugraph.scope import Scope, length, real, same_length, vector, whole
from clcuda.cudax.cugraph.vectors import converted, magnitude

_FREE = "cugraph_centrality_result_free"
_FLOAT32_CHANGE = 2e-6  # the least that ranks in float32 are sure to get under


def _reals(graph: Graph, run: Scope, getter: str, result: Any) -> MemoryBlock:
    block: MemoryBlock = converted(run.block(getter, result), graph._weight_type)
    return block


def _values(graph: Graph, run: Scope, result: Any) -> Values:
    return Values(
        run.block("cugraph_centrality_result_get_vertices", result),
        _reals(graph, run, "cugraph_centrality_result_get_values", result),
    )


def _stopping(
    epsilon: float | None, max_iterations: int | None, accurate: float, steps: int = MOST_STEPS
) -> dict[str, Any]:
    """`accurate` and `steps` are the defaults."""
    steps = steps if max_iterations is None else whole(max_iterations, "max_iterations", 1)
    return {
        "epsilon": accurate if epsilon is None else real(epsilon, "epsilon"),
        "max_iterations": steps,
    }


def _shares(
    graph: Graph, run: Scope, name: str, pair: tuple[Any, Any] | None, double: bool
) -> dict[str, Any]:
    """The two arguments for values that are given by vertex, scaled to sum to one."""
    ids = values = None
    if pair is not None:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"{name} must be a tuple of vertices and values")
        ids = graph._ids(pair[0], f"{name}[0]")
        values = vector(pair[1], f"{name}[1]", graph._weight_type)
        same_length(vertices=ids, values=values)
        if not length(ids):
            raise ValueError(f"{name} is empty")
        if not 0 < (total := magnitude(values)) < math.inf:
            raise ValueError(f"{name}'s values must have a finite sum above 0")
        values = converted(values, np.float64 if double else graph._weight_type, 1 / total)
    return {f"{name}_vertices": run.view(ids), f"{name}_values": run.view(values)}


def pagerank(
    graph: Graph,
    *,
    alpha: float = 0.85,
    personalization: tuple[Any, Any] | None = None,
    initial_guess: tuple[Any, Any] | None = None,
    epsilon: float | None = None,
    max_iterations: int | None = None,
    must_converge: bool = True,
) -> Ranks:
    """`epsilon` bounds the sum of a step's changes. The pairs are (ids, values)."""
    require(graph)
    alpha = real(alpha, "alpha", 0, 1)
    accurate = pagerank_change(alpha, graph._vertex_count)
    arguments = _stopping(epsilon, max_iterations, accurate, pagerank_steps(alpha))
    double = epsilon is None and accurate < _FLOAT32_CHANGE
    # The plain forms follow a null pointer when a run fails.
    name = "cugraph_pagerank_allow_nonconvergence"
    with graph._use(transposed=True, double=double) as run:
        if personalization is not None:
            name = "cugraph_personalized_pagerank_allow_nonconvergence"
            arguments |= _shares(graph, run, "personalization", personalization, double)
        result = run.make(
            name,
            _FREE,
            alpha=alpha,
            precomputed_vertex_out_weight_vertices=None,
            precomputed_vertex_out_weight_sums=None,
            **_shares(graph, run, "initial_guess", initial_guess, double),
            **arguments,
        )
        converged = bool(run.get("cugraph_centrality_result_converged", result))
        if must_converge and not converged:
            text = f"PageRank failed to converge in {arguments['max_iterations']} iterations"
            raise ConvergenceError(name, None, "NO_CONVERGENCE", text)
        found = _values(graph, run, result)
        iterations = run.get("cugraph_centrality_result_get_num_iterations", result)
        return Ranks(found.vertices, found.values, iterations, converged)


def katz_centrality(
    graph: Graph,
    *,
    alpha: float = 0.1,
    beta: float = 1.0,
    epsilon: float | None = None,
    max_iterations: int | None = None,
) -> Values:
    """Scaled to length 1. `epsilon` bounds the sum of a step's changes, before that scaling."""
    require(graph)
    alpha, beta = real(alpha, "alpha", 0, 1), real(beta, "beta")
    least_length = beta * math.sqrt(graph._vertex_count)
    arguments = _stopping(epsilon, max_iterations, SETTLED_CHANGE * least_length)
    with graph._use(transposed=True, double=epsilon is None) as run:
        # `betas` is not offered: cuGraph's C entry point has been seen to drop it.
        arguments |= {"alpha": alpha, "beta": beta, "betas": None}
        return _values(graph, run, run.make("cugraph_katz_centrality", _FREE, **arguments))


def eigenvector_centrality(
    graph: Graph, *, epsilon: float | None = None, max_iterations: int | None = None
) -> Values:
    """`epsilon` bounds the mean of a step's changes."""
    require(graph)
    # A step adds the product to the vector, so small weights make small changes.
    accurate = SETTLED_CHANGE * min(graph._mean_weight or 1, 1) / graph._vertex_count
    arguments = _stopping(epsilon, max_iterations, accurate)
    with graph._use(transposed=True, double=epsilon is None) as run:
        return _values(graph, run, run.make("cugraph_eigenvector_centrality", _FREE, **arguments))


def hits(
    graph: Graph,
    *,
    initial_hubs_guess: tuple[Any, Any] | None = None,
    normalize: bool = True,
    epsilon: float | None = None,
    max_iterations: int | None = None,
) -> Hits:
    """Ignores weights. Each score sums to 1 with `normalize`, and else has 1 as its largest.

    `epsilon` bounds the mean of a step's changes.
    """
    require(graph)
    rounding = 1e-15  # of a score near 1, as all may be
    accurate, double = max(SETTLED_CHANGE / graph._vertex_count, rounding), epsilon is None
    arguments = _stopping(epsilon, max_iterations, accurate) | {"normalize": bool(normalize)}
    with graph._use(transposed=True, double=double) as run:
        arguments |= _shares(graph, run, "initial_hubs_guess", initial_hubs_guess, double)
        result = run.make("cugraph_hits", "cugraph_hits_result_free", **arguments)
        return Hits(
            run.block("cugraph_hits_result_get_vertices", result),
            _reals(graph, run, "cugraph_hits_result_get_hubs", result),
            _reals(graph, run, "cugraph_hits_result_get_authorities", result),
        )


def _sources(graph: Graph, run: Scope, sources: Any) -> Any:
    """A view of the sources, once it is known that cuGraph can count the paths from them."""
    ids = None if sources is None else graph._ids(sources, "sources")
    view = None if ids is None else graph._members(run, ids, "sources")
    if graph._check:
        refuse_overflow(graph._compressed(entering=True), ids)
    return view


def betweenness_centrality(
    graph: Graph, sources: Any = None, *, normalized: bool = True, endpoints: bool = False
) -> Values:
    """Ignores weights. With `sources`, an estimate from the paths that start there.

    cuGraph counts shortest paths in the ids' type. A graph that has too many is refused.
    """
    require(graph)
    with graph._use() as run:
        result = run.make(
            "cugraph_betweenness_centrality",
            _FREE,
            vertex_list=_sources(graph, run, sources),
            normalized=bool(normalized),
            include_endpoints=bool(endpoints),
        )
        return _values(graph, run, result)


def edge_betweenness_centrality(
    graph: Graph, sources: Any = None, *, normalized: bool = True
) -> EdgeValues:
    """Ignores weights. An edge of a symmetric graph has the sum of its two arcs' values.

    A graph with too many shortest paths is refused, as in `betweenness_centrality`.
    """
    require(graph)
    with graph._use() as run:
        result = run.make(
            "cugraph_edge_betweenness_centrality",
            "cugraph_edge_centrality_result_free",
            vertex_list=_sources(graph, run, sources),
            normalized=bool(normalized),
        )
        return EdgeValues(
            run.block("cugraph_edge_centrality_result_get_src_vertices", result),
            run.block("cugraph_edge_centrality_result_get_dst_vertices", result),
            run.block("cugraph_edge_centrality_result_get_values", result),
        )
