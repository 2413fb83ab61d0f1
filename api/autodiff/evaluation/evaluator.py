"""Carries derivatives along a whole tape, forwards or in reverse."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from clcuda.api.autodiff.evaluation.checkpoints import recompute
from clcuda.api.autodiff.evaluation.lost_paths import refuse_lost_paths
from clcuda.api.autodiff.evaluation.schedule import Layouts, schedule_for
from clcuda.api.autodiff.recording.recorder import Recorder, Segment
from clcuda.api.autodiff.recording.steps import Arithmetic, Launch, Values
from clcuda.api.autodiff.recording.versions import SavedArray
from clcuda.api.autodiff.storage import pool
from clcuda.api.autodiff.storage.checksums import differ
from clcuda.api.autodiff.storage.derivatives import Derivatives, rounded
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.buffer import Buffer


class Evaluator:
    """A derivative that has been checked and compiled, and can be run for many seeds."""

    def __init__(self, recorder: Recorder, wrt: Layouts, of: Layouts, reverse: bool) -> None:
        self._recorder = recorder
        self._reverse = reverse
        for device in recorder.streamed:
            device.synchronize()
        self._steps = recorder.steps_for(reverse)
        structure = tuple([step.structure for step in self._steps])
        self._schedule = schedule = schedule_for(structure, wrt, of, reverse)
        self.is_connected = schedule.activity.is_connected
        self._refuse_host_changes()
        if self.is_connected:
            refuse_lost_paths(recorder, schedule.activity, wrt)
        self._refuse_moved_blocks()
        self._needed = [
            saved
            for position, derivative in schedule.launches.items()
            if isinstance(step := self._steps[position], Launch)
            for slot, saved in step.saved.items()
            if slot in derivative.slots and isinstance(saved, SavedArray)
        ]
        for segment in dict.fromkeys(
            map(self._segment, schedule.order if recorder.segments else ())
        ):
            self._needed += [saved for _, saved in segment.entries.values()]
        recorder.tracker.verify(self._needed)

    def host_arrays(self) -> list[Any]:
        """The contiguous NumPy arrays that each run reads."""
        in_place = dict.fromkeys(saved.array for saved in self._needed if saved.copy is None)
        arrays = (tracked.buffer.array for tracked in in_place)
        return [array for array in arrays if array is not None and array.flags.forc]

    def run(self, seeds: Sequence[Buffer], on_host: Sequence[bool]) -> list[Any]:
        """For each target an array, or else a block, that shares no memory with another."""
        capture = self._recorder.capture
        with capture.renewing() if capture else nullcontext():
            return self._run(seeds, on_host)

    def _run(self, seeds: Sequence[Buffer], on_host: Sequence[bool]) -> list[Any]:
        recorder, schedule = self._recorder, self._schedule
        targets = zip(schedule.targets, on_host, strict=True)
        blocks = [layout for layout, is_array in targets if not is_array and self._is_alone(layout)]
        shadows = Derivatives(storage := schedule.activity.storage, self._allocate, blocks)
        for layout, seed in zip(schedule.sources, seeds, strict=True):
            shadows.seed(layout, seed)
        recomputed: dict[int, Values] = {}
        for position in schedule.order:
            if isinstance(step := self._steps[position], Launch):
                if recorder.segments and position not in recomputed:
                    recomputed = recompute(recorder, self._segment(position), schedule.launches)
                run = schedule.launches[position].run
                run(step, recomputed.pop(position, step.saved), shadows, recorder.budget)
                if self._reverse and position in recorder.sums:  # which was stored, not added
                    shadows.drop(storage[step.structure.layouts[step.structure.written[0]]])
            elif isinstance(step, Arithmetic):
                self._through_arithmetic(step, shadows)
            for layout in step.structure.used:
                if schedule.last_uses[storage[layout]] == position:
                    shadows.drop(storage[layout])
        return [
            self._as_array(layout, shadows) if wants_array else shadows.as_block(layout)
            for layout, wants_array in zip(schedule.targets, on_host, strict=True)
        ]

    def _allocate(self, nbytes: int, zeroed: bool) -> MemoryBlock:
        if self._schedule.is_on_host and not self._recorder.capture:
            return pool.host_bytes(nbytes, zeroed)
        return written_zeros(np.uint8, nbytes)

    def _as_array(self, layout: Layout, shadows: Shadows) -> Any:
        array = shadows.on_host(layout)
        if array.dtype != layout.dtype:
            return rounded(array, layout.dtype)
        return array if self._is_alone(layout) and shadows.fills_storage(layout) else array.copy()

    def _is_alone(self, layout: Layout) -> bool:
        storage = self._schedule.activity.storage
        return sum(storage[other] == storage[layout] for other in self._schedule.targets) == 1

    def _segment(self, position: int) -> Segment:
        segments = self._recorder.segments
        return segments[bisect_right(segments, position, key=lambda segment: segment.start) - 1]

    def _through_arithmetic(self, step: Arithmetic, shadows: Shadows) -> None:
        for layout, slope in step.terms:
            source, target = (step.result, layout) if self._reverse else (layout, step.result)
            if derivative := float(shadows.on_host(source)):
                with np.errstate(all="ignore"):
                    shadows.on_host(target)[...] += derivative * slope

    def _refuse_host_changes(self) -> None:
        recorder, activity = self._recorder, self._schedule.activity
        for position, layout, name, expected, found in recorder.tracker.comparisons:
            matters = activity.is_useful(layout, position) and layout.dtype.kind in "fcV"
            repeated = bool(recorder.segments) and position < len(recorder.steps)
            if (matters or repeated) and differ(expected, found):
                raise RuntimeError(
                    f"{name} was changed outside a launch while the tape was recording, so what "
                    "it depends on is unknown; make the change with a kernel, or use a new array"
                )

    def _refuse_moved_blocks(self) -> None:
        storages = self._schedule.activity.storage.values()
        for layout, array in self._recorder.tracker.arrays.items():
            if array.buffer.block is not None and not array.buffer.is_freed:
                space, address = array.buffer.location
                now = layout._replace(space=space, address=address)
                if now != layout and any(map(now.byte_range.overlaps, storages)):
                    raise RuntimeError(
                        f"{array.buffer.name} was shared with another library, or taken back, "
                        "after the tape first saw it; do that before the tape starts"
                    )
