"""The cuGraph engine: NetworkX's definitions on top of cuGraph's.

Vertices are positions, and results are arrays in the graph's order. Callers check the arguments.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from clcuda.api.devices.registry import current_device
from clcuda.api.memory.block import MemoryBlock
from clcuda.cudax import cugraph
from clcuda.cudax.cugraph import unavailable
from clcuda.cudax.cugraph.results import Paths
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import ConvergenceError

__all__ = ["Unsupported", "unavailable"]


class Unsupported(NotImplementedError):
    """cuGraph cannot do this with NetworkX's meaning."""


def _refuse(condition: bool, what: str) -> None:
    if condition:
        raise Unsupported(f"the cugraph engine does not support {what}")


def _uploaded(g: Graph, weights: str | None = None) -> cugraph.Graph:
    """The graph on the current GPU, with no weights, "ones", or its "own" if it has any.

    The weights' type is the results', so ones are what gets results in double precision.
    """
    csr = g._csr
    _refuse(not len(csr.indices), "a graph with no edges")
    _refuse(len(csr.indices) >= 2**31, "2**31 arcs or more")
    if weights == "own" and csr.weights is None:
        weights = "ones"

    def upload() -> cugraph.Graph:
        values = None
        if weights is not None:
            own = weights == "own"
            values = np.asarray(csr.weights, np.float64) if own else np.ones(len(csr.indices))
        return cugraph.Graph(
            csr.rows(),
            csr.indices,
            values,
            np.arange(len(g), dtype=np.int32),
            symmetric=not g.directed,
            check=False,
        )

    return g._cached(("cugraph", current_device(), weights), upload)


def _weights(weighted: bool) -> str:
    return "own" if weighted else "ones"


def _ordered(vertices: MemoryBlock, values: MemoryBlock) -> Array:
    ordered = np.empty(values.shape, values.dtype)
    ordered[vertices.numpy()] = values.numpy()
    return ordered


def _named_by_first(vertices: MemoryBlock, labels: MemoryBlock) -> Array:
    """Relabels each group with its smallest position."""
    _, first, group = np.unique(_ordered(vertices, labels), return_index=True, return_inverse=True)
    named: Array = first[group].astype(np.int32)
    return named


@contextmanager
def _converging(algorithm: str, max_iter: int) -> Iterator[None]:
    error = ConvergenceError(f"{algorithm} did not converge in {max_iter} iterations")
    if max_iter < 1:
        raise error
    try:
        yield
    except cugraph.ConvergenceError:
        raise error from None


def pagerank(
    g: Graph,
    alpha: float,
    personalization: Array | None,
    max_iter: int,
    tol: float | None,
    nstart: Array | None,
    weighted: bool,
    dangling: Array | None = None,
    must_converge: bool = True,
) -> Array:
    _refuse(dangling is not None, "PageRank's dangling")
    _refuse(weighted and g._lightest < 0, "negative weights in PageRank")
    everyone = np.arange(len(g), dtype=np.int32)
    with _converging("pagerank", max_iter):
        found = cugraph.pagerank(
            _uploaded(g, _weights(weighted)),
            alpha=alpha,
            personalization=None if personalization is None else (everyone, personalization),
            initial_guess=None if nstart is None else (everyone, nstart),
            epsilon=tol and tol * len(g),
            # cuGraph reports convergence only if an iteration was left over.
            max_iterations=max_iter + must_converge,
            must_converge=must_converge,
        )
    return _ordered(found.vertices, found.values)


def katz_centrality(
    g: Graph,
    alpha: float,
    beta: float | Array,
    max_iter: int,
    tol: float | None,
    normalized: bool,
    weighted: bool,
) -> Array:
    betas = np.unique(beta)
    _refuse(len(betas) != 1 or betas[0] <= 0, "a Katz beta that is not one positive number")
    _refuse(not normalized, "Katz centrality that is not normalised")
    _refuse(not 0 <= alpha <= 1, "a Katz alpha outside 0 to 1")
    graph = _uploaded(g, _weights(weighted))
    with _converging("katz_centrality", max_iter):
        found = cugraph.katz_centrality(
            graph,
            alpha=alpha,
            beta=float(betas[0]),
            epsilon=tol and tol * len(g),
            max_iterations=max_iter,
        )
    return _ordered(found.vertices, found.values)


def eigenvector_centrality(g: Graph, max_iter: int, tol: float | None, weighted: bool) -> Array:
    _refuse(weighted and g._lightest < 0, "negative weights in eigenvector centrality")
    graph = _uploaded(g, _weights(weighted))
    with _converging("eigenvector_centrality", max_iter):
        found = cugraph.eigenvector_centrality(graph, epsilon=tol, max_iterations=max_iter)
    return _ordered(found.vertices, found.values)


def _has_uneven_weights(g: Graph) -> bool:
    weights = g._csr.weights
    return weights is not None and not (g._lightest > 0 and (weights == g._lightest).all())


def hits(
    g: Graph, max_iter: int, tol: float | None, normalized: bool, weighted: bool
) -> tuple[Array, Array]:
    _refuse(weighted and _has_uneven_weights(g), "weights in HITS")
    _refuse(not normalized, "HITS that is not normalised")
    graph = _uploaded(g, "ones")
    with _converging("hits", max_iter):
        # NetworkX's tolerance is on the whole vector; cuGraph's is for each vertex.
        found = cugraph.hits(graph, epsilon=tol and tol / len(g), max_iterations=max_iter)
    return _ordered(found.vertices, found.hubs), _ordered(found.vertices, found.authorities)


def _paths(found: Paths, limit: float | None, mark: float) -> tuple[Array, Array]:
    distances = _ordered(found.vertices, found.distances)
    predecessors = _ordered(found.vertices, found.predecessors)
    limits = np.finfo if distances.dtype.kind == "f" else np.iinfo
    beyond = distances == limits(distances.dtype).max
    if limit is not None:
        beyond |= distances > limit
    distances[beyond], predecessors[beyond] = mark, -1
    return distances, predecessors


def bfs(g: Graph, source: int, depth_limit: int | None = None) -> tuple[Array, Array]:
    found = cugraph.bfs(
        _uploaded(g),
        source,
        depth_limit=None if depth_limit is None else max(min(depth_limit, len(g)), 1),
        direction_optimizing=not g.directed,
    )
    return _paths(found, depth_limit, -1)


def sssp(
    g: Graph, source: int, cutoff: float | None = None, weighted: bool = True
) -> tuple[Array, Array]:
    if weighted:
        g._require_nonnegative("sssp")
    cutoff = math.inf if cutoff is None else max(cutoff, 0.0)
    graph = _uploaded(g, _weights(weighted))
    _refuse(0 < graph._mean_weight < sys.float_info.min, "weights this small in sssp")
    found = cugraph.sssp(graph, source, cutoff=cutoff)
    return _paths(found, cutoff, math.inf)


def weakly_connected_components(g: Graph) -> Array:
    found = cugraph.weakly_connected_components(_uploaded(g._variant(undirected=True)))
    return _named_by_first(found.vertices, found.values)


def strongly_connected_components(g: Graph) -> Array:
    if not g.directed:
        return weakly_connected_components(g)
    found = cugraph.strongly_connected_components(_uploaded(g))
    return _named_by_first(found.vertices, found.values)


def triangles(g: Graph) -> Array:
    found = cugraph.triangle_count(_uploaded(g._variant(undirected=True, loops=False)))
    return _ordered(found.vertices, found.values).astype(np.int64)


def clustering(g: Graph) -> Array:
    _refuse(g.directed, "clustering in a directed graph")
    degrees = g._variant(loops=False)._csr.degrees().astype(np.float64)
    shares: Array = 2 * triangles(g) / np.maximum(degrees * (degrees - 1), 1)
    return shares


def core_number(g: Graph) -> Array:
    _refuse(g.directed, "core numbers in a directed graph")
    found = cugraph.core_number(_uploaded(g._variant(loops=False)))
    return _ordered(found.vertices, found.values)


def k_truss(g: Graph, k: int) -> tuple[Array, Array]:
    simple = g._variant(undirected=True, loops=False)
    if k <= 2:
        return simple._edge_entries()[:2]
    found = cugraph.k_truss(_uploaded(simple), min(k, len(g) + 1))
    sources, targets = found.sources.numpy(), found.targets.numpy()
    order = np.lexsort((targets, sources))
    order = order[sources[order] < targets[order]]
    return sources[order], targets[order]


def louvain(
    g: Graph, resolution: float, threshold: float, max_level: int | None, weighted: bool
) -> Array:
    _refuse(g.directed, "Louvain in a directed graph")
    # NetworkX counts a self loop twice in a degree, and cuGraph once.
    _refuse(g._loop_count > 0, "Louvain with self loops")
    found = cugraph.louvain(
        _uploaded(g, _weights(weighted)),
        resolution=resolution,
        threshold=threshold,
        max_level=100 if max_level is None else max_level,
    )
    return _named_by_first(found.vertices, found.values)


def jaccard(g: Graph, first: Array, second: Array) -> Array:
    _refuse(g.directed, "Jaccard in a directed graph")
    # NetworkX leaves a pair's own vertices out of their common neighbours.
    _refuse(g._loop_count > 0, "Jaccard with self loops")
    return np.array(cugraph.jaccard(_uploaded(g, "ones"), first, second))


def random_walks(g: Graph, starts: Array, length: int, weighted: bool, seed: int | None) -> Array:
    biased = weighted and g.weighted
    if biased:
        g._require_nonnegative("random_walks")
        # cuGraph divides by the sum of the weights that leave a vertex.
        _refuse(g._lightest == 0, "weights of zero in random walks")
    if not length or not len(starts):
        return np.repeat(np.asarray(starts, np.int32)[:, None], length + 1, axis=1)
    graph = _uploaded(g, "own" if biased else None)
    seed = None if seed is None else seed % 2**64
    return np.array(cugraph.random_walks(graph, starts, length, biased=biased, seed=seed).paths)
