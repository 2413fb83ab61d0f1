"""A plan's launches, noted once so that a call with the same arguments only has to start them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device, DeviceStream
from clcuda.api.devices.packing import Packing, input_types
from clcuda.api.launch.launcher import Launcher, Observer, Operand, Session
from clcuda.api.launch.scalars import python_value
from clcuda.api.memory.buffer import Buffer

MOST_WEIGHT = 1 << 15  # of all the plans of one kernel: a launch counts as one, and so does a KiB


class NotRepeatable(Exception):
    """The next call might need other launches, or there are too many to keep."""


class RecordedPlan(Observer):
    """As the observer of a call it starts nothing. Each step is a function and its request."""

    def __init__(self) -> None:
        self.steps: list[tuple[Callable[[bytes, DeviceStream], None], bytes]] = []
        self.weight = 0
        self.result: Any = None  # a number, or the buffer in which the launches leave it
        self.scratch: list[Buffer] = []
        self._running = threading.Lock()

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        executable, arguments, _ = launcher.stage(session, operands, geometry)
        if (prepared := executable.prepare(geometry)) is None:
            raise NotRepeatable
        words = Packing(input_types(launcher.program)).pack(arguments)
        self.steps.append((prepared.start, prepared.header + words))
        self._weigh(1)

    def rehearsals(self, device: Device) -> Generator[bool, None, None]:
        yield True

    def will_allocate(self) -> None:
        """On a device with streams, which would share the array."""
        raise NotRepeatable

    def read_back(self, buffer: Buffer, type_: Any, data: bytes) -> bytes:
        raise NotRepeatable

    def keep(self, scratch: Buffer) -> None:
        self.scratch.append(scratch)
        self._weigh(scratch.nbytes >> 10)

    def _weigh(self, more: int) -> None:
        self.weight += more
        if self.weight > MOST_WEIGHT:
            raise NotRepeatable

    def run(self, stream: DeviceStream) -> tuple[Any] | None:
        """Gives the result in a tuple; or None, if another call is using the scratch."""
        if not (self.steps and self._running.acquire(blocking=False)):
            return None
        try:
            for start, request in self.steps:
                start(request, stream)
            if isinstance(self.result, Buffer):
                assert self.result.array is not None
                return (python_value(self.result.array[0]),)
            return (self.result,)
        finally:
            self._running.release()
