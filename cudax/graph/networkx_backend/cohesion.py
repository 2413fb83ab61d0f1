"""Triangles, cores and common neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.ids import VertexIds
from clcuda.cudax.graph.networkx_backend.graphs import (
    ByNode,
    by_node,
    converted,
    translated,
    watch,
    without_parallel_edges,
)

_PAIRS_AT_ONCE = 2**14


def _chosen(G: Any, values: ByNode, nodes: Any) -> Any:
    if nodes is None:
        return values
    return values[nodes] if nodes in G else {node: values[node] for node in G.nbunch_iter(nodes)}


def triangles(G: Any, nodes: Any) -> Any:
    return _chosen(G, by_node(G, cg.triangles(without_parallel_edges(G)).array), nodes)


def clustering(G: Any, nodes: Any, weight: Any) -> Any:
    with translated():
        shares = cg.clustering(without_parallel_edges(G, weight), weight=True).values()
    return _chosen(G, {node: x or 0 for node, x in zip(G, shares, strict=True)}, nodes)


def average_clustering(G: Any, nodes: Any, weight: Any, count_zeros: bool) -> Any:
    shares = [x for x in clustering(G, nodes, weight).values() if x or count_zeros]
    return sum(shares) / len(shares)


def transitivity(G: Any) -> float:
    if G.is_directed():
        raise NotImplementedError("clcuda has the transitivity of undirected graphs only")
    graph = without_parallel_edges(G)._variant(loops=False)
    closed, degrees = 2 * int(cg.triangles(graph).array.sum()), graph.degrees().array
    return closed and closed / int(degrees @ (degrees - 1))


def _without_self_loops(G: Any) -> cg.Graph:
    if (graph := converted(G))._loop_count:
        raise nx.NetworkXNotImplemented("Input graph has self loops, which are not permitted")
    return graph


def core_number(G: Any) -> ByNode:
    return by_node(G, cg.core_number(_without_self_loops(G)).array)


def k_truss(G: Any, k: int) -> Any:
    graph = _without_self_loops(G)
    with translated():
        standing = set(cg.k_truss(graph, max(k, 0)))
    ends, truss = set(chain.from_iterable(standing)), G.__class__()
    truss.graph.update(G.graph)
    truss.add_nodes_from((node, data) for node, data in G.nodes.items() if node in ends)
    edges = G.edges(truss, data=True)
    truss.add_edges_from((u, v, d) for u, v, d in edges if (u, v) in standing or (v, u) in standing)
    return truss


def jaccard_coefficient(G: Any, ebunch: Any) -> Iterator[tuple[Any, Any, float]]:
    if ebunch is None:
        return _jaccard(G, nx.non_edges(G))
    pairs = list(ebunch)
    for node in (node for pair in pairs for node in pair if node not in G):
        raise nx.NodeNotFound(f"Node {node} not in G.")
    return _jaccard(G, iter(pairs))


def _jaccard(G: Any, pairs: Iterator[Any]) -> Iterator[tuple[Any, Any, float]]:
    """A loop over the scores may add edges. From then on, NetworkX works out each score."""
    graph, is_current = converted(G), watch(G)
    positions = dict(zip(G, range(len(G)), strict=True))
    numbered = cg.Graph(VertexIds(np.arange(len(G))), graph._csr, False)
    while batch := list(islice(pairs, _PAIRS_AT_ONCE)):
        ends = np.fromiter(map(positions.__getitem__, chain.from_iterable(batch)), np.int32)
        shares = cg.jaccard_coefficient(numbered, ends.reshape(len(batch), 2)).values()
        for at, ((u, v), share) in enumerate(zip(batch, shares, strict=True)):
            yield u, v, share if share or G._adj[u] or G._adj[v] else 0
            if not is_current():
                for pair in chain(batch[at + 1 :], pairs):
                    yield from nx.jaccard_coefficient(G, [pair], backend="networkx")
                return
