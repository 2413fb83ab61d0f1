"""Records launches, and replays them as a whole: as a CUDA graph on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Device, Executable, View
from clcuda.api.devices.streams import stream_handle
from clcuda.api.launch.launcher import Launcher, Operand, Session, buffers_in, interceptor
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.device import CudaDevice

Prepared = tuple[Executable, Sequence[Argument], Geometry]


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

    def __len__(self) -> int:
        return sum(len(run.launches) for run in self._runs or ())

    def replay(self, stream: Any = None) -> None:
        """Run the launches in order, on the devices they were meant for and on today's data."""
        if self._runs is None:
            raise RuntimeError(
                "a capture can be replayed only after its `with` block has succeeded"
            )
        for run in self._runs:
            with Session(run.device, stream_handle(stream, run.device)) as session:
                run.replay(session)


@contextmanager
def capture() -> Iterator[Recording]:
    """Record the launches in the `with` block, and run none of them."""
    recording = Recording()
    launches: list[_Launch] = []
    blocks: set[MemoryBlock] = set()

    def record(
        launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        launches.append(launch := _Launch(session.device, launcher, list(operands), geometry))
        for buffer, _ in launch.arrays():
            if buffer.block is not None and buffer.block not in blocks:
                blocks.add(buffer.block)
                buffer.block._captures += 1

    token = interceptor.set(record)
    try:
        yield recording
    finally:
        interceptor.reset(token)
        for block in blocks:
            block._captures -= 1
    by_device = groupby(launches, key=lambda launch: launch.device)
    recording._runs = [_Run(device, list(group)) for device, group in by_device]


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
        self._built: tuple[list[View], Callable[[int], None]] | None = None
        self._lock = threading.Lock()

    def replay(self, session: Session) -> None:
        if interceptor.get() is not None:
            for _, launcher, operands, geometry in self.launches:
                launcher.launch(session, operands, geometry)
            return
        views = session.views(self._arrays)
        with self._lock:
            # Blocks keep their addresses, but the copies of host arrays may move.
            if self._built is None or self._built[0] != views:
                self._built = views, self._build(session)
            start = self._built[1]
        start(session.stream)

    def _build(self, session: Session) -> Callable[[int], None]:
        prepared: list[Prepared] = [
            (*launcher.prepare(session, operands), geometry)
            for _, launcher, operands, geometry in self.launches
        ]
        if not self.device.is_host:
            from clcuda.api.backends.cuda.graph import CudaGraph

            return CudaGraph(cast("CudaDevice", self.device), prepared).launch

        def launch_each(stream: int) -> None:
            for executable, arguments, geometry in prepared:
                executable.launch(arguments, *geometry, stream)

        return launch_each


def _layout(buffer: Buffer) -> Hashable:
    return buffer.location, buffer.shape, buffer.strides, buffer.dtype.itemsize
