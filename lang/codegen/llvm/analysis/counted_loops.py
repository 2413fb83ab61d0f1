"""Finds loops that count a uniform index up through arrays, whose bounds checks can be hoisted."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.ranges import comparisons
from clcuda.lang.analysis.usage import Usage, written
from clcuda.lang.analysis.variables import count_writes, variables_used
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Exit, Repeat
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import variable_of, walk


class CountedLoop(NamedTuple):
    """`counter` goes up by one while it is below `end`. `lengths` has the checks of it alone."""

    counter: ir.Expr
    end: ir.Expr
    lengths: dict[ir.Check, ir.Expr]


def recognise(loop: Repeat, usage: Usage, variances: Variances) -> CountedLoop | None:
    match (*loop.body[:1], *loop.body[-1:]):
        case (
            ir.If(test, (Exit(label),), ()),
            ir.Assign(ir.Ref(_, var), ir.Op(_, "+", (ir.Ref(_, old), ir.Const(_, 1)))),
        ) if label is loop.label and old is var and var.type in (INT, LONG):
            pass
        case _:
            return None
    # A pass starts only if the test fails, and then all these comparisons hold.
    match list(comparisons(test, False)):
        case [("<", ir.Ref() as counter, end)] if counter.var is var:
            pass
        case _:
            return None
    if usage.of(test).touches_memory or usage.of_body(loop.body).loops or variances.varies(test):
        return None
    if count_writes(loop.body)[var] != 1 or written(loop) & variables_used(end).keys():
        return None
    lengths = {
        node: node.length
        for node in walk(loop)
        if isinstance(node, ir.Check) and node.length and node.axis is None
        if variable_of(node.index) is var
    }
    return CountedLoop(counter, end, lengths) if lengths else None
