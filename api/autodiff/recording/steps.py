"""What a tape holds: launches, and arithmetic that the host did on traced numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.recording.configurations import Call
from clcuda.api.autodiff.recording.kernels import Differentiable
from clcuda.api.autodiff.recording.versions import Kept
from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Type
from clcuda.lang.passes.autodiff.signature import Slot


class Link(NamedTuple):
    """A step with no derived kernel. With an `error`, it is a launch that has no derivative."""

    used: tuple[Layout, ...]
    written: tuple[Layout, ...]
    error: CompileError | None = None

    @property
    def outline(self) -> Link:
        return self


Outline = Call | Link


class Arithmetic(NamedTuple):
    """A number, made from others with these partial derivatives."""

    result: Layout
    terms: tuple[tuple[Layout, float], ...]

    @property
    def outline(self) -> Link:
        return Link((self.result, *(layout for layout, _ in self.terms)), (self.result,))


class Primal(NamedTuple):
    """What a launch read: whole arrays, and a trace of the values that it went on to overwrite."""

    arrays: Mapping[ir.Var, Kept | MemoryBlock]
    traces: Mapping[Type, MemoryBlock]


@dataclass(eq=False)
class Launch:
    launcher: Launcher
    kernel: Differentiable
    call: Call
    scalars: dict[int, bytes]
    primal: Primal | None = None
    counts: dict[ir.Program, list[int]] = field(default_factory=dict)  # found by prepasses

    @property
    def outline(self) -> Call:
        return self.call

    @property
    def name(self) -> str:
        return self.launcher.program.entry.name

    def operand(self, slot: Slot, views: Mapping[ir.Var, View]) -> Any:
        """The value for an "input" or an "extent"."""
        if slot.role == "extent":
            return self.call.extent(*slot.key)
        if slot.key in self.scalars:
            return self.scalars[slot.key]
        root = self.call.arrays[slot.key]
        return views[root], self.call.layouts[root].dtype.itemsize

    def run_plainly(self, session: Session, views: Mapping[ir.Var, View]) -> None:
        plain = self.kernel.plain
        assert plain is not None
        self.kernel.run(plain, session, lambda slot: self.operand(slot, views), self.call.geometry)

    def run_tracing(
        self, session: Session, views: Mapping[ir.Var, View], budget: Budget
    ) -> dict[Type, MemoryBlock]:
        """Perform the launch and give its trace. One that outgrows it is undone and run again."""
        call = self.call
        trace, recording = call.replay.trace, call.replay.recording
        assert recording is not None
        threads = prod(call.geometry.grid) * prod(call.geometry.block)
        slots = {type_: trace.frame[type_] for type_ in trace.types}
        slots |= {type_: self.kernel.trace_slots.get(type_, slots[type_]) for type_ in trace.ends}
        undo = {
            root: budget.copy(session, views[root], call.layouts[root].dtype, call.names[root])
            for root in (call.written if trace.ends else ())
        }
        blocks: dict[Slot, MemoryBlock] = {}

        def supply(slot: Slot) -> Any:
            if slot not in blocks:
                return self.operand(slot, views)
            return bulk.view_of(blocks[slot], session, True), blocks[slot].dtype.itemsize

        def restore() -> None:
            for root, old in undo.items():
                bulk.copy(
                    session, bulk.view_of(old, session, False), views[root], old.dtype.itemsize
                )

        while True:
            blocks.clear()
            for type_, count in slots.items():
                shape, purpose = (count, threads), f"the values that {self.name} overwrites"
                blocks[Slot("trace", type_)] = budget.allocate(dtype_of(type_), shape, purpose)
            sizes = blocks[Slot("sizes")] = bulk.zeros(np.int32, len(trace.ends))
            self.kernel.run(recording, session, supply, call.geometry)
            needed = {type_: int(sizes[position]) for position, type_ in enumerate(trace.ends)}
            if all(count <= slots[type_] for type_, count in needed.items()):
                self.kernel.trace_slots = needed
                return {type_: blocks[Slot("trace", type_)] for type_ in slots}
            restore()
            slots |= {type_: max(count, slots[type_]) for type_, count in needed.items()}


Step = Launch | Arithmetic | Link
