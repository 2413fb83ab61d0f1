"""Where an array lies. Arrays are told apart by this alone, so that views of one array agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clcuda.api.arrays import extent, is_contiguous, overlapping, overlaps_itself
from clcuda.api.memory.buffer import Buffer

NUMBERS = "numbers"  # the address space of a tape's traced numbers
_T = TypeVar("_T")


class ByteRange(NamedTuple):
    """A run of addresses."""

    space: object
    start: int
    end: int

    def overlaps(self, other: ByteRange) -> bool:
        return self.space == other.space and max(self.start, other.start) < min(self.end, other.end)


def _remembered(method: Callable[[Any], _T]) -> _T:
    """A property of a tuple, which a tape asks for many times at each launch."""
    return property(lru_cache(1024)(method))  # type: ignore[return-value]


class Layout(NamedTuple):
    space: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @_remembered
    def byte_range(self) -> ByteRange:
        return ByteRange(self.space, *extent(*self[1:4], self.dtype.itemsize))

    @_remembered
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @_remembered
    def is_dense(self) -> bool:
        return is_contiguous(self.shape, self.strides, self.dtype.itemsize)

    @_remembered
    def overlaps_itself(self) -> bool:
        return overlaps_itself(self.shape, self.strides, self.dtype.itemsize)


def layout_of(buffer: Buffer) -> Layout:
    return Layout(*buffer.lasting_location(), buffer.shape, buffer.strides, buffer.dtype)


def storages(layouts: Iterable[Layout]) -> dict[Layout, ByteRange]:
    """Each layout's *storage*: the least range that holds it and all that it overlaps, in turn."""
    ranges = {layout: layout.byte_range for layout in layouts}
    by_space: defaultdict[object, list[tuple[int, int, Layout]]] = defaultdict(list)
    for layout, (space, start, end) in ranges.items():
        by_space[space] += [(start, end, layout)] if start < end else []
    for space, spans in by_space.items():
        for start, end, members in overlapping(spans):
            ranges |= dict.fromkeys(members, ByteRange(space, start, end))
    return ranges
