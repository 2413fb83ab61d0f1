"""PageRank and its kin, and betweenness."""

from __future__ import annotations

from typing import Any

import networkx as nx

from clcuda.api.convergence import MOST_STEPS
from clcuda.cudax import graph as cg
from clcuda.cudax.graph.networkx_backend.graphs import ByNode, by_node, converted, translated
from clcuda.cudax.graph.networkx_backend.signatures import default


def _known(G: Any, values: ByNode | None) -> ByNode | None:
    """NetworkX ignores values for nodes that the graph lacks."""
    return None if values is None else {v: x for v, x in values.items() if v in G}


def _stop(name: str, max_iter: int, tol: float) -> tuple[int | None, float | None]:
    """NetworkX's defaults are too loose for a large graph. Ours replace them."""
    if tol != default(name, "tol"):
        return max_iter, tol
    return None if default(name, "max_iter") <= max_iter <= MOST_STEPS else max_iter, None


def pagerank(
    G: Any,
    alpha: float,
    personalization: ByNode | None,
    max_iter: int,
    tol: float,
    nstart: ByNode | None,
    weight: Any,
    dangling: ByNode | None,
) -> ByNode:
    jumps, start, sinks = (_known(G, values) for values in (personalization, nstart, dangling))
    if len(G) and jumps is not None and not any(jumps.values()):
        raise ZeroDivisionError("the personalization sums to zero")
    with translated(max_iter):
        graph, stop = converted(G, weight), _stop("pagerank", max_iter, tol)
        return by_node(G, cg.pagerank(graph, alpha, jumps, *stop, start, True, sinks).array)


def katz_centrality(
    G: Any,
    alpha: float,
    beta: Any,
    max_iter: int,
    tol: float,
    nstart: ByNode | None,
    normalized: bool,
    weight: Any,
) -> ByNode:
    if not len(G):
        return {}
    try:
        beta = float(beta)
    except (TypeError, ValueError):
        if set(beta) != set(G):
            raise nx.NetworkXError("beta must have a value for every node") from None
    with translated(max_iter):
        options = alpha, beta, *_stop("katz_centrality", max_iter, tol), nstart, normalized
        return by_node(G, cg.katz_centrality(converted(G, weight), *options, weight=True).array)


def eigenvector_centrality(
    G: Any, max_iter: int, tol: float, nstart: ByNode | None, weight: Any
) -> ByNode:
    if not len(G):
        raise nx.NetworkXPointlessConcept("the null graph has no centrality")
    if nstart is not None and not any(nstart.values()):
        raise nx.NetworkXError("initial vector cannot have all zero values")
    with translated(max_iter):
        graph, stop = converted(G, weight or None), _stop("eigenvector_centrality", max_iter, tol)
        return by_node(G, cg.eigenvector_centrality(graph, *stop, nstart, True).array)


def hits(
    G: Any,
    max_iter: int,
    tol: float,
    nstart: ByNode | None,
    normalized: bool,
    method: str = "svd",  # what NetworkX did before 3.7 added this parameter
) -> tuple[ByNode, ByNode]:
    if method not in ("power_iteration", "svd"):
        raise ValueError(f"method not supported: {method}")
    if method == "power_iteration" and nstart is not None:
        raise NotImplementedError("clcuda's HITS cannot start from the hubs' scores")
    with translated(max_iter):
        stop = _stop("hits", max(max_iter, 0), tol)
        found = cg.hits(converted(G, "weight"), *stop, nstart, normalized)
    hubs, authorities = (scores.array for scores in found)
    if method == "power_iteration" and not normalized:
        hubs, authorities = (x / (x.max(initial=0) or 1) for x in (hubs, authorities))
    return by_node(G, hubs), by_node(G, authorities)


def betweenness_centrality(
    G: Any, k: int | None, normalized: bool, weight: Any, endpoints: bool, seed: Any
) -> ByNode:
    with translated():
        graph, random = converted(G, weight), nx.utils.create_py_random_state(seed)
        found = cg.betweenness_centrality(graph, k, normalized, True, endpoints, random)
    return by_node(G, found.array)


def edge_betweenness_centrality(
    G: Any, k: int | None, normalized: bool, weight: Any, seed: Any
) -> dict[Any, float]:
    with translated():
        graph, random = converted(G, weight), nx.utils.create_py_random_state(seed)
        found = dict(cg.edge_betweenness_centrality(graph, k, normalized, True, random).items())
    if not G.is_multigraph():
        return {edge: found[edge] for edge in G.edges}
    shares = dict.fromkeys(G.edges, 0.0)
    for (u, v), share in found.items():
        weights = {key: data.get(weight, 1) for key, data in G[u][v].items()}
        least = min(weights.values())
        lightest = [(u, v, key) for key in weights if weights[key] == least]
        shares.update(dict.fromkeys(lightest, share / len(lightest)))
    return shares


def bipartite_betweenness_centrality(G: Any, nodes: Any) -> ByNode:
    top = set(nodes)
    sizes = len(top), len(set(G) - top)
    most = {True: _most_between(*sizes), False: _most_between(*sizes[::-1])}
    found = by_node(G, cg.betweenness_centrality(converted(G), normalized=False).array)
    for node in top - found.keys():
        raise KeyError(node)
    return {node: value / most[node in top] for node, value in found.items()}


def _most_between(own: int, other: int) -> float:
    """The highest betweenness on a side of `own` nodes (Borgatti and Halgin, 2011)."""
    each, left = divmod(own - 1, other)
    spread = other * (each + 1)
    return (spread * (spread + 2 * left - each - 1) - left * (2 * each - left + 3)) / 2
