"""Neighbour search among points that are sorted into the cells of a uniform grid.

A *row* is the cells that differ only along x. The hash gives each row a place in a circular table
of buckets, where its cells lie side by side, so a query reads one run of points for each row.
Rows may overlap there, and so each point has a *tag* that tells its row from the others nearby.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.api.algorithms.arrays import ReusingSession
from clcuda.api.algorithms.launching import count_of
from clcuda.api.algorithms.radix import radix_sort
from clcuda.api.algorithms.sums import scan_into
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import VectorValue
from clcuda.api.program.decorators import defkernel, defstruct
from clcuda.api.spatial.rows import checked_rows, float_type

_MOST_POINTS = 2**29
_FARTHEST = 2.0**29  # cells beyond it are merged, so that their differences fit an int32
_TAGGED = 2**16  # rows that are nearer than this along each axis have different tags
_TAG_STEPS = np.array([0, 1, _TAGGED], np.uint32)
# 2**32 over the plastic number and over its square; and over the golden ratio. Their multiples
# spread most evenly, so the rows of a box, a sheet or a line seldom overlap.
_SPACE_STEPS = np.array([0, 0xC13FA9A9, 0x91E10DA5], np.uint32)
_PLANE_STEPS = np.array([0, 0x9E3779B9], np.uint32)


@defstruct
class HashGrid:
    """Finds the points that are near a place. `points` has the shape (n, 2) or (n, 3).

    `radius` is the usual distance of a query. `period` is the size of a box whose opposite faces
    are joined: one number, or one for each axis, with `math.inf` for an axis that is open.
    """

    radius: Any
    _points: Any  # in the order of their buckets, and inside the periodic box
    _numbers: cu.Array[cu.int32, 1]
    _tags: cu.Array[cu.uint32, 1]
    _starts: cu.Array[cu.int32, 1]  # of each bucket in those three, and then their length
    _shift: np.uint32  # from a hash to a bucket
    _scale: Any  # the cells in a unit of length, along each axis
    _rounding: Any  # more than the relative error of a distance
    _period: Any  # None, or a vector with 0 for each open axis
    _frequency: Any  # its inverse, likewise
    _cells: Any  # in a period, likewise

    def __init__(self, points: Any, radius: float, period: Any = None) -> None:
        if radius is None:
            raise TypeError("a hash grid needs a radius")
        self._given_period = period
        self._layout: tuple[Any, ...] = ()
        self.update(points, radius)

    def update(self, points: Any, radius: float | None = None) -> None:
        """Sort the points again. That allocates nothing if their shape and dtype are as before."""
        points = checked_rows(points, "points", (2, 3), "iuf", _MOST_POINTS)
        dtype, (n, axes) = layout = float_type(points), describe(points, "points").shape
        bits = max(n - 1, 255).bit_length()
        if layout != self._layout or radius is not None:
            self._size_cells(dtype, axes, self._given_radius if radius is None else radius, bits)
        if layout != self._layout:
            self._points, self._numbers = MemoryBlock(dtype, (n, axes)), MemoryBlock(np.int32, n)
            self._tags, self._buckets = MemoryBlock(np.uint32, n), MemoryBlock(np.uint32, n)
            self._starts, self._counts = (MemoryBlock(np.int32, 2**bits + 1) for _ in range(2))
            self._shift, self._layout = np.uint32(32 - bits), layout
            self._working: tuple[dict[Any, MemoryBlock], ...] = {}, {}
        arrays = self._tags, self._buckets, self._numbers, self._counts, self._starts
        unsorted, buckets, numbers, counts, starts = (describe(x, "a hash grid") for x in arrays)
        _find_buckets(self, points, self._tags)
        with ReusingSession(self._working[0]) as session:
            radix_sort(session, unsorted, None, buckets, numbers, count_of(bits, 8))
        _arrange(self, points, self._buckets, self._counts)
        with ReusingSession(self._working[1]) as session:
            scan_into(session, counts, starts, np.uint32, exclusive=True)

    def _size_cells(self, dtype: np.dtype[Any], axes: int, radius: float, bits: int) -> None:
        limits = np.finfo(dtype)
        least, most = math.sqrt(limits.tiny), math.sqrt(limits.max)
        if not least <= radius <= most:
            raise ValueError(f"the radius must be from {least:.2g} to {most:.2g}, not {radius}")
        given = math.inf if self._given_period is None else self._given_period
        if np.shape(given) not in ((), (axes,)) or not np.all(np.asarray(given) >= least):
            raise ValueError(f"the period must be a positive number or {axes} of them, not {given}")
        period = np.broadcast_to(given, axes).astype(dtype)
        is_open = np.isinf(period)
        cells = np.clip(np.floor(period / np.float64(radius)), 1, min(_TAGGED, 2**bits))
        self._scale = np.where(is_open, 1 / radius, cells / period).astype(dtype).view(VectorValue)
        self._period = self._frequency = self._cells = None
        if not is_open.all():
            self._period = np.where(is_open, 0, period).view(VectorValue)
            self._frequency = (1 / period).view(VectorValue)
            self._cells = np.where(is_open, 0, cells).astype(np.int32).view(VectorValue)
        self.radius, self._given_radius, self._rounding = dtype.type(radius), radius, 8 * limits.eps

    def __repr__(self) -> str:
        return f"<HashGrid of {len(self)} points, radius {self.radius}>"

    def __len__(self) -> int:
        return len(self._numbers)

    def __prange__(self) -> Iterator[Any]:
        """The number of each point, in an order in which those that are near come together."""
        for k in cu.prange(len(self._numbers)):
            yield self._numbers[k]

    def offset(self, start: Any, end: Any) -> Any:
        """The shortest vector from `start` to `end`, which may cross a periodic face."""
        return self._shortest(self._vector(end) - self._vector(start))

    def near(self, point: Any, radius: Any = None) -> Iterator[Any]:
        """The number of each point within `radius` of `point`, or within the grid's radius."""
        here = self._wrapped(self._vector(point))
        distance = self.radius if radius is None else self._scale.dtype.type(radius)
        for first, end, tag, is_tagged in self._runs(here, distance):
            for k in range(first, end):
                gap = self._shortest(self._row(self._points, k) - here)
                if gap @ gap <= distance * distance and (self._tags[k] == tag or not is_tagged):
                    yield self._numbers[k]

    def _runs(self, here: Any, distance: Any) -> Iterator[Any]:
        """Ranges of the sorted points that hold all within `distance`, each with its row's tag."""
        reach = np.zeros_like(here) + distance * (1 + self._rounding)
        if self._period is not None:
            reach += self._rounding * self._period
        low, high = self._cell(here - reach), self._cell(here + reach)
        if self._period is not None:
            high = np.where(self._cells > 0, np.minimum(high, low + self._cells - 1), high)
        sides, buckets = high - low + 1, np.int32(len(self._starts) - 1)
        # A box with more cells than the table is one run, of all the points.
        is_tagged = sides.astype(np.float32).prod() <= np.float32(buckets)
        is_tagged = is_tagged and sides.max() <= _TAGGED
        if not is_tagged:
            high = low.copy()
        cell = low.copy()
        is_left = distance >= 0 and np.isfinite(here).all()
        while is_left:
            inside = self._in_period(cell)
            bucket = self._bucket(inside)
            length = min(high[0] - cell[0] + 1, buckets - bucket)
            if self._period is not None:  # noqa: SIM102
                if self._cells[0] > 0:
                    length = min(length, self._cells[0] - inside[0])
            first, end = (bucket, bucket + length) if is_tagged else (np.int32(0), buckets)
            yield self._starts[first], self._starts[end], _tag(inside), is_tagged
            cell[0] += length
            if cell[0] > high[0]:
                cell[0], cell[1] = low[0], cell[1] + 1
                if len(cell) == 3:  # noqa: SIM102
                    if cell[1] > high[1]:
                        cell[1], cell[2] = low[1], cell[2] + 1
            is_left = cell[-1] <= high[-1]

    def _vector(self, point: Any) -> Any:
        assert len(point) == len(self._scale), "a point needs a coordinate for each axis"
        vector = np.zeros_like(self._scale)
        vector[:] = point
        return vector

    def _row(self, points: Any, i: Any) -> Any:
        vector = np.zeros_like(self._scale)
        vector[0], vector[1] = points[i, 0], points[i, 1]
        if len(vector) == 3:
            vector[2] = points[i, 2]
        return vector

    def _shortest(self, gap: Any) -> Any:
        if self._period is None:
            return gap
        return gap - self._period * np.rint(gap * self._frequency)

    def _wrapped(self, point: Any) -> Any:
        """Into the periodic box, or onto its far face if rounding will have it so."""
        wrapped = point.copy()
        if self._period is not None:  # noqa: SIM102
            if ((self._period > 0) & ((point < 0) | (point >= self._period))).any():
                divisor = np.where(self._period > 0, self._period, 1)
                wrapped = np.where(self._period > 0, point % divisor, point)
        return wrapped

    def _cell(self, point: Any) -> Any:
        scaled = np.fmin(np.fmax(point * self._scale, -_FARTHEST), _FARTHEST)
        return np.floor(scaled).astype(np.int32)

    def _in_period(self, cell: Any) -> Any:
        if self._period is None:
            return cell.copy()
        return np.where(self._cells > 0, cell % np.maximum(self._cells, 1), cell)

    def _bucket(self, cell: Any) -> Any:
        steps = _SPACE_STEPS if len(cell) == 3 else _PLANE_STEPS
        row = (cell.astype(np.uint32) * steps).sum(dtype=np.uint32) >> self._shift
        return (np.int32(row) + cell[0]) & np.int32(len(self._starts) - 2)


def _tag(cell: Any) -> Any:
    steps = _TAG_STEPS if len(cell) == 3 else _TAG_STEPS[:2]
    return (cell.astype(np.uint32) * steps).sum(dtype=np.uint32)


@defkernel
def _find_buckets(grid: HashGrid, points: Any, buckets: Any) -> None:
    for i in cu.prange(len(buckets)):
        point = grid._wrapped(grid._row(points, i))
        buckets[i] = grid._bucket(grid._in_period(grid._cell(point)))


@defkernel(allow_races=["counts"])  # a bucket has one first point, and one last
def _arrange(grid: HashGrid, points: Any, buckets: Any, counts: Any) -> None:
    counts[...] = 0
    for k in cu.prange(len(buckets)):
        point = grid._wrapped(grid._row(points, grid._numbers[k]))
        grid._points[k, 0], grid._points[k, 1] = point[0], point[1]
        if len(point) == 3:
            grid._points[k, 2] = point[2]
    for k in cu.prange(len(buckets)):
        grid._tags[k] = _tag(grid._in_period(grid._cell(grid._row(grid._points, k))))
        if buckets[max(k - 1, 0)] != buckets[k]:
            counts[buckets[k]] = -k
    for k in cu.prange(len(buckets)):
        if k == len(buckets) - 1 or buckets[min(k + 1, len(buckets) - 1)] != buckets[k]:
            counts[buckets[k]] = counts[buckets[k]] + k + 1
