"""The arrays that the algorithms are given, work in, and give back."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from clcuda.api.algorithms.launching import Kernels
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session, is_taping, observer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import region_of
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of
from clcuda.lang.limits import ARRAY_RANK

Result = NDArray[Any] | MemoryBlock
Axes = int | tuple[int, ...] | None
_WORDS = 8, 4, 2, 1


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
    size, rank = dtype.itemsize, len(buffer.shape)
    if buffer.foreign and size in _WORDS and rank <= ARRAY_RANK and buffer.is_aligned(size):
        with Session(current_device()) as session:
            copy = describe(_left_unset(session, MemoryBlock(dtype, buffer.shape)), buffer.name)
            kernels = Kernels(session, "rows", item=np.dtype(f"u{size}"), rank=rank)
            kernels.on_elements("pack", buffer.size, buffer, copy)
        return copy
    return describe(asblock(value, copy=True), buffer.name)


def require_vector(buffer: Buffer) -> int:
    """The length of an array that must have one axis."""
    if len(buffer.shape) != 1:
        raise ValueError(f"{buffer.name} must have one axis, but has shape {buffer.shape}")
    return buffer.shape[0]


def require_numbers(buffer: Buffer, allows_complex: bool = True) -> str:
    """The kind of the numbers in an array, as NumPy's letter."""
    dtype, kind = buffer.dtype, kind_of(buffer.dtype)
    is_complex = allows_complex and kind == "c" and dtype.itemsize <= 16
    if not dtype.isnative or not (is_complex or (kind in "biuf" and dtype.itemsize <= 8)):
        allowed = "numbers" if allows_complex else "real numbers"
        raise TypeError(f"{buffer.name} must hold bools or {allowed}, not {dtype}")
    return kind


def chosen_axes(buffer: Buffer, axis: Axes) -> tuple[int, ...]:
    """The axes that `axis` names, with none negative. None names them all."""
    rank = len(buffer.shape)
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def require_rows(rows: Buffer, guide: Buffer) -> None:
    if rows.shape[:1] != guide.shape:
        raise ValueError(
            f"{rows.name} has shape {rows.shape}, but needs a row for each of the "
            f"{guide.size} elements of {guide.name}"
        )


def row_words(rows: Buffer) -> tuple[np.dtype[Any], int]:
    """The widest unsigned type in which rows can be moved, and how many of it make a row."""
    size = prod(rows.shape[1:]) * rows.dtype.itemsize
    word = next(word for word in _WORDS if (size | rows.address) % word == 0)
    return np.dtype(f"u{word}"), size // word


def scratch(dtype: Any, size: int) -> Buffer:
    return describe(MemoryBlock(dtype, size), "a working array")


class ReusingSession(Session):
    """Takes its working arrays from `kept`, where a session that did the same work left them."""

    def __init__(self, kept: dict[Any, MemoryBlock]) -> None:
        super().__init__(current_device())
        self._blocks, self._taken = kept, 0

    def block(self, dtype: Any, size: int) -> MemoryBlock:
        self._taken += 1
        if (key := (self._taken, dtype, size)) not in self._blocks:
            self._blocks[key] = _left_unset(self, MemoryBlock(dtype, size))
        return self._blocks[key]


def unset(session: Session, dtype: Any, size: int) -> Buffer:
    """A working array of which kernels write each element before any reads it."""
    if isinstance(session, ReusingSession):
        return describe(session.block(dtype, size), "a working array")
    return describe(_left_unset(session, MemoryBlock(dtype, size)), "a working array")


def _left_unset(session: Session | None, block: MemoryBlock) -> MemoryBlock:
    if session is not None and observer.get() is None:  # a capture runs no kernel yet
        block._leave_unset(session.device)
    return block


class Output:
    """A new array of zeros or, given a session, one that its kernels will fill completely."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        for_host: bool,
        session: Session | None = None,
    ) -> None:
        self._layout = (shape, dtype) if for_host else None
        made: Result
        if not for_host:
            made = _left_unset(session, MemoryBlock(dtype, shape))
        elif is_taping():  # which could not follow the copy from a block to the host
            made, self._layout = np.zeros(shape, dtype), None
        else:  # NumPy has more dtypes than a block may hold, such as dates and strings
            made = _left_unset(session, MemoryBlock(np.uint8, prod(shape) * dtype.itemsize))
        self._made, self.buffer = made, describe(made, "the result")

    def result(self) -> Result:
        """Call this once the session has ended."""
        if self._layout and isinstance(self._made, MemoryBlock):
            return np.ndarray(*self._layout, self._made.numpy())
        return self._made
