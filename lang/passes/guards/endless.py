"""Tells the loops that count their passes from those that might wait for another thread."""

from __future__ import annotations

from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.ranges import comparisons
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer


def is_counted(loop: ir.Loop) -> bool:
    """Whether each pass of `loop` moves an integer that its test compares with a bound."""
    moves: dict[ir.Var, str] = {}
    for node in loop.step + (() if jumps_out(loop.body, ir.Continue) else loop.body):
        match node:
            case ir.Assign(ir.Ref(_, var), value) if var in variables_used(value):
                if not contains(value, ir.Index):
                    moves[var] = getattr(value, "name", "")

    def is_bounded(test: ir.Expr) -> bool:
        for relation, left, right in comparisons(test, True):
            for var in moves.keys() & variables_used((left, right)):
                is_halved = moves[var] in ("shr", "/") and integer(right) == 0
                if relation not in ("=", "/=") or is_halved:
                    return True
        return isinstance(test, ir.Select) and is_bounded(test.then) and is_bounded(test.otherwise)

    return is_bounded(loop.test)
