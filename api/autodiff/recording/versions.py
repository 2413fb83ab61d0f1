"""Keeps what launches read for as long as it is needed, and notices changes made by the host.

An array is copied only when a launch is about to overwrite contents that a derivative needs.
Otherwise a checksum stands guard. Checksums are compared later, so recording waits for no GPU.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.budget import Budget
from clcuda.api.autodiff.storage.checksums import Digest, Digester
from clcuda.api.autodiff.storage.layouts import Layout, Stretch, layout_of
from clcuda.api.devices.interface import Device, View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer


@dataclass(eq=False)
class Region:
    """An array that launches have used. It is kept alive, so that no other takes its address."""

    layout: Layout
    stretch: Stretch
    buffer: Buffer
    memory: object
    device: Device
    digest: Digest | None = None
    is_written: bool = False


@dataclass(eq=False)
class Version:
    """A region's contents between two writes: in the array itself, or else in `copy`."""

    region: Region
    copy: MemoryBlock | None = None
    digest: Digest | None = None  # of the copy


class Kept(NamedTuple):
    """Contents that a launch read, as `name`, when their checksum was `digest`."""

    version: Version
    digest: Digest
    name: str

    def view(self, session: Session) -> View:
        if self.version.copy is not None:
            return bulk.view_of(self.version.copy, session, False)
        return session.view(self.version.region.buffer, False)


class Check(NamedTuple):
    """If the digests differ, the host changed the array before step number `position`."""

    position: int
    layout: Layout
    name: str
    expected: Digest
    found: Digest


class Visit(NamedTuple):
    """The regions of one launch, as its session has staged them."""

    session: Session
    views: dict[Region, View]


class Watch:
    def __init__(self, budget: Budget) -> None:
        self.regions: dict[Layout, Region] = {}
        self.checks: list[Check] = []
        # Kept apart from the regions: with no cycles, a tape's memory goes when the tape does.
        self._neighbours: dict[Region, list[Region]] = {}  # all that each overlaps, and itself
        self._versions: dict[Region, Version] = {}
        self._budget = budget
        self._digest = Digester()

    def region(self, buffer: Buffer, device: Device) -> Region:
        layout = layout_of(buffer)
        if (region := self.regions.get(layout)) is None:
            memory = buffer.block is not None and buffer.block._host
            region = Region(layout, layout.stretch, buffer, memory, device)
            others = [x for x in self.regions.values() if region.stretch.overlaps(x.stretch)]
            for other in others:
                self._neighbours[other].append(region)
            self._neighbours[region] = [*others, region]
            self.regions[layout] = region
        region.buffer, region.device = buffer, device
        return region

    def before(self, position: int, visit: Visit, read: Collection[Region]) -> None:
        """A launch is about to use some regions, and the contents of those that are `read`."""
        for region, session, view in self._around(visit, visit.views):
            if region.digest is not None or region in read:
                self._compare(position, region, self._of(session, region, view))

    def keep(self, region: Region) -> Kept:
        """The region's contents as they are now. `before` has been told that it is read."""
        assert region.digest is not None
        version = self._versions.setdefault(region, Version(region))
        return Kept(version, region.digest, region.buffer.name)

    def save(self, visit: Visit, written: Sequence[Region]) -> None:
        """Copy what is kept and is about to be overwritten."""
        for region, session, view in self._around(visit, written):
            if version := self._versions.get(region):
                dtype, name = region.layout.dtype, region.buffer.name
                version.copy = self._budget.copy(session, view, dtype, name)
                version.digest = region.digest
                del self._versions[region]

    def after(self, visit: Visit, written: Sequence[Region]) -> None:
        for region, session, view in self._around(visit, written):
            region.digest, region.is_written = self._of(session, region, view), True

    def close(self, position: int) -> None:
        """Look for changes to results since the last launch."""
        for region in self.regions.values():
            if region.is_written and not region.buffer.is_freed:
                self._compare(position, region, self._now(region))

    def verify(self, needed: Sequence[Kept]) -> None:
        """Raises unless each is still to be had as it was."""
        versions = {kept.version: kept.version.digest for kept in needed}
        found = {
            version: digest or self._now(version.region) for version, digest in versions.items()
        }
        for kept in needed:
            if int(found[kept.version]) != int(kept.digest):
                raise RuntimeError(
                    f"{kept.name} has been changed outside the tape since that launch, and the "
                    "derivative needs its old contents; change a copy, or change it afterwards"
                )

    def _around(
        self, visit: Visit, regions: Iterable[Region]
    ) -> Iterator[tuple[Region, Session, View]]:
        """`regions` and all that they overlap, each where it can be read now."""
        session = visit.session
        for region in dict.fromkeys(other for each in regions for other in self._neighbours[each]):
            if region in visit.views:
                yield region, session, visit.views[region]
            elif region.buffer.is_freed:
                continue
            elif not (region.buffer.is_on_host and session.write_back()):
                yield region, session, session.view(region.buffer, False)
            else:  # the GPU has copies of parts of it alone
                with Session(get_device("cpu")) as on_host:
                    yield region, on_host, on_host.view(region.buffer, False)

    def _compare(self, position: int, region: Region, found: Digest) -> None:
        if region.digest is not None:
            check = Check(position, region.layout, region.buffer.name, region.digest, found)
            self.checks.append(check)
        region.digest = found

    def _of(self, session: Session, region: Region, view: View) -> Digest:
        return self._digest(session, view, region.layout.dtype.itemsize)

    def _now(self, region: Region) -> Digest:
        with Session(get_device("cpu") if region.buffer.is_on_host else region.device) as session:
            return self._of(session, region, session.view(region.buffer, False))
