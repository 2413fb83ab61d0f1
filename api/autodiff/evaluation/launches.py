"""Runs the derivative of one launch, in parts of its grid where that bounds its scratch memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.configurations import Configuration
from clcuda.api.autodiff.recording.steps import Launch, Values
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import Session, current_capture
from clcuda.api.memory.block import written_zeros
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.signature import Role, Slot
from clcuda.lang.passes.autodiff.ssa import element_of
from clcuda.lang.passes.autodiff.zeroing import Cover

# Scratch should stay in a CPU's cache, and should keep a whole GPU busy.
_HOST_SCRATCH_BYTES, _DEVICE_SCRATCH_BYTES = 16 << 20, 512 << 20
_THREADS_TO_GATHER = 1 << 14  # with fewer, the extra launch costs more than the atomics
_BYTES_TO_ZERO = 1 << 20  # a smaller adjoint is still in the cache after the host has zeroed it


class LaunchDerivative:
    """No earlier step looks at the adjoints of the roots that are `alone`, so none is reset."""

    def __init__(
        self,
        config: Configuration,
        active: frozenset[ir.Var],
        alone: frozenset[ir.Var],
        reverse: bool,
    ) -> None:
        self.config, facts, (grid, block, _) = config, config.facts, config.geometry
        config.replay.check_order(active, facts.owned)
        owned = facts.owned._replace(stored_once=facts.owned.stored_once & alone)
        self._last_counts: tuple[object, list[int]] = None, []
        self._grids = {}  # of the stencils whose adjoints are gathered rather than scattered
        if reverse and prod(grid) * prod(block) >= _THREADS_TO_GATHER:
            for stencil in config.replay.gatherable(active, facts):
                sizes = zip(facts.stencils[stencil].gatherers, block, strict=True)
                x, y, z = (last // width + 1 for (_, last), width in sizes)
                if all(map(operator.le, (x, y, z), config.device.limits.grid)):
                    self._grids[stencil] = x, y, z
        self._zeroed = _zeroed_by_kernel(config, active) if reverse else []
        self._code = code = config.replay.derivative(
            active, owned if reverse else None, list(self._grids), [x.load for x in self._zeroed]
        )
        programs = filter(None, (code.main, code.prepass, *code.gathers.values()))
        self.slots = {slot for derived in programs for slot in derived.slots}
        covered = {cover.load.place.root for cover in self._zeroed}
        # A tile loop can zero any adjoint of an input by itself.
        self._cleared = [
            x.key for x in code.main.slots if x.role == "unwritten" and x.key not in covered
        ]

    def run(
        self, step: Launch, saved: Values, shadows: Shadows, budget: Budget, stream: Any = None
    ) -> None:
        config, code, values = self.config, self._code, dict(saved)
        with Session(config.device, stream) as session:

            def run(derived: Derived, grid: Triple | None = None) -> None:
                # Those that are written go first, since a write may move a shadow.
                for slot in (*derived.written, *frozenset(derived.slots) - derived.written):
                    if slot.role == "shadow":
                        layout, write = config.layouts[slot.key], slot in derived.written
                        values[slot] = shadows.view(layout, session, write)
                step.run(derived, session, values, grid)

            def reserve(root: ir.Var, is_filled: bool) -> None:
                is_new = is_filled and shadows.reserve(config.layouts[root])
                values[Slot("unwritten", root)] = int(is_new)

            for stencil, gather in code.gathers.items():
                extent = config.facts.stencils[stencil]
                values |= _ends("interior", extent.interior) | _ends("gatherers", extent.gatherers)
                reserve(stencil.root, extent.filled == _shape(config, stencil.root))
                run(gather, self._grids[stencil])
            if code.gathers and not code.main.written:
                return
            for cover in self._zeroed:
                values |= _ends("zeroing-threads", cover.threads)
                reserve(cover.load.place.root, True)
            for root in self._cleared:
                is_large = config.layouts[root].nbytes >= _BYTES_TO_ZERO
                reserve(root, is_large and bool(config.device.vector_unit))
            if code.prepass and code.main.in_parts:
                self._run_with_scratch(step, code.prepass, values, budget, run, session)
            else:
                run(code.main)

    def _run_with_scratch(
        self,
        step: Launch,
        prepass: Derived,
        values: Values,
        budget: Budget,
        run: Callable[..., None],
        session: Session,
    ) -> None:
        """The prepass measures the scratch that a thread needs, and then fills it for each part."""
        code, device, (grid, block, _) = self._code, self.config.device, self.config.geometry
        total, threads = prod(grid), prod(block)

        def run_in_parts(programs: Sequence[Derived], length: int) -> None:
            for first in range(0, total, length):
                values[Slot("first-block")] = first
                for derived in programs:
                    run(derived, (min(length, total - first), 1, 1) if derived.in_parts else None)

        sizes = values[Slot("sizes")] = written_zeros(np.int32, len(code.widths))
        steering = _steering(prepass, step)
        if steering is not None and steering == (last := self._last_counts)[0]:
            step.counts[prepass.program] = last[1]
        if code.widths and prepass.program not in step.counts:
            if current_capture() or session.stream.is_captured:
                raise RuntimeError(
                    f"the derivative of {step.launcher.name} cannot be captured: it must wait to "
                    "learn how much memory the kernel's loops need"
                )
            values |= {s: written_zeros(_dtype(s), (0, 0)) for s in (*code.fixed, *code.widths)}
            run_in_parts([prepass], device.limits.grid[0] if prepass.in_parts else total)
            step.counts[prepass.program] = np.array(sizes).tolist()
            self._last_counts = steering, step.counts[prepass.program]
        slots, counts = dict(code.fixed), step.counts.get(prepass.program, ())
        for (slot, width), count in zip(code.widths.items(), counts, strict=True):
            # With a margin, since a loop that tests floats may round its way to further passes.
            slots[slot] = width * (count + count // 8 + 1)
        each = threads * sum(count * _dtype(slot).itemsize for slot, count in slots.items())
        room = _HOST_SCRATCH_BYTES if device.is_host else _DEVICE_SCRATCH_BYTES
        length = max(1, min(total, min(room, budget.limit - budget.used) // each))
        for slot, count in slots.items():
            shape, purpose = (
                (count, length * threads),
                f"the history of a block of {step.launcher.name}",
            )
            values[slot] = budget.allocate(_dtype(slot), shape, purpose)
        has_cache = any(slot.role == "cache" for slot in slots)
        run_in_parts([prepass, code.main] if has_cache else [code.main], length)


def _steering(prepass: Derived, step: Launch) -> list[object] | None:
    """The numbers that decide what a prepass counts, or None if it may look in an array."""
    used = [slot for slot in prepass.slots if slot.role in ("input", "trace")]
    found: list[object] = [step.scalars.get(slot) for slot in used]
    return found if all(isinstance(value, bytes) for value in found) else None


def _zeroed_by_kernel(config: Configuration, active: frozenset[ir.Var]) -> list[Cover]:
    """The adjoints that the reverse kernel will fill itself, with one range of its threads."""
    covers = [
        cover
        for cover in config.facts.covers
        if (root := cover.load.place.root) in active
        and config.layouts[root].nbytes >= _BYTES_TO_ZERO
        and cover.shape == _shape(config, root)
    ]
    return [cover for cover in covers if cover.threads == covers[0].threads]


def _ends(role: Role, ranges: Sequence[Sequence[int]]) -> Values:
    """The first and the last thread on each axis."""
    return {Slot(role, (axis, end)): ranges[axis][end] for axis in range(3) for end in (0, 1)}


def _shape(config: Configuration, root: ir.Var) -> tuple[int, ...]:
    """As the kernel sees the array, if its elements are scalars."""
    layout = config.layouts[root]
    if isinstance(root.type, Array):
        return layout.shape
    return (layout.nbytes // element_of(root).size,)


def _dtype(slot: Slot) -> np.dtype[Any]:
    return dtype_of(slot.key if slot.role == "cache" else slot.key[1])
