"""Repeated products of the adjacency matrix with a vector, in a layout of equal-length rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clcuda.cudax.graph import progress
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import WARP, Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("products")
# A row is long if one slice of such rows would be a large part of the work.
_LONG_ROW, _LONG_ROW_ON_A_HOST, _LONG_ROWS_ON_A_HOST = 64, 1024, 64
_LONGEST_SLICE = 32  # steps on a GPU, which cuts a hub's row so that many warps share it
_FIRST_BATCH = 16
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
    long_rows: int
    firsts: Placed | None  # each long row's first slice, if some have several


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
    on_a_host = max(_LONG_ROW_ON_A_HOST, len(graph._csr.indices) // _LONG_ROWS_ON_A_HOST)
    longest = on_a_host if launch.on_host() else _LONG_ROW
    long_count = int(np.count_nonzero(lengths > longest))
    widths = np.maximum.reduceat(lengths, np.arange(long_count, n, 4 * team))
    steps = np.concatenate([-(-lengths[:long_count] // (4 * team)), widths])
    size = max(team * int(steps.sum()), 1)
    entries = scratch(size, _INT4), scratch(size if weighted else 1, _DOUBLE4)
    slices = _slices(steps, long_count, team)
    rows, numbering = launch.rows(graph, weighted, transposed), (place(order), place(ranks))
    _KERNELS.run("lay-out", slices[0] * team, n, *rows, *numbering, *slices, *entries)
    firsts = None
    if not launch.on_host() and long_count and steps[0] > _LONGEST_SLICE:
        pieces = -(-steps[:long_count] // _LONGEST_SLICE)
        firsts = launch.offsets_of(pieces)
        cut = np.full(firsts[-1], _LONGEST_SLICE)
        cut[firsts[1:] - 1] = steps[:long_count] - (pieces - 1) * _LONGEST_SLICE
        slices, firsts = _slices(np.concatenate([cut, widths]), len(cut), team), place(firsts)
    return _Layout(
        order, ranks, slices[0] * team, (*slices, *entries), weighted, long_count, firsts
    )


def _slices(steps: Array, long_count: int, team: int) -> tuple[int, Placed, int, Placed]:
    starts, costs = team * launch.offsets_of(steps), team * launch.offsets_of(steps + 1)
    cuts = costs.searchsorted(np.arange(0, costs[-1], _PART))
    parts = np.unique(np.append(cuts, len(steps))).astype(np.int32)
    return len(parts) - 1, place(parts), long_count, place(starts)


class Totals(NamedTuple):
    """What the device notes of an iteration's last step."""

    change: float
    squares: float
    stranded: float  # the sum of x where the share is zero
    steps: float
    has_stopped: float


class Rule(NamedTuple):
    """An iteration stops at a change under `absolute`, or when x overflows.

    Given `relative`, it also stops at that share of x's length, counted up to `longest`, or at the
    share `rounding` of all of it.
    """

    absolute: float
    relative: float = 0.0
    longest: float = math.inf
    rounding: float = 0.0


_NEVER = Rule(-1.0)


class Product:
    """Multiplies vectors by the matrix. Their element i belongs to the vertex `order[i]`."""

    def __init__(self, graph: Graph, weighted: bool, transposed: bool = True) -> None:
        choices = weighted, transposed and graph.directed
        self.key = *choices, launch.on_host()
        layout = graph._cached(("layout", self.key), lambda: _lay_out(graph, *choices))
        self._layout, self.order, self.ranks = layout, layout.order, layout.ranks
        padded, is_cut = len(graph) + 4 * WARP, layout.firsts is not None
        self._spill = padded * is_cut
        self.products = filled(padded + layout.slices[2] * is_cut, 0, np.float64)
        self.totals = filled(len(Totals._fields), 0, np.float64)

    def launch(self, padded: Placed) -> None:
        """Fills `products`, from a vector that ends with an extra zero."""
        layout = self._layout
        matrix = *layout.slices, layout.weighted, layout.long_rows, self._spill
        _KERNELS.run("multiply", layout.threads, self.totals, *matrix, padded, self.products)
        if layout.firsts is not None:
            cuts = layout.long_rows, layout.firsts, self._spill
            _KERNELS.run("join-slices", layout.long_rows * WARP, self.totals, *cuts, self.products)

    def __call__(self, vector: Array) -> Array:
        self.launch(place(np.append(vector, 0.0)))
        return fetch(self.products)[: len(vector)].copy()

    def in_graph_order(self, vector: Array) -> Array:
        return self(vector.take(self.order)).take(self.ranks)


class Iteration:
    """Holds x, and replaces it by a (matrix times x) + b x + base + a stranded spread."""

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
        if shares is not None:
            self._shares = graph._cached(("shares", key), lambda: self._placed(shares()))
            self._sent = self._placed(0.0)
            self._update(0.0, 1.0, (0.0, 0.0), False, _NEVER)

    def step(self, a: float, b: float = 0.0) -> Totals:
        self._queue_step(a, b, _NEVER)
        return self._totals()

    def run(self, a: float, most_steps: int, rule: Rule) -> Totals:
        """Steps until the rule is met. The device applies it, and the host seldom looks."""
        done, counts = 0, launch.batches(_FIRST_BATCH)
        while True:
            for _ in range(min(next(counts), most_steps - done)):
                self._queue_step(a, 0.0, rule)
            totals = self._totals()
            steps = int(totals.steps) - self._sharing
            progress.advance("iterations", steps - done)
            if totals.has_stopped or (done := steps) >= most_steps:
                return totals

    def rescale(self, factor: float) -> float:
        """Scales the last step's result, and gives that step's change."""
        self._by_rows("rescale", _NEVER, self._n, factor, self._products, self._x)
        return self._totals().change

    def result(self) -> Array:
        return fetch(self._x).take(self._product.ranks)

    def _queue_step(self, a: float, b: float, rule: Rule) -> None:
        self._product.launch(self._sent if self._sharing else self._x)
        self._update(a, b, self._numbers, self._varied, rule)

    def _update(
        self, a: float, b: float, numbers: tuple[Any, Any], varied: bool, rule: Rule
    ) -> None:
        terms = a, self._products, b, self._x, *numbers, varied, self._base, self._spread
        shared = self._sharing, self._shares, self._sent
        self._by_rows("update", rule, self._product.totals, self._n, *terms, *shared)

    def _totals(self) -> Totals:
        return Totals(*fetch(self._product.totals).tolist())

    def _placed(self, values: Array | float) -> Placed:
        if not isinstance(values, np.ndarray) and not values:
            return filled(self._n + 1, 0, np.float64)
        padded = np.zeros(self._n + 1)
        if isinstance(values, np.ndarray):
            values.take(self._product.order, out=padded[:-1], mode="clip")
        else:
            padded[:-1] = values
        return place(padded)

    def _by_rows(self, kernel: str, rule: Rule, *args: object) -> None:
        _KERNELS.blocks(kernel, self._blocks, *args, self._partials, host_block=WARP)
        _KERNELS.warp("conclude", self._product.totals, self._blocks, self._partials, *rule)
