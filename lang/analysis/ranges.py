"""What tests and loops show about the range of an integer.

An `Interval` has numbers for ends, which suits one launch's sizes. `Facts` compare values whose
sizes are unknown, such as an index and its array's length. Both work on affine forms, and so trust
signed arithmetic not to overflow.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import copy
from math import inf
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import Affine, Linearizer, Unknown
from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.analysis.variables import count_writes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import BOOL, Scalar, is_integer
from clcuda.lang.ir.walk import map_children, replace

_PROOF_STEPS = 4  # how many facts one proof may combine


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
    """What is known at one point of `body`; to begin with, at its start."""

    def __init__(self, body: ir.Body) -> None:
        # The first three are shared by the facts of all points.
        self._writes = count_writes(body)
        self._initial: dict[ir.Var, Affine] = {}
        self._natural: set[Hashable] = set()  # the terms that are never negative
        self._counters: frozenset[ir.Var] = frozenset()  # of the loops around, so unchanging here
        self._known: tuple[Affine, ...] = ()  # forms that are not negative here

    def is_natural(self, value: ir.Expr) -> bool:
        """Whether `value` is sure not to be negative."""
        return self._proves(self.form(value))

    def is_less(self, left: ir.Expr, right: ir.Expr) -> bool:
        return self._proves(self.form(right) - self.form(left) - 1)

    def given(self, test: ir.Expr, holds: bool) -> Facts:
        """The facts where `test` has been found to be `holds`."""
        known = []
        for relation, left, right in comparisons(test, holds):
            gap = self.form(left) - self.form(right)
            if relation[0] in "<>":
                known.append(gap * (1 if relation[0] == ">" else -1) - ("=" not in relation))
            elif relation == "/=" and self._proves(gap):
                known.append(gap - 1)
        return self._with(known)

    def after(self, statement: ir.Stmt) -> Facts:
        match statement:
            case ir.Let(var, value) if value is not None and is_integer(var.type):
                self._initial[var] = self.form(value)
            case ir.If(test, then) if leaves(then):
                return self.given(test, False)
        return self

    def within(self, loop: ir.Loop | ir.Pfor | ir.Preduce) -> Facts:
        """The facts in a loop's body. A counter stays on one side of its first value."""
        if not isinstance(loop, ir.Loop):
            self._natural.update(loop.indices)
            axes = zip(loop.indices, loop.extents, strict=True)
            return self._with([self.form(extent) - Affine.of_term(i) - 1 for i, extent in axes])
        match loop.step:
            case (ir.Assign(ir.Ref(Scalar(kind="signed"), var), following),):
                if self._writes[var] == 1 and var in self._initial:
                    inside, counter = self._with([]), Affine.of_term(var)
                    inside._counters |= {var}
                    step = inside.form(following) - counter
                    signs = [sign for sign in (1, -1) if self._proves(step * sign)]
                    moved = [(counter - self._initial[var]) * sign for sign in signs]
                    return inside.given(loop.test, True)._with(moved)
        return self

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        assert isinstance(value.type, Scalar)
        term: Hashable = Unknown(value)
        is_natural = value.type.kind in ("unsigned", "bool")
        match value:
            case ir.Ref(_, var) if var in self._counters:
                term = var
            case ir.Ref(_, var) if var.space == "local" and not self._writes[var]:
                if var in self._initial:
                    return self._initial[var]
                term = var
            case _ if is_natural:
                pass
            case ir.Dimension(array=ir.Ref(var=var)):
                term, is_natural = (var, value.axis), True
            case ir.Coordinate():
                term, is_natural = (value.register, value.axis), True
            case ir.Select(_, test, then, otherwise):
                arms = (then, True), (otherwise, False)
                is_natural = all(self.given(test, holds).is_natural(arm) for arm, holds in arms)
            case ir.Op(name="abs" | "lane-id" | "popc" | "clz" | "ffs"):
                is_natural = True
            case ir.Op() if len(operands) == 2:
                is_natural = _gives_natural(value.name, *map(self._proves, operands))
        if is_natural:
            self._natural.add(term)
        return Affine.of_term(term)

    def _with(self, known: list[Affine]) -> Facts:
        facts = copy(self)
        facts._known += tuple(known)
        return facts

    def _proves(self, goal: Affine, steps: int = _PROOF_STEPS) -> bool:
        """Whether taking known forms from `goal` leaves only terms that are not negative."""
        doubtful = [term for term, n in goal.terms.items() if n < 0 or term not in self._natural]
        if not doubtful and goal.constant >= 0:
            return True
        for term in (doubtful[:1] or goal.terms) if steps else ():
            wanted = goal.terms[term]
            for known in self._known:
                given = known.terms.get(term, 0)
                cancels = given * wanted > 0 and wanted % given == 0
                if cancels and self._proves(goal - known * (wanted // given), steps - 1):
                    return True
        return False


def _gives_natural(name: str, left: bool, right: bool) -> bool:
    """Whether an operation's result is not negative, given which of its operands are not."""
    if name in ("max", "logand"):
        return left or right
    if name in ("mod", "rem", "shr"):
        return right if name == "mod" else left
    return left and right and name in ("*", "/", "%floor-divide", "min", "logior", "xor")


def rewrite_with_facts(body: ir.Body, change: Callable[[Any, Any, Facts], Any]) -> ir.Body:
    """`body`, with `change(old, new, facts)` in place of each node, children first.

    `new` is `old` with its children changed. The facts speak of the old code.
    """

    def statements(body: ir.Body, facts: Facts) -> ir.Body:
        result = []
        for statement in body:
            result.append(visit(statement, facts))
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
                parts = {
                    "test": visit(node.test, facts),
                    "body": statements(node.body, facts.within(node)),
                    "step": statements(node.step, facts),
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

    return statements(body, Facts(body))
