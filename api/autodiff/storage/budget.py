"""The memory that a tape holds, counted against its limit."""

from __future__ import annotations

import weakref
from math import prod
from typing import Any

import numpy as np

from clcuda.api.autodiff.storage import words
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock, written_zeros


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.peak = 0

    def allocate(self, dtype: np.dtype[Any], shape: tuple[int, ...], purpose: str) -> MemoryBlock:
        """Zeros, which count for as long as they live."""
        nbytes = prod(shape) * dtype.itemsize
        if self.used + nbytes > self.limit:
            raise MemoryError(
                f"the tape holds {self.used:,} bytes and needs {nbytes:,} more for {purpose}, "
                f"which passes its limit of {self.limit:,}; raise it with Tape(limit=...), or "
                "for a long run of launches use Tape(checkpoint=True)"
            )
        block = written_zeros(dtype, shape)
        self.used += nbytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(block, self._release, nbytes)
        return block

    def copy(self, session: Session, view: View, dtype: np.dtype[Any], name: str) -> MemoryBlock:
        block = self.allocate(np.dtype((np.void, dtype.itemsize)), view.shape, f"a copy of {name}")
        block._leave_unset(session.device)
        words.copy(session, view, session.block_view(block, True), dtype.itemsize)
        return block

    def _release(self, nbytes: int) -> None:
        self.used -= nbytes
