"""Large host arrays for derivatives, reused once nothing refers to them.

An optimiser asks for the same gradient again and again, and the system takes longer to supply
fresh pages than most kernels take to fill them.
"""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, bytes_at
from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.coherence import HOST

_LEAST_BYTES = 1 << 20
_MOST_BYTES = 64 << 20  # of one array
_spare: deque[NDArray[np.uint8]] = deque(maxlen=8)


class _Loan:
    """Lives as long as any array over the memory that was lent."""


def host_bytes(nbytes: int, cleared: bool = True) -> MemoryBlock:
    """A block for host devices alone."""
    block = bulk.zeros(np.uint8, nbytes)
    if _LEAST_BYTES <= nbytes <= _MOST_BYTES and nbytes % 4 == 0:
        memory, loan = _take(nbytes, cleared), _Loan()
        weakref.finalize(loan, _spare.append, memory)
        block._host, block._current = bytes_at(address_of(memory), nbytes, loan), {HOST}
    return block


def _take(nbytes: int, cleared: bool) -> NDArray[np.uint8]:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_spare)):
            if (memory := _spare.popleft()).nbytes == nbytes:
                if cleared:
                    bulk.clear(memory)
                return memory
            _spare.append(memory)
    return aligned_zeros((nbytes,), np.dtype(np.uint8))
