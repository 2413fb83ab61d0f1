"""What follows from counting each node's edges."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax.graph.adjacency import Adjacency
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.networkx_backend.graphs import ByNode, by_node


def _counts(G: Any, rows: Any) -> Array:
    """The edges in each node's row. Only the rows' lengths are read, unless edges may repeat."""
    in_order = map(rows.__getitem__, G)
    if G.is_multigraph():
        return np.fromiter((sum(map(len, row.values())) for row in in_order), np.int64)
    return np.fromiter(map(len, in_order), np.int64)


def _degrees(G: Any) -> Array:
    degrees = _counts(G, G._adj)
    if G.is_directed():
        degrees += _counts(G, G._pred)
    elif loops := {node: G.number_of_edges(node, node) for node in nx.nodes_with_selfloops(G)}:
        degrees += [loops.get(node, 0) for node in G]
    return degrees


def _centrality(G: Any, degrees: Array) -> ByNode:
    return by_node(G, degrees * (1 / (len(G) - 1))) if len(G) > 1 else dict.fromkeys(G, 1)


def degree_centrality(G: Any) -> ByNode:
    return _centrality(G, _degrees(G))


def in_degree_centrality(G: Any) -> ByNode:
    return _centrality(G, _counts(G, G._pred))


def out_degree_centrality(G: Any) -> ByNode:
    return _centrality(G, _counts(G, G._adj))


def isolates(G: Any) -> Iterator[Any]:
    """Looks at each node when its turn comes, since a loop over them often gives them edges."""
    entering = G._pred if G.is_directed() else G._adj
    return (node for node, row in G._adj.items() if not row and not entering[node])


def number_of_isolates(G: Any) -> int:
    return len(list(isolates(G)))


def _arcs(G: Any) -> tuple[Array, Array, Array]:
    """Each arc's two ends, and whether there is an arc back."""
    if G.is_multigraph() or not G.is_directed():
        raise NotImplementedError("clcuda has the reciprocity of directed graphs of single arcs")
    adjacency = Adjacency(G)
    tails, heads = adjacency.rows().astype(np.int64), adjacency.neighbours.astype(np.int64)
    arcs, backwards = np.sort(tails << 32 | heads), np.sort(heads << 32 | tails)
    is_returned = backwards.take(backwards.searchsorted(arcs), mode="clip") == arcs
    return arcs >> 32, arcs.astype(np.int32), is_returned


def overall_reciprocity(G: Any) -> float:
    tails, heads, is_returned = _arcs(G)
    if not len(tails):
        raise nx.NetworkXError("Not defined for empty graphs")
    return int(np.count_nonzero(is_returned & (tails != heads))) / len(tails)


def reciprocity(G: Any, nodes: Any) -> Any:
    if nodes is None:
        return overall_reciprocity(G)
    tails, heads, is_returned = _arcs(G)
    mutual = by_node(G, np.bincount(tails[is_returned], minlength=len(G)))
    degrees = by_node(G, np.bincount(np.append(tails, heads), minlength=len(G)))
    shares = {v: 2 * mutual[v] / degrees[v] if degrees[v] else None for v in G.nbunch_iter(nodes)}
    if nodes not in G:
        return shares
    if shares[nodes] is None:
        raise nx.NetworkXError("Not defined for isolated nodes.")
    return shares[nodes]
