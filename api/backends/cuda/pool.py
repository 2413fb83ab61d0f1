"""Keeps freed GPU memory for reuse, since the driver's allocator is slow and waits for the GPU."""

from __future__ import annotations

from clcuda.api.backends.cuda.context import OUT_OF_MEMORY, Context, Resource
from clcuda.api.devices.interface import Users
from clcuda.driver_api import CudaError

_FINEST_STEP, _COARSEST_STEP = 512, 2 << 20
_SHARE_KEPT = 4  # at most a quarter of the GPU lies idle here, where other libraries cannot use it


class Chunk:
    """GPU memory with the streams that used it last. They outlast a trip through the pool, so the
    next owner's work waits for the last owner's."""

    def __init__(self, address: int, size: int, memory: Resource | None = None) -> None:
        self.address = address
        self.size = size
        self.memory = memory
        self.users = Users()


class Pool:
    """Free lists by size. Chunks come back from finalisers, so it takes no lock."""

    def __init__(self, context: Context, total_memory: int) -> None:
        self.context = context
        self._total = total_memory
        self._idle: dict[int, list[Chunk]] = {}
        # Unless held here, a chunk whose user dies in a cycle is both freed and given back.
        self._in_use: set[Chunk] = set()

    @property
    def idle_bytes(self) -> int:
        return sum(size * len(chunks) for size, chunks in self._idle.copy().items())

    def take(self, nbytes: int) -> Chunk:
        step = min(max(1 << max(nbytes.bit_length() - 4, 0), _FINEST_STEP), _COARSEST_STEP)
        size = -(-nbytes // step) * step
        try:
            chunk = self._idle[size].pop()
        except (KeyError, IndexError):
            chunk = None
        self._in_use.add(chunk := chunk or self._allocate(size, nbytes))
        return chunk

    def _allocate(self, size: int, nbytes: int) -> Chunk:
        try:
            address = self.context.call("cuMemAlloc", size)
        except CudaError as error:
            if error.code != OUT_OF_MEMORY:
                raise
            text = (
                f"out of memory: {self.context.name} has no room for {nbytes:,} more bytes, of "
                f"its {self._total:,}, even after garbage was collected and the pool emptied"
            )
            raise CudaError(error.call, error.code, error.name, text) from None
        return Chunk(address, size, Resource(self.context, address, "cuMemFree", wait=True))

    def give_back(self, chunk: Chunk) -> None:
        self._in_use.discard(chunk)
        if self.context.usable and self.idle_bytes + chunk.size <= self._total // _SHARE_KEPT:
            self._idle.setdefault(chunk.size, []).append(chunk)
        elif chunk.memory is not None:
            chunk.memory.release()

    def trim(self) -> None:
        self._idle = {}
        self.context.sweep()
