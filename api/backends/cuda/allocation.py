"""A piece of GPU memory: its copies, and the order of the streams that use it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clcuda.api.backends.cuda.context import as_stream
from clcuda.api.backends.cuda.pool import Chunk
from clcuda.api.devices import transfers
from clcuda.driver_api import ffi

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice

_ANY_STREAM = -1


class Allocation:
    """Memory from the device's pool, or with `owner`, memory that another library owns."""

    def __init__(self, device: CudaDevice, chunk: Chunk, owner: object = None) -> None:
        self.device = device
        self.address = chunk.address
        self._context = device.context
        self._chunk = chunk
        self._owner = owner
        self._lent = False
        self._unpublished: set[int] = set()  # the streams that have used it while it is lent
        self._released = False

    def release(self) -> None:
        if self._released:
            return
        self._released = True
        if self._chunk.memory is not None:
            if self._lent:
                self.reclaim()
            self.device.pool.give_back(self._chunk)
        elif self._owner is not None:
            self._context.retire(self._owner)

    __del__ = release

    def use(self, stream: int, write: bool) -> None:
        """Make `stream` wait for conflicting work on others, and record that it uses the memory."""
        chunk = self._chunk
        if self._lent:
            self._context.wait_for_all(stream)
            self._unpublished.add(stream)
        elif write:
            if chunk.writer != stream or chunk.readers:
                for other in {chunk.writer, *chunk.readers}:
                    if other is not None and other != stream:
                        self._context.order(other, stream)
                chunk.writer, chunk.readers = stream, set()
        elif stream != chunk.writer and stream not in chunk.readers:
            if chunk.writer is not None:
                self._context.order(chunk.writer, stream)
            chunk.readers.add(stream)

    def lend(self, stream: int | None = None) -> None:
        """Record that another library uses the memory unseen, from any stream.

        The default stream orders nothing here: non-blocking streams, as PyTorch's are, ignore it.
        `stream` is where our own work on the memory is pending.
        """
        self._lent = True
        if stream is not None:
            self._unpublished.add(stream)
        self.publish()

    def publish(self) -> None:
        """Order the other library's later work after ours."""
        while self._unpublished:
            self._context.make_all_wait(self._unpublished.pop())

    def reclaim(self) -> None:
        """The other library has let go, but its work may still be running."""
        self._lent = False
        self._unpublished.clear()
        self._chunk.writer, self._chunk.readers = _ANY_STREAM, set()

    def zero(self, nbytes: int, stream: int) -> None:
        if nbytes:
            self.use(stream, write=True)
            self._context.call("cuMemsetD8Async", self.address, 0, nbytes, as_stream(stream))

    def upload(self, source: int, nbytes: int, stream: int, offset: int = 0) -> None:
        """Copy from a host address, which is free to change when this returns."""
        if nbytes:
            self.use(stream, write=True)
            self._copy_and_wait(
                "cuMemcpyHtoDAsync",
                self.address + offset,
                ffi.cast("void *", source),
                nbytes,
                stream,
            )
            transfers.count(transfers.UPLOAD, nbytes)

    def download(self, target: int, nbytes: int, offset: int = 0) -> None:
        """Copy to a host address, after the last write."""
        if nbytes:
            writer = self._chunk.writer or 0
            kept = self._context.streams.get(writer)
            stream = 0 if kept is None else writer
            self.use(stream, write=False)
            self._copy_and_wait(
                "cuMemcpyDtoHAsync",
                ffi.cast("void *", target),
                self.address + offset,
                nbytes,
                stream,
            )
            transfers.count(transfers.DOWNLOAD, nbytes)

    def copy_from(self, source: Allocation, nbytes: int, stream: int) -> None:
        """Queue a copy from memory on this GPU or another."""
        if not nbytes:
            return
        self.use(stream, write=True)
        here, there, queue = self._context, source._context, as_stream(stream)
        if here is there:
            source.use(stream, write=False)
            here.call("cuMemcpyDtoDAsync", self.address, source.address, nbytes, queue)
            return
        self.device.enable_peer(source.device)
        if source._lent:
            there.synchronize()
        elif source._chunk.writer is not None:
            there.order(source._chunk.writer, stream, here)
        here.call(
            "cuMemcpyPeerAsync",
            self.address,
            here.handle,
            source.address,
            there.handle,
            nbytes,
            queue,
        )
        try:
            # The source's next writer, and its return to the driver, must wait for this read.
            here.order(stream, 0, there)
        except Exception:
            here.synchronize()
            raise
        source.use(0, write=False)
        transfers.count(transfers.PEER, nbytes)

    def _copy_and_wait(
        self, call: str, target: object, source: object, nbytes: int, stream: int
    ) -> None:
        self._context.call(call, target, source, nbytes, as_stream(stream))
        try:
            self._context.call("cuStreamSynchronize", as_stream(stream))
            self._unpublished.discard(stream)
        except BaseException:
            if self._context.usable:  # the copy must not outlive the host's memory
                self._context.synchronize()
            raise
