"""Streams, events and timers. A host device works at once, so there they only keep time."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING, Any, Self, cast

from clcuda.api.devices.interface import Device
from clcuda.api.devices.registry import current_device

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.context import Context, Resource
    from clcuda.api.backends.cuda.device import CudaDevice

LEGACY_DEFAULT = 1  # another name for stream 0, in protocols where 0 would be ambiguous


def stream_handle(stream: Any, device: Device) -> int:
    """The handle on `device` of None, a `Stream`, or another library's stream."""
    if stream is None:
        return 0
    if isinstance(stream, Stream):
        return stream._handle_on(device)
    handle = _foreign_handle(stream)
    return 0 if device.is_host or handle == LEGACY_DEFAULT else handle


def _foreign_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("cuda_stream", "ptr"):  # PyTorch's and CuPy's
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    raise TypeError(
        f"stream must be None, a Stream or another library's stream, not {type(stream).__name__}"
    )


def _context(device: Device) -> Context:
    return cast("CudaDevice", device).context


class Stream:
    """A queue of work that runs in order. It has a queue on each GPU that it is used on."""

    def __init__(self) -> None:
        self._queues: dict[Device, tuple[int, Resource]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def _handle_on(self, device: Device) -> int:
        if self._closed:
            raise ValueError("the stream has been closed")
        if device.is_host:
            return 0
        if device not in self._queues:
            from clcuda.api.backends.cuda.context import as_int

            with self._lock:
                if device not in self._queues:
                    queue = _context(device).stream()
                    self._queues[device] = as_int(queue.handle), queue
        return self._queues[device][0]

    def _open_queues(self) -> list[Resource]:
        return [queue for _, queue in list(self._queues.values()) if not queue.context.closed]

    @property
    def done(self) -> bool:
        """Whether all that has been queued has run."""
        return all(q.context.finished("cuStreamQuery", q.handle) for q in self._open_queues())

    def synchronize(self) -> None:
        """Wait for all that has been queued."""
        for queue in self._open_queues():
            queue.context.call("cuStreamSynchronize", queue.handle)

    def wait(self, event: Event) -> None:
        """Run what is queued next, on the current device, only after `event`."""
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for an Event, not for {type(event).__name__}")
        device = current_device()
        handle = self._handle_on(device)
        if device.is_host:
            event.synchronize()
        elif (pending := event._pending()) is not None:
            _context(device).wait(handle, pending)

    def close(self) -> None:
        """Wait for the stream and destroy it."""
        try:
            self.synchronize()
        finally:
            self._closed, self._queues = True, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        self._closed, self._queues = True, {}

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle_on(current_device())


class Event:
    """A point in a stream's work."""

    def __init__(self) -> None:
        self._on_gpu: Resource | None = None
        self._on_host: float | None = None

    def record(self, stream: Any = None) -> Self:
        """Mark the end of what `stream` has queued on the current device."""
        device = current_device()
        handle = stream_handle(stream, device)
        if device.is_host:
            self._on_gpu, self._on_host = None, time.perf_counter()
        else:
            self._on_gpu, self._on_host = _context(device).event(handle, timing=True), None
        return self

    def _pending(self) -> Resource | None:
        return None if self._on_gpu is None or self._on_gpu.context.closed else self._on_gpu

    @property
    def done(self) -> bool:
        """Whether the work before the event has run. True if it was never recorded."""
        event = self._pending()
        return event is None or event.context.finished("cuEventQuery", event.handle)

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        if (event := self._pending()) is not None:
            event.context.call("cuEventSynchronize", event.handle)

    def seconds_since(self, start: Event) -> float:
        """Wait for both events, and give the time between them."""
        if self._on_host is not None and start._on_host is not None:
            return self._on_host - start._on_host
        first, last = start._on_gpu, self._on_gpu
        if first is None or last is None or first.context is not last.context:
            raise ValueError("both events must have been recorded, and on the same device")
        start.synchronize()
        self.synchronize()
        return float(last.context.call("cuEventElapsedTime", first.handle, last.handle)) / 1000


class Timer:
    """Times the device's work in a `with` block, or between `start` and `stop`."""

    def __init__(self, stream: Any = None) -> None:
        self._stream = stream
        self._start: Event | None = None
        self._seconds: float | None = None

    def start(self) -> Self:
        self._start, self._seconds = Event().record(self._stream), None
        return self

    def stop(self) -> None:
        """Wait for the work since `start`."""
        if self._start is None:
            raise ValueError("the timer has not been started")
        self._seconds = Event().record(self._stream).seconds_since(self._start)
        self._start = None

    @property
    def seconds(self) -> float:
        if self._seconds is None:
            raise ValueError("the timer has not been stopped")
        return self._seconds

    @property
    def milliseconds(self) -> float:
        return 1000 * self.seconds

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.stop()
