"""Treats an array of any type and layout as plain words, to copy it or to take its checksum."""

from __future__ import annotations

import pkgutil
import struct
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import Device, View
from clcuda.api.launch.launcher import Launcher, Session, current_capture
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.source import Source

ROW, _ROWS = 32, 8  # the threads across a block, and down it
FEW = 4096  # a block's least share of words; NumPy sums this many sooner than a kernel starts
_RUNS_A_UNIT, _LONGEST_RUN = 4, 1 << 17  # with longer runs, one core would finish alone
Sizes = tuple[int, ...]


def copy(session: Session, source: View, target: View, itemsize: int) -> None:
    """Copy between two views of one shape."""
    if 0 in source.shape:
        return
    word, (source, target) = as_words(itemsize, source, target)
    if session.device.is_host and not current_capture():
        np.copyto(array_of(target, word), array_of(source, word))
    else:
        launch("copy", session, word, source, target)


def as_words(itemsize: int, *views: View) -> tuple[np.dtype[Any], list[View]]:
    """The widest word, up to four bytes, that suits views of one shape, and each in such words."""
    starts = {((view.allocation.address or 0) + view.offset) % 4 for view in views}
    layouts = tuple([view.strides for view in views])
    word, shape, strides = _in_words(itemsize, views[0].shape, layouts, starts == {0})
    return word, [view.part(0, shape, strides[at]) for at, view in enumerate(views)]


@lru_cache(256)
def _in_words(
    itemsize: int, shape: Sizes, layouts: tuple[Sizes, ...], start_aligned: bool
) -> tuple[np.dtype[Any], Sizes, list[Sizes]]:
    steps = (itemsize, *(stride for strides in layouts for stride in strides))
    size = 4 if start_aligned and all(n % 4 == 0 for n in steps) else 1
    word, in_words = np.dtype(f"u{size}"), (*shape, itemsize // size)
    if set(layouts) == {dense_strides(shape, itemsize)}:
        return word, (prod(in_words),), [(size,)] * len(layouts)
    return word, in_words, [(*strides, size) for strides in layouts]


def launch(name: str, session: Session, word: np.dtype[Any], source: View, target: View) -> None:
    """Run a kernel of words.lisp. Each block takes one run of the words of `source`."""
    geometry, count, run = _division(session.device, source.shape)
    launcher = _launcher(name, word.itemsize, len(source.shape))
    launcher.start(session, [source, target, count, run], geometry)


@lru_cache(256)
def _division(device: Device, shape: Sizes) -> tuple[Geometry, bytes, bytes]:
    """The blocks, and as arguments the number of words in all and in a run."""
    count, runs = prod(shape), _RUNS_A_UNIT * device.compute_units
    run = min(-(-count // (runs * FEW)) * FEW, _LONGEST_RUN)
    # A core works through its rows in turn, so more than one would gain nothing there.
    rows = 1 if device.is_host else min(_ROWS, device.limits.threads // ROW)
    geometry = Geometry((-(-count // run), 1, 1), (ROW, rows, 1))
    return geometry, struct.pack("=q", count), struct.pack("=q", run)


@cache
def _launcher(name: str, size: int, rank: int) -> Launcher:
    """For arrays of `rank` axes whose words have `size` bytes."""
    indices, rest = [], ",i"
    for axis in reversed(range(1, rank)):
        indices.append(f"(rem {rest} (array-dimension ,array {axis}))")
        rest = f"(/ {rest} (array-dimension ,array {axis}))"
    text = (pkgutil.get_data(__package__, "words.lisp") or b"").decode()
    text = text.replace(" words)", f" (array {'uint' if size == 4 else 'uint8'} {rank}))")
    text += f"(defkernelmacro at (array i) `(aref ,array {rest} {' '.join(reversed(indices))}))"
    for symbol, value in ("row", ROW), ("few", FEW):
        text += f"(defkernel-symbol-macro {symbol} {value})"
    namespace = Namespace()
    namespace.define(Source("words.lisp", text))
    return Launcher(namespace.program(name))
