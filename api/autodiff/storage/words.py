"""Launches on views that are already on a device, and passes over the words of such views."""

from __future__ import annotations

import pkgutil
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from clcuda.api.arrays import dense_strides
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.host import array_of, host_view
from clcuda.api.devices.interface import Argument, View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.source import Source

_HOST_THREADS, _GPU_THREADS = 16, 256  # of a block
_QUARTER = 1 << 16
_SLICE = 4096
_NUMBERS = ("quarter", _QUARTER), ("slice", _SLICE)


def zeros(dtype: Any, shape: int | tuple[int, ...]) -> MemoryBlock:
    """A block whose zeros count as written."""
    block = MemoryBlock(dtype, shape)
    block._written = True
    return block


def view_of(block: MemoryBlock, session: Session, write: bool) -> View:
    return block._view(session.stream, write)


def copy(session: Session, source: View, target: View, itemsize: int) -> None:
    """Copy between two views of one shape."""
    if 0 in source.shape:
        return
    word, views = as_words(itemsize, source, target)
    if session.device.is_host:
        np.copyto(array_of(views[1], word), array_of(views[0], word))
    else:
        _over_words("copy", session, word, views)


def clear(words: Any) -> None:
    """Zero a dense host array of whole words, on all cores."""
    view = host_view(words).part(0, (words.nbytes // 4,), (4,))
    _over_words("clear", Session(get_device("cpu")), np.dtype(np.uint32), [view])


def as_words(itemsize: int, *views: View) -> tuple[np.dtype[Any], Sequence[View]]:
    offsets = (n for view in views for n in (itemsize, *view.strides))
    is_whole = all(n % 4 == 0 for n in offsets) and all(view.is_aligned(4) for view in views)
    size = 4 if is_whole else 1
    shape = (*views[0].shape, itemsize // size)
    if all(view.strides == dense_strides(view.shape, itemsize) for view in views):
        return np.dtype(f"u{size}"), [v.part(0, (prod(shape),), (size,)) for v in views]
    return np.dtype(f"u{size}"), [v.part(0, shape, (*v.strides, size)) for v in views]


def _over_words(name: str, session: Session, word: np.dtype[Any], views: Sequence[View]) -> None:
    count, threads = prod(views[0].shape), _HOST_THREADS if session.device.is_host else _GPU_THREADS
    groups, rest = divmod(count, 4 * _QUARTER)
    blocks = -(-(groups * _QUARTER + min(rest, _QUARTER)) // _SLICE)
    launcher = launcher_of("words.lisp", name, word.itemsize, len(views[0].shape), _NUMBERS)
    args: list[Argument] = [*views, struct.pack("=q", count)]
    launcher.start(session, args, Geometry((blocks, 1, 1), (threads, 1, 1)))


@cache
def launcher_of(
    file: str, name: str, size: int, rank: int, numbers: Iterable[tuple[str, int]]
) -> Launcher:
    """A kernel of `file`, for arrays of `rank` axes whose words have `size` bytes."""
    indices, rest = [], ",i"
    for axis in reversed(range(1, rank)):
        indices.append(f"(rem {rest} (array-dimension ,array {axis}))")
        rest = f"(/ {rest} (array-dimension ,array {axis}))"
    text = (pkgutil.get_data(__package__, file) or b"").decode()
    text = text.replace(" words)", f" (array {'uint' if size == 4 else 'uint8'} {rank}))")
    text += f"(defkernelmacro at (array i) `(aref ,array {rest} {' '.join(reversed(indices))}))"
    text += "".join(f"(defkernel-symbol-macro {symbol} {value})" for symbol, value in numbers)
    namespace = Namespace()
    namespace.define(Source(file, text))
    return Launcher(namespace.program(name))
