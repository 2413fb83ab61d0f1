"""One description for every kind of array that can be given to a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, array_at, extent, is_aligned, is_contiguous
from clcuda.api.interop.foreign import Foreign
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.coherence import is_locked, region_of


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
    on_write: Callable[[], object] | None = None  # tells the library that owns it
    given: NDArray[Any] | None = None  # the caller's own array, of which `array` may be a view
    offset: int | None = None  # of the first element in `block`, if this is only a part of it

    @property
    def has_become_read_only(self) -> bool:
        given = self.given
        return self.writable and not (given is None or given.flags.writeable or is_locked(given))

    def array_as_described(self) -> NDArray[Any] | None:
        """`array` with this layout, even if its owner has since assigned its shape or dtype."""
        array = self.array
        if array is None or (array.shape == self.shape and array.dtype is self.dtype):
            return array
        if array.nbytes != self.nbytes:
            raise ValueError(f"{self.name} has been resized since it was given to the kernel")
        return array_at(self.address, self.shape, self.strides, self.dtype, array, self.writable)

    @property
    def location(self) -> tuple[object, int]:
        """An address space and the first element's address in it, to find overlaps by."""
        if self.array is not None:
            return "host", address_of(self.array)
        if self.foreign is not None:
            return "gpu", self.foreign.address
        assert self.block is not None
        space, start = self.block._location()
        return space, start + (self.offset or 0)

    def lasting_location(self) -> tuple[object, int]:
        """`location`, which a block then keeps whether or not the host goes on to touch it."""
        if self.block is not None:
            with self.block._lock:
                self.block._host_memory()
        return self.location

    @property
    def address_owner(self) -> object:
        """While this lives no other array takes `lasting_location`, even if a block is freed."""
        return self if self.block is None else self.block._host

    @property
    def is_freed(self) -> bool:
        return self.block is not None and self.block._freed

    @property
    def is_on_host(self) -> bool:
        """Whether host memory holds its contents between launches, on whatever device they run."""
        if self.block is not None:
            return self.block._lives_on_host()
        return self.array is not None and region_of(self.array, self.name) is None

    def is_aligned(self, alignment: int) -> bool:
        return is_aligned(self.address, self.shape, self.strides, alignment)

    @property
    def extent(self) -> tuple[int, int]:
        """The address of its lowest byte, and the one after its highest."""
        return extent(self.address, self.shape, self.strides, self.dtype.itemsize)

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
        return is_contiguous(self.shape, self.strides, self.dtype.itemsize)
