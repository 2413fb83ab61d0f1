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
from clcuda.api.memory.block import MemoryBlock, block_over, written_zeros

_LEAST_BYTES, _MOST_BYTES = 1 << 20, 64 << 20  # of one array
_spare: deque[NDArray[np.uint8]] = deque(maxlen=8)


def host_bytes(nbytes: int, zeroed: bool) -> MemoryBlock:
    """A block for host devices alone."""
    if not _LEAST_BYTES <= nbytes <= _MOST_BYTES:
        return written_zeros(np.uint8, nbytes)
    memory = _take(nbytes, zeroed)
    owner = memory.view()  # which lives as long as any array over the block's memory
    weakref.finalize(owner, _spare.append, memory)
    return block_over(bytes_at(address_of(memory), nbytes, owner))


def _take(nbytes: int, zeroed: bool) -> NDArray[np.uint8]:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_spare)):
            if (memory := _spare.popleft()).nbytes == nbytes:
                if zeroed:
                    memory.fill(0)
                return memory
            _spare.append(memory)
    return aligned_zeros((nbytes,), np.dtype(np.uint8))
