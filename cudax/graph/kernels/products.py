"""Repeated products of the adjacency matrix with a vector, in a layout of equal-length rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch, loops
from clcuda.cudax.graph.kernels.launch import WARP, Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("loops", "products")
# A row is long if one slice of such rows would be a large part of the work.
_LONG_ROW, _LONG_ROW_ON_A_HOST, _LONG_ROWS_ON_A_HOST = 64, 1024, 64
_LONGEST_SLICE = 32  # steps on a GPU, which cuts a hub's row so that many warps share it
_LINE = 8  # the groups of four columns in a GPU's cache line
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
    firsts: Placed  # each long row's first slice, if some have several; else one unused number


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
    line = min(team, _LINE)
    long_sizes = line * -(-lengths[:long_count].astype(np.int64) // (4 * line))
    sizes = np.concatenate([long_sizes, team * widths])
    size = max(int(sizes.sum()), 1)
    entries = scratch(size, _INT4), scratch(size if weighted else 1, _DOUBLE4)
    slices = _slices(sizes, long_count, team)
    rows, numbering = launch.rows(graph, weighted, transposed), (place(order), place(ranks))
    _KERNELS.run("lay-out", slices[0] * team, n, *rows, *numbering, *slices, *entries)
    firsts = np.zeros(1, np.int64)
    if not launch.on_host() and long_count and sizes[0] > (most := team * _LONGEST_SLICE):
        pieces = -(-long_sizes // most)
        firsts = launch.offsets_of(pieces)
        cut = np.full(firsts[-1], most)
        cut[firsts[1:] - 1] = long_sizes - (pieces - 1) * most
        slices = _slices(np.concatenate([cut, sizes[long_count:]]), len(cut), team)
    return _Layout(
        order, ranks, slices[0] * team, (*slices, *entries), weighted, long_count, place(firsts)
    )


def _slices(sizes: Array, long_count: int, team: int) -> tuple[int, Placed, int, Placed]:
    steps = -(-sizes // team)
    starts, costs = launch.offsets_of(sizes), team * launch.offsets_of(steps + 1)
    cuts = costs.searchsorted(np.arange(0, costs[-1], _PART))
    parts = np.unique(np.append(cuts, len(steps))).astype(np.int32)
    return len(parts) - 1, place(parts), long_count, place(starts)


class Totals(NamedTuple):
    """What the device notes of an iteration's last step."""

    steps: float
    has_stopped: float
    change: float
    squares: float
    stranded: float  # the sum of x where the strength is zero
    length: float  # of x, before it was rescaled
    shift: float


class Rule(NamedTuple):
    """An iteration stops at a change under `absolute`, or when x overflows.

    Given `relative`, it also stops at that share of x's length, counted up to `longest`, or at the
    share `rounding` of all of it.
    """

    absolute: float
    relative: float = 0.0
    longest: float = math.inf
    rounding: float = 0.0


NEVER = Rule(-1.0)


class _Terms(NamedTuple):
    """A step makes x = a (matrix times source) + shift source + base + a stranded spread.

    Base and spread are each a number plus, if `varied`, a vector. The target gets x, or with
    `sharing` x over each vertex's strength, which is its degree if there are no weights. The array
    `x` gets it too if the step `keeps` it.
    """

    a: float
    even_base: float
    even_spread: float
    varied: bool
    base: Placed
    spread: Placed
    sharing: bool
    degrees: Placed
    strengths: Placed
    keeps: bool
    x: Placed


class Product:
    """Multiplies vectors by the matrix.

    Their element i belongs to the vertex `order[i]`, and they end with an extra zero.
    """

    def __init__(self, graph: Graph, weighted: bool, transposed: bool = True) -> None:
        choices = weighted, transposed and graph.directed
        self.key, self.n = (*choices, launch.on_host()), len(graph)
        layout = graph._cached(("layout", self.key), lambda: _lay_out(graph, *choices))
        self._layout, self.order, self.ranks = layout, layout.order, layout.ranks
        is_cut = len(layout.firsts) > 1
        self._blocks = launch.grid(layout.threads)
        # The blocks of `finish`, by their places among the partial sums.
        if launch.on_host():
            self._finishing = range(loops.blocks_for(self.n))
        else:
            joining = is_cut * launch.grid(layout.long_rows * WARP)
            self._finishing = range(self._blocks, self._blocks + joining)
        self._pieces = scratch(layout.slices[2] if is_cut else 1, np.float64)
        self.loop = loops.Loop(_KERNELS, len(Totals._fields) - loops.OWN, self._finishing.stop)
        none, x, degrees = (scratch(1, dtype) for dtype in (np.float64, np.float64, np.int32))
        self.plain = _Terms(1.0, 0.0, 0.0, False, none, none, False, degrees, none, False, x)

    def __call__(self, source: Placed, target: Placed, terms: _Terms | None = None) -> None:
        layout, later = self._layout, self._finishing
        shared = self.loop.status, self.loop.partials, self.n, source, target, layout.weighted
        task = *shared, *(terms or self.plain), layout.long_rows, self._pieces
        _KERNELS.blocks("multiply", self._blocks, *task, *layout.slices)
        if later and (terms or not launch.on_host()):  # a host's plain sums are finished
            cuts = layout.firsts, later.start
            _KERNELS.blocks("finish", len(later), *task, *cuts, host_block=WARP)

    def placed(self, values: Array | float) -> Placed:
        """The vector with this value for each vertex."""
        padded = np.zeros(self.n + 1)
        if isinstance(values, np.ndarray):
            values.take(self.order, out=padded[:-1], mode="clip")
        else:
            padded[:-1] = values
        return place(padded)

    def fetched(self, vector: Placed) -> Array:
        """Each vertex's value."""
        return fetch(vector).take(self.ranks)


class Chain:
    """Multiplies by the matrix and then by its transpose, whose order the vectors have."""

    def __init__(self, graph: Graph, weighted: bool) -> None:
        self.first, self.second = Product(graph, weighted, False), Product(graph, weighted)
        self._between = [filled(len(graph) + 1, 0, np.float64) for _ in range(1 + graph.directed)]
        pairs = [(self.second, self.first), (self.first, self.second)] * graph.directed
        self._places = [place(old.ranks.take(new.order)) for old, new in pairs]

    def __call__(self, source: Placed, target: Placed) -> None:
        self.first(self._reordered(source, 0), self._between[0])
        self.second(self._reordered(self._between[0], 1), target)

    def _reordered(self, vector: Placed, turn: int) -> Placed:
        if not self._places:
            return vector
        n, result = self.first.n, self._between[1]
        arguments = n, self._places[turn], vector, result
        _KERNELS.blocks("reorder", loops.blocks_for(n), *arguments, host_block=WARP)
        return result


def _divisors(graph: Graph, product: Product, weighted: bool) -> Placed:
    """Each vertex's strength, or with no weights its degree, which takes half the room."""
    if not weighted:
        return place(graph._csr.degrees().astype(np.int32, copy=False).take(product.order))
    sums = strengths(graph, weighted)
    with np.errstate(over="ignore"):
        if not (np.isfinite(sums).all() and np.isfinite(1 / sums[sums != 0]).all()):
            raise ValueError("the weights are too large or too small for pagerank; rescale them")
    return product.placed(sums)


class Iteration:
    """Holds x, and replaces it as `_Terms` describes. It can be run once."""

    def __init__(
        self,
        graph: Graph,
        weighted: bool,
        start: Array | float,
        base: Array | float = 0.0,
        spread: Array | float = 0.0,
        sharing: bool = False,
        shift: float = 0.0,
    ) -> None:
        self._product = product = Product(graph, weighted)
        self._loop, n, terms = product.loop, len(graph), product.plain
        if isinstance(base, np.ndarray) or isinstance(spread, np.ndarray):
            base, spread = product.placed(base), product.placed(spread)
            terms = terms._replace(varied=True, base=base, spread=spread)
        else:
            terms = terms._replace(even_base=base, even_spread=spread)
        if sharing:
            key = "divisors", product.key
            kept = graph._cached(key, lambda: _divisors(graph, product, weighted))
            terms = terms._replace(strengths=kept) if weighted else terms._replace(degrees=kept)
            terms = terms._replace(sharing=True, x=scratch(n, np.float64))
        self._terms, given = terms, isinstance(start, np.ndarray)
        first = product.placed(start) if given else scratch(n + 1, np.float64)
        self._vectors = first, scratch(n + 1, np.float64)
        divisors = weighted, sharing, terms.degrees, terms.strengths
        starting = given, 0.0 if given else start, shift
        self._loop.by_rows("begin", n, *self._vectors, *divisors, *starting)
        self._loop.conclude("conclude", *NEVER)

    def run(self, a: float, most_steps: int, rule: Rule) -> tuple[Totals, Array]:
        """Steps until the rule is met, and gives x."""
        passing = self._terms._replace(a=a)
        final = passing._replace(keeps=passing.sharing)

        def step(number: int) -> None:
            may_end = rule != NEVER or number + 1 == most_steps
            self._product(*self._source_and_target(number), final if may_end else passing)
            self._loop.conclude("conclude", *rule)

        return self._finish(step, most_steps)

    def run_rescaled(self, most_steps: int, rule: Rule, follows: bool) -> tuple[Totals, Array]:
        """Scales x to length one after each step. The shift `follows` a quarter of the eigenvalue.

        It also stops at a length that is not finite, or that is zero and is to be followed.
        """

        def step(number: int) -> None:
            vectors = self._source_and_target(number)
            self._product(*vectors, self._terms)
            self._loop.conclude("measure", follows)
            self._loop.by_rows("rescale", self._product.n, *vectors)
            self._loop.conclude("conclude", *rule)

        return self._finish(step, most_steps)

    def _source_and_target(self, step: int) -> tuple[Placed, Placed]:
        return self._vectors[step % 2], self._vectors[1 - step % 2]

    def _finish(self, step: loops.Step, most_steps: int) -> tuple[Totals, Array]:
        totals = Totals(*self._loop.run(step, most_steps))
        x = self._terms.x if self._terms.sharing else self._vectors[int(totals.steps) % 2]
        return totals, self._product.fetched(x)
