"""Records launches, and replays them as a whole: as one graph, on a device that has graphs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device, DeviceStream
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.launcher import Launcher, Observer, Operand, Session, buffers_in, observer
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.watchers import WATCHERS


class _Launch(NamedTuple):
    device: Device
    launcher: Launcher
    operands: Sequence[Operand]
    geometry: Geometry

    def arrays(self) -> Iterator[tuple[Buffer, bool]]:
        written = self.launcher.accesses.written
        for var, operand in zip(self.launcher.inputs, self.operands, strict=True):
            yield from ((buffer, var in written) for buffer in buffers_in(operand))


class Recording:
    """The launches of a `with capture()` block, with their code and their scalar arguments."""

    def __init__(self) -> None:
        self._runs: list[_Run] | None = None
        self._tuned: list[_Run] = []  # the same work, for when no tape has to read its programs

    def __len__(self) -> int:
        return sum(len(run.launches) for run in self._runs or ())

    def replay(self, stream: Any = None) -> None:
        """Run the launches in order, on the devices they were meant for and on today's data."""
        if self._runs is None:
            raise RuntimeError(
                "a capture can be replayed only after its `with` block has succeeded"
            )
        for run in self._runs:
            for buffer in run.written:
                if buffer.has_become_read_only:
                    raise ValueError(f"{buffer.name} is now read-only, but the replay writes it")
        for run in self._runs if observer.get() is not None or WATCHERS else self._tuned:
            with Session(run.device, stream_on(stream, run.device)) as session:
                run.replay(session)


class _Capture(Observer):
    def __init__(self) -> None:
        self.launches: list[_Launch] = []
        self.tuned: list[_Launch] = []
        self.blocks: set[MemoryBlock] = set()
        self._lists = [self.launches, self.tuned]

    def rehearsals(self, device: Device) -> Generator[bool, None, None]:
        if not device.vector_unit:
            yield False
            return
        try:
            for may_tune, launches in ((False, self.launches), (True, self.tuned)):
                self._lists = [launches]
                yield may_tune
        finally:
            self._lists = [self.launches, self.tuned]

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        launch = _Launch(session.device, launcher, list(operands), geometry)
        for launches in self._lists:
            launches.append(launch)
        for buffer, _ in launch.arrays():
            if buffer.block is not None and buffer.block not in self.blocks:
                self.blocks.add(buffer.block)
                buffer.block._captures += 1


@contextmanager
def capture() -> Iterator[Recording]:
    """Record the launches in the `with` block, and run none of them."""
    recording, seen = Recording(), _Capture()
    token = observer.set(seen)
    try:
        yield recording
    finally:
        observer.reset(token)
        for block in seen.blocks:
            block._captures -= 1
    recording._runs, recording._tuned = _by_device(seen.launches), _by_device(seen.tuned)


def _by_device(launches: list[_Launch]) -> list[_Run]:
    groups = groupby(launches, key=lambda launch: launch.device)
    return [_Run(device, list(group)) for device, group in groups]


class _Run:
    """Consecutive launches on one device. Each array is staged once for all of them."""

    def __init__(self, device: Device, launches: list[_Launch]) -> None:
        self.device = device
        self.launches = launches
        distinct: dict[Hashable, tuple[Buffer, bool]] = {}
        for launch in launches:
            for buffer, write in launch.arrays():
                key = buffer.block if buffer.block is not None else _layout(buffer)
                if write or key not in distinct:
                    distinct[key] = buffer, write
        self._arrays = list(distinct.values())
        written = {id(b.given): b for x in launches for b, write in x.arrays() if write}
        self.written = [buffer for buffer in written.values() if buffer.given is not None]
        self._built: tuple[object, Callable[[DeviceStream], None]] | None = None
        self._lock = threading.Lock()

    def replay(self, session: Session) -> None:
        if observer.get() is not None or WATCHERS:
            for _, launcher, operands, geometry in self.launches:
                launcher.launch(session, operands, geometry)
            return
        # Blocks stay where they are, but the copies of host arrays may move.
        views = session.views(self._arrays)
        places = [(view.allocation.address or view.allocation, *view[1:]) for view in views]
        with self._lock:
            if self._built is None or self._built[0] != places:
                staged = [x.launcher.stage(session, x.operands, x.geometry) for x in self.launches]
                self._built = places, self.device.graph(staged)
            start = self._built[1]
        start(session.stream)


def _layout(buffer: Buffer) -> Hashable:
    return buffer.location, buffer.shape, buffer.strides, buffer.dtype.itemsize
