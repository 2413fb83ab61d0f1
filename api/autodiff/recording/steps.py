"""What a tape holds: launches, and arithmetic that the host did on traced numbers.

Each step has a `structure`: which arrays it uses and how, but none of their values.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.recording.kernels import AnalysedKernel
from clcuda.api.autodiff.recording.versions import SavedArray
from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.derivatives import derivative_dtype
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.interface import Argument, View
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import Launcher, Session, as_parameter
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import LONG, Array, Pointer
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.signature import Slot

# For the parameters of a derived program.
Values = dict[Slot, int | bytes | View | MemoryBlock | SavedArray]


class Dependency(NamedTuple):
    """What is `written` depends on what is `used`. A launch with no derivative has an `error`."""

    used: tuple[Layout, ...]
    written: tuple[Layout, ...]
    error: CompileError | None = None

    @property
    def structure(self) -> Dependency:
        return self


class Arithmetic(NamedTuple):
    """A number, made from others with these partial derivatives, by one of NumPy's functions.

    Unless it is a copy, `operands` has the value of each, and its layout if it is traced.
    """

    result: Layout
    terms: tuple[tuple[Layout, float], ...]
    function: str = "positive"
    operands: Sequence[tuple[float, Layout | None]] = ()

    @property
    def structure(self) -> Dependency:
        return Dependency((self.result, *(layout for layout, _ in self.terms)), (self.result,))


@dataclass(eq=False)
class Launch:
    """`saved` is what it read: whole arrays, and a trace of the values that it then overwrote."""

    launcher: Launcher
    kernel: AnalysedKernel
    structure: Configuration
    scalars: Values
    saved: Values = field(default_factory=dict)
    counts: dict[ir.Program, list[int]] = field(default_factory=dict)  # found by prepasses

    def run(
        self, derived: Derived, session: Session, values: Values, grid: Triple | None = None
    ) -> None:
        """Run a derived program, on the launch's own grid unless given another."""
        is_original, geometry = derived.program is self.launcher.program, self.structure.geometry
        launcher = self.launcher if is_original else self.kernel.launcher(derived.program)
        values = self.structure.sizes | self.scalars | values
        arguments = [
            self._argument(var, slot, values, session, slot in derived.written)
            for var, slot in zip(launcher.inputs, derived.slots, strict=True)
        ]
        launcher.start(session, arguments, geometry._replace(grid=grid or geometry.grid))

    def run_again(self, session: Session, views: Mapping[int, View]) -> None:
        """Run the kernel itself on other arrays, which are given by position."""
        slots = tuple(Slot("input", at) for at in range(len(self.launcher.inputs)))
        plain = Derived(self.launcher.program, slots, frozenset(), in_parts=False)
        self.run(plain, session, _inputs(views))

    def run_tracing(self, session: Session, views: Mapping[int, View], budget: Budget) -> Values:
        """Perform the launch and give its trace. One that outgrows it is undone and run again."""
        config = self.structure
        trace, recording = config.replay.trace, config.replay.recording
        assert recording is not None
        threads = prod(config.geometry.grid) * prod(config.geometry.block)
        slots = {type_: trace.frame[type_] for type_ in trace.types}
        slots |= {type_: self.kernel.trace_slots.get(type_, slots[type_]) for type_ in trace.ends}
        undo = {
            at: budget.copy(session, views[at], config.layouts[root].dtype, config.names[root])
            for at, root in config.arrays.items()
            if trace.ends and root in config.written
        }
        while True:
            traces: Values = {}
            for type_, count in slots.items():
                shape, purpose = (
                    (count, threads),
                    f"the values that {self.launcher.name} overwrites",
                )
                traces[Slot("trace", type_)] = budget.allocate(dtype_of(type_), shape, purpose)
            sizes = written_zeros(np.int32, len(trace.ends))
            # A session holds what it writes, and a trace that proves too short must go at once.
            with Session(session.device, session.stream) as attempt:
                self.run(recording, attempt, {**_inputs(views), **traces, Slot("sizes"): sizes})
            needed = {type_: int(sizes[position]) for position, type_ in enumerate(trace.ends)}
            if all(count <= slots[type_] for type_, count in needed.items()):
                self.kernel.trace_slots = needed
                return traces
            for at, old in undo.items():
                words.copy(session, session.block_view(old, False), views[at], old.dtype.itemsize)
            slots |= {type_: max(count, slots[type_]) for type_, count in needed.items()}

    def _argument(
        self, var: ir.Var, slot: Slot, values: Values, session: Session, write: bool
    ) -> Argument:
        value, config = values[slot], self.structure
        if isinstance(value, bytes):
            return value
        if isinstance(value, int):
            return struct.pack("=q" if var.type == LONG else "=i", value)
        if isinstance(value, MemoryBlock):
            view, itemsize = session.block_view(value, write), value.dtype.itemsize
        else:
            root = config.arrays[slot.key] if slot.role == "input" else slot.key
            view = value.view(session) if isinstance(value, SavedArray) else value
            dtype = config.layouts[root].dtype
            itemsize = (derivative_dtype(dtype) if slot.role == "shadow" else dtype).itemsize
        is_global = not isinstance(type_ := var.type, Pointer | Array)
        return as_parameter(view, itemsize, Pointer(type_) if is_global else type_)  # type: ignore[arg-type]


def _inputs(views: Mapping[int, View]) -> Values:
    return {Slot("input", at): view for at, view in views.items()}


Step = Launch | Arithmetic | Dependency
Structure = Configuration | Dependency
