"""Works out 64-bit integers in 32 bits where they are sure to fit, for devices with no wider ones.

The low half of a sum or a product needs only the low halves of its operands, so a device's compiler
drops the high halves that nothing reads. This pass removes the readers: comparisons, divisions,
right shifts and conversions to floats.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, Interval, Intervals, rewrite_with_facts
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast, op
from clcuda.lang.ir.constants import DIVISIONS
from clcuda.lang.ir.types import INT, LONG, UINT, ULONG, is_float
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.fold import fold

_FITTING = Interval(INT.limits[0] + 1, INT.limits[1])  # whose negations and quotients fit too
_READERS = (*OPPOSITE, *DIVISIONS, "min", "max", "abs", "shr")


def narrowed(body: ir.Body, given: Intervals) -> ir.Body:
    """Code that does what `body` does in any launch whose terms lie as `given`."""
    writes = count_writes(body)
    starts: dict[ir.Var, bool] = {}  # whether a variable's first value fits

    def change(old: Any, new: Any, facts: Facts) -> Any:
        match old:
            case ir.Let(var, value) if value and var.type == LONG:
                starts[var] = _fits(value, facts)
            case ir.Cast(kind, value) if is_float(kind) and _fits(value, facts):
                return replace(new, value=_low(new.value))
            case ir.Op(_, "<", (ir.Cast(kind, index), ir.Cast(_, length))) if kind == ULONG:
                if _fits(index, facts) and _fits(length, facts):  # a bounds check
                    return op("<", *(_low(x, UINT) for x in new.args), span=old.span)
            case ir.Op(kind, name, args) if name in _READERS:
                if all(_fits(x, facts) for x in (args[:1] if name == "shr" else args)):
                    parts = (_low(new.args[0]), new.args[1]) if name == "shr" else None
                    return cast(kind, op(name, *(parts or map(_low, new.args)), span=old.span))
            case ir.Loop(
                ir.Op(_, "<" | "<=" | ">" | ">=" as name, (ir.Ref(_, var), end)),
                step=(ir.Assign(ir.Ref(_, stepped), following),),
            ) if var is stepped and starts.get(var) and _fits(end, facts):
                if _fits(following, facts.within(old)) and writes[var] == 1:
                    return replace(new, test=op(name, *map(_low, new.test.args)))
        return new

    return rewrite_with_facts(body, change, given=given)


def _fits(value: ir.Expr, facts: Facts) -> bool:
    return value.type == LONG and facts.interval(value).is_within(_FITTING)


def _low(value: ir.Expr, kind: Any = INT) -> ir.Expr:
    if isinstance(value, ir.Cast) and value.value.type in (INT, LONG):
        return _low(value.value, kind)
    return fold(cast(kind, value))
