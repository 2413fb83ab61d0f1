"""A plan's launches, noted once so that a call with the same arguments only has to start them."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device, DeviceStream, View
from clcuda.api.devices.packing import Packing, input_types
from clcuda.api.launch.launcher import Launcher, Observer, Operand, Session
from clcuda.api.launch.scalars import python_value
from clcuda.api.memory.buffer import Buffer

Start = Callable[[bytes, DeviceStream], None]

MOST_WEIGHT = 1 << 15  # of all the plans of one kernel: a launch counts as one, and so does a KiB
_store_address = struct.Struct("=Q").pack_into


class NotRepeatable(Exception):
    """The next call might need other launches, or there are too many to keep."""


class RecordedPlan(Observer):
    """As the observer of a call it starts nothing. Each step is a function and its request."""

    def __init__(self) -> None:
        self.steps: list[tuple[Start, bytes]] = []
        self.weight = 0
        self.result: Any = None  # a number, or the buffer in which the launches leave it
        self.scratch: list[Buffer] = []
        self._running = threading.Lock()
        self._addresses: list[list[tuple[int, int]]] = []  # in each request: an offset, an address

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        executable, arguments, _ = launcher.stage(session, operands, geometry)
        if (prepared := executable.prepare(geometry)) is None:
            raise NotRepeatable
        packing, skipped = Packing(input_types(launcher.program)), len(prepared.header)
        self.steps.append((prepared.start, prepared.header + packing.pack(arguments)))
        placed = zip(packing.offsets, arguments, strict=False)
        self._addresses.append(
            [(skipped + at, x.address) for at, x in placed if isinstance(x, View)]
        )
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

    def with_steps(self, steps: list[tuple[Start, bytes]]) -> RecordedPlan:
        """The same plan for other arrays. The two share their scratch, and take turns at it."""
        other = object.__new__(RecordedPlan)
        other.steps, other.weight, other.result = steps, 0, self.result
        other.scratch, other._running = self.scratch, self._running
        return other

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


class MovablePlan:
    """A plan for any arrays that have the same layouts and alignment, and lie apart.

    A plan asks no more of its arrays' addresses than that. `arrays` has an address and a size each.
    """

    def __init__(self, plan: RecordedPlan, arrays: Sequence[tuple[int, int]]) -> None:
        self.plan, self._sizes = plan, [size for _, size in arrays]
        if not (all(self._sizes) and self._lie_apart([start for start, _ in arrays])):
            raise NotRepeatable
        places = [*arrays, *[(x.address, x.nbytes) for x in plan.scratch]]
        self._patches: list[list[tuple[int, int, int]]] = []  # an offset, an array, how far into it
        for addresses in plan._addresses:
            self._patches.append([])
            for offset, address in addresses:
                holders = [n for n, (at, size) in enumerate(places) if at <= address < at + size]
                if not holders:
                    raise NotRepeatable
                if (n := holders[0]) < len(arrays):
                    self._patches[-1].append((offset, n, address - places[n][0]))

    def at(self, addresses: Sequence[int]) -> RecordedPlan | None:
        if not self._lie_apart(addresses):
            return None
        steps = []
        for (start, request), patches in zip(self.plan.steps, self._patches, strict=True):
            words = bytearray(request)
            for offset, n, distance in patches:
                _store_address(words, offset, addresses[n] + distance)
            steps.append((start, bytes(words)))
        return self.plan.with_steps(steps)

    def _lie_apart(self, addresses: Sequence[int]) -> bool:
        end = 0
        for start, size in sorted(zip(addresses, self._sizes, strict=True)):
            if start < end:
                return False
            end = start + size
        return True
