"""Reads a NetworkX graph into arrays. It makes no object for an edge, which would wake the GC."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import chain, repeat
from operator import contains, methodcaller
from typing import Any

import numpy as np

from clcuda.cudax.graph.csr import Array
from clcuda.lang.lazy import cached_property

_TABLE_SLOTS_A_NODE = 8


class Adjacency:
    """Node i's neighbours are `neighbours[offsets[i]:offsets[i + 1]]`, in NetworkX's own order.

    An undirected edge has an entry at each end, a self loop has one, and parallel edges have their
    own. With `reverse`, the neighbours are a directed graph's predecessors.
    """

    def __init__(self, graph: Any, weight: Hashable | None = None, reverse: bool = False) -> None:
        if not hasattr(graph, "is_multigraph"):
            raise TypeError(f"graph must be a NetworkX graph, not {type(graph).__name__}")
        self.directed, self.parallel = bool(graph.is_directed()), bool(graph.is_multigraph())
        self.nodes, self.weight = list(graph), weight
        self.numbered = set(map(type, self.nodes)) <= {int}
        by_node = graph._pred if reverse and self.directed else graph._adj
        self._rows = list(map(by_node.__getitem__, self.nodes))
        self.offsets = np.zeros(len(self.nodes) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, self._rows), np.int64), out=self.offsets[1:])
        self.neighbours = self._numbers(chain.from_iterable(self._rows), int(self.offsets[-1]))
        if self.parallel:
            counts = np.fromiter(map(len, _values(self._rows)), np.int64, len(self.neighbours))
            self.neighbours = self.neighbours.repeat(counts)
            self.offsets = np.append(0, counts.cumsum())[self.offsets]
        self.values = self.read_values()

    @cached_property
    def positions(self) -> dict[Any, int]:
        return dict(zip(self.nodes, range(len(self.nodes)), strict=True))

    def rows(self) -> Array:
        """The node that each entry leaves."""
        return np.arange(len(self.nodes), dtype=np.int32).repeat(np.diff(self.offsets))

    def read_values(self) -> list[Any] | None:
        """Each entry's weight as it is now, or 1 where it has none. None if no entry has one."""
        weight = self.weight
        if weight is None or not any(map(contains, self._attributes(), repeat(weight))):
            return None
        return [attributes.get(weight, 1) for attributes in self._attributes()]

    def _attributes(self) -> Iterator[Any]:
        return _values(_values(self._rows) if self.parallel else self._rows)

    def _numbers(self, nodes: Iterator[Any], count: int) -> Array:
        n = len(self.nodes)
        if self.numbered and n:
            low, high = min(self.nodes), max(self.nodes)
            if low >= 0 and high < min(_TABLE_SLOTS_A_NODE * n, 2**31):
                table = np.empty(high + 1, np.int32)
                table[self.nodes] = np.arange(n, dtype=np.int32)
                return table.take(np.fromiter(nodes, np.int32, count))
        return np.fromiter(map(self.positions.__getitem__, nodes), np.int32, count)


def _values(mappings: Any) -> Iterator[Any]:
    return chain.from_iterable(map(methodcaller("values"), mappings))
