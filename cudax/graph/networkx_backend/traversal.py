"""Breadth-first search, and the sets of nodes that it reaches."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax.graph.networkx_backend.components import number_strongly_connected_components
from clcuda.cudax.graph.networkx_backend.searches import HOPS, Found, Searcher, limit_of


def _search(G: Any, source: Any, reverse: bool = False, depth_limit: Any = None) -> Found:
    if source not in G:
        kind = "digraph" if G.is_directed() else "graph"
        raise nx.NetworkXError(f"The node {source} is not in the {kind}.")
    return Searcher(G, HOPS, reverse).search(source, limit=limit_of(depth_limit))


def bfs_edges(G: Any, source: Any, reverse: bool, depth_limit: Any) -> Iterator[tuple[Any, Any]]:
    limit = limit_of(depth_limit)  # an iterator that has begun can no longer decline

    def edges() -> Iterator[tuple[Any, Any]]:
        yield from _search(G, source, reverse, limit).edges()

    return edges()


def generic_bfs_edges(G: Any, source: Any, neighbors: Any, depth_limit: Any) -> Iterator[Any]:
    reverse = G.is_directed() and neighbors == G.predecessors
    if not reverse and neighbors not in (None, G.neighbors):
        raise NotImplementedError("clcuda follows only the graph's own edges")
    return bfs_edges(G, source, reverse, depth_limit)


def bfs_tree(G: Any, source: Any, reverse: bool, depth_limit: Any) -> Any:
    tree = nx.DiGraph()
    tree.add_node(source)
    tree.add_edges_from(bfs_edges(G, source, reverse, depth_limit))
    return tree


def bfs_predecessors(G: Any, source: Any, depth_limit: Any) -> Iterator[tuple[Any, Any]]:
    return ((child, parent) for parent, child in bfs_edges(G, source, False, depth_limit))


def bfs_successors(G: Any, source: Any, depth_limit: Any) -> Iterator[tuple[Any, list[Any]]]:
    edges = bfs_edges(G, source, False, depth_limit)

    def families() -> Iterator[tuple[Any, list[Any]]]:
        runs = groupby(edges, itemgetter(0))
        yield from [(parent, [child for _, child in run]) for parent, run in runs] or [(source, [])]

    return families()


def bfs_layers(G: Any, sources: Any) -> Iterator[list[Any]]:
    starts = [sources] if sources in G else set(sources)
    for node in (node for node in starts if node not in G):
        raise nx.NetworkXError(f"The node {node} is not in the graph.")
    if starts:
        found = Searcher(G).search(*starts)
        nodes, hops = found.nodes(), found.tree.distances.take(found.order)
        bounds = hops.searchsorted(np.arange(hops[-1] + 2)).tolist()
        yield from (nodes[start:stop] for start, stop in pairwise(bounds))


def descendants_at_distance(G: Any, source: Any, distance: Any) -> set[Any]:
    lengths = _search(G, source, depth_limit=distance).lengths()
    return {node for node, length in lengths.items() if length == distance}


def descendants(G: Any, source: Any) -> set[Any]:
    return set(_search(G, source).nodes()[1:])


def ancestors(G: Any, source: Any) -> set[Any]:
    return set(_search(G, source, reverse=True).nodes()[1:])


def node_connected_component(G: Any, n: Any) -> set[Any]:
    return set(Searcher(G).search(n).nodes())


def ego_graph(G: Any, n: Any, radius: Any, center: bool, undirected: bool, distance: Any) -> Any:
    if n not in G:
        raise nx.NodeNotFound(f"Source {n} is not in G")
    searched = G.to_undirected() if undirected and G.is_directed() else G
    found = Searcher(searched, HOPS if distance is None else distance).search(
        n, limit=limit_of(radius)
    )
    ego = G.subgraph(found.nodes()).copy()
    if not center:
        ego.remove_node(n)
    return ego


def lowest_common_ancestor(G: Any, node1: Any, node2: Any, default: Any) -> Any:
    if number_strongly_connected_components(G) < len(G) or nx.number_of_selfloops(G):
        raise nx.NetworkXError("LCA only defined on directed acyclic graphs.")
    if not len(G):
        raise nx.NetworkXPointlessConcept("LCA meaningless on null graphs.")
    if missing := {node for node in (node1, node2) if node not in G}:
        raise nx.NodeNotFound(f"Node(s) {missing} from pair {node1, node2} not in G.")
    searcher = Searcher(G, reverse=True)
    above = (searcher.search(node).nodes() for node in (node1, node2))
    # There may be several. Sets that are filled in NetworkX's order lead to the one that it gives.
    common = set.intersection(*(set(nodes[1:] + nodes[:1]) for nodes in above))
    lowest, lower = default, next(iter(common), None)
    while lower is not None:
        lowest, lower = lower, next((node for node in G._adj[lower] if node in common), None)
    return lowest
