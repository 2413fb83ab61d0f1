"""The polynomial that each integer of a nest equals, as its statements are read in order.

Sums and products wrap, so a form equals its expression only modulo the type's range. `exact` gives
one that equals it outright, as a comparison, a division or a wider type needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from clcuda.lang.analysis.affine import Affine, applied, multiplied
from clcuda.lang.analysis.inequalities import (
    Bound,
    Interior,
    Known,
    Prover,
    Quantity,
    Size,
    quantities,
    typical,
)
from clcuda.lang.analysis.ranges import comparisons, naturals
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import BOOL, LONG, Scalar, Type, is_integer
from clcuda.lang.ir.walk import children, variable_of, walk
from clcuda.lang.passes.fold import fold

_MOST_TERMS = 24
_FAR = 1 << 62
_LONGEST_STEP = 4


@dataclass
class Point:
    """What holds at one statement. `names` has the quantities that a variable in scope equals."""

    forms: dict[ir.Var, Affine] = field(default_factory=dict)
    names: dict[Quantity, ir.Var] = field(default_factory=dict)
    known: Known = ()
    loops: tuple[Quantity, ...] = ()

    def copy(self) -> Point:
        return Point(dict(self.forms), dict(self.names), self.known, self.loops)

    def expression(self, form: Affine) -> ir.Expr | None:
        """`form` as a long, if it can be computed here."""
        total: ir.Expr = long(LONG.wrap(form.constant))
        for monomial, n in form.terms.items():
            factors = [self._spelt(x) for x in sorted(monomial, key=lambda x: abs(x.serial))]
            if None in factors:
                return None
            total = op("+", total, reduce(partial(op, "*"), factors, long(LONG.wrap(n))))  # type: ignore[arg-type]
        return total

    def _spelt(self, quantity: Quantity) -> ir.Expr | None:
        if size := quantity.size:
            var = ref(size.var)
            return cast(LONG, var) if size.axis is None else ir.Dimension(LONG, var, size.axis)
        if quantity in self.names:
            return cast(LONG, ref(self.names[quantity]))
        if quantity.recipe:
            left, right = map(self.expression, quantity.recipe[1:])
            return left and right and op(quantity.recipe[0], left, right)
        return None


class Integers:
    def __init__(self, prover: Prover) -> None:
        self.here = Point()
        self.make_interior: Callable[[Quantity], Interior] | None = None  # for the next loop
        self.interior: Interior | None = None
        self._prover = prover
        self._forms: dict[ir.Node, Affine] = {}
        self._made: dict[Hashable, Affine] = {}

    def at(self, point: Point) -> Integers:
        other = copy(self)
        other.here, other.interior, other._made = point.copy(), None, dict(self._made)
        return other

    def proves(
        self, goals: Iterable[Affine], always: bool = False, is_likely: bool = False
    ) -> bool:
        """A goal that `is_likely`, as an index's bound is, may be assumed on less evidence."""
        interior = self.interior and self.interior._replace(is_likely=is_likely)
        return self._prover.proves(goals, self.here.known, interior, always)

    # Forms

    def having(self, node: Any, form: Affine) -> Any:
        self._forms[node] = form
        return node

    def form(self, node: ir.Expr) -> Affine:
        if (number := integer(node)) is not None:
            return Affine({}, number)
        if node not in self._forms:
            self._forms[node] = self._unknown(node.type).form
        return self._forms[node]

    def exact(self, node: ir.Expr) -> Affine:
        form = self.form(node)
        if (fitted := self._fitted(form, node.type, self.here.known)) is not form:
            self._forms[node] = fitted
        return fitted

    def _fitted(self, form: Affine, type_: Any, known: Known) -> Affine:
        low, high = type_.limits
        if self._prover.proves([form - low, form * -1 + high], known):
            return form
        return self._function_of(type_, "wrap", form)

    def _unknown(self, type_: Any, operands: Sequence[Affine] | None = None) -> Quantity:
        """Any value of a type. Without `operands` to follow from, it may change at any time."""
        made = Quantity(0, operands or ())
        made.basis |= {None}
        if operands is None:
            made.loops = frozenset(self.here.loops)
        low, high = (0, 1) if type_ == BOOL else type_.limits
        made.at_least(Affine({}, low))
        made.at_most(Affine({}, high))
        return made

    def _function_of(self, type_: Type, label: Hashable, *operands: Affine) -> Affine:
        if (key := (type_, label, operands)) not in self._made:
            self._made[key] = self._unknown(type_, operands).form
        return self._made[key]

    def loaded(self, type_: Type, array: ir.Node, indices: Sequence[Affine]) -> Affine:
        """An element of an array that the launch does not write."""
        return self._function_of(type_, array, *indices)

    def one_of(self, type_: Type, cases: list[tuple[Affine, Known]]) -> Affine:
        made = self._unknown(type_)
        made.cases, made.bounds = cases, []
        return made.form

    def from_end(self, node: ir.Select, cases: list[tuple[Affine, Known]]) -> Affine:
        """A choice that follows from the index which it tests, and so is made only once."""
        if not (isinstance(node.test, ir.Op) and node.test.name == "<"):
            return self.one_of(node.type, cases)
        operands = (*map(self.exact, node.test.args), *(value for value, _ in cases))
        form = self._function_of(node.type, "from the end", *operands)
        (made,) = quantities(form)
        made.cases, made.bounds = cases, []
        return form

    # Variables and control

    def read(self, node: ir.Ref, is_volatile: bool) -> ir.Ref:
        var = node.var
        if not is_integer(var.type) or is_volatile:
            return node
        if var in self.here.forms:
            form = self.here.forms[var]
        elif Size(var) in self._prover.values:
            form = self._prover.size(Size(var))
        else:  # from outside the launch
            form = self._function_of(var.type, var)
            self.here.names[next(iter(quantities(form)))] = var
        self.having(node, form)
        return node

    def assign(self, var: ir.Var, value: ir.Expr | None, is_final: bool = False) -> None:
        if is_integer(var.type):
            form = self.here.forms[var] = self.form(value) if value else Affine({})
            found = [*quantities(form)]
            is_one = len(found) == 1 and form == found[0].form
            if is_final and is_one and value and self.exact(value) is form:
                self.here.names[found[0]] = var

    def name(self, var: ir.Var, quantity: Quantity) -> None:
        self.here.forms[var], self.here.names[quantity] = quantity.form, var

    def _forget(self, loop: ir.Node) -> None:
        """Of a variable that a loop changes, all that is known is which way it can have gone."""
        forms, steps = self.here.forms, defaultdict[Any, list[int]](list)
        for node in walk(loop):
            if isinstance(node, ir.Assign) and (var := variable_of(node.place)) in forms:
                steps[var].append(_step(node))
        for var, found in steps.items():
            start, made = forms[var], self._unknown(var.type)
            if (min(found) > 0 or max(found) < 0) and var.type == LONG:
                # From there, no run is long enough for such steps to wrap.
                sign = 1 if found[0] > 0 else -1
                room = [start * -sign + _FAR, start * sign + 2 * _FAR]
                if self._prover.proves(room, self.here.known):
                    (made.at_least if sign > 0 else made.at_most)(start)
            forms[var] = made.form

    def enter(self, loop: ir.Node, passes: float) -> Quantity:
        """Starts a loop, and gives its counter."""
        counter = Quantity(max(passes - 1, 0) / 2)
        counter.loops = frozenset([counter])
        self.here.loops += (counter,)
        starts = dict(self.here.forms)
        self._forget(loop)
        # A variable that every pass steps once follows from the pass alone.
        for node in children(loop):
            if isinstance(node, ir.Assign) and _step(node):
                var = variable_of(node.place)
                if var in starts and count_writes(loop)[var] == 1:
                    (made,) = quantities(self.here.forms[var])
                    made.loops = Quantity(0, [starts[var], counter.form]).loops
        if self.make_interior:
            self.interior, self.make_interior = self.make_interior(counter), None
        return counter

    def leave(self, entry: Point, loop: ir.Node) -> None:
        self.here = entry.copy()
        self._forget(loop)

    def assume(self, test: ir.Expr, holds: bool) -> None:
        for relation, left, right in comparisons(test, holds):
            gap = self.exact(left) - self.exact(right)
            if relation != "/=":
                self.here.known += naturals(gap, relation)
            for side in (gap, gap * -1) if relation == "/=" else ():
                if self._prover.proves([side], self.here.known, always=True):
                    self.here.known += (side - 1,)

    def join(self, before: Point, ends: list[Point], assigned: Iterable[ir.Var]) -> None:
        """Goes on after a branch, whose arms that do not jump away reach `ends`."""
        self.here = before.copy()
        if len(ends) == 1:
            self.here.known = ends[0].known
        for var in before.forms.keys() & assigned if ends else ():
            forms = [self._fitted(end.forms[var], var.type, end.known) for end in ends]
            cases = [
                (x, end.known[len(before.known) :]) for x, end in zip(forms, ends, strict=True)
            ]
            self.here.forms[var] = forms[0] if len(ends) == 1 else self.one_of(var.type, cases)

    # Operations

    def simplified(self, node: Any, for_these_sizes: bool) -> Any:
        """`node`, whose operands have their forms, or what it is sure to equal."""
        if isinstance(node, ir.Cast) and is_integer(node.type) and is_integer(node.value.type):
            widens = node.type.size > node.value.type.size  # type: ignore[union-attr]
            return self.having(node, self.exact(node.value) if widens else self.form(node.value))
        if not isinstance(node, ir.Op) or not node.args:
            return node
        if node.type == BOOL and node.args[0].type == BOOL:
            return fold(node)
        if not all(is_integer(arg.type) for arg in node.args):
            return node
        if node.name in OPPOSITE:
            return self._compared(node, not for_these_sizes)
        if (form := self._polynomial(node)) is not None:
            return self.having(node, form)
        return self._bounded(node) if len(node.args) == 2 else node

    def _compared(self, node: ir.Op, always: bool) -> ir.Expr:
        if not cannot_fail(node):
            return node
        gap = self.exact(node.args[0]) - self.exact(node.args[1])
        for outcome, relation in ((True, node.name), (False, OPPOSITE[node.name])):
            for each in "<>" if relation == "/=" else [relation]:
                if self.proves(naturals(gap, each), always, is_likely=not always):
                    return ir.Const(BOOL, outcome, node.span)
        return node

    def _polynomial(self, node: ir.Op) -> Affine | None:
        if node.name not in ("+", "-", "*", "%negate", "shl"):
            return None
        operands = [self.form(arg) for arg in node.args]
        if node.name == "*":
            left, right = operands
            is_small = (len(left.terms) + 1) * (len(right.terms) + 1) <= _MOST_TERMS
            is_low = sum(max(map(len, x.terms), default=0) for x in (left, right)) <= 4
            return multiplied(left, right) if is_small and is_low else None
        return None if node.name == "shl" and not _is_shift(node) else applied(node, operands)

    def _bounded(self, node: ir.Op) -> ir.Expr:
        name, type_ = node.name, node.type
        if name not in ("min", "max", "%floor-divide", "/", "shr", "mod", "rem", "logand"):
            return node
        assert isinstance(type_, Scalar)
        left, right = map(self.exact, node.args)
        if name in ("min", "max"):
            return self._extreme(node, left, right)
        if name == "logand":
            name, right = "mask", right + 1
        elif name == "shr" and _is_shift(node):
            name, right = "%floor-divide", Affine({}, 1 << right.constant)
        elif name in ("/", "rem") and self.proves([left]):
            name = "mod" if name == "rem" else "%floor-divide"
        if name not in ("%floor-divide", "mod", "mask") or not self._prover.proves([right - 1]):
            return node
        may_be_idle = name == "mod" and self.interior and cannot_fail(node)
        if may_be_idle and self.proves([left, right - left - 1]):
            return node.args[0]
        if (key := (name, left, right)) not in self._made:
            is_quotient = name == "%floor-divide"
            divisor = max(typical(right), 1)
            made = Quantity(typical(left) // divisor if is_quotient else divisor / 2, [left, right])
            if is_quotient:
                rest = left - multiplied(right, made.form)
                made.bounds = [Bound(-1, right, rest), Bound(1, right, right - rest - 1)]
            else:
                made.at_least(Affine({}))
                made.at_most(right - 1)
            made.recipe = (name, left, right) if name != "mask" and type_.kind == "signed" else None
            self._made[key] = made.form
        found: ir.Expr = self.having(node, self._made[key])
        return found

    def _extreme(self, node: ir.Op, left: Affine, right: Affine) -> ir.Expr:
        sign = 1 if node.name == "max" else -1
        cases = [(x, ((x - y) * sign,)) for x, y in ((left, right), (right, left))]
        for arg, (_, wins) in zip(node.args, cases, strict=True) if cannot_fail(node) else ():
            if self.proves(wins, always=True):
                return arg
        if (key := (node.name, left, right)) not in self._made:
            usual = max(sign * typical(left), sign * typical(right)) * sign
            made = Quantity(usual, [left, right])
            made.cases = [*cases]
            made.recipe = (node.name, left, right) if node.type.kind == "signed" else None  # type: ignore[union-attr]
            for form in (right, left):
                (made.at_least if sign > 0 else made.at_most)(form)
            self._made[key] = made.form
        found: ir.Expr = self.having(node, self._made[key])
        return found


def _step(node: ir.Assign) -> int:
    """The small constant that an assignment adds to its variable, or else zero."""
    match node:
        case ir.Assign(ir.Ref(_, var), ir.Op(_, "+" | "-" as name, (ir.Ref(_, old), amount))):
            step = integer(amount) or 0
            if old is var and abs(step) <= _LONGEST_STEP:
                return step if name == "+" else -step
    return 0


def _is_shift(node: ir.Op) -> bool:
    assert isinstance(node.type, Scalar)
    return (count := integer(node.args[1])) is not None and 0 <= count < node.type.bits


def cannot_fail(value: ir.Expr) -> bool:
    return all(node.in_bounds for node in walk(value) if isinstance(node, ir.Index))
