"""Refuses a program that needs what a device lacks, at the user's line that needs it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variance import Level
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.types import DOUBLE, FLOAT, NARROW_FLOATS, Struct
from clcuda.lang.ir.walk import children

_CHEAP = ("%negate", "abs", "min", "max", "isnan", "isinf", "isfinite", *OPPOSITE)
_COSTLY = ("+", "-", "*", "/", "sqrt")
_HINTS = {
    "recursion": "write a loop, with a local array as its stack",
    "64-bit atomics": "use a type of 32 bits here",
    "float64": "make the operands floats; in Python, with cu.float32 or dtype=np.float32",
    "fences": "end the launch here, and let the next one read what this one wrote",
    "printing": "store the values in an array, and print that",
}


class Abilities(NamedTuple):
    """What differs between devices. The defaults are the most that an OpenCL device can have."""

    device: str = "OpenCL"
    lacks: frozenset[str] = frozenset({"recursion"})
    parameter_bytes: int = 1 << 16
    # Whether with no float64 it can still move and convert doubles, and do `_CHEAP` on them. So too
    # `_COSTLY` on those that are the same in all of a block, as Python's own numbers usually are.
    emulates_doubles: bool = False


def check_needs(program: ir.Program, abilities: Abilities) -> None:
    checked: set[ir.Function] = set()

    uniformity = cache(lambda: Uniformity(program.entry, program.functions))

    def is_emulated(node: Any) -> bool:
        if not (abilities.emulates_doubles and isinstance(node, ir.Op | ir.Cast)):
            return abilities.emulates_doubles
        if isinstance(node, ir.Cast):
            return node.type not in NARROW_FLOATS
        if node.name in _COSTLY:
            return uniformity().of(node).level == Level.BLOCK
        return node.name in _CHEAP or node.name.startswith("shfl")

    def visit(node: Any, callers: tuple[ir.Function, ...], blamed: Any) -> None:
        blamed = node.span if node.span.is_users else blamed
        callee = program.functions[node.function] if isinstance(node, ir.Call) else None
        for need in ["recursion"] if callee in callers else _needs(node):
            if need in abilities.lacks and not (need == "float64" and is_emulated(node)):
                raise CompileError(f"{abilities.device} has no {need}", blamed, _HINTS[need])
        for child in printed_values(node) if isinstance(node, ir.Print) else children(node):
            visit(child, callers, blamed)
        if callee and callee not in checked:
            checked.add(callee)
            visit(callee, (*callers, callee), blamed)

    for node in program.entry, *program.entry.params:
        visit(node, (program.entry,), program.entry.span)


def printed_values(node: ir.Print) -> tuple[ir.Expr, ...]:
    """The operands of a printf, with no float widened: that would need float64."""
    return tuple(
        x.value if isinstance(x, ir.Cast) and (x.value.type, x.type) == (FLOAT, DOUBLE) else x
        for x in node.args
    )


def _needs(node: Any) -> Iterator[str]:
    operands = children(node) if isinstance(node, ir.Op | ir.Cast) else []
    values = node.var if isinstance(node, ir.Let) else node, *operands
    if any(_holds_double(getattr(value, "type", None)) for value in values):
        yield "float64"
    if is_atomic(node) and node.args[0].type.element.size == 8:  # type: ignore[union-attr]
        yield "64-bit atomics"
    if isinstance(node, ir.Op) and node.name == "threadfence":
        yield "fences"
    if isinstance(node, ir.Print):
        yield "printing"


def _holds_double(kind: object) -> bool:
    if isinstance(kind, Struct):
        return any(_holds_double(member) for _, member in kind.fields)
    return kind == DOUBLE or (hasattr(kind, "element") and _holds_double(kind.element))
