"""Checksums of arrays, which depend on contents alone: not on the device, nor on the strides."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.storage import words
from clcuda.api.devices.host import array_of, host_view
from clcuda.api.devices.interface import View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Session, observer
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import Guard

_PAGE = 1024
_STEPS = np.array([[0x9E3779B1], [0x85EBCA77]], np.uint32)


class Checksum(NamedTuple):
    """Two halves in `totals`, which a kernel may still be computing."""

    totals: Any
    position: int = 0

    def __int__(self) -> int:
        return int(self.totals[self.position]) | int(self.totals[self.position + 1]) << 32


class DeferredChecksum(Guard):
    """That of a block which sees every write. It is taken only if the block is about to change.

    Until then it `is_current`, and is only ever compared with itself.
    """

    def __init__(self, buffer: Buffer, follower: int) -> None:
        assert buffer.block is not None
        self.follower = follower
        self.is_current = True
        self._buffer, self._block = buffer, buffer.block
        self._taken: Checksum | None = None
        buffer.block._add_guard(self)

    def before_change(self) -> None:
        if not self.is_current:
            return
        token = observer.set(None)  # or a capture would put it off
        try:
            with Session(self._block._best_device() or get_device("cpu")) as session:
                view = session.view(self._buffer, False)
                self._taken = Checksummer()(session, view, self._buffer.dtype.itemsize)
        finally:
            observer.reset(token)
        self.is_current = False

    def __int__(self) -> int:
        assert self._taken is not None
        return int(self._taken)


Version = Checksum | DeferredChecksum


def differ(first: Version, second: Version) -> bool:
    return first is not second and int(first) != int(second)


class Checksummer:
    """Checksums in device memory share blocks, so that few transfers fetch them."""

    def __init__(self) -> None:
        self._page: MemoryBlock | None = None
        self._used = 0

    def __call__(self, session: Session, view: View, itemsize: int) -> Checksum:
        if 0 in view.shape:
            return Checksum([0, 0])
        word, (view,) = words.as_words(itemsize, view)
        if not session.device.is_host:
            checksum, total = self._place(session)
        elif prod(view.shape) <= words.FEW:
            return Checksum(_of_few(array_of(view, word).ravel()))
        else:
            # Not on a device that checks accesses: it would report the elements never written.
            cpu, checksum = get_device("cpu"), Checksum(np.zeros(2, np.uint32))
            session = session if session.device is cpu else Session(cpu)
            total = host_view(checksum.totals, cpu)
        words.launch("checksum", session, word, view, total)
        return checksum

    def _place(self, session: Session) -> tuple[Checksum, View]:
        if self._page is None or self._used == _PAGE:
            self._page, self._used = written_zeros(np.uint32, _PAGE), 0
        position, self._used = self._used, self._used + 2
        page = session.block_view(self._page, True)
        return Checksum(self._page, position), page.part(4 * position, (2,), (4,))


def _of_few(values: Any) -> Any:
    """What the kernel gives."""
    mixed = np.arange(values.size, dtype=np.uint32) * _STEPS + values
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed ^= mixed >> shift
        mixed *= np.uint32(factor)
    return (mixed ^ (mixed >> 16)).sum(axis=1, dtype=np.uint32)
