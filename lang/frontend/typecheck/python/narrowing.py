"""Takes back what Python's numbers cost, where the ranges of the values show it to be needless.

Arithmetic on ints that were widened to longs is done on the ints again if its result fits, and an
assertion that is sure to hold is dropped.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, Interval, rewrite_with_facts
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast, op, ref, select
from clcuda.lang.ir.constants import DIVISIONS, SHIFTS, fits
from clcuda.lang.ir.types import INT, LONG, promoted
from clcuda.lang.ir.walk import replace

_ARITHMETIC = ("+", "-", "*", "%negate", "abs", "min", "max", *DIVISIONS, *SHIFTS)
_BITWISE = ("logand", "logior", "xor", "lognot")


def narrowed(body: ir.Body) -> ir.Body:
    writes, ints = count_writes(body), dict[ir.Var, ir.Var]()

    def change(old: Any, new: Any, facts: Facts) -> Any:
        match new:
            case ir.Assert() if facts.holds(old.test):
                return ()
            case ir.Let(var, value) if var.space == "local" and not writes[var]:
                if value and (found := _as_ints([value])):
                    ints[var] = replace(var, type=INT)
                    return replace(new, var=ints[var], value=found[0])
            case ir.Ref(_, var) if var in ints:
                return cast(LONG, ref(ints[var], new.span), new.span)
            case ir.Cast(to, ir.Cast(_, value) as wide) if _is_widened(wide):
                return cast(to, value, new.span)
            case ir.Index(indices=indices):
                return replace(new, indices=tuple([(_as_ints([i]) or [i])[0] for i in indices]))
            case ir.Select(_, test, then, otherwise) if found := _as_ints([then, otherwise]):
                return cast(LONG, select(test, found[0], found[1], new.span), new.span)
            case ir.Op(_, name, args) if name in OPPOSITE and (found := _as_ints(args)):
                return op(name, *found, span=new.span)
            case ir.Op(_, name, args) if name in _ARITHMETIC + _BITWISE:
                found = _as_ints(args[:1] if name in SHIFTS else args)
                if found and _stays_an_int(old, facts):
                    return cast(
                        LONG, op(name, *found, *args[len(found) :], span=new.span), new.span
                    )
        return new

    return rewrite_with_facts(body, change)


def _stays_an_int(value: ir.Op, facts: Facts) -> bool:
    if value.name in SHIFTS and not facts.interval(value.args[1]).is_within(Interval(0, 31)):
        return False  # the check device would take it for a shift that is too long
    return facts.interval(value).is_within(Interval(*INT.limits))


def _is_widened(value: ir.Expr) -> bool:
    return isinstance(value, ir.Cast) and value.type == LONG and promoted(value.value.type) == INT


def _as_ints(values: Any) -> list[ir.Expr]:
    """Longs as ints, if some were widened from ints and the others are small constants."""
    small = [x for x in values if isinstance(x, ir.Const) and x.type == LONG and fits(x.value, INT)]
    if len(small) == len(values) or not all(x in small or _is_widened(x) for x in values):
        return []
    return [replace(x, type=INT) if x in small else cast(INT, x.value, x.span) for x in values]
