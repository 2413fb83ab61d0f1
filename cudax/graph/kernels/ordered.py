"""Searches whose paths and order depend on the order of each row, so one CPU thread does them."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.cudax.graph.adjacency import Adjacency
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch

_KERNELS = launch.Kernels("ordered")


class Search:
    """One search. Each method runs it, and gives the positions that it reached, in order."""

    def __init__(self, adjacency: Adjacency, sources: list[int]) -> None:
        n, self._rows = len(adjacency.nodes), (adjacency.offsets, adjacency.neighbours)
        self._found, self._order = np.array([len(sources)], np.int32), np.empty(n, np.int32)
        self.arrivals, self.parents = np.full(n, -1, np.int64), np.empty(n, np.int32)
        self.distances = np.zeros(n)
        self._order[: len(sources)] = self.parents[sources] = sources
        self.arrivals[sources] = 0

    def breadth_first(self, limit: float, target: int) -> Array:
        return self._run("breadth-first", (*self._rows, limit, target))

    def dijkstra(self, weights: Array, limit: float, target: int) -> Array:
        heap = (np.empty(len(weights) + 1, dtype) for dtype in (np.float64, np.int64, np.int32))
        return self._run("dijkstra", (*self._rows, weights, limit, target), *heap)

    def bellman_ford(self, weights: Array) -> tuple[Array, Array]:
        """Also gives them with parents before children. Both are empty after a negative cycle."""
        n = len(self._order)
        downwards, *flags = np.zeros((4, n), np.int32)
        ties = *np.zeros((2, n), np.int64), *np.zeros((3, len(weights)), np.int64)
        order = self._run("bellman-ford", (n, *self._rows, weights), downwards, *flags, *ties)
        return order, downwards[: len(order)]

    def _run(self, kernel: str, given: tuple[Any, ...], *scratch: Array) -> Array:
        tree = self._found, self._order, self.arrivals, self.parents, self.distances
        with launch.serial_device():
            _KERNELS.blocks(kernel, 1, *given, *tree, *scratch)
        return self._order[: max(self._found[0], 0)]
