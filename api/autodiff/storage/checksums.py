"""Checksums of arrays, which depend on contents alone: not on the device, nor on the strides."""

from __future__ import annotations

import struct
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import array_of, host_view
from clcuda.api.devices.interface import Argument, View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.block import MemoryBlock

_ROW = 32
GROUP = 4 * _ROW  # words that are mixed together, so a run starts at a multiple of this
_FEW = 4096  # NumPy sums this many words sooner than a kernel is started
_NUMBERS = ("row", _ROW), ("group", GROUP), ("few", _FEW)
_GPU_ROWS, _GPU_RUN = 8, 1 << 14
_RUNS_A_THREAD, _LONGEST_HOST_RUN = 4, 1 << 19  # long runs are fetched faster
_PAGE = 1024


class Digest:
    """A checksum, which its kernel may not have delivered yet."""

    def __init__(self, store: Any, position: int = 0) -> None:
        self._store = store
        self._position = position

    def __int__(self) -> int:
        return int(self._store[self._position])


class Summing(NamedTuple):
    """A launch that would find `digest`."""

    digest: Digest
    launcher: Launcher
    arguments: list[Argument]
    geometry: Geometry


def on_cpu(words: View, size: int, run: int) -> Summing:
    """Each block takes a `run` of the words, which have `size` bytes."""
    total = np.zeros(1, np.uint32)
    return _summing(Digest(total), host_view(total), words, size, run, 1)


def _summing(digest: Digest, total: View, words: View, size: int, run: int, rows: int) -> Summing:
    count = prod(words.shape)
    numbers = struct.pack("=q", count), struct.pack("=q", run)
    launcher = bulk.launcher_of("checksums.lisp", "digest", size, len(words.shape), _NUMBERS)
    geometry = Geometry((-(-count // run), 1, 1), (_ROW, rows, 1))
    return Summing(digest, launcher, [words, total, *numbers], geometry)


class Digester:
    """A GPU's checksums share pages, so that few transfers fetch them."""

    def __init__(self) -> None:
        self._page: MemoryBlock | None = None
        self._used = 0

    def __call__(self, session: Session, view: View, itemsize: int) -> Digest:
        if 0 in view.shape:
            return Digest([0])
        word, (view,) = bulk.as_words(itemsize, view)
        count = prod(view.shape)
        if not session.device.is_host:
            summing = _summing(*self._place(session), view, word.itemsize, _GPU_RUN, _GPU_ROWS)
        elif count <= _FEW:
            return Digest([_digest_of_few(array_of(view, word).ravel())])
        else:
            run = _host_run(count)
            session, summing = Session(get_device("cpu")), on_cpu(view, word.itemsize, run)
        summing.launcher.start(session, summing.arguments, summing.geometry)
        return summing.digest

    def _place(self, session: Session) -> tuple[Digest, View]:
        if self._page is None or self._used == _PAGE:
            self._page, self._used = bulk.zeros(np.uint32, _PAGE), 0
        position, self._used = self._used, self._used + 1
        page = bulk.view_of(self._page, session, True)
        return Digest(self._page, position), page.part(4 * position, (1,), (4,))


def _host_run(count: int) -> int:
    runs = _RUNS_A_THREAD * get_device("cpu").compute_units
    return min(-(-count // (runs * _FEW)) * _FEW, _LONGEST_HOST_RUN)


def _digest_of_few(words: Any) -> int:
    """What the kernel gives."""
    mixed = np.arange(words.size, dtype=np.uint32) * np.uint32(0x9E3779B1) + words
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed ^= mixed >> shift
        mixed *= np.uint32(factor)
    return int((mixed ^ (mixed >> 16)).sum(dtype=np.uint32))
