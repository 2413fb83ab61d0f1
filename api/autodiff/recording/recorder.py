"""Performs launches, and notes down what their derivatives will need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.recording.host_reads import HostReads
from clcuda.api.autodiff.recording.kernels import analysed
from clcuda.api.autodiff.recording.steps import Dependency, Launch, Step, Values
from clcuda.api.autodiff.recording.traced_numbers import (
    NumberRecorder,
    PromisedNumber,
    TracedNumber,
)
from clcuda.api.autodiff.recording.versions import SavedArray, TrackedArray, VersionTracker
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.layouts import Layout, layout_of
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Call, Launcher, Operand, Session, buffers_in, observer
from clcuda.api.launch.replay import Capture
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of, kind_of
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import Scalar, Struct, is_float
from clcuda.lang.passes.autodiff.signature import Slot


@dataclass(eq=False)
class Segment:
    """The steps from one checkpoint to the next, which can be performed again.

    `entries` has the number of the launch that first uses each array, and the contents it found.
    """

    start: int
    launches: list[int] = field(default_factory=list)
    entries: dict[Layout, tuple[int, SavedArray]] = field(default_factory=dict)
    written: set[Layout] = field(default_factory=set)


class _Use(NamedTuple):
    """An array among a launch's operands."""

    position: int
    buffer: Buffer
    array: TrackedArray
    writes: bool


class Recorder(NumberRecorder):
    """Observes the launches in a tape's `with` block. It has `segments` only with checkpoints."""

    is_tape = True
    capture: Capture | None = None

    def __init__(self, limit: int, checkpoint: bool, order: int = 1) -> None:
        super().__init__()
        self.budget = Budget(limit)
        self.tracker = VersionTracker(self.budget, id(self))
        self.host = HostReads(self.steps)
        self.segments = [Segment(0)] if checkpoint else []
        # For second derivatives: what each array held when a launch first used it, in that order.
        self.first_contents: dict[Layout, SavedArray] | None = {} if order > 1 else None
        self.failure: BaseException | None = None
        self.streamed: set[Device] = set()  # devices that were given work on a stream
        # By the number of a sum's last step: that of its first, and what reverse mode derives.
        self.sums: dict[int, tuple[int, Launch]] = {}
        self._checkpoints = 0

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        if observer.get() is self:
            self.host.launching()
        with self.lock:
            if not self.is_open:  # the tape's own thread has ended it
                launcher.perform(session, [_plain(operand) for operand in operands], geometry)
                return
            try:
                self._record(launcher, session, operands, geometry)
            except BaseException as error:
                self.failure = error  # a launch may have been left half done
                raise

    def _record(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        tracker, device = self.tracker, session.device
        if session.stream is not device.default_stream:
            self.streamed.add(device)
        uses = self._uses(launcher, device, operands)
        for at, buffer, array, _ in uses:
            if self.capture:
                require_capturable(buffer)
            self.host.use(buffer, array.layout, launcher.inputs[at] in launcher.accesses.read)
        staged = session.find([(use.buffer, use.writes) for use in uses])
        views = {use.array: view for use, view in zip(uses, staged, strict=True)}
        step = _step(launcher, device, operands, geometry, uses)
        # With checkpoints, what a derivative needs is found when the launch is run again.
        saving = step if isinstance(step, Launch) and not self.segments else None
        needed = saving.structure.needed if saving else ()
        repeats = self.segments or self.first_contents is not None
        read = [u.array for u in uses if repeats or not u.writes or u.position in needed]
        written = [use.array for use in uses if use.writes]

        tracker.before_use(len(self.steps), session, views, read)
        if self.segments:
            self._add_to_segment(uses, isinstance(step, Launch))
        for at, buffer, array, _ in uses:
            if saving and at in needed:
                saving.saved[Slot("input", at)] = tracker.save(array, buffer.name)
            if (first := self.first_contents) is not None and isinstance(step, Launch):
                first[array.layout] = first.get(array.layout) or tracker.save(array, buffer.name)
        tracker.before_write(session, views, written)
        if saving and saving.structure.replay.recording:
            by_position = {use.position: views[use.array] for use in uses}
            saving.saved |= saving.run_tracing(session, by_position, self.budget)
        elif self.capture:
            self.capture.launch(launcher, session, [*map(_plain, operands)], geometry)
        else:
            launcher.perform(session, [_plain(operand) for operand in operands], geometry)
        tracker.after_write(session, views, written)
        self.steps.append(step)

    def _uses(self, launcher: Launcher, device: Device, operands: Sequence[Operand]) -> list[_Use]:
        return [
            _Use(at, buffer, self.tracker.track(buffer, device), var in launcher.accesses.written)
            for at, (var, operand) in enumerate(zip(launcher.inputs, operands, strict=True))
            for buffer in buffers_in(operand)
        ]

    @contextmanager
    def summing(self, session: Session, as_atomics: Callable[[], Call | None]) -> Iterator[None]:
        """The adjoint of atomic additions only reads, where that of a tree undoes each level."""
        with self.lock:
            first = len(self.steps)
            yield
            tree = self.steps[first:]
            if self.segments or not tree or not all(isinstance(x, Launch) for x in tree):
                return
            if (call := as_atomics()) is None:
                return
            launcher, operands, geometry = call
            uses = self._uses(launcher, session.device, operands)
            step = _step(launcher, session.device, operands, geometry, uses)
            if not isinstance(step, Launch) or step.structure.replay.recording:
                return
            # A thread of the tree adds to a number's adjoint once for many terms, not for each.
            written = [use.array.layout for use in uses if use.writes]
            read = (layout for layout in step.structure.used if layout not in written)
            has_number = any(x.nbytes == x.dtype.itemsize and x.dtype.kind in "fcV" for x in read)
            if has_number and not (session.device.is_host or self.capture):
                return
            if len(written) == 1:  # so what the terms read is still there
                for at, buffer, array, _ in uses:
                    if at in step.structure.needed:
                        step.saved[Slot("input", at)] = self.tracker.save(array, buffer.name)
                self.sums[len(self.steps) - 1] = first, step

    def steps_for(self, reverse: bool) -> list[Step]:
        """Forward mode keeps the tree of a sum, which rounds less than atomics would."""
        steps = self.steps.copy()
        for last, (first, launch) in self.sums.items() if reverse else ():
            for at in range(first, last):
                steps[at] = Dependency(steps[at].structure.used, ())
            steps[last] = launch
        return steps

    def _add_to_segment(self, uses: list[_Use], can_repeat: bool) -> None:
        # A segment is as long as there are checkpoints before it: both grow as the square root.
        position, segment = len(self.steps), self.segments[-1]
        if len(segment.launches) > self._checkpoints:
            self._checkpoints += max(len(segment.written), 1)
            self.segments.append(segment := Segment(position))
        if not can_repeat:  # so later launches must start from what this one leaves
            self.segments.append(Segment(position + 1))
            return
        segment.launches.append(position)
        for _, buffer, array, writes in uses:
            if array.layout not in segment.entries:
                segment.entries[array.layout] = position, self.tracker.save(array, buffer.name)
            if writes:
                segment.written.add(array.layout)

    def element(self, buffer: Buffer, value: float) -> TracedNumber:
        """The number in an array of one element, which the host has read."""
        with self.lock, Session(get_device("cpu")) as session:
            array = self.tracker.track(buffer, session.device)
            views = {array: session.view(buffer, False)}
            self.tracker.before_use(len(self.steps), session, views, [array])
        return self.number(value, [(array.layout, 1.0)])

    def read_back(self, buffer: Buffer, type_: Scalar | Struct, data: bytes) -> bytes:
        """`data`, the first element of an array that launches have written, with its sources."""
        whole = layout_of(buffer)
        sources: dict[int, Any] = {}
        for leaf in leaves(type_):
            if is_float(leaf.type):
                dtype = dtype_of(leaf.type)
                layout = Layout(whole.space, whole.address + leaf.offset, (), (), dtype)
                value = np.frombuffer(data, dtype, 1, leaf.offset)[0]
                sources[leaf.offset] = self.number(value, [(layout, 1.0)])
        return Sourced(data, sources)

    def promise(self, buffer: Buffer) -> PromisedNumber | None:
        if not self.capture or buffer.block is None or kind_of(buffer.dtype) != "f":
            return None
        layout = layout_of(buffer)._replace(shape=(), strides=())
        return PromisedNumber(self.number(0.0, [(layout, 1.0)]), buffer.block)


def require_capturable(buffer: Buffer) -> None:
    if buffer.size and not (buffer.block is not None and buffer.block._sees_every_write()):
        raise RuntimeError(
            f"for a derivative to be captured, {buffer.name} must be a memory block that shares "
            "its memory with no other array, as cu.asblock(array, copy=True) is"
        )


def _step(
    launcher: Launcher,
    device: Device,
    operands: Sequence[Operand],
    geometry: Geometry,
    uses: list[_Use],
) -> Launch | Dependency:
    kernel = analysed(launcher)
    traced = {
        (at, offset): number.layout
        for at, operand in enumerate(operands)
        if isinstance(operand, Sourced)
        for offset, number in operand.sources.items()
    }
    if (ssa := kernel.ssa) is None:
        used = (*(use.array.layout for use in uses), *traced.values())
        return Dependency(used, tuple(u.array.layout for u in uses if u.writes), kernel.refusal)
    layouts = [(ssa.arrays[use.position], use.array.layout) for use in uses]
    layouts += [(ssa.scalars[key], layout) for key, layout in traced.items()]
    names = tuple([(ssa.arrays[use.position], use.buffer.name) for use in uses])
    integers = tuple([(at, _plain(operands[at])) for at in kernel.integers if at not in ssa.arrays])
    scalars: Values = {
        Slot("input", at): _plain(x) for at, x in enumerate(operands) if isinstance(x, bytes)
    }
    config = kernel.configuration(device, geometry, integers, tuple(layouts), names)
    return Launch(launcher, kernel, config, scalars)


def _plain(operand: Operand) -> Any:
    return bytes(memoryview(operand)) if isinstance(operand, Sourced) else operand
