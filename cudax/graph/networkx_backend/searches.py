"""A search of a NetworkX graph, and what it found in NetworkX's terms."""

from __future__ import annotations

import math
import numbers
import sys
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from clcuda.cudax.graph.convert import weight_array
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels.ordered import Search
from clcuda.cudax.graph.networkx_backend.graphs import ByNode, read, translated, watch

DIJKSTRA, BELLMAN_FORD = "dijkstra", "bellman-ford"
HOPS: Any = object()
"""As a weight: count edges. Unlike None, it rounds a cutoff up, as NetworkX's plain searches do."""


def limit_of(cutoff: Any) -> float:
    if cutoff is None or (isinstance(cutoff, int) and cutoff > sys.float_info.max):
        return math.inf
    if not isinstance(cutoff, numbers.Real) or math.isnan(cutoff):
        raise NotImplementedError(f"clcuda takes no cutoff of {cutoff!r}")
    nearest = float(cutoff)
    return math.nextafter(nearest, -math.inf) if cutoff < nearest else nearest


class Searcher:
    """The graph as it is now, ready for any number of searches."""

    def __init__(
        self, G: Any, weight: Any = HOPS, reverse: bool = False, method: str = DIJKSTRA
    ) -> None:
        self._counts_hops, self._method = weight is HOPS, method
        self.adjacency, self.kinds = read(G, None if weight is HOPS else weight, reverse=reverse)
        self.nodes = np.fromiter(G, object, len(G))
        self._weights: Array | None = None
        if (values := self.adjacency.values) is not None:
            with translated():
                self._weights = weight_array(values, len(values)).astype(np.float64, copy=False)
            if method == DIJKSTRA and self._weights.min() < 0:
                raise NotImplementedError("clcuda's Dijkstra takes no negative weight")
            if np.abs(self._weights).max() > sys.float_info.max / (2 * len(G) + len(values)):
                raise NotImplementedError("a path might be longer than the largest float")
        self._has_same_edges = watch(G)

    def is_current(self) -> bool:
        return self._has_same_edges() and self.adjacency.has_same_values()

    def search(self, *sources: Any, limit: float = math.inf, target: Any = None) -> Found:
        """From distinct nodes of the graph, or just one if it has weights. It may end at target."""
        positions, weights = self.adjacency.positions, self._weights
        tree = Search(self.adjacency, [positions[source] for source in sources])
        end = positions.get(target, -1)
        if weights is None:
            depth = limit if self._counts_hops else float(np.floor(limit))
            return Found(self, tree, tree.breadth_first(depth, end))
        if self._method == DIJKSTRA:
            return Found(self, tree, tree.dijkstra(weights, limit, end))
        listing, order = tree.bellman_ford(weights)
        if not len(order):
            raise nx.NetworkXUnbounded("Negative cycle detected.")
        return Found(self, tree, order, listing)


@dataclass
class Found:
    """`order` has the positions of the nodes that were reached, each after its parent."""

    searcher: Searcher
    tree: Search
    order: Array
    listing: Array | None = None
    """The order in which NetworkX lists them, where that is another."""

    def nodes(self) -> list[Any]:
        return self._named(self.order)

    def edges(self) -> list[tuple[Any, Any]]:
        """The edge by which each node was reached from a single source."""
        return list(zip(*self._parents_and_children(), strict=True))

    def lengths(self) -> ByNode:
        """Each has the type that adding up its path's weights in Python gives."""
        kinds, distances = self.searcher.kinds, self.tree.distances.take(self.order)
        if kinds in ({int}, {float}):
            numbers = (distances.astype(np.int64) if kinds == {int} else distances).tolist()
            numbers[0] = 0
            return self._listed(dict(zip(self.nodes(), numbers, strict=True)))
        lengths, values = dict.fromkeys(self._named(self.order[:1]), 0), self._values()
        for parent, child, value in zip(*self._parents_and_children(), values, strict=True):
            lengths[child] = lengths[parent] + value
        return self._listed(lengths)

    def paths(self) -> ByNode:
        paths = {source: [source] for source in self._named(self.order[:1])}
        for parent, child in zip(*self._parents_and_children(), strict=True):
            paths[child] = [*paths[parent], child]
        return self._listed(paths)

    def reaches(self, target: Any) -> bool:
        position = self.searcher.adjacency.positions.get(target)
        return position is not None and bool(self.tree.arrivals[position] >= 0)

    def towards(self, target: Any) -> Found:
        """Only the nodes on the path to `target`."""
        if not self.reaches(target):
            raise nx.NetworkXNoPath(f"No path between {self.nodes()[0]} and {target}.")
        path = [self.searcher.adjacency.positions[target]]
        while (parent := self.tree.parents.item(path[-1])) != path[-1]:
            path.append(parent)
        order = np.array(path[::-1])
        return Found(self.searcher, self.tree, order)

    def _listed(self, values: ByNode) -> ByNode:
        return values if self.listing is None else {v: values[v] for v in self._named(self.listing)}

    def _named(self, positions: Array) -> list[Any]:
        nodes: list[Any] = self.searcher.nodes.take(positions).tolist()
        return nodes

    def _parents_and_children(self) -> tuple[list[Any], list[Any]]:
        children = self.order[1:]
        return self._named(self.tree.parents.take(children)), self._named(children)

    def _values(self) -> list[Any]:
        values = self.searcher.adjacency.values or []
        return [values[entry] for entry in self.tree.arrivals.take(self.order[1:]).tolist()]
