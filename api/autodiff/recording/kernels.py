"""A launcher's derived programs, compiled on first use, and how each is given its arguments."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable
from copy import copy
from functools import lru_cache, partial
from math import prod
from typing import Any

from clcuda.api.autodiff.recording.configurations import CALLS_KEPT, Call, Overlaps
from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Argument, View
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import Launcher, Session, as_parameter
from clcuda.api.locks import ProcessLock
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Scalar, Type
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.kernel import Replay, SsaKernel
from clcuda.lang.passes.autodiff.signature import Slot

# Gives a view with its array's item size, or bytes, or an integer.
Supplier = Callable[[Slot], tuple[View, int] | bytes | int]


class Differentiable:
    """`flat` is None, and `refusal` says why, for a kernel that cannot be taken apart."""

    def __init__(self, launcher: Launcher) -> None:
        self.flat: SsaKernel | None = None
        self.plain: Derived | None = None
        self.refusal: CompileError | None = None
        self.trace_slots: dict[Type, int] = {}  # what the last launch needed
        self._launchers: dict[ir.Program, Launcher] = {}
        self.integers = [
            position
            for position, var in enumerate(launcher.inputs)
            if isinstance(var.type, Scalar) and var.type.is_integer
        ]
        try:
            if launcher.is_raw:
                raise CompileError(f"{launcher.name} is CUDA code, which has no derivative")
            self._options = launcher.options
            self.flat = SsaKernel(launcher.program)
            # No bound method: its cycle would keep the derived code loaded after the kernel goes.
            self.call = lru_cache(CALLS_KEPT)(partial(Call, partial(_replay, self.flat, {})))
            slots = tuple(Slot("input", position) for position in range(len(launcher.inputs)))
            self.plain = Derived(launcher.program, slots, frozenset(), in_parts=False)
        except CompileError as error:
            self.refusal = copy(error)  # without its frames, which hold a tape's arrays

    def run(
        self,
        derived: Derived,
        session: Session,
        supply: Supplier,
        geometry: Geometry,
        blocks: range | None = None,
        grid: Triple | None = None,
    ) -> None:
        """Run the whole grid, or `blocks` of it, or another `grid` in its stead."""
        if (launcher := self._launchers.get(derived.program)) is None:
            launcher = self._launchers[derived.program] = Launcher(derived.program, self._options)
        blocks = blocks or range(prod(geometry.grid))
        given = {slot: supply(slot) for slot in derived.written}  # a shadow may move when written
        args: list[Argument] = []
        for var, slot in zip(launcher.inputs, derived.slots, strict=True):
            if slot.role == "grid":
                value: Any = geometry.grid[slot.key]
            elif slot.role == "first-block":
                value = blocks.start
            elif slot.role == "shared-bytes":
                value = geometry.shared_bytes
            else:
                value = given.get(slot) or supply(slot)
            args.append(_argument(var, value))
        if grid := (len(blocks), 1, 1) if derived.in_parts else grid:
            geometry = geometry._replace(grid=grid)
        launcher.start(session, args, geometry)


def _replay(flat: SsaKernel, known: dict[Overlaps, Replay], overlaps: Overlaps) -> Replay:
    if overlaps not in known:
        known.setdefault(overlaps, Replay(flat, overlaps))
    return known[overlaps]


def _argument(var: ir.Var, given: Any) -> Argument:
    type_ = var.type
    if isinstance(given, int):
        assert isinstance(type_, Scalar)
        return struct.pack("=q" if type_.size == 8 else "=i", given)
    if isinstance(given, bytes):
        return bytes(memoryview(given))
    if not isinstance(type_, Pointer | Array):  # a global
        type_ = Pointer(type_)  # type: ignore[arg-type]
    view, itemsize = given
    return as_parameter(view, itemsize, type_)


_KNOWN: weakref.WeakKeyDictionary[Launcher, Differentiable] = weakref.WeakKeyDictionary()
_lock = ProcessLock()


def differentiable(launcher: Launcher) -> Differentiable:
    if (known := _KNOWN.get(launcher)) is None:
        with _lock:
            known = _KNOWN[launcher] = _KNOWN.get(launcher) or Differentiable(launcher)
    return known
