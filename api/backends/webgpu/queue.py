"""A device's one queue, with the events and the memory that go through it."""

from __future__ import annotations

import os
import threading
import time
from itertools import count
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import ffi, lib

from clcuda.api.devices.checks import RECORD_BYTES, Reports
from clcuda.api.devices.interface import Allocation, Device, DeviceEvent, DeviceStream, View
from clcuda.lang.ir.types import round_up
from clcuda.lang.passes.guards.lowering import Word

_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_WORD = 4  # WebGPU copies nothing smaller
_LARGEST = 2**31 - 8  # kernels hold extents and strides as ints
_serials = count(1)
_buffers: WeakValueDictionary[int, Buffer] = WeakValueDictionary()


class Queue(DeviceStream):
    """Serves as every stream of its device, since running all work in order is always right."""

    def __init__(self, device: Device, handle: Any) -> None:
        super().__init__(device)
        self._handle, self.process = handle, os.getpid()
        limits = handle.limits["max-buffer-size"], handle.limits["max-storage-buffer-binding-size"]
        self.most_bytes: int = min(*limits, _LARGEST) // 8 * 8
        self.lock = threading.RLock()  # over a launch's arguments, and the look for failures
        self.reports = Reports()
        self._failure = Buffer(self, RECORD_BYTES + _WORD)
        self.cells = [View(self._failure, at, (), ()) for at in (RECORD_BYTES, 0)]
        self.may_have_failed = False  # whether a kernel that can has been queued since `check`

    @property
    def gpu(self) -> Any:
        """wgpu's device."""
        if self.process != os.getpid():
            raise RuntimeError(f"{self.device.name} was opened before this process was forked")
        return self._handle

    def poll(self, wait: bool) -> bool:
        """Whether the queue is empty. The package has no call that asks without a second thread."""
        return bool(lib.wgpuDevicePoll(self.gpu._internal, wait, ffi.NULL))

    @property
    def done(self) -> bool:
        return self.poll(wait=False)

    def wait(self, event: DeviceEvent) -> None:
        if not (isinstance(event, Event) and event.queue is self):
            event.synchronize()

    def synchronize(self) -> None:
        self.poll(wait=True)
        self.check()

    def encode(self, command: str, *args: Any) -> None:
        """Queue one command of an encoder."""
        encoder = self.gpu.create_command_encoder()
        getattr(encoder, command)(*args)
        self.gpu.queue.submit([encoder.finish()])

    def check(self) -> None:
        """Wait for the kernels that can fail, and raise the error of the first that did."""
        with self.lock:
            if not self.may_have_failed:
                return
            self.may_have_failed = False
            words = self._failure.words(0, RECORD_BYTES).view(np.int64)
            if words[Word.FAILED]:
                self.encode("clear_buffer", self._failure.memory)
                raise self.reports.error(words.tolist())


class Event(DeviceEvent):
    """Stands for all the work of the queue. One that keeps time waits for that when it is made."""

    def __init__(self, queue: Queue, timing: bool) -> None:
        self.queue, self._is_done = queue, queue.poll(wait=timing) or timing
        self._time = time.perf_counter()

    @property
    def done(self) -> bool:
        self._is_done = self._is_done or self.queue.done
        return self._is_done

    def synchronize(self) -> None:
        self.queue.synchronize()
        self._is_done = True

    def seconds_since(self, start: Event) -> float:
        return self._time - start._time


def located(address: int) -> tuple[Buffer, int]:
    """The buffer that an address belongs to, and the offset in it."""
    buffer = _buffers[(address + (1 << 31)) >> 32]
    return buffer, address - buffer.address


class Buffer(Allocation):
    """Its address is made up, for prepared launches to name it by, and is never used again."""

    address: int

    def __init__(self, queue: Queue, nbytes: int) -> None:
        super().__init__(queue.device)
        self.nbytes, self._queue, self.address = nbytes, queue, next(_serials) << 32
        _buffers[self.address >> 32] = self
        refusal = f"{self.device.name} has no room for {nbytes:,} bytes"
        if nbytes > queue.most_bytes:
            raise MemoryError(f"{refusal}; one array may take {queue.most_bytes:,} there")
        try:  # in whole words of the widest kind, within which narrow elements are updated
            self.memory = queue.gpu.create_buffer(size=round_up(max(nbytes, 1), 8), usage=_USAGE)
        except wgpu.GPUError as error:
            raise MemoryError(refusal) from error
        self._destroy = finalize(self, _destroy, self.memory, queue.process)
        self._destroy.atexit = False

    def words(self, start: int, end: int) -> NDArray[np.uint8]:
        """The whole words that hold some bytes."""
        start, end = start - start % _WORD, round_up(end, _WORD)
        return np.frombuffer(
            self._queue.gpu.queue.read_buffer(self.memory, start, end - start), np.uint8
        )

    def _write(self, data: NDArray[np.uint8], offset: int, stream: Queue) -> None:
        end, before = offset + data.size, offset % _WORD
        if before or end % _WORD:
            head = self.words(offset, offset + 1)[:before] if before else data[:0]
            is_last = end == self.nbytes or not end % _WORD
            tail = np.zeros(_WORD, np.uint8) if is_last else self.words(end, end + 1)
            data = np.concatenate([head, data, tail[end % _WORD or _WORD :]])
        stream.gpu.queue.write_buffer(self.memory, offset - before, data)
        stream.gpu.queue.submit([])  # or wgpu would keep every such copy until the next launch

    def _read(self, data: NDArray[np.uint8], offset: int, stream: Queue) -> None:
        stream.check()
        data[:] = self.words(offset, offset + data.size)[offset % _WORD :][: data.size]

    def _copy(self, source: Buffer, nbytes: int, stream: Queue) -> None:
        if source is not self:
            self.copy_part(source, whole := self._whole(nbytes), 0, 0)
            if whole < nbytes:
                self._write(source.words(whole, nbytes)[: nbytes - whole], whole, stream)

    def copy_part(self, source: Buffer, nbytes: int, to: int, start: int) -> None:
        """The offsets are of whole words, and the rest of the last word is copied too."""
        size = round_up(nbytes, _WORD)
        self._queue.encode("copy_buffer_to_buffer", source.memory, start, self.memory, to, size)

    def _zero(self, nbytes: int, stream: Queue) -> None:
        if whole := self._whole(nbytes):
            stream.encode("clear_buffer", self.memory, 0, whole)
        if whole < nbytes:
            self._write(np.zeros(nbytes - whole, np.uint8), whole, stream)

    def _whole(self, nbytes: int) -> int:
        """How much of the start can be changed in words. Padding may be."""
        return round_up(nbytes, _WORD) if nbytes == self.nbytes else nbytes - nbytes % _WORD

    def release(self) -> None:
        self._destroy()


def _destroy(memory: Any, process: int) -> None:
    """Kept bind groups would hold the memory otherwise. Queued work still has it."""
    if process == os.getpid():
        memory.destroy()
