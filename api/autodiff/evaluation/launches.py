"""Runs the derivative of one launch, in parts of its grid where that bounds its scratch memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.configurations import Call
from clcuda.api.autodiff.recording.steps import Launch, Primal
from clcuda.api.autodiff.recording.versions import Kept
from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.devices.geometry import MAX_BLOCKS
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.signature import Slot
from clcuda.lang.passes.autodiff.ssa import element_of
from clcuda.lang.passes.autodiff.zeroing import Cover

# Scratch should stay in a CPU's cache, and should keep a whole GPU busy.
_HOST_SCRATCH_BYTES = 16 << 20
_GPU_SCRATCH_BYTES = 512 << 20
_THREADS_TO_GATHER = 1 << 14  # with fewer, the extra launch costs more than the atomics
_BYTES_TO_CLEAR = 1 << 20  # a smaller adjoint is still in the cache after the host has zeroed it
_MOST_ROWS = 65535  # of a grid


class Pass:
    """Nothing earlier looks at the adjoints of the roots that are `alone`, so none is cleared."""

    def __init__(
        self, call: Call, active: frozenset[ir.Var], alone: frozenset[ir.Var], reverse: bool
    ) -> None:
        self.call = call
        proved = call.proved
        call.replay.check_order(active, proved.owned)
        owned = proved.owned._replace(stored_once=proved.owned.stored_once & alone)
        self._grids, self._extents = {}, proved.stencils
        if reverse and prod(call.geometry.grid) * prod(call.geometry.block) >= _THREADS_TO_GATHER:
            for stencil in call.replay.gatherable(active, proved):
                sizes = zip(proved.stencils[stencil].gatherers, call.geometry.block, strict=True)
                x, y, z = (last // width + 1 for (_, last), width in sizes)
                if x <= MAX_BLOCKS and max(y, z) <= _MOST_ROWS:
                    self._grids[stencil] = x, y, z
        self._covers = _covers(call, active) if reverse else []
        clears = [cover.load for cover in self._covers]
        self.derivative = call.replay.derivative(
            active, owned if reverse else None, list(self._grids), clears
        )
        programs = filter(None, (*self.derivative[:2], *self.derivative.gathers.values()))
        inputs = (key for derived in programs for role, key in derived.slots if role == "input")
        self.reads = [call.arrays[key] for key in dict.fromkeys(inputs) if key in call.arrays]

    def run(self, step: Launch, primal: Primal, shadows: Shadows, budget: Budget) -> None:
        call, (main, prepass, fixed, widths, gathers) = self.call, self.derivative
        total, scratch = prod(call.geometry.grid), dict[Slot, MemoryBlock]()
        with Session(call.device) as session:
            views: dict[ir.Var, View] = {}
            unwritten: set[ir.Var] = set()

            def supply(derived: Derived, slot: Slot) -> Any:
                if slot.role in ("interior", "gatherers"):
                    return getattr(extent, slot.role)[slot.key[0]][slot.key[1]]
                if slot.role == "zeroing-threads":
                    return self._covers[0].threads[slot.key[0]][slot.key[1]]
                if slot.role == "unwritten":
                    return int(slot.key in unwritten)
                if slot.role == "shadow":
                    layout = call.layouts[slot.key]
                    view = shadows.view(layout, session, slot in derived.written)
                    return view, layout.dtype.itemsize
                if slot.role in ("input", "extent"):
                    if (root := call.arrays.get(slot.key)) and root not in views:
                        views[root] = _view(primal.arrays[root], session)
                    return step.operand(slot, views)
                block = primal.traces[slot.key] if slot.role == "trace" else scratch[slot]
                return bulk.view_of(block, session, slot.role != "trace"), block.dtype.itemsize

            def run(derived: Derived, blocks: range | None = None, grid: Any = None) -> None:
                step.kernel.run(
                    derived, session, partial(supply, derived), call.geometry, blocks, grid
                )

            for stencil, derived in gathers.items():
                extent, layout = self._extents[stencil], call.layouts[stencil.root]
                if extent.filled == _shape(stencil.root, layout) and shadows.reserve(layout):
                    unwritten.add(stencil.root)
                run(derived, grid=self._grids[stencil])
            if gathers and not main.written:
                return
            roots = (cover.load.place.root for cover in self._covers)
            unwritten.update(root for root in roots if shadows.reserve(call.layouts[root]))
            if prepass is None or not main.in_parts:  # it uses no scratch
                run(main)
                return
            sizes = scratch[Slot("sizes")] = bulk.zeros(np.int32, len(widths))
            if widths and prepass.program not in step.counts:
                scratch.update({s: bulk.zeros(_dtype(s), (0, 0)) for s in (*fixed, *widths)})
                for blocks in _parts(total, MAX_BLOCKS if prepass.in_parts else total):
                    run(prepass, blocks)
                step.counts[prepass.program] = np.array(sizes).tolist()
            slots = dict(fixed)
            counts = step.counts.get(prepass.program, ())
            for (slot, width), count in zip(widths.items(), counts, strict=True):
                # With a margin, since a loop that tests floats may round its way to further passes.
                slots[slot] = width * (count + count // 8 + 1)
            threads = prod(call.geometry.block)
            each = threads * sum(count * _dtype(slot).itemsize for slot, count in slots.items())
            room = _HOST_SCRATCH_BYTES if call.device.is_host else _GPU_SCRATCH_BYTES
            length = max(1, min(total, min(room, budget.limit - budget.used) // each))
            for slot, count in slots.items():
                shape, purpose = (count, length * threads), f"the history of a block of {step.name}"
                scratch[slot] = budget.allocate(_dtype(slot), shape, purpose)
            for blocks in _parts(total, length):
                if any(slot.role == "cache" for slot in slots):
                    run(prepass, blocks)
                run(main, blocks)


def _covers(call: Call, active: frozenset[ir.Var]) -> list[Cover]:
    """The adjoints that the kernel will zero, by one range of threads."""
    covers = [
        cover
        for cover in (call.proved.covers if call.device.is_host else ())
        if (root := cover.load.place.root) in active
        and call.layouts[root].nbytes >= _BYTES_TO_CLEAR
        and cover.shape == _shape(root, call.layouts[root])
    ]
    return [cover for cover in covers if cover.threads == covers[0].threads]


def _view(contents: Kept | MemoryBlock, session: Session) -> View:
    if isinstance(contents, Kept):
        return contents.view(session)
    return bulk.view_of(contents, session, False)


def _shape(root: ir.Var, layout: Layout) -> tuple[int, ...]:
    """As the kernel sees it, if the elements are scalars."""
    return (
        layout.shape if isinstance(root.type, Array) else (layout.nbytes // element_of(root).size,)
    )


def _dtype(slot: Slot) -> np.dtype[Any]:
    return dtype_of(slot.key if slot.role == "cache" else slot.key[1])


def _parts(total: int, length: int) -> Iterator[range]:
    return (range(first, min(first + length, total)) for first in range(0, total, length))
