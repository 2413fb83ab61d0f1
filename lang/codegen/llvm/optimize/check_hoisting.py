"""Loops that count a uniform index up through arrays, whose bounds one test ahead can settle."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.optimize.barrier_regions import written
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, Repeat
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import walk


class Counted(NamedTuple):
    """`counter` goes up by one while it is below `end`. It is the only index of each `elements`."""

    counter: ir.Ref
    end: ir.Expr
    elements: list[ir.Index]


def _bound(leave: ir.Expr) -> tuple[ir.Expr, ...]:
    """The two sides of a test that means "the first has reached the second"."""
    negated = False
    while isinstance(leave, ir.Op) and leave.name == "not":
        leave, negated = leave.args[0], not negated
    matches = isinstance(leave, ir.Op) and leave.name == ("<" if negated else ">=")
    return leave.args if matches and isinstance(leave, ir.Op) else ()


def recognise(cx: Context, loop: Repeat) -> Counted | None:
    first, last = loop.body[:1], loop.body[-1:]
    match (*first, *last):
        case ir.If(test, (Exit(label),), ()), ir.Assign(ir.Ref(_, var), ir.Op(_, "+", (base, one))):
            pass
        case _:
            return None
    steps = isinstance(base, ir.Ref) and base.var is var and integer(one) == 1
    if not (steps and label is loop.label and var.type in (INT, LONG)):
        return None
    match _bound(test):
        case ir.Ref() as counter, end if counter.var is var:
            pass
        case _:
            return None
    usage, changed = cx.usage, written(loop)
    if usage.of(test).touches_memory or usage.of_body(loop.body).loops:
        return None
    if cx.variances.of(test).level > Level.GANG or count_writes(loop.body)[var] != 1:
        return None
    if any(isinstance(node, ir.Ref) and node.var in changed for node in walk(end)):
        return None
    elements = [
        node
        for node in walk(loop)
        if isinstance(node, ir.Index) and usage.is_direct(node.base) and len(node.indices) == 1
        if isinstance(index := node.indices[0], ir.Ref) and index.var is var
    ]
    return Counted(counter, end, elements) if elements else None
