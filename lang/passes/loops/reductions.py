"""The variables that a loop only accumulates into, where the order of its passes does not matter.

Each lane accumulates into variables of its own, which are combined when the loop ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from clcuda.lang.analysis.ranges import conjuncts
from clcuda.lang.analysis.reductions import NotAReduction, operator_for
from clcuda.lang.analysis.variables import count_uses, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    EXTREMES,
    MIRRORED,
    bind,
    cast,
    identity,
    op,
    ref,
    select,
    substitute,
    zero,
)
from clcuda.lang.ir.types import DOUBLE, FLOAT, INT, LONG, Scalar, Type, is_float, is_integer
from clcuda.lang.ir.walk import is_same, renamed, replace, walk
from clcuda.lang.passes.loops.dependences import Dependent
from clcuda.lang.passes.loops.normal_form import declared, with_nodes
from clcuda.lang.passes.parallelize.counted import Counted

_BITS: dict[Type, tuple[str, str]] = {
    FLOAT: ("float-as-int", "int-as-float"),
    DOUBLE: ("double-as-long", "long-as-double"),
}


class Accumulation(NamedTuple):
    var: ir.Var
    operator: str


class Search(NamedTuple):
    """`if value < best: best = value; ...`, which may also note things about the best pass."""

    branch: ir.If
    best: ir.Var
    relation: str
    notes: tuple[ir.Var, ...]
    is_any_tie_good: bool  # and not just the one that the loop would keep, as of 0.0 and -0.0


Reduction = Accumulation | Search


def reductions(loop: Counted, fast_math: bool) -> list[Reduction]:
    """They account for every variable that one pass leaves to another."""
    outer = variables_assigned(loop) - declared([loop])
    found: list[Reduction] = [*_searches(loop, outer, fast_math)]
    for search in found:
        assert isinstance(search, Search)
        outer -= {search.best, *search.notes}
    for var in [x for x in variables_used(loop) if x in outer]:
        try:
            operator = operator_for(var, loop.body)
        except NotAReduction:
            raise Dependent(f"each pass needs the {var.name} of the one before") from None
        if not isinstance(var.type, Scalar):
            raise Dependent(f"it accumulates into a {var.type}")
        if is_float(var.type) and operator not in EXTREMES and not fast_math:
            raise Dependent(f"only fast_math lets it accumulate {var.name} in another order")
        found.append(Accumulation(var, operator))
    return found


def _searches(loop: Counted, outer: set[ir.Var], fast_math: bool) -> Iterator[Search]:
    mentions = count_uses(loop)
    for branch in walk(loop):
        if not isinstance(branch, ir.If) or branch.otherwise:
            continue
        stores: Any = [x for x in branch.then if not isinstance(x, ir.Let)]
        names = {x.var: x.value for x in branch.then if isinstance(x, ir.Let) and x.value}
        if not all(isinstance(x, ir.Assign) and isinstance(x.place, ir.Ref) for x in stores):
            continue
        values = {store.place.var: substitute(store.value, names) for store in stores}
        is_plain = all(
            isinstance(var.type, Scalar) and var.type.widens_to != FLOAT for var in values
        )
        if not is_plain or len(values) < len(stores) or not outer.issuperset(values):
            continue
        for relation, value, best in _comparisons(branch.test):
            is_alone = all(mentions[var] == 1 + (var is best) for var in values)
            if is_alone and best in values and is_same(value, values[best]):
                notes = tuple(var for var in values if var is not best)
                is_free = not notes and (fast_math or is_integer(best.type))
                yield Search(branch, best, relation, notes, is_free)


def _comparisons(test: ir.Expr) -> Iterator[tuple[str, ir.Expr, ir.Var]]:
    """The comparisons of a value with a variable that must all hold for `test` to."""
    if isinstance(test, ir.Op) and test.name in MIRRORED:
        left, right = test.args
        for relation, value, other in (
            (test.name, left, right),
            (MIRRORED[test.name], right, left),
        ):
            if isinstance(other, ir.Ref):
                yield relation, value, other.var
    for part, holds in conjuncts(test, True) or ():
        if holds:
            yield from _comparisons(part)


class InLanes:
    """`body` accumulates by lane, between the statements `before` and `after`."""

    def __init__(self, found: list[Reduction], index: ir.Var, body: ir.Body) -> None:
        self.before: list[ir.Stmt] = []
        self.after: list[ir.Stmt] = []
        self._index = index
        self._own: dict[ir.Var, ir.Var] = {}
        self._branches: dict[ir.If, ir.If] = {}
        for each in found:
            if isinstance(each, Search):
                self._search(each)
            else:
                self._accumulate(each)
        self.body = renamed(with_nodes(body, self._branches), self._own)

    def _by_lane(self, var: ir.Var, first: ir.Expr) -> ir.Ref:
        self._own[var] = own = replace(var)
        self.before.append(ir.Let(own, first))
        return ref(own)

    def _accumulate(self, found: Accumulation) -> None:
        var, name = found
        own = self._by_lane(var, ref(var) if name in EXTREMES else identity(name, var.type))
        self.after.append(ir.Assign(ref(var), op(name, ref(var), _across(name, own))))

    def _search(self, found: Search) -> None:
        """Of lanes that tie, the earliest pass wins; or the last, where the test lets ties in."""
        branch, best, relation, notes, is_any_tie_good = found
        wide = best.type.widens_to or best.type  # type: ignore[union-attr]
        key = cast(wide, self._by_lane(best, ref(best)))
        extreme = _across("min" if relation[0] == "<" else "max", key)
        if is_any_tie_good:
            self.after.append(ir.Assign(ref(best), cast(best.type, extreme)))
            return
        order = "max" if "=" in relation else "min"
        never = identity(order, LONG)
        when = bind(self.before, "pass", never)
        noted = ir.Assign(when, cast(LONG, ref(self._index)))
        self._branches[branch] = replace(branch, then=(*branch.then, noted))
        winner = bind(
            self.after, "winner", _across(order, select(op("=", key, extreme), when, never))
        )
        owns = [ref(self._own[best]), *(self._by_lane(var, ref(var)) for var in notes)]
        picks = [_of_lane(op("=", when, winner), own) for own in owns]
        stores = [ir.Assign(ref(var), x) for var, x in zip((best, *notes), picks, strict=True)]
        self.after.append(ir.If(op("/=", winner, never), tuple(stores)))


def _across(name: str, value: ir.Expr) -> ir.Expr:
    return ir.AcrossLanes(value.type, name, value)


def _of_lane(is_chosen: ir.Expr, value: ir.Expr) -> ir.Expr:
    """The value in the one lane that is chosen."""
    names = _BITS.get(value.type)
    bits = op(names[0], value) if names else cast(LONG if value.type.size > 4 else INT, value)  # type: ignore[union-attr]
    picked = _across("logior", select(is_chosen, bits, zero(bits.type)))
    return op(names[1], picked) if names else cast(value.type, picked)
