"""Carries what is written of each memory block into a launch's shadow memory, and back."""

from __future__ import annotations

import weakref
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clcuda.api.locks import ProcessLock
from clcuda.api.memory.coherence import Coherent

_addresses: weakref.WeakKeyDictionary[Coherent, int] = weakref.WeakKeyDictionary()
_lock = ProcessLock()


class Watched(NamedTuple):
    """A block with elements that nothing has written, and the addresses that it spans."""

    block: Coherent
    start: int
    end: int

    def _overlap(self, start: int, cells: int, cell_size: int) -> tuple[int, slice, slice]:
        """A unit of bytes, and the common part in such units: of the block, and of the cells."""
        unit = gcd(cell_size, self.block._dtype.itemsize, start - self.start)
        low, high = max(start, self.start), min(start + cells * cell_size, self.end)
        ours, theirs = (
            slice((low - at) // unit, (high - at) // unit) for at in (self.start, start)
        )
        return unit, ours, theirs

    def unwritten_cells(self, start: int, cells: int, cell_size: int) -> NDArray[np.bool_]:
        """Which of the cells from address `start` on hold nothing that has been written."""
        unit, ours, theirs = self._overlap(start, cells, cell_size)
        unwritten = np.zeros(cells * cell_size // unit, np.bool_)
        written = self.block._written
        if isinstance(written, bool):
            unwritten[theirs] = not written
        else:
            unwritten[theirs] = ~written.ravel().repeat(self.block._dtype.itemsize // unit)[ours]
        return np.asarray(unwritten.reshape(cells, -1).all(axis=1))

    def note_writes(self, start: int, written: NDArray[np.bool_], cell_size: int) -> None:
        """Record the cells that a launch wrote. An element counts once any part of it does."""
        block = self.block
        unit, ours, theirs = self._overlap(start, len(written), cell_size)
        units = np.zeros(block._nbytes // unit, np.bool_)
        units[ours] = written.repeat(cell_size // unit)[theirs]
        elements = units.reshape(-1, block._dtype.itemsize // unit).any(axis=1)
        with block._lock:
            now = elements.reshape(block._shape) | block._written
            block._written = True if now.all() else np.asarray(now)


def watch(block: Coherent, address: int) -> None:
    with _lock:
        _addresses[block] = address


def watched_blocks() -> list[Watched]:
    with _lock:
        for block in [block for block in _addresses if block._written is True]:
            del _addresses[block]
        return [Watched(block, at, at + block._nbytes) for block, at in _addresses.items()]
