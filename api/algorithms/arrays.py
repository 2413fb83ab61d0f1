"""The arrays that the algorithms are given, work in, and give back."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.launch.launcher import is_taping
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import region_of
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe

Result = NDArray[Any] | MemoryBlock


def on_host(*buffers: Buffer) -> bool:
    """Whether results should be NumPy arrays, because all of these are plain host arrays."""
    return all(buffer.array is not None for buffer in buffers)


def packed(value: Any, buffer: Buffer) -> Buffer:
    """`buffer`, which describes `value`, or a copy of it if it is strided or misaligned."""
    dtype = buffer.dtype  # a GPU aligns a complex number to its whole size
    alignment = dtype.itemsize if dtype.kind == "c" else dtype.alignment
    if buffer.contiguous and buffer.address % alignment == 0:
        return buffer
    if is_taping() and buffer.dtype.kind in "fcV":
        raise ValueError(f"{buffer.name} must be contiguous: a tape could not follow a copy of it")
    if buffer.array is not None and region_of(buffer.array, buffer.name) is None:
        return describe(buffer.array.copy(), buffer.name)
    return describe(asblock(value, copy=True), buffer.name)


def require_vector(buffer: Buffer) -> int:
    """The length of an array that must have one axis."""
    if len(buffer.shape) != 1:
        raise ValueError(f"{buffer.name} must have one axis, but has shape {buffer.shape}")
    return buffer.shape[0]


def require_rows(rows: Buffer, guide: Buffer) -> None:
    if rows.shape[:1] != guide.shape:
        raise ValueError(
            f"{rows.name} has shape {rows.shape}, but needs a row for each of the "
            f"{guide.size} elements of {guide.name}"
        )


def row_words(rows: Buffer) -> tuple[np.dtype[Any], int]:
    """The widest unsigned type in which rows can be moved, and how many of it make a row."""
    size = prod(rows.shape[1:]) * rows.dtype.itemsize
    word = next(word for word in (8, 4, 2, 1) if (size | rows.address) % word == 0)
    return np.dtype(f"u{word}"), size // word


def scratch(dtype: Any, size: int) -> Buffer:
    return describe(MemoryBlock(dtype, size), "a working array")


class Output:
    """A new array that kernels fill on the device."""

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...], for_host: bool) -> None:
        self._layout = (shape, dtype) if for_host else None
        # NumPy has more dtypes than a block may hold, such as dates and strings.
        self._block = (
            MemoryBlock(np.uint8, prod(shape) * dtype.itemsize)
            if for_host
            else MemoryBlock(dtype, shape)
        )
        self.buffer = describe(self._block, "the result")

    def result(self) -> Result:
        if self._layout is None:
            return self._block
        return np.ndarray(*self._layout, self._block.numpy())
