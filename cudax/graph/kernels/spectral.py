"""PageRank, Katz, eigenvector centrality and HITS: repeated products with the adjacency matrix.

A `tol` is NetworkX's, on the mean change. With none, the result's L1 error is under 1e-4.
"""

from __future__ import annotations

import math

import numpy as np

from clcuda.api import convergence
from clcuda.api.convergence import SETTLED_CHANGE
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import ConvergenceError
from clcuda.cudax.graph.kernels import lanczos
from clcuda.cudax.graph.kernels.launch import scratch
from clcuda.cudax.graph.kernels.products import NEVER, Chain, Iteration, Product, Rule, strengths

_ROUND = 20  # the steps in one of HITS's iterations, as in ARPACK, which NetworkX uses


def _unconverged(algorithm: str, max_iter: int) -> ConvergenceError:
    return ConvergenceError(
        f"{algorithm} did not converge in {max_iter} iterations; raise max_iter or tol"
    )


def pagerank(
    graph: Graph,
    alpha: float,
    personalization: Array | None,
    max_iter: int,
    tol: float | None,
    nstart: Array | None,
    weighted: bool,
    dangling: Array | None,
    must_converge: bool,
) -> Array:
    """The given vectors sum to one."""
    n = len(graph)
    enough = convergence.pagerank_change(alpha, n) if tol is None else n * tol
    start = 1 / n if nstart is None else nstart
    jumps = 1 / n if personalization is None else personalization
    spread = jumps if dangling is None else dangling
    iteration = Iteration(graph, weighted, start, (1 - alpha) * jumps, spread, sharing=True)
    totals, ranks = iteration.run(alpha, max_iter, Rule(enough) if must_converge else NEVER)
    if must_converge and not (totals.has_stopped and totals.change < enough):
        raise _unconverged("pagerank", max_iter)
    return ranks


def katz_centrality(
    graph: Graph,
    alpha: float,
    beta: Array | float,
    max_iter: int,
    tol: float | None,
    normalized: bool,
    weighted: bool,
    nstart: Array | None,
) -> Array:
    start = 0.0 if nstart is None else nstart
    iteration = Iteration(graph, weighted, start, beta)
    if tol is None:
        rounding = 1e-15 * math.sqrt(len(graph))
        rule = Rule(0.0, SETTLED_CHANGE, math.inf if normalized else 1.0, rounding)
    else:
        rule = Rule(len(graph) * tol)
    totals, found = iteration.run(alpha, max_iter, rule)
    if totals.has_stopped and math.isfinite(length := math.sqrt(totals.squares)):
        return found / (length if normalized and length else 1)
    raise ConvergenceError(
        f"katz_centrality did not converge in {max_iter} iterations; "
        f"alpha, here {alpha}, must be less than 1 over the largest eigenvalue"
    )


def eigenvector_centrality(
    graph: Graph, max_iter: int, tol: float | None, weighted: bool, nstart: Array | None
) -> Array:
    start = np.full(len(graph), 1 / len(graph)) if nstart is None else nstart
    if tol is not None or (weighted and graph._lightest < 0):
        enough = SETTLED_CHANGE if tol is None else len(graph) * tol
        found = _power_iteration(graph, weighted, start, max_iter, enough)
    elif graph.directed:
        scale = float(strengths(graph, weighted).mean())
        # Two eigenvalues may all but tie, and the change then hides most of the error.
        found = _power_iteration(graph, weighted, start, max_iter, SETTLED_CHANGE / 100, scale)
    else:
        product = Product(graph, weighted)
        found = lanczos.leading_vector(product, start.take(product.order), max_iter)
        found = None if found is None else np.maximum(found, 0).take(product.ranks)
    if found is None:
        raise _unconverged("eigenvector_centrality", max_iter)
    return found


def _power_iteration(
    graph: Graph, weighted: bool, start: Array, max_iter: int, enough: float, scale: float = 0.0
) -> Array | None:
    """Each step adds a multiple of x, which stops a bipartite graph's swinging.

    That multiple is one. Given the `scale` of the eigenvalue, it follows the eigenvalue instead, so
    that neither the speed nor the size of a step depends on the unit of the weights.
    """
    iteration = Iteration(graph, weighted, start, shift=scale / 4 or 1.0)
    totals, found = iteration.run_rescaled(max_iter, Rule(enough), follows=bool(scale))
    if not math.isfinite(totals.length) or (scale and not totals.length):
        raise ValueError("the weights are too large or too small for this centrality; rescale them")
    return found if totals.has_stopped else None


def hits(
    graph: Graph,
    max_iter: int,
    tol: float | None,
    normalized: bool,
    weighted: bool,
    nstart: Array | None,
) -> tuple[Array, Array]:
    """Power iteration would fail on many graphs whose scores NetworkX finds."""
    start = np.ones(len(graph)) if nstart is None else nstart
    chain, steps = Chain(graph, weighted), _ROUND * max_iter
    tolerance = max((tol or 0) / 100, lanczos.ROUNDING)
    found = lanczos.leading_vector(chain, start.take(chain.second.order), steps, tolerance)
    if found is None:
        raise _unconverged("hits", max_iter)
    # One plain step more makes what is zero in theory exactly zero.
    authorities = _applied(chain, chain.second, found.take(chain.second.ranks))
    if not authorities.any():
        raise ValueError("hits needs an edge of non-zero weight, which nstart leads to")
    authorities /= math.copysign(float(np.linalg.norm(authorities)), authorities.sum())
    hubs = _applied(chain.first, chain.first, authorities)
    if normalized:
        return hubs / hubs.sum(), authorities / authorities.sum()
    return hubs, authorities


def _applied(multiply: lanczos.Multiply, ordering: Product, values: Array) -> Array:
    result = scratch(len(values) + 1, np.float64)
    multiply(ordering.placed(values), result)
    return ordering.fetched(result)
