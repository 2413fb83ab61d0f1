"""The parameters that derived programs may have, each with what the host must pass for it."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import LONG, Type

Role = Literal[
    "input",  # the launch's own operand; the key is its position
    "extent",  # of a shaped array; the key is its position and the axis
    "shadow",  # the derivatives of an argument; the key is its root
    "trace",  # what the launch logged, as [slot, thread]; the key is the type
    "cache",  # what the prepass logged, likewise
    "history",  # a loop's values at each pass, likewise; the key is its counter and the type
    "sizes",  # receives the greatest of each count that a log or a history depends on
    "grid",  # the launch's grid, where it is run in parts; the key is the axis
    "interior",  # of a gathering grid; the key is the axis, then 0 (first thread) or 1 (last)
    "gatherers",  # of that grid, likewise
    "zeroing-threads",  # the threads that have an element of each shadow to zero, likewise
    "unwritten",  # whether a shadow may hold anything, and must all be stored; the key is its root
    "first-block",  # of this part
    "shared-bytes",
]


class Slot(NamedTuple):
    role: Role
    key: Any = None


class Signature:
    def __init__(self) -> None:
        self.slots: dict[ir.Var, Slot] = {}
        self._parameters: dict[tuple[Slot, Type], ir.Var] = {}
        # A thread's number in the launch, and in the part of it that is running.
        self.thread = ir.Var("thread", LONG)
        self.thread_in_part = ir.Var("thread-in-part", LONG)

    def parameter(self, role: Role, key: Any, type_: Type, name: str = "") -> ir.Var:
        slot = Slot(role, key)
        var = self._parameters.setdefault((slot, type_), ir.Var(name or role, type_))
        self.slots[var] = slot
        return var
