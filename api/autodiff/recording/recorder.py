"""Performs launches, and notes down what their derivatives will need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.kernels import differentiable
from clcuda.api.autodiff.recording.steps import Arithmetic, Launch, Link, Primal, Step
from clcuda.api.autodiff.recording.traced_numbers import Traced
from clcuda.api.autodiff.recording.versions import Kept, Region, Visit, Watch
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.layouts import NUMBERS, Layout, layout_of
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Device
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Launcher, Observer, Operand, Session, buffers_in
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir.types import Scalar, Struct
from clcuda.lang.passes.autodiff.ssa import is_float, leaves


@dataclass(eq=False)
class Segment:
    """A run of steps that can be performed again: each array's contents when it first met them."""

    start: int
    entries: dict[Layout, tuple[int, Kept]] = field(default_factory=dict)
    written: set[Layout] = field(default_factory=set)
    launches: int = 0


class Recorder(Observer):
    """The launch observer of a tape."""

    is_tape = True

    def __init__(self, limit: int, checkpoint: bool) -> None:
        self.budget = Budget(limit)
        self.watch = Watch(self.budget)
        self.steps: list[Step] = []
        self.segments = [Segment(0)] if checkpoint else []
        self.is_open = True  # until the tape's `with` block ends
        self.failure: BaseException | None = None
        self.streamed: set[Device] = set()  # devices that were given work on a stream
        self.numbers = 0
        self._checkpoints = 0

    def launch(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        try:
            self._record(launcher, session, operands, geometry)
        except BaseException as error:
            self.failure = error  # a launch may have been left half done
            raise

    def _record(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        watch, device = self.watch, session.device
        if session.stream is not device.default_stream:
            self.streamed.add(device)
        requests = [
            (at, buffer, var in launcher.accesses.written)
            for at, (var, operand) in enumerate(zip(launcher.inputs, operands, strict=True))
            for buffer in buffers_in(operand)
        ]
        regions = [watch.region(buffer, device) for _, buffer, _ in requests]
        rows = list(zip(regions, requests, strict=True))
        views = dict(zip(regions, session.find([row[1:] for row in requests]), strict=True))
        written = [region for region, (_, _, writes) in rows if writes]
        step = self._step(launcher, device, operands, geometry, rows)
        read = [region for region, (_, _, writes) in rows if self.segments or not writes]
        by_root, kept, traces, is_tracing = {}, {}, None, False
        if isinstance(step, Launch):
            call = step.call
            by_root = {call.arrays[at]: region for region, (at, _, _) in rows}
            read += [by_root[root] for root in call.replay.kept]
            is_tracing = not self.segments and call.replay.recording is not None
        watch.before(len(self.steps), visit := Visit(session, views), read)
        if self.segments:
            self._add_to_segment(regions, written, isinstance(step, Launch))
        elif isinstance(step, Launch):
            kept = {
                r: watch.keep(by_root[r])._replace(name=call.names[r]) for r in call.replay.kept
            }
        watch.save(visit, written)
        if isinstance(step, Launch) and is_tracing:
            given = {root: views[region] for root, region in by_root.items()}
            traces = step.run_tracing(session, given, self.budget)
        else:
            plain = [bytes(memoryview(x)) if isinstance(x, Sourced) else x for x in operands]
            launcher.perform(session, plain, geometry)
        watch.after(visit, written)
        if isinstance(step, Launch) and not self.segments:
            step.primal = Primal(kept, traces or {})
        self.steps.append(step)

    def _step(
        self,
        launcher: Launcher,
        device: Device,
        operands: Sequence[Operand],
        geometry: Geometry,
        rows: list[tuple[Region, tuple[int, Buffer, bool]]],
    ) -> Launch | Link:
        kernel = differentiable(launcher)
        traced = {
            (at, offset): number._layout
            for at, operand in enumerate(operands)
            if isinstance(operand, Sourced)
            for offset, number in operand.sources.items()
        }
        if kernel.flat is None:
            assert kernel.refusal is not None
            used = (*(region.layout for region, _ in rows), *traced.values())
            written = tuple(region.layout for region, (_, _, writes) in rows if writes)
            return Link(used, written, kernel.refusal)
        roots = kernel.flat.arrays
        layouts = {roots[at]: region.layout for region, (at, _, _) in rows}
        layouts |= {kernel.flat.scalars[key]: layout for key, layout in traced.items()}
        names = {roots[at]: buffer.name for _, (at, buffer, _) in rows}
        scalars = {
            at: bytes(memoryview(x)) for at, x in enumerate(operands) if isinstance(x, bytes)
        }
        integers = tuple([(at, scalars.get(at)) for at in kernel.integers])
        call = kernel.call(device, geometry, integers, (*layouts.items(),), (*names.items(),))
        return Launch(launcher, kernel, call, scalars)

    def _add_to_segment(self, used: list[Region], written: list[Region], repeats: bool) -> None:
        # A segment is as long as there are checkpoints before it: both grow as the square root.
        position, segment = len(self.steps), self.segments[-1]
        if segment.launches > self._checkpoints:
            self._checkpoints += max(len(segment.written), 1)
            self.segments.append(segment := Segment(position))
        segment.launches += 1
        if not repeats:  # so later launches must start from what this one leaves
            self.segments.append(Segment(position + 1))
            return
        for region in used:
            if region.layout not in segment.entries:
                segment.entries[region.layout] = position, self.watch.keep(region)
        segment.written.update(region.layout for region in written)

    def number(self, value: float, terms: Sequence[tuple[Layout, float]] = ()) -> Traced:
        """A new traced number, with its partial derivatives."""
        self.numbers += 1
        layout = Layout(NUMBERS, 8 * self.numbers, (), (), np.dtype(np.float64))
        self.steps.append(Arithmetic(layout, tuple(terms)))
        return Traced(float(value), layout, self)

    def element(self, buffer: Buffer, value: float) -> Traced:
        """The number in an array of one element, which the host has read."""
        region = self.watch.region(buffer, get_device("cpu"))
        with Session(region.device) as session:
            visit = Visit(session, {region: session.view(buffer, False)})
            self.watch.before(len(self.steps), visit, [region])
        return self.number(value, [(region.layout, 1.0)])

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
