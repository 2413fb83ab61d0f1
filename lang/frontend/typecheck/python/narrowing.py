"""Takes back what Python's numbers cost, where the ranges of the values show it to be needless.

Arithmetic on ints that were widened to longs is done on the ints again if its result fits, and an
assertion that is sure to hold is dropped.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, Interval, rewrite_with_facts
from clcuda.lang.analysis.variables import contains, variables_addressed
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast, op, ref, select
from clcuda.lang.ir.constants import DIVISIONS, SHIFTS, fits
from clcuda.lang.ir.types import INT, LONG, promoted
from clcuda.lang.ir.walk import children, replace, walk

_ARITHMETIC = ("+", "-", "*", "%negate", "abs", "min", "max", *DIVISIONS, *SHIFTS)
_BITWISE = ("logand", "logior", "xor", "lognot")
_INTS = Interval(*INT.limits)


def narrowed(body: ir.Body) -> ir.Body:
    """A variable that starts as an int stays one, unless some assignment may not fit."""
    wide = variables_addressed(body)
    while True:
        attempt = _Attempt(wide, has_grid=contains(body, ir.Coordinate))
        result = rewrite_with_facts(body, attempt.change)
        if not attempt.outgrown:
            return result
        wide |= attempt.outgrown


class _Attempt:
    """Keeps the variables in `wide` as longs, and notes others that should have been."""

    def __init__(self, wide: set[ir.Var], has_grid: bool) -> None:
        self._wide = wide
        self._has_grid = has_grid
        self._ints: dict[ir.Var, ir.Var] = {}
        self._positions: set[ir.Var] = set()  # longs made of ints, such as a place in the grid
        self.outgrown: set[ir.Var] = set()

    def change(self, old: Any, new: Any, facts: Facts) -> Any:
        match new:
            case ir.Assert() if _is_sure(old.test, facts):
                return ()
            case ir.Let(var, value) if value and var.space == "local" and var not in self._wide:
                if found := _as_ints([value]):
                    self._ints[var] = replace(var, type=INT)
                    return replace(new, var=self._ints[var], value=found[0])
                if self._has_grid and var.type == LONG and any(map(_is_widened, walk(value))):
                    self._positions.add(var)
            case ir.Assign(place, value) if (
                isinstance(old.place, ir.Ref) and old.place.var in self._ints
            ):
                if found := _as_ints([place, value]):
                    return replace(new, place=found[0], value=found[1])
                self.outgrown.add(old.place.var)
            case ir.Ref(_, var) if var in self._ints:
                return cast(LONG, ref(self._ints[var], new.span), new.span)
            case ir.Ref(_, var) if var in self._positions and facts.interval(old).is_within(_INTS):
                return cast(LONG, cast(INT, new, new.span), new.span)
            case ir.Cast(to, ir.Cast(_, value) as wide) if _is_widened(wide):
                return cast(to, value, new.span)
            case ir.Index(indices=indices):
                return replace(new, indices=tuple([(_as_ints([i]) or [i])[0] for i in indices]))
            case ir.Select(_, test, then, otherwise) if found := _as_ints([then, otherwise]):
                return cast(LONG, select(test, found[0], found[1], new.span), new.span)
            case ir.Op():
                return _narrowed_operation(old, new, facts)
        return new


def _is_sure(test: Any, facts: Facts) -> bool:
    is_either = isinstance(test, ir.Op) and test.name == "logior"
    if is_either and not contains(test, (ir.Index, ir.Call)):
        return any(_is_sure(part, facts) for part in children(test))
    return facts.holds(test)


def _narrowed_operation(old: ir.Op, new: ir.Op, facts: Facts) -> ir.Expr:
    name, span = new.name, new.span
    found = _as_ints(new.args[:1] if name in SHIFTS else new.args)
    if not found or name not in (*OPPOSITE, *_ARITHMETIC, *_BITWISE):
        return new
    narrow = op(name, *found, *new.args[len(found) :], span=span)
    assert isinstance(narrow, ir.Op)
    if name in OPPOSITE:
        return narrow
    if name in SHIFTS and not facts.interval(old.args[1]).is_within(Interval(0, 31)):
        return new  # the check device would take it for a shift that is too long
    is_safe = facts.interval(old).is_within(_INTS) or facts.cannot_wrap(narrow)
    return cast(LONG, narrow, span) if is_safe else new


def _is_widened(value: ir.Node) -> bool:
    return isinstance(value, ir.Cast) and value.type == LONG and promoted(value.value.type) == INT


def _as_ints(values: Any) -> list[ir.Expr]:
    """Longs as ints, if some were widened from ints and the others are small constants."""
    small = [x for x in values if isinstance(x, ir.Const) and x.type == LONG and fits(x.value, INT)]
    if len(small) == len(values) or not all(x in small or _is_widened(x) for x in values):
        return []
    return [replace(x, type=INT) if x in small else cast(INT, x.value, x.span) for x in values]
