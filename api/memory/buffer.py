"""One description for every kind of array that can be given to a kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.devices.interface import View
from clcuda.api.memory.dtypes import dense_strides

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


_word_at = ctypes.c_size_t.from_address
_DATA_FIELD = object.__basicsize__  # it follows the object's header, as NumPy's C ABI promises


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, at a small part of its cost, which every launch would pay."""
    return _word_at(id(array) + _DATA_FIELD).value


def extent(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[int, int]:
    """The address of an array's lowest byte, and the one after its highest."""
    if 0 in shape:
        return address, address
    below, above = _reach(shape, strides)
    return address + below, address + above + itemsize


@lru_cache(256)
def _reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(n for n in reaches if n < 0), sum(n for n in reaches if n > 0)


def bounds(array: NDArray[Any]) -> tuple[int, int]:
    return extent(address_of(array), array.shape, array.strides, array.itemsize)


class _Memory:
    def __init__(self, address: int, nbytes: int, owner: object, writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": (nbytes,),
            "typestr": "|u1",
        }


def bytes_at(address: int, nbytes: int, owner: object, writable: bool = True) -> NDArray[np.uint8]:
    """An array over memory that `owner` keeps alive. It and its views keep `owner` alive."""
    return np.asarray(_Memory(address, nbytes, owner, writable))


def array_at(
    view: View, dtype: np.dtype[Any], owner: object, writable: bool = True
) -> NDArray[Any]:
    """`bytes_at`, with a dtype, a shape and strides."""
    if 0 in view.shape:
        return np.empty(view.shape, dtype)
    start, end = extent(*view, dtype.itemsize)
    memory = bytes_at(start, end - start, owner, writable)
    return np.ndarray(view.shape, dtype, memory, view.address - start, view.strides)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector access straddles two."""
    memory = np.zeros(prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % 64)
