"""A device's one command queue, with the events and the memory that go through it."""

from __future__ import annotations

import os
import threading
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from clcuda.api.devices.checks import RECORD_BYTES, Reports
from clcuda.api.devices.interface import Allocation, Device, DeviceEvent, DeviceStream
from clcuda.lang.ir.types import round_up
from clcuda.lang.passes.guards.lowering import Word

_CLAIM_BYTES = 4


class Queue(DeviceStream):
    """Serves as every stream of its device, since running all work in order is always right."""

    def __init__(self, device: Device, handle: Any) -> None:
        super().__init__(device)
        self.context = cl.Context([handle])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._commands = cl.CommandQueue(self.context, properties=profiling)
        self.process = os.getpid()
        self._end: Event | None = None  # follows all that has been queued, if it is not None
        self.reports = Reports()
        self.claim, self.record = Buffer(self, _CLAIM_BYTES), Buffer(self, RECORD_BYTES)
        self.may_have_failed = False  # whether a kernel that can has been queued since `check`
        self._checking = threading.Lock()
        self._clear_failure()

    @property
    def commands(self) -> Any:
        if self.process != os.getpid():
            raise RuntimeError(f"{self.device.name} was opened before this process was forked")
        self._end = None
        return self._commands

    @property
    def done(self) -> bool:
        # A new marker takes a moment even on an idle queue, so the last one is asked again.
        self._end = end = self._end or Event(self)
        return end.done

    def wait(self, event: DeviceEvent) -> None:
        if not (isinstance(event, Event) and event.queue is self):
            event.synchronize()

    def synchronize(self) -> None:
        end = Event(self)
        end.synchronize()
        self._end = end  # looking for failures has used the queue, but left no work in it

    def check(self) -> None:
        """Wait for the kernels that can fail, and raise the error of the first that did."""
        with self._checking:
            if not self.may_have_failed:
                return
            self.may_have_failed, words = False, np.empty(Word.COUNT, np.int64)
            cl.enqueue_copy(self.commands, words, self.record.memory)
            if words[Word.FAILED]:
                self._clear_failure()
                raise self.reports.error(words.tolist())

    def _clear_failure(self) -> None:
        for buffer in self.record, self.claim:
            buffer.zero(buffer.nbytes, self)


class Event(DeviceEvent):
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._marker = cl.enqueue_marker(queue.commands)
        queue.commands.flush()

    @property
    def done(self) -> bool:
        return bool(self._marker.command_execution_status <= cl.command_execution_status.COMPLETE)

    def synchronize(self) -> None:
        self._marker.wait()
        self.queue.check()

    def seconds_since(self, start: Event) -> float:
        return float(self._marker.profile.end - start._marker.profile.end) / 1e9


class Buffer(Allocation):
    def __init__(self, queue: Queue, nbytes: int) -> None:
        super().__init__(queue.device)
        self.nbytes, self._queue = nbytes, queue
        try:
            # In whole words, within which atomics update narrow elements.
            size = round_up(max(nbytes, 1), 4)
            self.memory = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        except cl.Error as error:
            most = queue.context.devices[0].max_mem_alloc_size
            limit = f"one array may take {most:,} there"
            raise MemoryError(
                f"{self.device.name} has no room for {nbytes:,} bytes; {limit}"
            ) from error

    def _write(self, data: NDArray[np.uint8], offset: int, stream: Queue) -> None:
        cl.enqueue_copy(stream.commands, self.memory, data, dst_offset=offset)

    def _read(self, data: NDArray[np.uint8], offset: int, stream: Queue) -> None:
        stream.check()
        cl.enqueue_copy(stream.commands, data, self.memory, src_offset=offset)

    def _copy(self, source: Buffer, nbytes: int, stream: Queue) -> None:
        self.copy_part(source, nbytes, 0, 0)

    def copy_part(self, source: Buffer, nbytes: int, to: int, start: int) -> None:
        where = {"byte_count": nbytes, "dst_offset": to, "src_offset": start}
        cl.enqueue_copy(self._queue.commands, self.memory, source.memory, **where)

    def _zero(self, nbytes: int, stream: Queue) -> None:
        cl.enqueue_fill_buffer(stream.commands, self.memory, np.uint8(0), 0, nbytes)

    def release(self) -> None:
        self.memory = None  # OpenCL keeps it for as long as queued work needs it
