"""A piece of GPU memory: its copies, and its loan to another library."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.backends.cuda.pool import Chunk, Pool
from clcuda.api.backends.cuda.streams import CudaStream
from clcuda.api.devices import transfers
from clcuda.api.devices.interface import Allocation, Device
from clcuda.driver_api import ffi


class CudaAllocation(Allocation):
    """Memory from the pool, or with `owner`, memory that another library owns."""

    address: int

    def __init__(self, device: Device, pool: Pool, chunk: Chunk, owner: object = None) -> None:
        super().__init__(device, chunk.users)
        self.address = chunk.address
        self._context = pool.context
        self._pool = pool
        self._chunk = chunk
        self._owner = owner
        self._lent = False
        self._unpublished: set[CudaStream] = set()  # the streams that have used it while it is lent
        self._released = False

    def release(self) -> None:
        if self._released:
            return
        self._released = True
        if self._chunk.memory is not None:
            if self._lent:
                self.reclaim()
            self._pool.give_back(self._chunk)
        elif self._owner is not None and self.device.sharing:
            self.device.sharing.hold(self._owner, None)

    __del__ = release

    def use(self, stream: Any, write: bool) -> None:
        if self._lent:
            stream.wait_for_all()
            self._unpublished.add(stream)
        else:
            super().use(stream, write)

    def lend(self, stream: Any = None) -> None:
        # The default stream orders nothing here: non-blocking streams, as PyTorch's are, ignore it.
        self._lent = True
        if stream is not None:
            self._unpublished.add(stream)
        self.publish()

    def publish(self) -> None:
        while self._unpublished:
            self._unpublished.pop().make_all_wait()

    def reclaim(self) -> None:
        self._lent = False
        self._unpublished.clear()
        unknown = CudaStream(self.device, self._context, -1)  # to follow it is to wait for all
        self.users.writer, self.users.readers = unknown, set()

    def _zero(self, nbytes: int, stream: CudaStream) -> None:
        self._context.call("cuMemsetD8Async", self.address, 0, nbytes, stream.raw)

    def put(self, data: bytes, stream: Any) -> None:
        self.use(stream, write=True)
        for at, word in enumerate(memoryview(data).cast("I")):
            self._context.call("cuMemsetD32Async", self.address + 4 * at, word, 1, stream.raw)

    def _write(self, data: NDArray[np.uint8], offset: int, stream: CudaStream) -> None:
        source = ffi.from_buffer(data)
        self._context.call(
            "cuMemcpyHtoDAsync", self.address + offset, source, data.size, stream.raw
        )
        self._finish(stream)

    def _read(self, data: NDArray[np.uint8], offset: int, stream: CudaStream) -> None:
        target = ffi.from_buffer(data)
        self._context.call(
            "cuMemcpyDtoHAsync", target, self.address + offset, data.size, stream.raw
        )
        self._finish(stream)

    def _finish(self, stream: CudaStream) -> None:
        try:
            stream.synchronize()
            self._unpublished.discard(stream)
        except BaseException:
            if self._context.usable:  # the copy must not outlive the host's memory
                self._context.synchronize()
            raise

    def _copy(self, source: CudaAllocation, nbytes: int, stream: CudaStream) -> None:
        self._context.call("cuMemcpyDtoDAsync", self.address, source.address, nbytes, stream.raw)

    def _copy_between_devices(self, source: Allocation, nbytes: int, stream: CudaStream) -> None:
        if (
            not isinstance(source, CudaAllocation)
            or source._context.driver is not self._context.driver
        ):
            return super()._copy_between_devices(source, nbytes, stream)
        here, there, theirs = self._context, source._context, source.device.default_stream
        here.enable_peer(there)
        if source._lent:
            there.synchronize()
        elif source.users.writer is not None:
            stream.follow(source.users.writer)
        ends = self.address, here.handle, source.address, there.handle
        here.call("cuMemcpyPeerAsync", *ends, nbytes, stream.raw)
        try:
            # The source's next writer, and its return to the driver, must wait for this read.
            theirs.follow(stream)
        except Exception:
            here.synchronize()
            raise
        source.use(theirs, write=False)
        transfers.count(transfers.PEER, nbytes)


class GuestAllocation(CudaAllocation):
    """Memory from the allocator of another library, which reuses it in the order of `stream`."""

    def __init__(self, pool: Pool, stream: CudaStream, address: int, owner: object) -> None:
        super().__init__(stream.device, pool, Chunk(address, 0), owner)
        self._stream = self.users.writer = stream
        self._stays_on_stream = True

    def use(self, stream: Any, write: bool) -> None:
        self._stays_on_stream &= stream is self._stream
        super().use(stream, write)

    def release(self) -> None:
        if self._stays_on_stream and not self._lent:
            self._owner = None
        super().release()

    __del__ = release
