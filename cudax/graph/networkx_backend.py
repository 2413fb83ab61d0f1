"""The NetworkX backend: `nx.pagerank(G, backend="clcuda")`. The signatures are NetworkX's."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import networkx as nx
import numpy as np

from clcuda.api.convergence import MOST_STEPS
from clcuda.cudax import graph as cg
from clcuda.cudax._networkx_info import FUNCTIONS
from clcuda.cudax.graph.kernels.components import label_the_rest
from clcuda.cudax.graph.networkx_graphs import HeldGraph, translated

Scores = dict[Any, Any]

_FEWEST_NODES = 1000
_WITHOUT_MULTIGRAPHS = ("clustering", "triangles", "label_propagation_communities")


def convert_from_nx(graph: Any, **_options: Any) -> HeldGraph:
    return HeldGraph(graph)


def convert_to_nx(result: Any, **_options: Any) -> Any:
    return result.original if isinstance(result, HeldGraph) else result


# NetworkX 3.7 added this parameter, with a new default.
_HITS_METHOD = getattr(inspect.signature(nx.hits).parameters.get("method"), "default", "svd")


def can_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """True, or the reason why not. Unfit weights are found later, when the graph is converted."""
    if name not in FUNCTIONS:
        return "clcuda does not have this function"
    try:
        given = inspect.signature(globals()[name]).bind(*args, **kwargs).arguments
    except TypeError as error:
        return str(error)
    if callable(given.get("weight")):
        return "a weight cannot be a function"
    if name in _WITHOUT_MULTIGRAPHS and given["G"].is_multigraph():
        return "multigraphs are not supported"
    unseeded = None, nx.utils.create_py_random_state(None)
    if name == "louvain_communities" and given.get("seed") not in unseeded:
        return "a seed stands for one of NetworkX's partitions, which another algorithm cannot find"
    return True


def should_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """Whether to take a call that did not ask for this backend by name."""
    graph = convert_to_nx(args[0] if args else kwargs["G"])
    return len(graph) >= _FEWEST_NODES or "NetworkX is faster on a graph this small"


def _known(G: HeldGraph, values: Mapping[Any, Any] | None) -> Scores | None:
    """NetworkX ignores values for nodes that the graph lacks."""
    return None if values is None else {v: x for v, x in values.items() if v in G.original}


def _chosen(G: HeldGraph, values: cg.VertexValues, nodes: Any) -> Any:
    if nodes is None:
        return dict(values.items())
    if nodes in G.original:
        return values[nodes]
    return {node: values[node] for node in G.original.nbunch_iter(nodes)}


def _without_self_loops(G: HeldGraph) -> cg.Graph:
    if (graph := G.graph())._loop_count:
        raise nx.NetworkXNotImplemented("Input graph has self loops, which are not permitted")
    return graph


def _stop(name: str, max_iter: int, tol: float) -> tuple[int | None, float | None]:
    """NetworkX fills in its defaults, which are too loose for a large graph. Ours replace them."""
    defaults = inspect.signature(getattr(nx, name)).parameters
    if tol != defaults["tol"].default:
        return max_iter, tol
    return None if defaults["max_iter"].default <= max_iter <= MOST_STEPS else max_iter, None


def pagerank(
    G: HeldGraph,
    alpha: float = 0.85,
    personalization: Scores | None = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Scores | None = None,
    weight: Any = "weight",
    dangling: Scores | None = None,
) -> Scores:
    jumps, start, sinks = (_known(G, values) for values in (personalization, nstart, dangling))
    if len(G.original) and jumps is not None and not any(jumps.values()):
        raise ZeroDivisionError("the personalization sums to zero")
    with translated(max_iter):
        graph, stop = G.graph(weight), _stop("pagerank", max_iter, tol)
        return dict(cg.pagerank(graph, alpha, jumps, *stop, start, True, sinks).items())


def katz_centrality(
    G: HeldGraph,
    alpha: float = 0.1,
    beta: Any = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    nstart: Scores | None = None,
    normalized: bool = True,
    weight: Any = None,
) -> Scores:
    if not len(G.original):
        return {}
    try:
        beta = float(beta)
    except (TypeError, ValueError):
        if set(beta) != set(G.original):
            raise nx.NetworkXError("beta must have a value for every node") from None
    with translated(max_iter):
        options = alpha, beta, *_stop("katz_centrality", max_iter, tol), nstart, normalized
        return dict(cg.katz_centrality(G.graph(weight), *options, weight=True).items())


def eigenvector_centrality(
    G: HeldGraph,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Scores | None = None,
    weight: Any = None,
) -> Scores:
    if not len(G.original):
        raise nx.NetworkXPointlessConcept("the null graph has no centrality")
    if nstart is not None and not any(nstart.values()):
        raise nx.NetworkXError("initial vector cannot have all zero values")
    with translated(max_iter):
        graph, stop = G.graph(weight or None), _stop("eigenvector_centrality", max_iter, tol)
        return dict(cg.eigenvector_centrality(graph, *stop, nstart, True).items())


def hits(
    G: HeldGraph,
    max_iter: int = 100,
    tol: float = 1e-8,
    nstart: Scores | None = None,
    normalized: bool = True,
    *,
    method: str = _HITS_METHOD,
) -> tuple[Scores, Scores]:
    if method not in ("power_iteration", "svd"):
        raise ValueError(f"method not supported: {method}")
    if method == "power_iteration" and nstart is not None:
        raise NotImplementedError("clcuda's HITS cannot start from the hubs' scores")
    with translated(max_iter):
        found = cg.hits(
            G.graph("weight"), *_stop("hits", max(max_iter, 0), tol), nstart, normalized
        )
    hubs, authorities = (dict(scores.items()) for scores in found)
    if method == "power_iteration" and not normalized:
        return _with_largest_one(hubs), _with_largest_one(authorities)
    return hubs, authorities


def _with_largest_one(scores: Scores) -> Scores:
    largest = max(scores.values(), default=0) or 1
    return {node: score / largest for node, score in scores.items()}


def betweenness_centrality(
    G: HeldGraph,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> Scores:
    with translated():
        graph, random = G.graph(weight), nx.utils.create_py_random_state(seed)
        found = cg.betweenness_centrality(graph, k, normalized, True, endpoints, random)
    return dict(found.items())


def triangles(G: HeldGraph, nodes: Any = None) -> Any:
    return _chosen(G, cg.triangles(G.graph()), nodes)


def clustering(G: HeldGraph, nodes: Any = None, weight: Any = None) -> Any:
    with translated():
        values = cg.clustering(G.graph(weight), weight=True)
    return _chosen(G, values, nodes)


def core_number(G: HeldGraph) -> Scores:
    return dict(cg.core_number(_without_self_loops(G)).items())


def k_truss(G: HeldGraph, k: int) -> Any:
    graph = _without_self_loops(G)
    with translated():
        standing = set(cg.k_truss(graph, max(k, 0)))
    truss = G.original.copy()
    truss.remove_edges_from([e for e in truss.edges if not standing & {e, e[::-1]}])
    truss.remove_nodes_from([node for node, degree in truss.degree if not degree])
    return truss


def jaccard_coefficient(G: HeldGraph, ebunch: Any = None) -> Iterator[tuple[Any, Any, float]]:
    pairs = list(nx.non_edges(G.original) if ebunch is None else ebunch)
    for node in (node for pair in pairs for node in pair if node not in G.original):
        raise nx.NodeNotFound(f"Node {node} not in G.")
    shares = cg.jaccard_coefficient(G.graph(), pairs).values()
    return ((u, v, share) for (u, v), share in zip(pairs, shares, strict=True))


def connected_components(G: HeldGraph) -> Iterator[set[Any]]:
    yield from cg.weakly_connected_components(G.graph()).groups()


weakly_connected_components = connected_components


def strongly_connected_components(G: HeldGraph) -> Iterator[set[Any]]:
    """In reverse topological order, which NetworkX's `condensation` passes on to its users."""
    graph, labels = G.graph(), np.full(len(G.original), -1, np.int32)
    completed = label_the_rest(graph, labels)
    groups = cg.Partition(graph, labels, "kernels").groups()
    yield from (groups[number] for number in np.sort(completed).searchsorted(completed).tolist())


def label_propagation_communities(G: HeldGraph) -> Any:
    return dict(enumerate(cg.label_propagation(G.graph()).groups())).values()


def louvain_communities(
    G: HeldGraph,
    weight: Any = "weight",
    resolution: float = 1,
    threshold: float = 1e-7,
    max_level: int | None = None,
    seed: Any = None,
) -> list[set[Any]]:
    if max_level is not None and max_level <= 0:
        raise ValueError("max_level argument must be a positive integer or None")
    number = nx.utils.create_py_random_state(seed).randrange(2**31)
    with translated():
        graph = G.graph(weight)
        return cg.louvain(graph, True, resolution, threshold, max_level, number).groups()


def single_source_shortest_path_length(G: HeldGraph, source: Any, cutoff: Any = None) -> Scores:
    depth = None if cutoff in (None, math.inf) else math.ceil(cutoff)
    return single_source_dijkstra_path_length(G, source, depth, None)


def single_source_dijkstra_path_length(
    G: HeldGraph, source: Any, cutoff: Any = None, weight: Any = "weight"
) -> Scores:
    if source not in G.original:
        raise nx.NodeNotFound(f"Node {source} not found in graph")
    with translated():
        graph, integral = G.measured(weight)
        distances = cg.sssp(graph, source, cutoff and max(cutoff, 0)).distances.array
    nearest_first = distances.argsort(kind="stable")[: np.count_nonzero(np.isfinite(distances))]
    found = distances[nearest_first].astype(int if integral else float)
    return dict(zip(graph.vertices[nearest_first].tolist(), found.tolist(), strict=True))
