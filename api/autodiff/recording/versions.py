"""Saves what launches read for as long as it is needed, and notices changes made by the host.

An array is copied only when a launch is about to overwrite contents that a derivative needs.
Until then a checksum stands in for the copy. Checksums are compared when a derivative is asked
for, so recording waits for no device. A memory block that sees every write needs none, unless
something other than the tape's launches is about to change it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.checksums import (
    Checksum,
    Checksummer,
    DeferredChecksum,
    Version,
    differ,
)
from clcuda.api.autodiff.storage.layouts import Layout, layout_of
from clcuda.api.devices.interface import Device, View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Session
from clcuda.api.launch.replay import Capture
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer


@dataclass(eq=False)
class TrackedArray:
    """An array that launches have used. It is kept alive, so that no other takes its address."""

    layout: Layout
    buffer: Buffer
    memory: object
    device: Device
    checksum: Version | None = None
    is_written: bool = False

    @property
    def is_unchanged(self) -> bool:
        """Whether it is known to match its checksum, with no need to look."""
        return isinstance(self.checksum, DeferredChecksum) and self.checksum.is_current


@dataclass(eq=False)
class SavedArray:
    """Contents that a launch read as `name`: still in the array itself, or else in `copy`."""

    array: TrackedArray
    name: str
    checksum: Version
    copy: MemoryBlock | None = None
    checksum_of_copy: Version | None = None

    def view(self, session: Session) -> View:
        if self.copy is not None:
            return session.block_view(self.copy, False)
        return session.view(self.array.buffer, False)


class Comparison(NamedTuple):
    """If the checksums differ, the host changed the array before step number `position`."""

    position: int
    layout: Layout
    name: str
    expected: Version
    found: Version


Views = Mapping[TrackedArray, View]  # the arrays of one launch, as its session has staged them


class VersionTracker:
    """`follower` is the `id` of the observer that reports launches to it."""

    def __init__(self, budget: Budget, follower: int) -> None:
        self._follower = follower
        self.capture: Capture | None = None  # where a count of writes stands for a checksum
        self.has_array_outputs = True  # unless it is known that only a number will be named
        self.arrays: dict[Layout, TrackedArray] = {}
        self.comparisons: list[Comparison] = []
        # Kept apart from the arrays: with no cycles, a tape's memory goes when the tape does.
        self._overlapping: dict[TrackedArray, list[TrackedArray]] = {}  # itself included
        self._uncopied: dict[TrackedArray, list[SavedArray]] = {}
        self._budget = budget
        self._checksum = Checksummer()

    def track(self, buffer: Buffer, device: Device) -> TrackedArray:
        layout = layout_of(buffer)
        if (array := self.arrays.get(layout)) is None:
            array = TrackedArray(layout, buffer, buffer.address_owner, device)
            overlaps = layout.byte_range.overlaps
            others = [other for at, other in self.arrays.items() if overlaps(at.byte_range)]
            for other in others:
                self._overlapping[other].append(array)
            self._overlapping[array] = [*others, array]
            self.arrays[layout] = array
        array.buffer, array.device = buffer, device
        return array

    def overlaps(self, layout: Layout) -> bool:
        """Whether a launch has used any of this memory."""
        return any(layout.byte_range.overlaps(other.byte_range) for other in self.arrays)

    def before_use(
        self, position: int, session: Session, views: Views, read: Collection[TrackedArray]
    ) -> None:
        """A step is about to use some arrays, and the contents of those that are `read`."""
        for array, where, view in self._with_overlapping(views, session, views):
            if array.checksum is None and array in read:
                array.checksum = self._first_sum(array, where, view)
            elif array.checksum is not None and not array.is_unchanged:
                self._compare(position, array, self._sum(array, where, view))

    def save(self, array: TrackedArray, name: str) -> SavedArray:
        """The array's contents as they are now. `before_use` has been told that it is read."""
        assert array.checksum is not None
        saved = SavedArray(array, name, array.checksum)
        self._uncopied.setdefault(array, []).append(saved)
        return saved

    def before_write(self, session: Session, views: Views, written: list[TrackedArray]) -> None:
        """Copy what is saved and is about to be overwritten."""
        for array, where, view in self._with_overlapping(written, session, views):
            if array in self._uncopied:
                copy = self._budget.copy(where, view, array.layout.dtype, array.buffer.name)
                for saved in self._uncopied.pop(array):
                    saved.copy, saved.checksum_of_copy = copy, array.checksum

    def after_write(self, session: Session, views: Views, written: list[TrackedArray]) -> None:
        for array, where, view in self._with_overlapping(written, session, views):
            if isinstance(array.checksum, DeferredChecksum):
                array.checksum.is_current = False
            array.checksum, array.is_written = self._first_sum(array, where, view), True

    def close(self, position: int) -> None:
        """Look for changes to results since the last launch."""
        for array in self.arrays.values():
            if isinstance(array.checksum, DeferredChecksum):
                array.checksum.follower = None
            may_be_output = array.is_written and self.has_array_outputs
            if may_be_output and not (array.buffer.is_freed or array.is_unchanged):
                self._compare(position, array, self._sum_now(array))

    def verify(self, needed: Collection[SavedArray]) -> None:
        """Raises unless each is still to be had as it was."""
        in_place = dict.fromkeys(saved.array for saved in needed if saved.checksum_of_copy is None)
        now = {array: self._sum_now(array) for array in in_place}
        for saved in needed:
            if differ(saved.checksum_of_copy or now[saved.array], saved.checksum):
                raise RuntimeError(
                    f"{saved.name} has been changed outside the tape since that launch, and the "
                    "derivative needs its old contents; change a copy, or change it afterwards"
                )

    def _with_overlapping(
        self, arrays: Iterable[TrackedArray], session: Session, views: Views
    ) -> Iterator[tuple[TrackedArray, Session, View]]:
        """`arrays` and all that they overlap, each where it can be read now."""
        for array in dict.fromkeys(other for each in arrays for other in self._overlapping[each]):
            if array in views:
                yield array, session, views[array]
            elif array.buffer.is_freed:
                continue
            elif not (array.buffer.is_on_host and session.write_back()):
                yield array, session, session.view(array.buffer, False)
            else:  # the device has copies of parts of it alone
                with Session(get_device("cpu")) as on_host:
                    yield array, on_host, on_host.view(array.buffer, False)

    def _compare(self, position: int, array: TrackedArray, found: Version) -> None:
        if array.checksum is not None:
            name = array.buffer.name
            self.comparisons.append(Comparison(position, array.layout, name, array.checksum, found))
        array.checksum = found

    def _first_sum(self, array: TrackedArray, session: Session, view: View) -> Version:
        """For contents that have nothing earlier to be compared with."""
        if (block := array.buffer.block) is not None and not self.capture:
            with block._lock:
                if block._sees_every_write():
                    return DeferredChecksum(array.buffer, self._follower)
        return self._sum(array, session, view)

    def _sum(self, array: TrackedArray, session: Session, view: View) -> Checksum:
        if self.capture and array.buffer.block is not None:
            return Checksum([self.capture.writes[array.buffer.block], 0])
        return self._checksum(session, view, array.layout.dtype.itemsize)

    def _sum_now(self, array: TrackedArray) -> Version:
        if array.checksum is not None and array.is_unchanged and not array.buffer.is_freed:
            return array.checksum
        with Session(get_device("cpu") if array.buffer.is_on_host else array.device) as session:
            return self._sum(array, session, session.view(array.buffer, False))
