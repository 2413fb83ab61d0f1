"""The memory of one run of some steps: their values, or their adjoints."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.sequences.steps import widened
from clcuda.api.autodiff.storage import pool, words
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import View
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.dtypes import type_of
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.source import Source

_THREADS = 256
_POOLED_BYTES = 1 << 20


class Contents(NamedTuple):
    """`runs` of `nbytes` side by side, or with `is_repeated` one that stands for them all."""

    start: View
    nbytes: int
    runs: int = 1
    is_repeated: bool = False


class Memory:
    """A space starts as what is `given`, which is never written, or else as zeros.

    It is made when first used, in its home if it has one.
    """

    def __init__(
        self,
        sizes: Mapping[Any, int],
        given: Mapping[Any, Contents],
        homes: Mapping[Any, Contents],
    ) -> None:
        self._sizes, self._given, self._homes = sizes, given, homes
        self._made: dict[Any, View] = {}

    def view(self, layout: Layout, session: Session, write: bool) -> View:
        start, strides = self._made.get(layout.space), layout.strides
        if start is None and not write and (given := self._given.get(layout.space)):
            start, strides = given.start, (0, *strides[1:]) if given.is_repeated else strides
        start = start or self._make(layout.space, session)
        start.allocation.use(session.stream, write)
        return start.part(layout.address, layout.shape, strides)

    def finish(self, session: Session) -> None:
        """Fill the homes that no launch has used."""
        for space in self._homes.keys() - self._made.keys():
            self._make(space, session)

    def _make(self, space: Any, session: Session, is_filled: bool = True) -> View:
        given, home = self._given.get(space), self._homes.get(space)
        known, must_zero = home or given, is_filled and not given
        nbytes = known.nbytes * known.runs if known else self._sizes[space]
        start = self._made[space] = home.start if home else allocate(session, nbytes, must_zero)
        if given and nbytes:
            size, shape = given.nbytes, (given.runs,)
            source = given.start.part(0, shape, (0 if given.is_repeated else size,))
            words.copy(session, source, start.part(0, shape, (size,)), size)
        elif home and must_zero:
            clear(session, start, nbytes)
        return start


class Adjoints(Memory):
    """Takes the layouts of the arrays themselves, as the shadows of a tape do."""

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self._reserved: set[object] = set()

    def view(self, layout: Layout, session: Session, write: bool) -> View:
        if layout.space in self._reserved and layout.space not in self._made:
            self._make(layout.space, session, is_filled=False)
        return super().view(widened(layout), session, write)

    def clear(self, space: Any) -> None:
        """For scratch, which has no home and is not given."""
        self._made.pop(space, None)
        self._reserved.discard(space)

    def reserve(self, layout: Layout) -> bool:
        """Whether nothing has touched this array yet. If so, the caller must write all of it."""
        space, home = layout.space, self._homes.get(layout.space)
        size = home.nbytes * home.runs if home else self._sizes[space]
        is_new = not (space in self._made or space in self._given or space in self._reserved)
        if is_untouched := is_new and layout.is_dense and widened(layout).nbytes == size:
            self._reserved.add(space)
        return is_untouched


def allocate(session: Session, nbytes: int, zeroed: bool) -> View:
    device = session.device
    if device.is_host and nbytes >= _POOLED_BYTES:
        return session.block_view(pool.host_bytes(nbytes, zeroed), True)
    allocation = device.allocate(nbytes)
    if zeroed:
        allocation.zero(nbytes, session.stream)
    allocation.use(session.stream, write=True)
    return View(allocation, 0, (nbytes,), (1,))


def clear(session: Session, start: View, nbytes: int) -> None:
    if session.device.is_host:
        array_of(start.part(0, (nbytes,), (1,)), np.dtype(np.uint8)).fill(0)
    elif not start.offset:
        start.allocation.zero(nbytes, session.stream)
    else:
        zero = allocate(session, 1, True).part(0, (nbytes,), (0,))
        words.copy(session, zero, start.part(0, (nbytes,), (1,)), 1)


def convert(
    session: Session, count: int, source: View, old: np.dtype[Any], target: View, new: np.dtype[Any]
) -> None:
    """Copy `count` numbers that lie side by side, and change their type."""
    if old.kind == "c":
        count, old, new = 2 * count, np.finfo(old).dtype, np.finfo(new).dtype
    pairs = (source, old), (target, new)
    source, target = (view.part(0, (count,), (dtype.itemsize,)) for view, dtype in pairs)
    if count and session.device.is_host:
        with np.errstate(over="ignore"):
            np.copyto(array_of(target, new), array_of(source, old), "unsafe")
    elif count:
        threads = min(_THREADS, session.device.limits.threads)
        geometry = Geometry((-(-count // threads), 1, 1), (threads, 1, 1))
        _converter(old, new).start(session, [source, target], geometry)


@cache
def _converter(source: np.dtype[Any], target: np.dtype[Any]) -> Launcher:
    old, new = type_of(source), type_of(target)
    body = f"""(let ((i (+ thread-idx-x (* (long block-idx-x) block-dim-x))))
                 (when (< i (length source)) (set (aref target i) ({new} (aref source i)))))"""
    return launcher_of("convert", f"(source (array {old} 1)) (target (array {new} 1))", body)


def launcher_of(name: str, parameters: str, body: str) -> Launcher:
    namespace = Namespace()
    namespace.define(Source(f"<{name}>", f"(defkernel {name} (void ({parameters})) {body})"))
    return Launcher(namespace.program(name))
