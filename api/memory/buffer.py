"""One description for every kind of array that can be given to a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, dense_strides

if TYPE_CHECKING:
    from clcuda.api.memory.block import MemoryBlock


@dataclass(slots=True)
class Foreign:
    """GPU memory that another library owns."""

    address: int
    owner: object  # keeps the memory alive
    ordinal: int | None = None  # None where only the driver can tell
    stream: int | None = None  # where the owner queues its work, if it has said
    hand_over: Callable[[int], object] | None = None  # has the owner make a stream wait for it
    used: bool = False  # since the owner handed it over to the default stream


@dataclass(slots=True)
class Buffer:
    """An array's layout, with strides in bytes, and exactly one of the places it may live in."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writable: bool
    array: NDArray[Any] | None = None
    block: MemoryBlock | None = None
    foreign: Foreign | None = None

    @property
    def location(self) -> tuple[object, int]:
        """An address space and the first element's address in it, to find overlaps by."""
        if self.array is not None:
            return "host", address_of(self.array)
        if self.foreign is not None:
            return "gpu", self.foreign.address
        assert self.block is not None
        return self.block._location()

    @property
    def address(self) -> int:
        return self.location[1]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie in C order with no gaps."""
        dense = dense_strides(self.shape, self.dtype.itemsize)
        if self.strides == dense:
            return True
        axes = zip(self.shape, self.strides, dense, strict=True)
        return 0 in self.shape or all(size == 1 or have == want for size, have, want in axes)
