"""Reads a NetworkX graph into arrays. It makes no object for an edge, which would wake the GC."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, compress, repeat
from operator import contains, methodcaller
from typing import Any

import numpy as np

from clcuda.cudax.graph.csr import Array
from clcuda.lang.lazy import cached_property

_TABLE_SLOTS_A_NODE = 8


class Adjacency:
    """Node i's neighbours are `neighbours[offsets[i]:offsets[i + 1]]`, in NetworkX's own order.

    An undirected edge has an entry at each end, or with `once` only at the later. A self loop has
    one, and parallel edges have their own. With `reverse`, the neighbours are the predecessors.
    """

    def __init__(
        self,
        graph: Any,
        weight: Hashable | None = None,
        *,
        reverse: bool = False,
        once: bool = False,
    ) -> None:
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
        self._kept: bytes | None = None
        if once and not self.directed:
            kept = self.neighbours <= self.rows()
            self.neighbours, self._kept = self.neighbours[kept], kept.tobytes()
            self.offsets = np.append(0, kept.cumsum())[self.offsets]
        self.values = self._read_values(self._attributes)
        """Each entry's weight, or 1 where it has none. None if no entry has one."""

    @cached_property
    def positions(self) -> dict[Any, int]:
        return dict(zip(self.nodes, range(len(self.nodes)), strict=True))

    def rows(self) -> Array:
        """The node that each entry leaves."""
        return np.arange(len(self.nodes), dtype=np.int32).repeat(np.diff(self.offsets))

    def has_same_values(self) -> bool:
        """Whether no weight has been edited, in a graph that still has the same edges."""
        return self._read_values(lambda: self._listed_attributes) == self.values

    def _read_values(self, entries: Callable[[], Iterable[Any]]) -> list[Any] | None:
        weight = self.weight
        if weight is None or not any(map(contains, entries(), repeat(weight))):
            return None
        return [attributes.get(weight, 1) for attributes in entries()]

    @cached_property
    def _listed_attributes(self) -> list[Any]:
        return list(self._attributes())

    def _attributes(self) -> Iterator[Any]:
        every = _values(_values(self._rows) if self.parallel else self._rows)
        return every if self._kept is None else compress(every, self._kept)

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
