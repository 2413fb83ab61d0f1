"""How important each vertex is, by NetworkX's definitions.

An iteration goes on until the sum of its errors is under 1e-4, however large the graph. Given a
`tol`, it stops where NetworkX's would instead: when the values change by less than that on average.
"""

from __future__ import annotations

import numbers
import random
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
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.kernels import betweenness, spectral
from clcuda.cudax.graph.results import VertexValues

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
    return VertexValues(graph, *found)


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
    return VertexValues(graph, *found)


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
    return VertexValues(graph, *found)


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
    return VertexValues(graph, hubs, used), VertexValues(graph, authorities, used)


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
    if (weighted := uses_weights(graph, weight)) and graph._lightest <= 0:
        graph._require_nonnegative("betweenness_centrality")
        raise ValueError("betweenness_centrality cannot count paths where an edge weighs 0")
    sources = None
    if k is not None and k != len(graph):
        if whole("k", k, 1) > len(graph):
            raise ValueError(f"k is {k}, but the graph has only {len(graph)} vertices")
        if not isinstance(seed, random.Random):
            seed = random.Random(None if seed is None else whole("seed", seed))
        sources = np.array(seed.sample(range(len(graph)), k), np.int32)
    given = graph, sources, bool(normalized), bool(endpoints), weighted
    found = compute(
        graph,
        engine,
        lambda: betweenness.betweenness_centrality(*given),
        "betweenness, as cuGraph's counts of paths overflow unnoticed",
        np.zeros(0),
    )
    return VertexValues(graph, *found)
