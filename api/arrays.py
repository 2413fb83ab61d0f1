"""The arithmetic of array layouts, and NumPy arrays over raw addresses. Strides are in bytes."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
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
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    owner: object,
    writable: bool = True,
) -> NDArray[Any]:
    """`bytes_at`, with a dtype, a shape and strides."""
    if 0 in shape:
        empty = np.empty(shape, dtype)
        empty.flags.writeable = writable
        return empty
    start, end = extent(address, shape, strides, dtype.itemsize)
    memory = bytes_at(start, end - start, owner, writable)
    return np.ndarray(shape, dtype, memory, address - start, strides)


def is_aligned(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], alignment: int
) -> bool:
    """Whether every element starts at a multiple of `alignment`."""
    for size, stride in zip(shape, strides, strict=True):
        if size > 1:
            address |= stride
    return address % alignment == 0 or 0 in shape


def is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    """Whether the elements lie in C order with no gaps."""
    dense = dense_strides(shape, itemsize)
    if strides == dense or 0 in shape:
        return True
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, dense, strict=True))


def overlaps_itself(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    """Whether two elements may have a byte in common."""
    if strides == dense_strides(shape, itemsize):
        return False
    reach = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach:
            return 0 not in shape
        reach += stride * (size - 1)
    return False


def overlapping(spans: Iterable[tuple[int, int, _T]]) -> list[tuple[int, int, list[_T]]]:
    """Items, each given with its start and end, in groups that overlap, with the group's span."""
    groups: list[tuple[int, int, list[_T]]] = []
    for start, end, item in sorted(spans, key=lambda span: span[:2]):
        if groups and start < groups[-1][1]:
            first, last, members = groups.pop()
            groups.append((first, max(last, end), [*members, item]))
        else:
            groups.append((start, end, [item]))
    return groups


def placeholder(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """An array for `may_share` to reason about. It must never be read."""
    # Moved up, as NumPy takes no array at address zero.
    return array_at(address + 64, shape, strides, dtype, None)


def may_share(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether two arrays have a byte in common, or it is too hard to tell."""
    try:
        return np.shares_memory(a, b, max_work=100_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector access straddles two."""
    memory = np.zeros(prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % 64)


def bfloat16_dtype() -> np.dtype[Any]:
    """NumPy has no bfloat16 of its own."""
    try:
        import ml_dtypes
    except ImportError as error:
        message = 'bfloat16 needs ml_dtypes: in a clone, pip install ".[bfloat16]"'
        raise ImportError(message) from error
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def checked_shape(shape: Any) -> tuple[int, ...]:
    """An integer or a sequence of them as a shape."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise TypeError(f"a shape is an integer or a tuple of integers, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    return sizes


@lru_cache(256)
def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The strides, in bytes, of an array in C order."""
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(size, 1)
    return tuple(reversed(strides))
