"""The arrays of other libraries, such as PyTorch, whose arithmetic a tape cannot fully watch.

One that the tape's code could not name at the start may have been computed from any of the others.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clcuda.api.autodiff.storage.layouts import ByteRange, Layout, layout_of
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe


@dataclass(eq=False)
class BorrowedArray:
    """Floats that another library reports having read or written."""

    memory: ByteRange
    owner: Any  # which lives as long as the library keeps `whole`, its allocation
    whole: ByteRange
    is_shared: bool  # whether an array with another owner may have the same memory


class BorrowedArrays:
    def __init__(self) -> None:
        self.named: list[Any] = []  # those whose memory has not been looked up yet
        self._memories: list[ByteRange] = []

    def is_old(self, memory: ByteRange) -> bool:
        """Whether an array that was named, or that a launch has used, shares this memory."""
        while self.named:
            with suppress(Exception):  # whatever its library refuses, no kernel can be given it
                self._memories.append(layout_of(describe(self.named.pop(), "")).byte_range)
        return any(map(memory.overlaps, self._memories))

    def sources(self, buffer: Buffer, layout: Layout, is_read: bool) -> list[ByteRange]:
        """What an array that a launch is about to use may have been computed from."""
        if self.is_old(layout.byte_range):
            return []
        others = self._memories.copy()
        self._memories.append(layout.byte_range)
        may_be_computed = is_read and others and copy_of(buffer).numpy().ravel().view("u1").any()
        return others if may_be_computed else []
