"""Performs a segment's launches again, on copies, for what their derivatives need."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from clcuda.api.autodiff.recording.recorder import Recorder, Segment
from clcuda.api.autodiff.recording.steps import Launch, Values
from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.storage.layouts import storages
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.lang.errors import CompileError
from clcuda.lang.passes.autodiff.signature import Slot


def recompute(recorder: Recorder, segment: Segment, wanted: Container[int]) -> dict[int, Values]:
    """What each of the segment's `wanted` launches would have saved."""
    budget, storage = recorder.budget, storages(segment.entries)
    changing = {storage[layout] for layout in segment.written}

    def allocate(nbytes: int, _: bool) -> MemoryBlock:
        return budget.allocate(np.dtype(np.uint8), (nbytes,), "running launches again")

    copies = Shadows(storage, allocate)
    saved: dict[int, Values] = {position: {} for position in segment.launches if position in wanted}
    for position in segment.launches[: segment.launches.index(max(saved)) + 1]:
        step = recorder.steps[position]
        assert isinstance(step, Launch)
        config = step.structure
        if config.replay.depends_on_order:
            raise CompileError(
                f"{step.launcher.name} acts on the results of atomics, which may differ when a "
                "checkpoint runs it again; record it without checkpoint=True",
                step.launcher.program.entry.span,
            )
        with Session(config.device) as session:
            views: dict[int, View] = {}
            for at, root in config.arrays.items():
                first, entry = segment.entries[layout := config.layouts[root]]
                if storage[layout] not in changing:
                    views[at] = entry.view(session)
                    continue
                views[at] = copies.view(layout, session, True)
                if first == position:
                    words.copy(session, entry.view(session), views[at], layout.dtype.itemsize)
            for at in config.needed if position in saved else ():
                layout, name = config.layouts[root := config.arrays[at]], config.names[root]
                saved[position][Slot("input", at)] = (
                    budget.copy(session, views[at], layout.dtype, name)
                    if storage[layout] in changing
                    else segment.entries[layout][1]
                )
            if position in saved and config.replay.recording:
                saved[position] |= step.run_tracing(session, views, budget)
            else:
                step.run_again(session, views)
    return saved
