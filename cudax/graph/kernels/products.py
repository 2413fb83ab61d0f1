"""Repeated products of the adjacency matrix with a vector, in a layout of equal-length rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import WARP, Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("products")
# A row is long if one slice of such rows would be a large part of the work.
_LONG_ROW, _LONG_ROWS_ON_A_HOST = 1024, 64
_WINDOW = 1024
_PART = 1024
_INT4, _DOUBLE4 = (np.dtype([(name, kind) for name in "xyzw"]) for kind in (np.int32, np.float64))


def strengths(graph: Graph, weighted: bool, transposed: bool = False) -> Array:
    """The sum of each row's weights."""
    if not weighted:
        return (graph._transpose if transposed else graph._csr).degrees().astype(np.float64)
    n, sums = len(graph), scratch(len(graph), np.float64)
    _KERNELS.run("row-sums", n, n, *launch.rows(graph, True, transposed), sums)
    return fetch(sums)


class _Layout(NamedTuple):
    """The matrix, renumbered so that rows of like length are together, and cut into slices.

    A slice has four lanes for each member of a team, interleaved, so that their loads overlap. A
    long row fills a slice; the others get a lane each. Padding is column n, where a vector holds an
    extra zero. A team takes one part at a time: slices that together are about `_PART` steps.
    """

    order: Array
    ranks: Array
    threads: int
    slices: tuple[int, Placed, int, Placed, Placed, Placed]
    weighted: bool


def _row_order(degrees: Array) -> Array:
    """By falling degree, which keeps hubs in cache. With no hubs, neighbours stay close instead."""
    highest = int(degrees.max())
    keys = highest - degrees
    if highest <= launch.HUB_DEGREE:
        keys += np.arange(len(keys), dtype=np.int32) // _WINDOW * (highest + 1)
    return launch.stable_order(keys)


def _lay_out(graph: Graph, weighted: bool, transposed: bool) -> _Layout:
    n, degrees = len(graph), (graph._transpose if transposed else graph._csr).degrees()
    order, team = _row_order(degrees), 1 if launch.on_host() else WARP
    ranks, lengths = launch.inverse(order), degrees.take(order)
    longest = max(_LONG_ROW, len(graph._csr.indices) // _LONG_ROWS_ON_A_HOST * launch.on_host())
    long_count = int(np.count_nonzero(lengths > longest))
    widths = np.maximum.reduceat(lengths, np.arange(long_count, n, 4 * team))
    steps = np.concatenate([-(-lengths[:long_count] // (4 * team)), widths])
    starts, costs = team * launch.offsets_of(steps), team * launch.offsets_of(steps + 1)
    cuts = costs.searchsorted(np.arange(0, costs[-1], _PART))
    parts = np.unique(np.append(cuts, len(steps))).astype(np.int32)
    size, count = max(int(starts[-1]), 1), len(parts) - 1
    entries = scratch(size, _INT4), scratch(size if weighted else 1, _DOUBLE4)
    slices = count, place(parts), long_count, place(starts), *entries
    rows = launch.rows(graph, weighted, transposed)
    _KERNELS.run("lay-out", count * team, n, *rows, place(order), place(ranks), *slices)
    return _Layout(order, ranks, count * team, slices, weighted)


class Product:
    """Multiplies vectors by the matrix. Their element i belongs to the vertex `order[i]`."""

    def __init__(self, graph: Graph, weighted: bool, transposed: bool = True) -> None:
        choices = weighted, transposed and graph.directed
        self.key = *choices, launch.on_host()
        self._layout = graph._cached(("layout", self.key), lambda: _lay_out(graph, *choices))
        self.order, self.ranks = self._layout.order, self._layout.ranks
        self.products = filled(len(graph) + 4 * WARP, 0, np.float64)

    def launch(self, padded: Placed) -> None:
        """Fills `products`, from a vector that ends with an extra zero."""
        layout = self._layout
        matrix = *layout.slices, layout.weighted
        _KERNELS.run("multiply", layout.threads, *matrix, padded, self.products)

    def __call__(self, vector: Array) -> Array:
        self.launch(place(np.append(vector, 0.0)))
        return fetch(self.products)[: len(vector)].copy()

    def in_graph_order(self, vector: Array) -> Array:
        return self(vector.take(self.order)).take(self.ranks)


class Iteration:
    """Holds x, and replaces it by a (matrix times x) + b x + base + d spread."""

    def __init__(
        self,
        graph: Graph,
        weighted: bool,
        start: Array | float,
        base: Array | float = 0.0,
        spread: Array | float = 0.0,
        shares: Callable[[], Array] | None = None,
    ) -> None:
        """With `shares`, what is multiplied is x times them. The graph keeps them."""
        self._n, self._product = len(graph), Product(graph, weighted)
        key, self._products = self._product.key, self._product.products
        self._blocks = launch.grid(self._n)
        self._partials = filled(3 * self._blocks, 0, np.float64)
        self._unused = filled(1, 0, np.float64)
        self._varied = bool(np.ndim(base) or np.ndim(spread))
        self._numbers = (0.0, 0.0) if self._varied else (base, spread)
        self._base, self._spread = (
            self._placed(term) if self._varied else self._unused for term in (base, spread)
        )
        self._x = self._placed(start)
        self._sharing = shares is not None
        self._shares = self._sent = self._unused
        self.stranded = 0.0
        """The sum of x where the share is zero."""
        if shares is not None:
            self._shares = graph._cached(("shares", key), lambda: self._placed(shares()))
            self._sent = self._placed(0.0)
            self._update(0.0, 1.0, 0.0, False, 0.0)

    def step(self, a: float, b: float = 0.0, d: float = 0.0) -> tuple[float, float]:
        """Gives the change in x, and its sum of squares."""
        self._product.launch(self._sent if self._sharing else self._x)
        return self._update(a, b, self._numbers[0] + d * self._numbers[1], self._varied, d)

    def rescale(self, factor: float) -> float:
        """Scales the last step's result, and gives that step's change."""
        return self._by_rows("rescale", factor, self._products, self._x)[0]

    def result(self) -> Array:
        return fetch(self._x).take(self._product.ranks)

    def _update(
        self, a: float, b: float, constant: Array | float, varied: bool, d: float
    ) -> tuple[float, float]:
        terms = a, self._products, b, self._x, constant, varied, self._base, d, self._spread
        shared = self._sharing, self._shares, self._sent
        change, squares, self.stranded = self._by_rows("update", *terms, *shared)
        return change, squares

    def _placed(self, values: Array | float) -> Placed:
        padded = np.zeros(self._n + 1)
        if isinstance(values, np.ndarray):
            values.take(self._product.order, out=padded[:-1], mode="clip")
        elif values:
            padded[:-1] = values
        return place(padded)

    def _by_rows(self, kernel: str, *args: object) -> list[float]:
        _KERNELS.blocks(kernel, self._blocks, self._n, *args, self._partials, host_block=WARP)
        with np.errstate(over="ignore", invalid="ignore"):
            sums: list[float] = fetch(self._partials).reshape(-1, 3).sum(0).tolist()
        return sums
