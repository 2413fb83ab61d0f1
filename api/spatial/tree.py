"""The tree of boxes under `Bvh` and `Mesh`: how it is built, refitted and searched.

Shapes are sorted along a Morton curve, and each run of them is cut where its keys first differ.
Nodes are numbered level by level, so a refit is one launch a level, with no atomics or fences.
A node has eight children, whose boxes a CPU tests in one vector.

*Shapes* are an object with `box(j)`. A *probe* is what a search looks for. Its `reach(low, high)`
gives the distance to the box in each column, and a search skips those beyond its finite `limit`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from clcuda.api import Array, Matrix, Vector, int2, real
from clcuda.api.algorithms.sorting import sort_by_key
from clcuda.api.algorithms.sums import scan
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.program.decorators import defkernel, defstruct
from clcuda.lang.frontend.python.resolution import prange

MOST_SHAPES = 2**28 - 1
_WIDTH = 8  # the children of a node
_COLUMNS = tuple(range(_WIDTH))  # a loop over a tuple is unrolled
_CUTS = _WIDTH + 1
_LEAF = 4  # the most shapes in a leaf
_DEPTH = 16  # the most levels, which `Tree` enforces, so that a search's stack cannot overflow
_BITS = 20  # of each coordinate, in two words of 30 bits

Ints: TypeAlias = Array[np.int32, 1]
_Spans: TypeAlias = Array[int2, 1]
_Parts: TypeAlias = Array[Vector[np.int32, _CUTS], 1]  # where each starts, and the last ends
_Children: TypeAlias = Array[Vector[np.int32, _WIDTH], 1]
_Matrices: TypeAlias = Array[Matrix[real, 6, _WIDTH], 1]
_Matrices32: TypeAlias = Array[Matrix[np.float32, 6, _WIDTH], 1]
_Matrices64: TypeAlias = Array[Matrix[np.float64, 6, _WIDTH], 1]
BLOCK = 256  # given a shape of block, a CPU does not compile a loop again for each level's size


@defstruct
class _Boxes32:
    """A node has a column for each child: its low corner over its high one."""

    of_node: _Matrices32


@defstruct
class _Boxes64:
    of_node: _Matrices64


@defstruct
class Tree:
    """A child is a node's number, or for a leaf `~(8 * first + count)`, a run of slots.

    `order` has the number of the shape in each slot. `refit` takes the shapes by their slots.
    """

    boxes: Any
    children: _Children
    order: Ints

    def __init__(self, shapes: Any, count: int, dtype: np.dtype[Any]) -> None:
        coarse, fine, self.order = _sorted_keys(shapes, count, dtype)
        spans, levels = MemoryBlock("int2", 1), list[MemoryBlock]()
        spans[0] = (0, count)
        while size := len(spans):
            parts, inner = MemoryBlock(np.int32, (size, _CUTS)), MemoryBlock(np.int32, size)
            widest = min(_WIDTH ** (_DEPTH - 1 - len(levels)), count)
            spans = MemoryBlock("int2", _split(coarse, fine, spans, widest, parts, inner))
            levels.append(MemoryBlock(np.int32, (size, _WIDTH)))
            places = scan(inner, exclusive=True, dtype=np.int32)
            _link(parts, places, sum(map(len, levels)), levels[-1], spans)
        self._levels = list(pairwise(np.cumsum([0, *map(len, levels)]).tolist()))
        nodes = self._levels[-1][1]
        self.children = MemoryBlock(np.int32, (nodes, _WIDTH))
        for (start, _), children in zip(self._levels, levels, strict=True):
            _store_children(children, start, self.children)
        kind = _Boxes32 if dtype == np.float32 else _Boxes64
        self.boxes = kind(MemoryBlock(dtype, (nodes, 6, _WIDTH)))

    @property
    def dtype(self) -> Any:
        return self.boxes.of_node[0].dtype

    def refit(self, shapes: Any) -> None:
        for start, stop in reversed(self._levels):
            _fit(shapes, start, stop, self.children, self.boxes.of_node)

    def slots(self, probe: Any) -> Iterator[Any]:
        """Those of each leaf that the probe meets, going to the nearest child first."""
        # With two axes these would be matrices, which are slow to index by a variable.
        children = np.empty((_DEPTH, 1, _WIDTH), np.int32)[:, 0]
        distances = np.empty((_DEPTH, 1, _WIDTH), self.dtype)[:, 0]
        child, level = np.int32(0), np.int32(-1)
        while True:
            if child >= 0:
                level += 1
                boxes = self.boxes.of_node[child]
                children[level, :] = self.children[child]
                distances[level, :] = probe.reach(boxes[:3], boxes[3:])
            else:
                slot, stop = ~child >> 3, (~child >> 3) + (~child & 7)
                while slot < stop:
                    slot += 1
                    yield slot - 1
            nearest, distance = _least(distances, level)
            while distance > probe.limit and level > 0:
                level -= 1
                nearest, distance = _least(distances, level)
            if distance > probe.limit:
                return
            distances[level, nearest] = math.inf
            child = children[level, nearest]

    def touching(self, shapes: Any, probe: Any) -> Iterator[Any]:
        """The slots of the shapes whose own boxes the probe meets."""
        for slot in self.slots(probe):
            low, high = shapes.box(slot)
            if (low <= high).all() and probe.reach(low[:, None], high[:, None])[0] <= probe.limit:
                yield slot


def _least(distances: Any, level: Any) -> tuple[Any, Any]:
    """The position and the value of a row's least, by a tournament."""
    eight = np.array([distances[level, k] for k in range(_WIDTH)])
    four, at_four = _round(eight, np.arange(_WIDTH, dtype=np.int32))
    two, at_two = _round(four, at_four)
    one, at_one = _round(two, at_two)
    return at_one[0], one[0]


def _round(values: Any, places: Any) -> tuple[Any, Any]:
    wins = values[::2] < values[1::2]
    return np.where(wins, values[::2], values[1::2]), np.where(wins, places[::2], places[1::2])


def lesser(a: Any, b: Any) -> Any:
    """`b` where `a` is NaN. It takes one instruction, where `np.fmin` takes three."""
    return np.where(a < b, a, b)


def greater(a: Any, b: Any) -> Any:
    return np.where(a > b, a, b)


def _sorted_keys(shapes: Any, count: int, dtype: np.dtype[Any]) -> tuple[Any, Any, Any]:
    """The two words of each key in ascending order, and the shapes in that order."""
    centres = MemoryBlock(dtype, (3, count))
    coarse, fine, order, spare = (MemoryBlock(np.int32, count) for _ in range(4))
    _find_keys(shapes, centres, coarse, fine, order)
    by_fine = sort_by_key(fine, order)[1]
    _gather(coarse, by_fine, spare)
    ascending, in_order = sort_by_key(spare, by_fine)
    _gather(fine, in_order, spare)
    return ascending, spare, in_order


@defkernel(block_dim=BLOCK)
def _find_keys(shapes: Any, centres: Any, coarse: Ints, fine: Ints, order: Ints) -> None:
    least, most = np.full(3, math.inf, centres.dtype), np.full(3, -math.inf, centres.dtype)
    for j in prange(len(order)):
        low, high = shapes.box(j)
        centre = low / 4 + high / 4  # at half scale, so that no difference overflows
        centres[0, j], centres[1, j], centres[2, j] = centre
        least = np.minimum(least, np.where(np.isfinite(centre), centre, math.inf))
        most = np.maximum(most, np.where(np.isfinite(centre), centre, -math.inf))
    for j in prange(len(order)):
        centre = np.array([centres[0, j], centres[1, j], centres[2, j]])
        at = (centre - least) / (most - least).max()
        cell = (lesser(greater(at, 0), 1) * (2**_BITS - 1)).astype(np.int32)
        coarse[j], fine[j], order[j] = _interleaved(cell >> 10), _interleaved(cell & 1023), j


def _interleaved(cell: Any) -> Any:
    """The bits of three numbers below 1,024, taken in turn."""
    a = (cell | cell << 16) & 0x030000FF
    b = (a | a << 8) & 0x0300F00F
    c = (b | b << 4) & 0x030C30C3
    d = (c | c << 2) & 0x09249249
    return d[0] << 2 | d[1] << 1 | d[2]


@defkernel
def _gather(words: Ints, order: Ints, out: Ints) -> None:
    for k in prange(len(out)):
        out[k] = words[order[k]]


@defkernel(block_dim=BLOCK)
def _split(
    coarse: Ints, fine: Ints, spans: _Spans, widest: np.int32, parts: _Parts, inner: Ints
) -> np.int32:
    """Cuts the longest part of each span until it has one for each child. Counts those no leaf."""
    total = np.int32(0)
    for n in prange(len(spans)):
        start, stop = spans[n]
        numbers = np.arange(_CUTS, dtype=np.int32)
        cuts = np.where(numbers == 0, start, stop)
        for _ in range(_WIDTH - 1):
            longest = (cuts[1:] - cuts[:-1]).argmax()
            first, last = cuts[longest], cuts[longest + 1] - 1
            if first < last:
                cut = _cut(coarse, fine, first, last, stop - start > widest)
                cuts = np.where(numbers <= longest, cuts, np.maximum(np.roll(cuts, 1), cut))
        parts[n] = cuts
        count = np.int32((cuts[1:] - cuts[:-1] > _LEAF).sum())
        inner[n] = count
        total += count
    return total


def _cut(coarse: Any, fine: Any, before: Any, after: Any, halves: Any) -> Any:
    """The first slot to have the highest bit in which two slots' keys differ; or the middle one."""
    is_fine = coarse[before] == coarse[after]
    first = fine[before] if is_fine else coarse[before]
    last = fine[after] if is_fine else coarse[after]
    if halves or first == last:
        return after - (after - before >> 1)
    while after - before > 1:
        between = before + (after - before >> 1)
        key = fine[between] if is_fine else coarse[between]
        is_after = key ^ last < key ^ first
        before, after = before if is_after else between, between if is_after else after
    return after


@defkernel(block_dim=BLOCK, allow_races=["below"])  # the sums give each node places of its own
def _link(parts: Any, places: Ints, base: np.int32, children: Any, below: _Spans) -> None:
    for n in prange(len(parts)):
        place = places[n]
        for k in range(_WIDTH):
            start, stop = parts[n, k], parts[n, k + 1]
            if stop - start > _LEAF:
                below[place], children[n, k] = int2(start, stop), base + place
                place += 1
            else:
                children[n, k] = ~(8 * start + stop - start)


@defkernel
def _store_children(level: _Children, start: np.int32, children: _Children) -> None:
    for n in prange(len(level)):
        children[start + n] = level[n]


@defkernel(allow_races=["boxes"])  # it reads only the level below the one that it writes
def _fit(
    shapes: Any, start: np.int32, stop: np.int32, children: _Children, boxes: _Matrices
) -> None:
    for n in prange(start, stop):
        for k in _COLUMNS:
            boxes[n][:, k] = _box_of(children[n][k], shapes, boxes)


def _box_of(child: Any, shapes: Any, boxes: Any) -> Any:
    low = np.full(3, math.inf, boxes[0].dtype)
    high = -low
    if child >= 0:
        below = boxes[child]
        for k in _COLUMNS:
            low, high = lesser(below[:3, k], low), greater(below[3:, k], high)
    else:
        slot, stop = ~child >> 3, (~child >> 3) + (~child & 7)
        while slot < stop:
            least, most = shapes.box(slot)
            low, high = lesser(least, low), greater(most, high)
            slot += 1
    return np.concatenate([low, high])
