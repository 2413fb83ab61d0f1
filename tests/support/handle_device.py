"""The least that a back end can be: no raw addresses, one stream, and no optional ability.

Its memory is apart from the host's, and its work runs only when something waits for it. The CPU's
compiler runs the kernels.
"""

import time

import numpy as np

from clcuda.api.arrays import aligned_zeros
from clcuda.api.devices.geometry import Limits
from clcuda.api.devices.host import host_view
from clcuda.api.devices.interface import (
    Allocation,
    Backend,
    Device,
    DeviceEvent,
    DeviceStream,
    Executable,
    View,
)
from clcuda.api.devices.registry import get_device


class Queue(DeviceStream):
    def __init__(self, device):
        super().__init__(device)
        self.work = []

    @property
    def done(self):
        return not self.work

    def synchronize(self):
        while self.work:
            self.work.pop(0)()


class Marker(DeviceEvent):
    def __init__(self, queue):
        self._queue, self._time = queue, None
        queue.work.append(lambda: setattr(self, "_time", time.perf_counter()))

    @property
    def done(self):
        return self._time is not None

    def synchronize(self):
        self._queue.synchronize()

    def seconds_since(self, start):
        return self._time - start._time


class Handle(Allocation):
    def __init__(self, device, nbytes):
        super().__init__(device)
        self.bytes = aligned_zeros((nbytes,), np.dtype(np.uint8))
        self.bytes[:] = 0xA5

    def _write(self, data, offset, stream):
        stream.synchronize()
        self.bytes[offset : offset + data.size] = data

    def _read(self, data, offset, stream):
        stream.synchronize()
        data[:] = self.bytes[offset : offset + data.size]

    def _copy(self, source, nbytes, stream):
        stream.work.append(lambda: np.copyto(self.bytes[:nbytes], source.bytes[:nbytes]))

    def _zero(self, nbytes, stream):
        stream.work.append(lambda: self.bytes[:nbytes].fill(0))


def _on_host(argument):
    if isinstance(argument, View):
        return host_view(argument.allocation.bytes).part(*argument[1:])
    return [*map(_on_host, argument)] if isinstance(argument, list) else argument


class Queued(Executable):
    def __init__(self, inner):
        self._inner = inner

    def launch(self, arguments, geometry, stream):
        arguments, host = _on_host(list(arguments)), get_device("cpu").default_stream
        stream.work.append(lambda: self._inner.launch(arguments, geometry, host))


class HandleDevice(Device):
    limits = Limits(threads=256, block=(256, 256, 64), fixed_shared_bytes=32 << 10)

    def __init__(self, name):
        super().__init__(name)
        self.default_stream = Queue(self)

    def allocate(self, nbytes):
        return Handle(self, nbytes)

    def stream(self):
        return self.default_stream

    def event(self, stream, timing=False):
        return Marker(stream)

    def compile(self, program, options):
        return Queued(get_device("cpu").compile(program, options))

    def source(self, program, options, block):
        return f"kernel {program.entry.name}"

    def synchronize(self):
        self.default_stream.synchronize()


class HandleBackend(Backend):
    def canonical(self, detail):
        return detail or "0"

    def open(self, detail):
        return HandleDevice(f"handles:{detail}") if detail in ("0", "1") else None

    def describe(self):
        yield "handles:0", "a device for tests"


BACKEND = HandleBackend()
