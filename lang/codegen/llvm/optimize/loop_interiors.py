"""A copy of a loop's body for the passes in which its indices fit and its edge tests pass.

A test of the position is given its usual outcome, a clamp or a wrap is taken to do nothing, and an
index is taken to be in bounds. Each such guess adds constraints on the passes that may run the
copy, so a wrong one costs speed alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.ranges import conjuncts
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variables import variables_assigned
from clcuda.lang.codegen.llvm.analysis.indices import wrapped_index
from clcuda.lang.codegen.llvm.analysis.pass_bounds import (
    Bounds,
    Constraint,
    Constraints,
    PassBounds,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, op, ref
from clcuda.lang.ir.inlined import Exit, Label, Repeat, Scope
from clcuda.lang.ir.types import BOOL, is_integer
from clcuda.lang.ir.walk import map_children, replace, variable_of, walk

_NEAR = 16

Guess = tuple[Constraints, bool]  # and whether any of them steps


class LoopInterior:
    """`labels` says where the copy's jumps out of the loop lead."""

    def __init__(self, usage: Usage, bounds: PassBounds, labels: dict[Label, Label]) -> None:
        self._usage = usage
        self._bounds = bounds
        self._labels = labels
        self._copies: dict[ir.Var, ir.Var] = {}
        self._tests: dict[ir.Var, dict[bool, Guess | None]] = {}
        self._is_conditional = False
        self._is_positional = False  # whether a condition may keep some passes from an access
        self.constraints: list[Constraint] = []
        self.has_edges = False  # whether some passes may break a constraint and yet not fail
        self.walks_array = False  # whether an array's length bounds the number of passes
        self.spares_gathers = False
        self.streams: dict[ir.Var, tuple[ir.Index, Affine]] = {}  # read in order from that index

    def body(self, body: ir.Body) -> ir.Body:
        out: list[Any] = []
        for node in body:
            out += self._statement(node)
            if out and isinstance(out[-1], Exit):
                break
        return tuple(out)

    def _statement(self, node: Any) -> tuple[Any, ...]:
        match node:
            case ir.If():
                return self._branch(node)
            case Exit(label):
                return (Exit(self._labels.get(label, label)),)
            case Scope() | Repeat():
                self._labels[node.label] = label = Label()
                if isinstance(node, Repeat):
                    self._forget(node.body)
                body = self.body(node.body)
                if isinstance(node, Scope) and label not in self._usage.of_body(body).exits:
                    return body
                self._forget(node.body)
                return (replace(node, label=label, body=body),)
            case ir.Assign(place, value) if var := variable_of(place):
                node = replace(node, place=self._renamed(place), value=self._expression(value))
                known = node.value if isinstance(place, ir.Ref) else None
                self._bounds.assign(self._copies.get(var, var), known)
                return (node,)
        node = map_children(node, self._expression)
        if isinstance(node, ir.Let):
            return (self._declared(node),)
        if isinstance(node, ir.Assert) and (guess := self._guess(node.test, True)):
            constraints, steps = guess
            if steps or not self._is_conditional:
                self._require(constraints, self._is_conditional)
                return ()
        return (node,)

    def _declared(self, node: ir.Let) -> ir.Let:
        # With variables of its own, the copy's values can be more uniform than the loop's.
        var = node.var
        if not self._usage.in_memory(var):
            var = self._copies[node.var] = replace(var)
        self._bounds.assign(var, node.value)
        if var.type == BOOL and node.value and node.var not in self._usage.assigned:
            self._tests[var] = {x: self._guess(node.value, x) for x in (False, True)}
        return replace(node, var=var)

    def _renamed(self, node: Any) -> Any:
        if isinstance(node, ir.Ref):
            return ref(self._copies[node.var], node.span) if node.var in self._copies else node
        return map_children(node, self._renamed)

    def _forget(self, body: ir.Body) -> None:
        for var in variables_assigned(body):
            self._bounds.assign(self._copies.get(var, var), None)

    @contextmanager
    def _under(self, test: ir.Expr, exits: bool = False) -> Iterator[None]:
        """With `exits`, the rest of the pass depends on `test` as well."""
        before = self._is_conditional, self._is_positional
        self._is_conditional = True
        self._is_positional |= any(
            isinstance(x, ir.Op) and x.name in OPPOSITE and all(map(self._bounds.of, x.args))
            for x in walk(test)
        )
        yield
        if not exits:
            self._is_conditional, self._is_positional = before

    def _require(self, constraints: Constraints, is_edge: bool) -> None:
        self.constraints += constraints
        self.has_edges |= is_edge and any(each.slope for each in constraints)

    def _branch(self, node: ir.If) -> ir.Body:
        test = self._expression(node.test)
        then, otherwise = (self._usage.of_body(arm) for arm in (node.then, node.otherwise))
        # Leaving early is the exception, and so is the lighter arm.
        usual = (not then.exits, then.weight) >= (not otherwise.exits, otherwise.weight)
        is_even = then.touches_memory and otherwise.touches_memory
        if (outcome := self._resolve(test, usual, is_even)) is not None:
            return self.body(node.then if outcome else node.otherwise)
        arms, saved = [], self._bounds.save()
        with self._under(test, bool(then.exits or otherwise.exits)):
            for arm in (node.then, node.otherwise):
                arms.append(self.body(arm))
                self._bounds.restore(saved)
        self._forget(node.then + node.otherwise)
        return (replace(node, test=test, then=arms[0], otherwise=arms[1]),)

    def _resolve(self, test: ir.Expr, usual: bool, is_even: bool) -> bool | None:
        """The outcome that `test` has in the copy, if it can be given one.

        Where both outcomes are as likely, as for `j < i`, neither is an edge.
        """
        positions = self._bounds.positions
        for outcome in (usual, not usual):
            constraints, steps = self._guess(test, outcome) or ((), False)
            if not steps or any(map(self._is_rare, constraints)):
                continue
            is_diagonal = any(
                each.slope * n < 0 and term in positions
                for each in constraints
                for term, n in each.form.terms.items()
            )
            if is_diagonal and (is_even or outcome != usual):
                return None
            self._require(constraints, is_edge=True)
            return outcome
        return None

    def _is_rare(self, constraint: Constraint) -> bool:
        """Whether it holds only within a constant of the start, or of the end, of an array."""
        bounds, (form, slope) = self._bounds, constraint
        rising = slope > 0 or any(n > 0 and t in bounds.positions for t, n in form.terms.items())
        if rising:
            return any(n < 0 and term in bounds.lengths for term, n in form.terms.items())
        is_near = form.constant < _NEAR and bool(slope or form.terms)
        return is_near and form.terms.keys() <= bounds.positions

    def _guess(self, test: ir.Expr, value: bool) -> Guess | None:
        """What makes sure that `test` is `value`."""
        if isinstance(test, ir.Ref) and test.var in self._tests:
            return self._tests[test.var][value]
        if isinstance(test, ir.Op) and test.name in OPPOSITE and is_integer(test.args[0].type):
            left, right = map(self._bounds.of, test.args)
            if left and right and (gap := left.plus(right, -1)).steps:
                found = self._comparison(gap, test.name if value else OPPOSITE[test.name])
                return None if found is None else (found, True)
        elif parts := conjuncts(test, value):
            guesses = [guess for part in parts if (guess := self._guess(*part))]
            if len(guesses) == len(parts):
                return sum((x for x, _ in guesses), ()), any(steps for _, steps in guesses)
        found = self._bounds.holds(test, value)
        return None if found is None else (found, False)

    def _comparison(self, gap: Bounds, relation: str) -> Constraints | None:
        above, below = gap.plus(-1).natural, gap.below(0)
        if relation == "/=":  # at one end, the other side is all that there is
            sides = [side for side in (above, below) if not self._is_rare(side[-1])]
            return sides[0] if len(sides) == 1 else None
        return {">": above, ">=": gap.natural, "<": below, "<=": gap.below(1)}.get(relation)

    def _expression(self, node: Any) -> Any:
        match node:
            case ir.Ref():
                return self._renamed(node)
            case ir.Select():
                return self._select(node)
        node = map_children(node, self._expression)
        match node:
            case ir.Op(kind, "min" | "max") if is_integer(kind):
                return self._clamp(node)
            case ir.Op(kind, "mod" | "rem") if is_integer(kind):
                return self._wrap(node)
            case ir.Check(_, index, length) if length:
                value, limit = self._bounds.of(index), self._bounds.of(length)
                if value and limit:
                    self._require(value.natural + value.below(limit), self._is_positional)
                    return index
            case ir.Index(_, _, indices):
                values = [self._bounds.of(index) for index in indices]
                if len(values) == 1 and (only := values[0]) and only.slope == 1:
                    self.streams[array_of(node)] = node, only.low
                self.walks_array = self.walks_array or any(x and x.slope for x in values)
        return node

    def _select(self, node: ir.Select) -> ir.Expr:
        test, arms = self._expression(node.test), (node.otherwise, node.then)
        if (index := wrapped_index(node)) and isinstance(test, ir.Op):
            value = self._bounds.of(test.args[0])
            if value and (value.steps or not self._bounds.hoisted(test)):
                first = self._bounds.whole(value).low if value.slope < 0 else value.low
                falls = min([first.constant, *first.terms.values()]) < 0
                self._require(value.natural, is_edge=falls)
                return self._expression(index)  # type: ignore[no-any-return]
        otherwise, then = (self._usage.of(arm) for arm in arms)
        usual = (then.touches_memory, then.weight) >= (otherwise.touches_memory, otherwise.weight)
        is_even = then.touches_memory == otherwise.touches_memory
        # A test of the position that is one part of a larger test is resolved with the whole.
        is_part = node.type == BOOL and not (then.touches_memory or otherwise.touches_memory)
        if not is_part and (outcome := self._resolve(test, usual, is_even)) is not None:
            self.spares_gathers = True
            return self._expression(arms[outcome])  # type: ignore[no-any-return]
        with self._under(test):
            otherwise_, then_ = map(self._expression, arms)
        return replace(node, test=test, then=then_, otherwise=otherwise_)

    def _clamp(self, node: ir.Op) -> ir.Expr:
        for value, limit in (node.args, node.args[::-1]):
            moving, fixed = self._bounds.of(value), self._bounds.of(limit)
            if moving and fixed and moving.steps and not fixed.steps:
                gap = moving.plus(fixed, -1)
                constraints = gap.below(1) if node.name == "min" else gap.natural
                if not self._is_rare(constraints[-1]):
                    self._require(constraints, is_edge=True)
                    self.spares_gathers = True
                    return value
        return node

    def _wrap(self, node: ir.Op) -> ir.Expr:
        """`(j + 1) % n`, or `(j - 1 + n) % n`, where `j` runs along an axis of `n` elements."""
        bounds, (dividend, divisor) = self._bounds, node.args
        value, length = bounds.of(dividend), bounds.of(divisor)
        if not (value and length and value.steps and length.low.terms) or length.steps:
            return node
        is_placed = value.low.terms.keys() & bounds.positions
        if not (is_placed or length.low.terms.keys() <= bounds.ends):
            return node
        if length.low.terms.keys() <= value.low.terms.keys():
            value, dividend = value.plus(length, -1), op("-", dividend, divisor)
        self._require(value.natural + value.below(length), is_edge=True)
        self.spares_gathers = True
        return dividend
