"""What tests and loops show about the range of an integer.

An `Interval` has numbers for ends, which suits one launch's sizes. `Facts` compare values whose
sizes are unknown, such as an index and its array's length. Both work on affine forms. Integers
wrap, so `Facts` take an operation for affine only where they can show that its result fits.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import copy
from math import inf
from typing import Any, NamedTuple

from clcuda.lang import limits
from clcuda.lang.analysis.affine import Affine, Linearizer, Unknown, applied
from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, ref, zero
from clcuda.lang.ir.constants import evaluate, integer
from clcuda.lang.ir.types import BOOL, Scalar, is_integer
from clcuda.lang.ir.walk import map_children, replace

_PROOF_STEPS = 4  # how many facts one proof may combine
_INTERVAL_STEPS = 2  # and one end of an interval, which is asked for more often
_OF_A_BLOCK = ("thread-idx", "block-dim")


def conjuncts(test: ir.Expr, holds: bool) -> list[tuple[ir.Expr, bool]] | None:
    """The parts of a `not`, an `and` or an `or`, with the outcomes that make `test` be `holds`.

    None for any other test, and where more than one set of outcomes would do.
    """
    match test:
        case ir.Op(name="not"):
            return [(test.args[0], not holds)]
        case ir.Op() if test.type == BOOL and test.name == ("logand" if holds else "logior"):
            return [(part, holds) for part in test.args]
        case ir.Select(_, first, then, otherwise):
            for taken, arm, other in ((True, then, otherwise), (False, otherwise, then)):
                if integer(other) == (not holds):
                    return [(first, taken), (arm, holds)]
    return None


def comparisons(
    test: ir.Expr, holds: bool, definitions: Mapping[ir.Var, ir.Expr] | None = None
) -> Iterator[tuple[str, ir.Expr, ir.Expr]]:
    """The comparisons of integers that are true where `test` is `holds`, as (relation, a, b)."""
    if isinstance(test, ir.Ref) and definitions and test.var in definitions:
        yield from comparisons(definitions[test.var], holds, definitions)
    elif isinstance(test, ir.Op) and test.name in OPPOSITE and is_integer(test.args[0].type):
        yield test.name if holds else OPPOSITE[test.name], test.args[0], test.args[1]
    elif isinstance(test, ir.Cast) and is_integer(test.value.type):
        yield "/=" if holds else "=", test.value, zero(test.value.type)
    else:
        for part, outcome in conjuncts(test, holds) or ():
            yield from comparisons(part, outcome, definitions)


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. An end may be infinite."""

    low: float = -inf
    high: float = inf

    @property
    def size(self) -> float:
        return self.high - self.low + 1

    def is_within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def __and__(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))


Intervals = Mapping[Any, Interval]  # of terms; one that is missing may be anything


def interval_of(form: Affine, intervals: Intervals) -> Interval:
    ends = [[n * end for end in intervals.get(term, Interval())] for term, n in form.terms.items()]
    return Interval(form.constant + sum(map(min, ends)), form.constant + sum(map(max, ends)))


def solve(form: Affine, relation: str) -> dict[Any, Interval]:
    """The interval in which a form's only term lies, where the form has `relation` to zero."""
    if len(form.terms) != 1:
        return {}
    ((term, coefficient),) = form.terms.items()
    found = Interval()
    for sign, relations in ((1, ("<", "<=", "=")), (-1, (">", ">=", "="))):
        if relation in relations:
            most, step = -sign * form.constant - (relation == relations[0]), sign * coefficient
            found &= Interval(high=most // step) if step > 0 else Interval(low=-(most // -step))
    return {term: found}


def determined_by(form: Affine, intervals: Intervals) -> set[Any]:
    """Terms whose values the form's value gives away, as a number does its digits.

    That holds if each coefficient is more than all the smaller ones can add up to.
    """
    sizes = {term: intervals.get(term, Interval()).size for term in form.terms}
    steps = {term: abs(n) for term, n in form.terms.items() if sizes[term] > 1}
    reach = 0.0
    for term in sorted(steps, key=steps.__getitem__):
        if steps[term] <= reach:
            return set()
        reach += steps[term] * (sizes[term] - 1)
    return set(steps)


class Facts(Linearizer):
    """What is known at one point of `body`; to begin with, at its start.

    `trusting` facts suppose that signed arithmetic never wraps and that no divisor is zero, so
    the safety of an access may not rest on them. `given` has intervals for parameters, for
    `(array, axis)` and for `(register, axis)`.
    """

    def __init__(
        self, body: ir.Body, trusting: bool = False, given: Intervals | None = None
    ) -> None:
        self._trusting = trusting
        # The next three are shared by the facts of all points.
        self._writes = count_writes(body)
        self._initial: dict[ir.Var, Affine] = {}
        self._intervals: dict[Hashable, Interval] = dict(given or {})  # of every term
        self._counters: frozenset[ir.Var] = frozenset()  # of the loops around, so unchanging here
        self._known: tuple[Affine, ...] = ()  # forms that are not negative here
        self._nonzero: frozenset[Affine] = frozenset()

    def is_natural(self, value: ir.Expr) -> bool:
        """Whether `value` is sure not to be negative."""
        return self._proves(self.form(value))

    def interval(self, value: ir.Expr) -> Interval:
        """Where an integer lies."""
        return self._interval(self.form(value)) & _limits(value)

    def cannot_wrap(self, value: ir.Op) -> bool:
        """Whether an integer operation's exact result is sure to fit its type."""
        operands = [self.form(arg) for arg in value.args]
        if (form := applied(value, operands)) is not None:
            return self.is_exact(value, form)
        return self._exact_interval(value, operands).is_within(_limits(value))

    def holds(self, test: ir.Expr, outcome: bool = True) -> bool:
        """Whether `test` is sure to have `outcome`."""
        if parts := conjuncts(test, outcome):
            return all(self.holds(*part) for part in parts)
        for relation, left, right in comparisons(test, outcome):
            gap = self.form(left) - self.form(right)
            if relation == "/=":
                return gap in self._nonzero or self._proves(gap - 1) or self._proves(gap * -1 - 1)
            return all(map(self._proves, naturals(gap, relation)))
        return integer(test) == outcome

    def given(self, test: ir.Expr, holds: bool) -> Facts:
        """The facts where `test` has been found to be `holds`."""
        facts = self._with([])
        for relation, left, right in comparisons(test, holds):
            gap = facts.form(left) - facts.form(right)
            if relation != "/=":
                facts._known += naturals(gap, relation)
            else:
                facts._nonzero |= {gap, gap * -1}
                facts._known += tuple([x - 1 for x in (gap, gap * -1) if facts._proves(x)])
        return facts

    def after(self, statement: ir.Stmt) -> Facts:
        match statement:
            case ir.Let(var, value) if value is not None and is_integer(var.type):
                self._initial[var] = self.form(value)
            case ir.If(test, then) if leaves(then):
                return self.given(test, False)
        return self

    def within(self, loop: ir.Loop | ir.Pfor | ir.Preduce) -> Facts:
        """The facts in a loop's body and step. A counter stays on one side of its first value."""
        if not isinstance(loop, ir.Loop):
            axes = [(self.form(ref(i)), x) for i, x in zip(loop.indices, loop.extents, strict=True)]
            for index in loop.indices:
                self._intervals[index] &= Interval(0)
            return self._with([self.form(extent) - index - 1 for index, extent in axes])
        match loop.step:
            case (ir.Assign(ir.Ref(Scalar(kind="signed"), var) as place, following),):
                if self._writes[var] == 1 and var in self._initial:
                    inside = self._with([])
                    inside._counters |= {var}
                    inside, counter = inside.given(loop.test, True), inside.form(place)
                    if _shrinks(following, var) and inside._proves(self._initial[var]):
                        return inside._with([counter, self._initial[var] - counter])
                    step = inside.form(following) - counter
                    signs = [sign for sign in (1, -1) if inside._proves(step * sign)]
                    gone = counter - self._initial[var]
                    inside = inside._with([gone * sign for sign in signs])
                    if (size := step.value or 0) > 1:  # it goes a whole number of steps
                        most = int(inside._interval(gone).high)
                        inside = inside._with([gone * -1 + (most - most % size)])
                    return inside
        return self

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        if self._trusting and super().is_exact(value, form):
            return True
        low, high = _limits(value)
        return self._proves(form - int(low)) and self._proves(form * -1 + int(high))

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        term: Hashable = Unknown(value)
        found = Interval()
        match value:
            case ir.Ref(_, var) if var in self._counters:
                term = var
            case ir.Ref(_, var) if var.space == "local" and not self._writes[var]:
                if var in self._initial:
                    return self._initial[var]
                term = var
            case ir.Dimension(array=ir.Ref(var=var)):
                term, found = (var, value.axis), Interval(0, limits.EXTENT)
            case ir.Coordinate(_, register, axis):
                most = (limits.BLOCK if register in _OF_A_BLOCK else limits.GRID)[axis]
                is_size = register.endswith("dim")
                term, found = (register, axis), Interval(is_size, most - 1 + is_size)
            case ir.Select(_, test, then, otherwise):
                found = self.given(test, True).interval(then)
                found |= self.given(test, False).interval(otherwise)
            case ir.Op(name="lane-id"):
                found = Interval(0, limits.WARP - 1)
            case ir.Op(name="popc" | "clz" | "ffs"):
                found = Interval(0, 64)
            case ir.Op() if operands:
                found = self._exact_interval(value, operands)
            case ir.Cast() if value.value.type == BOOL:
                found = Interval(0, 1)
        whole = _limits(value)
        is_trusted = self._trusting and isinstance(value, ir.Op) and value.name in ("*", "abs")
        if not (found.is_within(whole) or (is_trusted and whole.low < 0)):
            found = whole
        found = self._intervals.setdefault(term, found & whole)
        return Affine({}, int(found.low)) if found.size == 1 else Affine.of_term(term)

    def _exact_interval(self, value: ir.Op, operands: list[Affine]) -> Interval:
        """Where an operation's result would lie if it did not wrap."""
        found = [self._interval(x) & _limits(y) for x, y in zip(operands, value.args, strict=True)]
        assert isinstance(value.type, Scalar)
        if (
            value.name in ("shl", "shr")
            and not 0 <= found[1].low <= found[1].high < value.type.bits
        ):
            return found[0] | Interval(0, 0) if value.name == "shr" else Interval()
        if self._trusting and value.name in ("mod", "rem") and found[1].low == 0:
            found[1] &= Interval(1)
        return result_interval(value.name, found[0], found[-1])

    def _with(self, known: list[Affine]) -> Facts:
        facts = copy(self)
        facts._known += tuple(known)
        return facts

    def _interval(self, form: Affine) -> Interval:
        low, negated = (self._least(x, _INTERVAL_STEPS, inf) for x in (form, form * -1))
        return Interval(low, -negated)

    def _proves(self, goal: Affine) -> bool:
        return self._least(goal, _PROOF_STEPS, 0) >= 0

    def _least(self, form: Affine, steps: int, enough: float) -> float:
        """A lower bound, improved by taking known forms from `form` until it is `enough`."""
        lows = {t: min(n * end for end in self._intervals[t]) for t, n in form.terms.items()}
        best = form.constant + sum(lows.values())
        for term in sorted(lows, key=lows.__getitem__) if steps and best < enough else ():
            wanted = form.terms[term]
            usable = [x for x in self._known if x.terms.get(term, 0) * wanted > 0]
            for known in [x for x in usable if wanted % x.terms[term] == 0]:
                rest = form - known * (wanted // known.terms[term])
                best = max(best, self._least(rest, steps - 1, enough))
                if best >= enough:
                    return best
            if usable and lows[term] < 0:  # the worst term has to go, so the order is no matter
                break
        return best


def _shrinks(value: ir.Expr, var: ir.Var) -> bool:
    """Whether `value` lies between 0 and `var`, where that is not negative."""
    match value:
        case ir.Op(_, "shr" | "/" | "%floor-divide", (ir.Ref(_, source), ir.Const(_, amount))):
            return source is var and amount > 0
    return False


def _limits(value: ir.Expr) -> Interval:
    assert isinstance(value.type, Scalar)
    return Interval(0, 1) if value.type == BOOL else Interval(*value.type.limits)


def naturals(gap: Affine, relation: str) -> tuple[Affine, ...]:
    """Forms that are not negative just where `gap` has `relation` to zero."""
    if relation == "=":
        return gap, gap * -1
    return (gap * (1 if relation[0] == ">" else -1) - ("=" not in relation),)


def result_interval(name: str, a: Interval, b: Interval) -> Interval:
    """The exact results of an operation on finite intervals, of which `b` is the last operand."""
    if a.size < 1 or b.size < 1:  # the facts contradict one another, so this is never reached
        return Interval(0, 0)
    if name in ("%floor-divide", "/") and b.low <= 0:
        most = max(-a.low, a.high)
        return Interval(0 if min(a.low, b.low) >= 0 else -most, most)
    if name in ("+", "-", "*", "min", "max", "shl", "shr", "%floor-divide", "/"):
        corners: list[Any] = [evaluate(name, (int(x), int(y))) for x in a for y in b]
        return Interval(min(corners), max(corners))
    tops = [x.high for x in (a, b) if x.low >= 0]
    match name:
        case "abs":
            return Interval(0, max(-a.low, a.high))
        case "lognot":
            return Interval(~int(a.high), ~int(a.low))
        case "mod" | "rem":  # by zero, they give the dividend
            if b.low > 0:
                return Interval(0 if name == "mod" or a.low >= 0 else 1 - b.high, b.high - 1)
            return a | b | Interval(0, 0)
        case "logand" if tops:
            return Interval(0, min(tops))
        case "logand" | "logior" | "xor":
            top = 1 << max(int(end if end >= 0 else -end - 1).bit_length() for end in (*a, *b))
            return Interval(0 if len(tops) == 2 else -top, top - 1)
    return Interval()


def rewrite_with_facts(
    body: ir.Body,
    change: Callable[[Any, Any, Facts], Any],
    trusting: bool = False,
    given: Intervals | None = None,
) -> ir.Body:
    """`body`, with `change(old, new, facts)` in place of each node, children first.

    `new` is `old` with its children changed. The facts speak of the old code.
    """

    def statements(body: ir.Body, facts: Facts) -> ir.Body:
        result: list[ir.Stmt] = []
        for statement in body:
            changed = visit(statement, facts)
            result += changed if isinstance(changed, tuple) else [changed]
            facts = facts.after(statement)
        return tuple(result)

    def visit(node: Any, facts: Facts) -> Any:
        parts: dict[str, Any]
        match node:
            case ir.If() | ir.Select():
                arm: Any = statements if isinstance(node, ir.If) else visit
                parts = {
                    "test": visit(node.test, facts),
                    "then": arm(node.then, facts.given(node.test, True)),
                    "otherwise": arm(node.otherwise, facts.given(node.test, False)),
                }
            case ir.Loop():
                inside = facts.within(node)
                parts = {
                    "test": visit(node.test, facts),
                    "body": statements(node.body, inside),
                    "step": statements(node.step, inside),
                }
            case ir.Pfor() | ir.Preduce():
                inside = facts.within(node)
                parts = {
                    "extents": tuple([visit(extent, facts) for extent in node.extents]),
                    "body": statements(node.body, inside),
                }
                if isinstance(node, ir.Preduce):
                    parts["value"] = visit(node.value, inside)
                    parts["initial"] = node.initial and visit(node.initial, facts)
            case _:
                return change(node, map_children(node, lambda child: visit(child, facts)), facts)
        return change(node, replace(node, **parts), facts)

    return statements(body, Facts(body, trusting, given))
