"""Launches on views that are already on a device, and passes over the words of such views."""

from __future__ import annotations

import pkgutil
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from clcuda.api.arrays import address_of, array_at, dense_strides
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, Device, View
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import Launcher, Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir.types import Array
from clcuda.lang.source import Source

_HOST_THREADS, _GPU_THREADS = 16, 256  # of a block
_QUARTER = 1 << 16
_SLICE = 4096
_NUMBERS = ("quarter", _QUARTER), ("slice", _SLICE)


def start(
    launcher: Launcher, device: Device, stream: int, args: Sequence[Argument], geometry: Geometry
) -> None:
    """Launch unseen by any tape."""
    dense = tuple(
        at
        for at, (var, view) in enumerate(zip(launcher.inputs, args, strict=True))
        if isinstance(var.type, Array)
        and isinstance(view, View)
        and (view.strides[-1] == var.type.element.size or view.shape[-1] <= 1)
    )
    launcher.executable(device, dense).launch(args, *geometry, stream)


def zeros(dtype: Any, shape: int | tuple[int, ...]) -> MemoryBlock:
    """A block whose zeros count as written."""
    block = MemoryBlock(dtype, shape)
    block._written = True
    return block


def view_of(block: MemoryBlock, session: Session, write: bool) -> View:
    return block._view(session.device, session.stream, write)


def copy(session: Session, source: View, target: View, itemsize: int) -> None:
    """Copy between two views of one shape."""
    if 0 in source.shape:
        return
    word, views = as_words(itemsize, source, target)
    if session.device.is_host:
        np.copyto(array_at(views[1], word, None), array_at(views[0], word, None))
    else:
        _over_words("copy", session.device, session.stream, word, views)


def clear(words: Any) -> None:
    """Zero a dense host array of whole words, on all cores."""
    view = View(address_of(words), (words.nbytes // 4,), (4,))
    _over_words("clear", get_device("cpu"), 0, np.dtype(np.uint32), [view])


def as_words(itemsize: int, *views: View) -> tuple[np.dtype[Any], Sequence[View]]:
    offsets = (n for view in views for n in (itemsize, view.address, *view.strides))
    size = 1 if any(offset % 4 for offset in offsets) else 4
    shape = (*views[0].shape, itemsize // size)
    if all(view.strides == dense_strides(view.shape, itemsize) for view in views):
        return np.dtype(f"u{size}"), [View(v.address, (prod(shape),), (size,)) for v in views]
    return np.dtype(f"u{size}"), [View(v.address, shape, (*v.strides, size)) for v in views]


def _over_words(
    name: str, device: Device, stream: int, word: np.dtype[Any], views: Sequence[View]
) -> None:
    count, threads = prod(views[0].shape), _HOST_THREADS if device.is_host else _GPU_THREADS
    groups, rest = divmod(count, 4 * _QUARTER)
    blocks = -(-(groups * _QUARTER + min(rest, _QUARTER)) // _SLICE)
    launcher = launcher_of("words.lisp", name, word.itemsize, len(views[0].shape), _NUMBERS)
    args: list[Argument] = [*views, struct.pack("=q", count)]
    start(launcher, device, stream, args, Geometry((blocks, 1, 1), (threads, 1, 1)))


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
