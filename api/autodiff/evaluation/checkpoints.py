"""Performs a segment's launches again, on copies, for what their derivatives need."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from clcuda.api.autodiff.recording.configurations import Call
from clcuda.api.autodiff.recording.recorder import Recorder, Segment
from clcuda.api.autodiff.recording.steps import Launch, Primal
from clcuda.api.autodiff.recording.versions import Kept
from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.layouts import storages
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir


def repeat(recorder: Recorder, segment: Segment, wanted: Collection[int]) -> dict[int, Primal]:
    """What each of the `wanted` steps read."""
    budget, storage = recorder.budget, storages(segment.entries)
    changing = {storage[layout] for layout in segment.written}

    def allocate(nbytes: int) -> MemoryBlock:
        return budget.allocate(np.dtype(np.uint8), (nbytes,), "running launches again")

    copies, primals = Shadows(storage, allocate), {}
    for position in range(segment.start, max(wanted) + 1):
        if not isinstance(step := recorder.steps[position], Launch):
            continue
        call = step.call
        if call.replay.depends_on_order:
            raise CompileError(
                f"{step.name} acts on the results of atomics, which may differ when a checkpoint "
                "runs it again; record it without checkpoint=True",
                step.launcher.program.entry.span,
            )
        with Session(call.device) as session:
            views: dict[ir.Var, View] = {}
            unchanged: dict[ir.Var, Kept] = {}
            for root in call.arrays.values():
                first, kept = segment.entries[layout := call.layouts[root]]
                if storage[layout] not in changing:
                    views[root], unchanged[root] = kept.view(session), kept
                    continue
                views[root] = copies.view(layout, session, True)
                if first == position:
                    bulk.copy(session, kept.view(session), views[root], layout.dtype.itemsize)
            arrays = {
                root: unchanged.get(root) or _copy(recorder, session, call, root, views[root])
                for root in (call.replay.kept if position in wanted else ())
            }
            if position in wanted and call.replay.recording:
                primals[position] = Primal(arrays, step.run_tracing(session, views, budget))
            else:
                primals[position] = Primal(arrays, {})
                step.run_plainly(session, views)
    return primals


def _copy(
    recorder: Recorder, session: Session, call: Call, root: ir.Var, view: View
) -> MemoryBlock:
    return recorder.budget.copy(session, view, call.layouts[root].dtype, call.names[root])
