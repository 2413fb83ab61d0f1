"""Counts the work of each innermost loop before it starts, in a kernel that says those are short.

A call of the scheduler inside a loop, however rare, makes LLVM keep vectors on the stack.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis import counted_loops
from clcuda.lang.codegen.llvm.analysis.nodes import Unpolled, Work
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.optimize.strategy import Strategy
from clcuda.lang.ir.builder import cast, op
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Repeat
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import map_children


def with_unpolled_loops(plan: Strategy) -> Strategy:
    usage = plan.usage

    def visit(node: Any) -> Any:
        if not usage.of(node).loops:
            return node
        if not isinstance(node, Repeat) or usage.of_body(node.body).loops:
            return map_children(node, visit)
        counted = counted_loops.recognise(node)
        if not counted or plan.variances.labels[node.label] > Level.GANG:
            return node
        step, end = integer(counted.step) or 0, counted.end
        if step <= 0 or not variables_declared(node).isdisjoint(variables_used(end)):
            return node
        passes = op("/", cast(LONG, op("max", op("-", end, counted.counter), 0)), step)
        return Work(op("*", passes, usage.of(node).size)), Unpolled(node.label, node.body)

    kernel, *others = plan.routines
    made = Usage(routines := [visit(kernel), *others])
    variances = Variances(routines[0], made, plan.layout)
    return plan._replace(routines=routines, usage=made, variances=variances)
