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
from clcuda.cudax.cugraph.path_counts import refuse_overflow
from clcuda.cudax.cugraph.results import Edges as Arcs
from clcuda.cudax.cugraph.results import Paths
from clcuda.cudax.graph.core import Graph, Rules, assemble
from clcuda.cudax.graph.csr import Array, Edges
from clcuda.cudax.graph.errors import ConvergenceError
from clcuda.cudax.graph.kernels import components, launch
from clcuda.cudax.graph.kernels.layout import Forces

__all__ = ["Unsupported", "unavailable"]

_MOST_LEVELS = 100
_FARTHEST = 1e15  # cuGraph squares distances in single precision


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


def _for_modularity(g: Graph, algorithm: str, weighted: bool) -> cugraph.Graph:
    _refuse(g.directed, f"{algorithm} in a directed graph")
    # NetworkX counts a self loop twice in a degree, and cuGraph once.
    _refuse(g._loop_count > 0, f"{algorithm} with self loops")
    weights = g._csr.weights if weighted else None
    _refuse(weights is not None and not weights.any(), f"{algorithm} where all weights are zero")
    return _uploaded(g, _weights(weighted))


def louvain(
    g: Graph, resolution: float, threshold: float, max_level: int | None, weighted: bool
) -> Array:
    found = cugraph.louvain(
        _for_modularity(g, "Louvain", weighted),
        resolution=resolution,
        threshold=threshold,
        max_level=max_level or _MOST_LEVELS,
    )
    return _named_by_first(found.vertices, found.values)


def leiden(g: Graph, resolution: float, max_level: int | None, weighted: bool, seed: int) -> Array:
    graph, levels = _for_modularity(g, "Leiden", weighted), max_level or _MOST_LEVELS
    found = cugraph.leiden(graph, resolution=resolution, max_level=levels, seed=seed)
    # cuGraph does not promise that each community is connected.
    return components.pieces(launch.rows(g), _named_by_first(found.vertices, found.values))


def _for_counting_paths(g: Graph, sources: Array | None, weighted: bool) -> cugraph.Graph:
    _refuse(weighted, "weights in betweenness")
    _refuse(sources is not None, "a sample of sources in betweenness")
    graph = _uploaded(g, "ones")
    try:
        refuse_overflow(graph._compressed(entering=True), None)
    except ValueError:
        _refuse(True, "betweenness with this many shortest paths, as its counts would overflow")
    return graph


def betweenness_centrality(
    g: Graph, sources: Array | None, normalized: bool, endpoints: bool, weighted: bool
) -> Array:
    graph = _for_counting_paths(g, sources, weighted)
    found = cugraph.betweenness_centrality(graph, normalized=normalized, endpoints=endpoints)
    return _ordered(found.vertices, found.values)


def edge_betweenness_centrality(
    g: Graph, edges: tuple[Array, ...], sources: Array | None, normalized: bool, weighted: bool
) -> Array:
    graph = _for_counting_paths(g, sources, weighted)
    found = cugraph.edge_betweenness_centrality(graph, normalized=normalized)
    ends = np.array([found.sources.numpy(), found.targets.numpy()])
    entries = g._csr.entries(*(ends if g.directed else np.sort(ends, axis=0)))
    sums: Array = np.bincount(entries, found.values.numpy(), len(g._csr.indices))
    return sums[edges[2]]


def similarity(g: Graph, measure: str, first: Array, second: Array) -> Array:
    _refuse(g.directed, "similarity in a directed graph")
    # NetworkX leaves a pair's own vertices out of their common neighbours.
    _refuse(g._loop_count > 0, "similarity with self loops")
    return np.array(getattr(cugraph, measure)(_uploaded(g, "ones"), first, second))


def _entries(g: Graph, arcs: Arcs) -> Array:
    return g._csr.entries(arcs.sources.numpy(), arcs.targets.numpy())


def induced(g: Graph, inside: Array) -> Array:
    if not len(members := np.flatnonzero(inside).astype(np.int32)):
        return np.zeros(0, np.int64)
    return np.sort(_entries(g, cugraph.induced_subgraphs(_uploaded(g), members)))


def spanning_forest(g: Graph, weighted: bool) -> Array:
    """cuGraph breaks ties by noise below the least gap between weights, so it is given ranks."""
    firsts, seconds, upper = g._edge_entries()
    ranks = np.arange(1.0, len(firsts) + 1)
    if weighted and g._csr.weights is not None:
        ranks = launch.inverse(g._csr.weights[upper].argsort(kind="stable")) + 1.0
    edges = Edges([firsts, seconds], ranks)
    ranked = assemble(g._ids, edges, False, Rules(self_loops="drop"))
    return np.sort(_entries(g, cugraph.minimum_spanning_tree(_uploaded(ranked, "own"))))


def _for_drawing(g: Graph, weighted: bool) -> cugraph.Graph:
    # cuGraph divides by the sum of the weights that leave a vertex.
    _refuse(weighted and g._lightest == 0, "weights of zero in random walks and samples")
    return _uploaded(g, "own" if weighted else None)


def random_walks(
    g: Graph, starts: Array, length: int, weighted: bool, seed: int, p: float = 1, q: float = 1
) -> Array:
    if not length or not len(starts):
        return np.repeat(np.asarray(starts, np.int32)[:, None], length + 1, axis=1)
    graph = _for_drawing(g, weighted)
    found = cugraph.random_walks(
        graph, starts, length, biased=weighted, p=p, q=q, seed=seed % 2**64
    )
    return np.array(found.paths)


def sample_entries(
    g: Graph, starts: Array, fan_out: int, replace: bool, weighted: bool, seed: int
) -> Array:
    if not fan_out or not len(starts):
        return np.zeros(0, np.int64)
    graph = _for_drawing(g, weighted)
    found = cugraph.sample_neighbors(
        graph, starts, [fan_out], replace=replace, biased=weighted, seed=seed
    )
    return np.sort(_entries(g, found))


def forceatlas2(
    g: Graph, start: Array, steps: int, tolerance: float, theta: float, forces: Forces
) -> Array:
    if not steps:
        return start
    _refuse(np.abs(start).max() > _FARTHEST, "positions this large in ForceAtlas2")
    x, y = np.array(start.T, np.float32, order="C")
    found = cugraph.force_atlas2(
        _uploaded(g, "own"),
        max_iterations=steps,
        start=(np.arange(len(g), dtype=np.int32), x, y),
        outbound_attraction_distribution=forces.distributed_action,
        lin_log_mode=forces.linlog,
        jitter_tolerance=tolerance,
        barnes_hut_optimize=theta > 0,
        barnes_hut_theta=theta,
        scaling_ratio=forces.scaling_ratio,
        strong_gravity_mode=forces.strong_gravity,
        gravity=forces.gravity,
    )
    return np.stack([_ordered(found.vertices, axis) for axis in (found.x, found.y)], 1, dtype=float)
