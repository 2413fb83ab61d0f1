"""Streams, events and timers as users see them: each serves whichever device is current."""

from __future__ import annotations

import threading
import weakref
from typing import Any, Self

from clcuda.api.devices.interface import Device, DeviceEvent, DeviceStream
from clcuda.api.devices.registry import current_device


def stream_on(stream: Any, device: Device) -> DeviceStream:
    """The stream of `device` that None, a `Stream`, or another library's stream stands for."""
    if stream is None:
        return device.default_stream
    if isinstance(stream, Stream):
        return stream._streams.get(device) or stream._open(device)
    handle = _foreign_handle(stream)
    return device.sharing.stream(handle) if device.sharing else device.default_stream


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


def _release(streams: dict[Device, DeviceStream]) -> None:
    while streams:
        streams.popitem()[1].release()


class Stream:
    """A queue of work that runs in order. It has a queue on each device that it is used on."""

    def __init__(self) -> None:
        self._streams: dict[Device, DeviceStream] = {}
        weakref.finalize(self, _release, self._streams).atexit = False
        self._closed = False
        self._lock = threading.Lock()

    def _open(self, device: Device) -> DeviceStream:
        with self._lock:
            if self._closed:
                raise ValueError("the stream has been closed")
            if device not in self._streams:
                self._streams[device] = device.stream()
            return self._streams[device]

    @property
    def done(self) -> bool:
        """Whether all that has been queued has run."""
        return all(stream.done for stream in list(self._streams.values()))

    def synchronize(self) -> None:
        """Wait for all that has been queued."""
        for stream in list(self._streams.values()):
            stream.synchronize()

    def wait(self, event: Event) -> None:
        """Run what is queued next, on the current device, only after `event`."""
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for an Event, not for {type(event).__name__}")
        stream = stream_on(self, current_device())
        if event._event is not None:
            stream.wait(event._event)

    def close(self) -> None:
        """Wait for the stream and destroy it."""
        try:
            self.synchronize()
        finally:
            self._closed = True
            _release(self._streams)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        self._closed = True
        _release(self._streams)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, stream_on(self, current_device()).handle


class Event:
    """A point in a stream's work."""

    def __init__(self) -> None:
        self._event: DeviceEvent | None = None
        self._clock: Device | str | None = None  # host devices all keep the host's time

    def record(self, stream: Any = None) -> Self:
        """Mark the end of what `stream` has queued on the current device."""
        device = current_device()
        self._event = device.event(stream_on(stream, device), timing=True)
        self._clock = "host" if device.is_host else device
        return self

    @property
    def done(self) -> bool:
        """Whether the work before the event has run. True if it was never recorded."""
        return self._event is None or self._event.done

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        if self._event is not None:
            self._event.synchronize()

    def seconds_since(self, start: Event) -> float:
        """Wait for both events, and give the time between them."""
        if self._event is None or start._clock != self._clock:
            raise ValueError("both events must have been recorded, and on the same device")
        start.synchronize()
        self.synchronize()
        return self._event.seconds_since(start._event)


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
