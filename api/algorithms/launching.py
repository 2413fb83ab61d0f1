"""Launches the library's kernels, whose files are templates with types and constants left open."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from functools import cache
from string import Template
from typing import Any

import numpy as np

from clcuda.api.devices.geometry import geometry
from clcuda.api.devices.interface import Feature
from clcuda.api.launch.launcher import Call, Launcher, Operand, Session, is_taping
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of, type_of
from clcuda.api.memory.watchers import WATCHERS
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.limits import WARP
from clcuda.lang.source import Source

SEGMENT = 2048  # the elements of one warp
_USUAL_WARPS = 4


def count_of(n: int, size: int) -> int:
    """How many pieces of `size` it takes to hold `n`."""
    return -(-n // size)


def blocks_may_wait(session: Session) -> bool:
    """Whether a block may wait for an earlier one. A tape cannot follow values passed that way."""
    return Feature.FORWARD_PROGRESS in session.device.features and not (is_taping() or WATCHERS)


class Kernels:
    """The kernels of one file. `words` fill in its template: dtypes, numbers, bools or names.

    Each kernel takes a count first. Arrays are read as the kernel's types, whatever theirs.
    """

    def __init__(self, session: Session, file: str, warps: int = 0, **words: Any) -> None:
        device = session.device
        usual = 1 if device.is_host or device.limits_each_kernel else _USUAL_WARPS
        self._session, self._file, self.warps = session, file, warps or usual
        words |= {"warps": self.warps, "threads": WARP * self.warps}
        self._words = tuple(words.items())

    def on_blocks(
        self, name: str, blocks: int, *args: Buffer | float, threads: int = 0, shared: int = 0
    ) -> None:
        launcher, operands, shape = self._call(name, blocks, args, threads, shared)
        launcher.launch(self._session, operands, shape)

    def call_on_elements(self, name: str, n: int, *args: Buffer | float) -> Call:
        """What `on_elements` would launch."""
        return self._call(name, count_of(n, WARP * self.warps), (n, *args), 0, 0)

    def _call(
        self, name: str, blocks: int, args: Sequence[Buffer | float], threads: int, shared: int
    ) -> Call:
        launcher = _launcher(self._file, self._words, name)
        operands: list[Operand] = [
            arg if isinstance(arg, Buffer) else np.array(arg, dtype_of(var.type)).tobytes()
            for var, arg in zip(launcher.inputs, args, strict=True)
        ]
        return launcher, operands, geometry(blocks, threads or WARP * self.warps, shared)

    def on_warps(self, name: str, n: int, *args: Buffer | float) -> None:
        self.on_blocks(name, count_of(n, self.warps), n, *args)

    def on_elements(self, name: str, n: int, *args: Buffer | float) -> None:
        self.on_blocks(name, count_of(n, WARP * self.warps), n, *args)

    def on_segments(self, name: str, n: int, *args: Buffer | float) -> None:
        self.on_blocks(name, count_of(n, SEGMENT * self.warps), n, SEGMENT, *args)


def clear(session: Session, array: Buffer) -> None:
    """By a launch, which a capture repeats, as it does not the zeroing of a new block."""
    Kernels(session, "common", item=array.dtype).on_elements("clear", array.size, array)


def convert(session: Session, source: Buffer, target: Buffer, dtype: Any) -> None:
    kernels = Kernels(session, "common", item=source.dtype, total=np.dtype(dtype))
    kernels.on_elements("convert", source.size, source, target)


def _spelt(word: Any) -> str:
    if isinstance(word, bool):
        return "t" if word else "nil"
    return str(word if isinstance(word, str | int) else type_of(word))


@cache
def _launcher(file: str, words: tuple[tuple[str, Any], ...], name: str) -> Launcher:
    return Launcher(_namespace(file, words).program(name))


@cache
def _namespace(file: str, words: tuple[tuple[str, Any], ...]) -> Namespace:
    """A word that is not given stays, and matters only if the kernel that is launched has it."""
    namespace, spelt = Namespace(), {key: _spelt(word) for key, word in words}
    for name in dict.fromkeys(["common", file]):
        text = (pkgutil.get_data(__package__, f"kernels/{name}.lisp") or b"").decode()
        namespace.define(Source(f"{name}.lisp", Template(text).safe_substitute(spelt)))
    return namespace
