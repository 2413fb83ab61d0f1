"""Treats an array of any type and layout as plain words, to copy it or to take its checksum."""

from __future__ import annotations

import pkgutil
import struct
from functools import cache
from math import prod
from typing import Any

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import Argument, View
from clcuda.api.launch.launcher import Launcher, Session, current_capture
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.source import Source

ROW, _ROWS = 32, 8  # the threads across a block, and down it
FEW = 4096  # a block's least share of words; NumPy sums this many sooner than a kernel starts
_RUNS_A_UNIT, _LONGEST_RUN = 4, 1 << 19  # long runs are fetched faster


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
    steps = (itemsize, *(stride for view in views for stride in view.strides))
    size = 4 if all(n % 4 == 0 for n in steps) and all(v.is_aligned(4) for v in views) else 1
    word, shape = np.dtype(f"u{size}"), (*views[0].shape, itemsize // size)
    if all(view.strides == dense_strides(view.shape, itemsize) for view in views):
        return word, [view.part(0, (prod(shape),), (size,)) for view in views]
    return word, [view.part(0, shape, (*view.strides, size)) for view in views]


def launch(name: str, session: Session, word: np.dtype[Any], source: View, target: View) -> None:
    """Run a kernel of words.lisp. Each block takes one run of the words of `source`."""
    device, count = session.device, prod(source.shape)
    runs = _RUNS_A_UNIT * device.compute_units
    run = min(-(-count // (runs * FEW)) * FEW, _LONGEST_RUN)
    # A core works through its rows in turn, so more than one would gain nothing there.
    rows = 1 if device.is_host else min(_ROWS, device.limits.threads // ROW)
    geometry = Geometry((-(-count // run), 1, 1), (ROW, rows, 1))
    arguments: list[Argument] = [source, target, struct.pack("=q", count), struct.pack("=q", run)]
    _launcher(name, word.itemsize, len(source.shape)).start(session, arguments, geometry)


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
    for symbol, value in ("row", ROW), ("group", 4 * ROW), ("few", FEW):
        text += f"(defkernel-symbol-macro {symbol} {value})"
    namespace = Namespace()
    namespace.define(Source("words.lisp", text))
    return Launcher(namespace.program(name))
