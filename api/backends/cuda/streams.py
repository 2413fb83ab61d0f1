"""CUDA's streams and events."""

from __future__ import annotations

from clcuda.api.backends.cuda.context import Context, Resource, as_int
from clcuda.api.devices.interface import Device, DeviceEvent, DeviceStream
from clcuda.driver_api import ffi

_DISABLE_TIMING = 2


class CudaEvent(DeviceEvent):
    """It counts as done once its context has been closed."""

    def __init__(self, context: Context, timing: bool = False) -> None:
        self.context = context
        self.handle = context.call("cuEventCreate", 0 if timing else _DISABLE_TIMING)
        self._resource = Resource(context, self.handle, "cuEventDestroy")

    @property
    def done(self) -> bool:
        return self.context.closed or self.context.finished("cuEventQuery", self.handle)

    def synchronize(self) -> None:
        if not self.context.closed:
            self.context.call("cuEventSynchronize", self.handle)
            self.context.check()

    def seconds_since(self, start: CudaEvent) -> float:
        return float(self.context.call("cuEventElapsedTime", start.handle, self.handle)) / 1000


def after_all_work(context: Context) -> CudaEvent:
    """An event that follows what every stream has queued. The driver `has_context_events`."""
    event = CudaEvent(context)
    with context.capture_lock:
        context.call("cuCtxRecordEvent", context.handle, event.handle)
    return event


class CudaStream(DeviceStream):
    """The default stream, one that another library lends, or with `create`, one of our own."""

    def __init__(self, device: Device, context: Context, handle: int) -> None:
        super().__init__(device)
        self.context = context
        self.handle = handle
        self.raw = ffi.cast(context.stream_type, handle)
        self._resource: Resource | None = None

    @classmethod
    def create(cls, device: Device, context: Context, flags: int = 0) -> CudaStream:
        raw = context.call("cuStreamCreate", flags)
        stream = cls(device, context, as_int(raw))
        stream._resource = Resource(context, raw, "cuStreamDestroy", wait=True)
        return stream

    @property
    def done(self) -> bool:
        return self.context.closed or self.context.finished("cuStreamQuery", self.raw)

    def synchronize(self) -> None:
        if not self.context.closed:
            self.context.call("cuStreamSynchronize", self.raw)
            self.context.check()

    def release(self) -> None:
        # The default stream waits for this one's work, so it can stand in from now on.
        self.raw, self._resource = ffi.NULL, None

    def keep(self) -> object | None:
        return self._resource if self.handle else self

    def record(self, timing: bool = False) -> CudaEvent:
        event = CudaEvent(self.context, timing)
        self.context.call("cuEventRecord", event.handle, self.raw)
        return event

    def follow(self, other: DeviceStream) -> None:
        if not self.is_captured:  # a capture cannot wait for earlier work, and starts after it
            super().follow(other)

    def wait(self, event: DeviceEvent) -> None:
        driver = self.context.driver
        if (
            isinstance(event, CudaEvent)
            and event.context.driver is driver
            and not event.context.closed
        ):
            self.context.call("cuStreamWaitEvent", self.raw, event.handle, 0)
        else:
            event.synchronize()

    def wait_for_all(self) -> None:
        """Wait for what every stream has queued, other libraries' too."""
        context = self.context
        if not context.has_context_events:
            return context.synchronize()
        self.wait(after_all_work(context))

    def make_all_wait(self) -> None:
        """Make the later work of every stream wait for what this one has queued."""
        context = self.context
        if not context.has_context_events:
            return context.synchronize()
        event = self.record()
        with context.capture_lock:
            context.call("cuCtxWaitEvent", context.handle, event.handle)
