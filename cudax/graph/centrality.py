"""How important each vertex is, by NetworkX's definitions.

An iteration goes on until the sum of its errors is under 1e-4, however large the graph. Given a
`tol`, it stops where NetworkX's would instead: when the values change by less than that on average.
"""

from __future__ import annotations

import numbers
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from clcuda.api.convergence import pagerank_steps
from clcuda.cudax.graph.arguments import (
    Weight,
    distribution,
    limits,
    per_vertex,
    real,
    summed,
    uses_weights,
    whole,
)
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.kernels import betweenness, spectral
from clcuda.cudax.graph.results import EdgeValues, VertexValues

_HITS_ITERATIONS = 1000  # the kernels take many steps in each


def pagerank(
    graph: Graph,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    nstart: Any = None,
    weight: Weight = "weight",
    dangling: Any = None,
    *,
    iterations: int | None = None,
    engine: Engine = "auto",
) -> VertexValues:
    """The share of its time that a random surfer spends at each vertex.

    `iterations` takes exactly that many steps.
    """
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("pagerank")
    alpha = real("alpha", alpha, 0, 1)
    stop = limits(max_iter, tol, pagerank_steps(alpha))
    if iterations is not None:
        stop = whole("iterations", iterations, 1), 0.0
    jumps = distribution(graph, "personalization", personalization)
    rest = (
        distribution(graph, "nstart", nstart),
        weighted,
        distribution(graph, "dangling", dangling),
        iterations is None,
    )
    found = compute(
        graph,
        engine,
        lambda: spectral.pagerank(graph, alpha, jumps, *stop, *rest),
        lambda e: e.pagerank(graph, alpha, jumps, *stop, *rest),
        np.zeros(0),
    )
    return VertexValues(graph, *found, "pagerank")


def katz_centrality(
    graph: Graph,
    alpha: float = 0.1,
    beta: Any = 1.0,
    max_iter: int | None = None,
    tol: float | None = None,
    nstart: Any = None,
    normalized: bool = True,
    weight: Weight = None,
    *,
    engine: Engine = "auto",
) -> VertexValues:
    """The walks that end at each vertex, each counted `alpha` to the power of its length."""
    graph, weighted = summed(graph, weight)
    is_number = isinstance(beta, numbers.Real)
    base = real("beta", beta) if is_number else per_vertex(graph, "beta", beta, complete=True)
    start = None if nstart is None else per_vertex(graph, "nstart", nstart)
    given = graph, real("alpha", alpha), base, *limits(max_iter, tol), bool(normalized), weighted
    found = compute(
        graph,
        engine,
        lambda: spectral.katz_centrality(*given, start),
        (lambda e: e.katz_centrality(*given)) if start is None else "nstart in Katz centrality",
        np.zeros(0),
    )
    return VertexValues(graph, *found, "katz")


def eigenvector_centrality(
    graph: Graph,
    max_iter: int | None = None,
    tol: float | None = None,
    nstart: Any = None,
    weight: Weight = None,
    *,
    engine: Engine = "auto",
) -> VertexValues:
    """The adjacency matrix's leading left eigenvector, of length one."""
    graph, weighted = summed(graph, weight)
    given = graph, *limits(max_iter, tol), weighted
    start = distribution(graph, "nstart", nstart)
    found = compute(
        graph,
        engine,
        lambda: spectral.eigenvector_centrality(*given, start),
        (lambda e: e.eigenvector_centrality(*given)) if start is None else "nstart here",
    )
    return VertexValues(graph, *found, "eigenvector")


def hits(
    graph: Graph,
    max_iter: int | None = None,
    tol: float | None = None,
    nstart: Any = None,
    normalized: bool = True,
    *,
    weight: Weight = "weight",
    engine: Engine = "auto",
) -> tuple[VertexValues, VertexValues]:
    """Hubs and authorities: a good hub points to good authorities."""
    graph, weighted = summed(graph, weight)
    given = graph, *limits(max_iter, tol, _HITS_ITERATIONS), bool(normalized), weighted
    start = distribution(graph, "nstart", nstart)
    (hubs, authorities), used = compute(
        graph,
        engine,
        lambda: spectral.hits(*given, start),
        (lambda e: e.hits(*given)) if start is None else "nstart in HITS",
        (np.zeros(0), np.zeros(0)),
    )
    return VertexValues(graph, hubs, used, "hub"), VertexValues(
        graph, authorities, used, "authority"
    )


def betweenness_centrality(
    graph: Graph,
    k: int | None = None,
    normalized: bool = True,
    weight: Weight = None,
    endpoints: bool = False,
    seed: int | random.Random | None = None,
    *,
    engine: Engine = "auto",
) -> VertexValues:
    """The share of shortest paths that pass through each vertex; `k` sources estimate it."""
    sources, weighted = _path_sources(graph, "betweenness_centrality", k, weight, seed)
    given = graph, sources, bool(normalized), bool(endpoints), weighted
    found = compute(
        graph,
        engine,
        lambda: betweenness.betweenness_centrality(*given),
        _if_named(engine, lambda e: e.betweenness_centrality(*given)),
        np.zeros(0),
    )
    return VertexValues(graph, *found, "betweenness")


def edge_betweenness_centrality(
    graph: Graph,
    k: int | None = None,
    normalized: bool = True,
    weight: Weight = None,
    seed: int | random.Random | None = None,
    *,
    engine: Engine = "auto",
) -> EdgeValues:
    """The share of shortest paths that follow each edge; `k` sources estimate it."""
    sources, weighted = _path_sources(graph, "edge_betweenness_centrality", k, weight, seed)
    edges = graph._edge_entries()
    given = graph, edges, sources, bool(normalized), weighted
    found = compute(
        graph,
        engine,
        lambda: betweenness.edge_betweenness_centrality(*given),
        _if_named(engine, lambda e: e.edge_betweenness_centrality(*given)),
        np.zeros(0),
    )
    return EdgeValues(graph, edges[0], edges[1], *found, "edge_betweenness")


def _if_named(engine: Engine, call: Callable[[Any], Array]) -> Callable[[Any], Array] | str:
    """cuGraph's counts of paths overflow unnoticed, and checking them costs what the kernels do."""
    return call if engine == "cugraph" else "betweenness"


def _path_sources(
    graph: Graph, algorithm: str, k: int | None, weight: Weight, seed: int | random.Random | None
) -> tuple[Array | None, bool]:
    """The sources that NetworkX would sample, or None for all; and whether to use the weights."""
    if (weighted := uses_weights(graph, weight)) and graph._lightest <= 0:
        graph._require_nonnegative(algorithm)
        raise ValueError(f"{algorithm} cannot count paths where an edge weighs 0")
    if k is None or k == len(graph):
        return None, weighted
    if whole("k", k, 1) > len(graph):
        raise ValueError(f"k is {k}, but the graph has only {len(graph)} vertices")
    if not isinstance(seed, random.Random):
        seed = random.Random(None if seed is None else whole("seed", seed))
    return np.array(seed.sample(range(len(graph)), k), np.int32), weighted
