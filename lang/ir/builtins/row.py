"""What the compiler knows of one built-in operation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from clcuda.lang.ir.types import Type

Signatures = dict[tuple[Type, ...], Type]

FLAT = "flat"  # the derivative is zero wherever it exists
STRUCTURAL = "structural"  # the derivative passes have a rule of their own
NO_RULE = "no rule"  # differentiating through it is an error
ABSENT = "absent"  # the CPU lacks it, so only a pass for a device that has it may write it


class Builtin(NamedTuple):
    """One row. How C spells it is in each dialect's table, under `clcuda.lang.codegen.c`.

    `cpu` is `native:RULE`, a rule of the LLVM emitter; or `library`, the prelude's functions
    `%NAME-float` and `%NAME-double`, each named for the type of the first operand; or `ABSENT`.

    `derivative` is one of the three words above, or the partial derivative for each operand as a
    kernel-language expression of the operands `a`, `b` and `c` and the result `r`.
    """

    name: str
    signatures: Signatures
    cpu: str
    derivative: str | tuple[str, ...]
    effect: Literal["atomic", "warp", "barrier"] | None = None


def alike(types: Iterable[Type], count: int, result: Type | None = None) -> Signatures:
    """Signatures of `count` operands of one type, which is also the result's unless given."""
    return {(t,) * count: result or t for t in types}
