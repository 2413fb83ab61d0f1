"""Records launches, and replays them as a whole: as one graph, on a device that has graphs."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Allocation, Device, DeviceStream, View
from clcuda.api.devices.packing import input_types
from clcuda.api.devices.streams import stream_on
from clcuda.api.launch.launcher import Deferrer, Launcher, Operand, Session, buffers_in, observer
from clcuda.api.memory.block import SERIALS, MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of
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


class _Renewal(NamedTuple):
    """A block that each replay starts with as it was made: with `contents`, or else zeros."""

    device: Device
    block: MemoryBlock
    contents: MemoryBlock | None

    @classmethod
    def of(cls, block: MemoryBlock, device: Device) -> _Renewal:
        with block._lock:
            data = block._on_host(write=False) if block._current else None
            if data is None or not data.reshape(-1).view("u1").any():
                return cls(device, block, None)
            contents = MemoryBlock(block.dtype, block.shape)
            contents[...] = data
        return cls(device, block, contents)

    def perform(self, stream: DeviceStream) -> None:
        target, nbytes = self.block._view(stream, True).allocation, self.block.nbytes
        if self.contents is None:
            target.zero(nbytes, stream)
        else:
            target.copy_from(self.contents._view(stream, False).allocation, nbytes, stream)
        self.block._settle()


class Recording:
    """The launches of a `with capture()` block, with their code and their scalar arguments."""

    def __init__(self) -> None:
        self._runs: list[_Run] | None = None
        self._tuned: list[_Run] = []  # the same work, for when no tape has to read its programs
        self._renewals: list[_Renewal] = []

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
        if self._renewals and observer.get() is not None:
            raise RuntimeError("a captured derivative cannot be replayed in a tape or a capture")
        for renewal in self._renewals:
            renewal.perform(stream_on(stream, renewal.device))
        for run in self._runs if observer.get() is not None or WATCHERS else self._tuned:
            with Session(run.device, stream_on(stream, run.device)) as session:
                run.replay(session)


class Capture(Deferrer):
    def __init__(self) -> None:
        self.launches: list[_Launch] = []
        self.tuned: list[_Launch] = []
        self.blocks: set[MemoryBlock] = set()
        self.writes = Counter[MemoryBlock]()  # how many launches may write each
        self.renewals: list[_Renewal] = []
        self._lists = [self.launches, self.tuned]
        self._staged: dict[Allocation, tuple[MemoryBlock, int]] = {}
        self._renewed: list[range] = []  # the serial numbers of such blocks

    @property
    def capture(self) -> Capture:  # type: ignore[override]
        return self

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Blocks that are made meanwhile, and written, are as new at the start of each replay."""
        at, first = len(self._renewed), next(SERIALS)
        self._renewed.append(range(first, sys.maxsize))
        try:
            yield
        finally:
            self._renewed[at] = range(first, next(SERIALS))

    def staged(self, block: MemoryBlock, view: View) -> None:
        self._staged[view.allocation] = block, view.offset

    def start(
        self, launcher: Launcher, session: Session, arguments: Sequence[Any], geometry: Geometry
    ) -> None:
        rows = zip(launcher.inputs, input_types(launcher.program), arguments, strict=True)
        operands = [
            self._part(x, var.name, type_) if isinstance(x, View) else x for var, type_, x in rows
        ]
        self.launch(launcher, session, operands, geometry)

    def _part(self, view: View, name: str, type_: Any) -> Buffer:
        layout = name, dtype_of(type_.element), view.shape, view.strides, True
        if 0 in view.shape:
            return Buffer(*layout, block=MemoryBlock("float", 0), offset=0)
        if view.allocation not in self._staged:
            raise RuntimeError(f"{name} must be a memory block, for a derivative to be captured")
        block, start = self._staged[view.allocation]
        return Buffer(*layout, block=block, offset=view.offset - start)

    def rehearsals(self, device: Device) -> Generator[bool, None, None]:
        if not (device.vector_unit or device.packet_bytes):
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
        for buffer, write in launch.arrays():
            if (block := buffer.block) is None:
                continue
            if block not in self.blocks:
                self.blocks.add(block)
                block._captures += 1
            self.writes[block] += write
            is_first = write and self.writes[block] == 1 and not block._is_left_unset
            if is_first and any(block._serial in serials for serials in self._renewed):
                self.renewals.append(_Renewal.of(block, session.device))


@contextmanager
def capture() -> Iterator[Recording]:
    """Record the launches in the `with` block, and run none of them."""
    recording, seen = Recording(), Capture()
    token = observer.set(seen)
    try:
        yield recording
    finally:
        observer.reset(token)
        for block in seen.blocks:
            block._captures -= 1
    recording._runs, recording._tuned = _by_device(seen.launches), _by_device(seen.tuned)
    recording._renewals = seen.renewals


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
