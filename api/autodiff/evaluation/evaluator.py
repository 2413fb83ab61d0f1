"""Carries derivatives along a whole tape, forwards or backwards."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from clcuda.api.autodiff.evaluation import checkpoints
from clcuda.api.autodiff.evaluation.activity import Part
from clcuda.api.autodiff.evaluation.schedule import route_for
from clcuda.api.autodiff.recording.recorder import Recorder, Segment
from clcuda.api.autodiff.recording.steps import Arithmetic, Launch
from clcuda.api.autodiff.recording.versions import Kept
from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.autodiff.storage.pool import host_bytes
from clcuda.api.autodiff.storage.shadows import Shadows
from clcuda.api.memory.buffer import Buffer


class Sweep:
    """A derivative that has been checked and compiled, and can be run for many seeds."""

    def __init__(
        self, recorder: Recorder, wrt: Sequence[Layout], of: Sequence[Layout], reverse: bool
    ) -> None:
        self._recorder = recorder
        self._reverse = reverse
        for device in recorder.streamed:
            device.synchronize()
        steps = recorder.steps
        self._outlines = tuple([step.outline for step in steps])
        self._route = route = route_for(self._outlines, tuple(wrt), tuple(of), reverse)
        self.is_connected = route.activity.is_connected
        self._refuse_host_changes()
        self._refuse_moved_blocks()
        self._groups = list(self._by_segment())
        self._needed = [
            kept
            for position, each in route.passes.items()
            if isinstance(step := steps[position], Launch) and step.primal
            for root in each.reads
            if isinstance(kept := step.primal.arrays[root], Kept)
        ]
        for segment, _ in self._groups:
            self._needed += [kept for _, kept in segment.entries.values()] if segment else []
        recorder.watch.verify(self._needed)

    def host_arrays(self) -> list[Any]:
        """The contiguous NumPy arrays that each run reads."""
        arrays = {
            k.version: k.version.region.buffer.array for k in self._needed if k.version.copy is None
        }
        return [array for array in arrays.values() if array is not None and array.flags.forc]

    def run(self, seeds: Sequence[Buffer], on_host: Sequence[bool]) -> list[Any]:
        recorder, route, storage = self._recorder, self._route, self._route.activity.storage
        if route.is_on_host:
            shadows = Shadows(storage, host_bytes, partial(host_bytes, cleared=False))
        else:
            shadows = Shadows(storage, partial(bulk.zeros, np.uint8))
        for layout, seed in zip(route.sources, seeds, strict=True):
            shadows.seed(layout, seed)
        groups = self._groups
        if self._reverse:
            groups = [(segment, parts[::-1]) for segment, parts in reversed(groups)]
        for segment, parts in groups:
            launches = {part.position for part in parts} & route.passes.keys()
            primals = (
                checkpoints.repeat(recorder, segment, launches) if segment and launches else {}
            )
            for position, _, _ in parts:
                if isinstance(step := recorder.steps[position], Launch):
                    primal = step.primal or primals.pop(position)
                    route.passes[position].run(step, primal, shadows, recorder.budget)
                elif isinstance(step, Arithmetic):
                    self._on_host(step, shadows)
                for layout in self._outlines[position].used:
                    if route.last_uses[storage[layout]] == position:
                        shadows.drop(storage[layout])
        return shadows.take(route.targets, on_host)

    def _by_segment(self) -> Iterator[tuple[Segment | None, list[Part]]]:
        segments, parts = self._recorder.segments, self._route.activity.parts

        def segment_of(part: Part) -> Segment | None:
            after = bisect_right(segments, part.position, key=lambda segment: segment.start)
            return segments[after - 1] if after else None

        return ((segment, list(own)) for segment, own in groupby(parts, segment_of))

    def _on_host(self, step: Arithmetic, shadows: Shadows) -> None:
        for layout, slope in step.terms:
            source, target = (step.result, layout) if self._reverse else (layout, step.result)
            if derivative := float(shadows.on_host(source)):
                with np.errstate(all="ignore"):
                    shadows.on_host(target)[...] += derivative * slope

    def _refuse_host_changes(self) -> None:
        recorder, activity = self._recorder, self._route.activity
        for position, layout, name, expected, found in recorder.watch.checks:
            matters = activity.is_useful(layout, position) and layout.dtype.kind in "fV"
            repeated = bool(recorder.segments) and position < len(recorder.steps)
            if (matters or repeated) and int(expected) != int(found):
                raise RuntimeError(
                    f"{name} was changed outside a launch while the tape was recording, so what "
                    "it depends on is unknown; make the change with a kernel, or use a new array"
                )

    def _refuse_moved_blocks(self) -> None:
        storages = self._route.activity.storage.values()
        for layout, region in self._recorder.watch.regions.items():
            block = region.buffer.block
            if block is not None and not block._freed and block._location() != layout[:2]:
                space, address = block._location()
                now = layout._replace(space=space, address=address)
                if any(now.stretch.overlaps(stretch) for stretch in storages):
                    raise RuntimeError(
                        f"{region.buffer.name} was shared with another library, or taken back, "
                        "after the tape first saw it; do that before the tape starts"
                    )
