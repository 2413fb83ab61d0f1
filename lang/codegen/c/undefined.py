"""Finds the integer operations that may meet operands for which C does not define them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from clcuda.lang.analysis.ranges import Facts, Interval, rewrite_with_facts
from clcuda.lang.analysis.variables import contains, count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op
from clcuda.lang.ir.constants import DIVISIONS, SHIFTS
from clcuda.lang.ir.inlined import Exit
from clcuda.lang.ir.types import Scalar
from clcuda.lang.ir.walk import walk

_MAY_OVERFLOW = ("+", "-", "*", "%negate", "abs", "shl")
_EXITS = (ir.Break, ir.Return, ir.Assert, ir.Call, Exit)


def unsafe_operations(functions: Iterable[ir.Function]) -> set[ir.Node]:
    """Those that may overflow, divide by zero or shift too far, in any place where they stand."""
    found: set[ir.Node] = set()

    def note(old: ir.Node, new: Any, facts: Facts) -> Any:
        if isinstance(old, ir.Op) and not _is_defined(old, facts):
            found.add(old)
        return old

    for function in functions:
        rewrite_with_facts(function.body, note)
        writes = count_writes(function.body)
        for loop in walk(function.body):
            if isinstance(loop, ir.Loop) and (step := _step_of_finite_loop(loop, writes)):
                found.discard(step)
    return found


def _step_of_finite_loop(loop: ir.Loop, writes: Counter[ir.Var]) -> ir.Op | None:
    """The sum in `i += 2^k`, if only `i < n` ends the loop. C then unrolls it as it would by hand.

    Were that sum to wrap, `i` would only repeat its values, and the loop would never end.
    """
    match loop.test, *loop.step:
        case (
            ir.Op(_, "<" | "<=", (ir.Ref(_, counter), ir.Ref(_, bound))),
            ir.Assign(ir.Ref(_, var), ir.Op(_, "+", (ir.Ref(_, old), ir.Const(_, size))) as step),
        ) if counter is var is old and size > 0 and int(size).bit_count() == 1:
            is_plain = (
                writes[var] == 1 and not writes[bound] and var.space == bound.space == "local"
            )
            return step if is_plain and not contains(loop, _EXITS) else None
    return None


def _is_defined(node: ir.Op, facts: Facts) -> bool:
    kind = node.type
    if not (isinstance(kind, Scalar) and kind.is_integer):
        return True
    is_signed = kind.kind == "signed"
    if node.name in DIVISIONS:
        return all(facts.holds(op("/=", node.args[1], n)) for n in ((0, -1) if is_signed else (0,)))
    if node.name in SHIFTS and not facts.interval(node.args[1]).is_within(
        Interval(0, kind.bits - 1)
    ):
        return False
    if not is_signed or node.name not in _MAY_OVERFLOW:
        return True
    return facts.cannot_wrap(node) and (node.name != "shl" or facts.is_natural(node.args[0]))
