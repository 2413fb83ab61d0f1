"""Components, and the kinds of tree, which their number tells apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.kernels.components import label_the_rest
from clcuda.cudax.graph.networkx_backend.graphs import converted


def connected_components(G: Any) -> Iterator[set[Any]]:
    yield from cg.weakly_connected_components(converted(G)).groups()


def strongly_connected_components(G: Any) -> Iterator[set[Any]]:
    """In reverse topological order, which NetworkX's `condensation` passes on to its users."""
    graph, labels = converted(G), np.full(len(G), -1, np.int32)
    completed = label_the_rest(graph, labels)
    groups = cg.Partition(graph, labels, "kernels").groups()
    yield from (groups[number] for number in np.sort(completed).searchsorted(completed).tolist())


def number_connected_components(G: Any) -> int:
    return len(cg.weakly_connected_components(converted(G)).sizes())


def number_strongly_connected_components(G: Any) -> int:
    return len(cg.strongly_connected_components(converted(G)).sizes())


def _with_nodes(G: Any, message: str = "Connectivity is undefined for the null graph.") -> Any:
    if not len(G):
        raise nx.NetworkXPointlessConcept(message)
    return G


def is_connected(G: Any) -> bool:
    return number_connected_components(_with_nodes(G)) == 1


def is_strongly_connected(G: Any) -> bool:
    return number_strongly_connected_components(_with_nodes(G)) == 1


def _trees(G: Any) -> int:
    """How many components the graph has, if it is a forest."""
    return len(_with_nodes(G, "G has no nodes.")) - int(G.number_of_edges())


def is_forest(G: Any) -> bool:
    return (trees := _trees(G)) > 0 and trees == number_connected_components(G)


def is_tree(G: Any) -> bool:
    return _trees(G) == 1 and is_connected(G)


def _has_single_parents(G: Any) -> bool:
    return all(degree <= 1 for _, degree in G.in_degree)


def is_branching(G: Any) -> bool:
    return _has_single_parents(G) and is_forest(G)


def is_arborescence(G: Any) -> bool:
    return _has_single_parents(G) and is_tree(G)


weakly_connected_components = connected_components
number_weakly_connected_components = number_connected_components
is_weakly_connected = is_connected
