"""Finds the loops that count, and brings them to one form: from zero, by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from clcuda.lang.analysis.affine import Linearizer
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import (
    contains,
    variables_addressed,
    variables_changed,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import MIRRORED, cast, op, ref, rewrite, substituted
from clcuda.lang.ir.constants import DIVISIONS
from clcuda.lang.ir.counts import gap
from clcuda.lang.ir.types import INT, LONG, Type
from clcuda.lang.ir.walk import replace, variable_of, walk
from clcuda.lang.passes.fold import folded
from clcuda.lang.source import Span

_LARGEST_INLINED = 40
_TOTAL = ("+", "-", "*", "%negate", "min", "max", "abs", "<", ">", "<=", ">=", "=", "/=", "not")


class Counted(ir.Node):
    """A serial loop over `index` from 0 below `count`, which nothing in the function changes."""

    index: ir.Var
    count: ir.Expr
    body: ir.Body
    span: Span
    unroll: int | None = None


class Gap(ir.Op):
    """How far a loop's counter has to go. If that is far below zero, the difference wraps."""

    type: Type
    name: str
    args: tuple[ir.Expr, ...]
    span: Span

    def clamped(self) -> ir.Expr:
        end, start = self.args
        return gap(start, end)


def without_gaps(body: ir.Body) -> ir.Body:
    """With plain operations. A gap beside a constant is not clamped, to keep proofs of bounds."""

    def plain(node: Any) -> Any:
        if not isinstance(node, Gap):
            return node
        has_constant = any(isinstance(arg, ir.Const) for arg in node.args)
        return ir.Op(**vars(node)) if has_constant else node.clamped()

    return rewrite(body, plain)


class Counting:
    """Also puts integer formulas in place of their names, which makes more nests perfect."""

    def __init__(
        self, function: ir.Function, is_invariant: Callable[[ir.Expr, ir.Body], bool]
    ) -> None:
        self._changing = variables_changed(function)
        self._is_invariant = is_invariant  # whether an expression keeps its value while a body runs
        self.left: list[tuple[Span, str]] = []  # each other loop, and why

    def body(self, body: ir.Body) -> ir.Body:
        done: list[Any] = []
        pending = list(_with_private_scalars(body))
        while pending:
            node, *pending = pending
            if isinstance(node, ir.Let) and node.value is not None:
                if pending and isinstance(loop := pending[0], ir.Loop):
                    counted = self._counted(node, loop, pending[1:])
                    if counted is not None:
                        done += counted
                        del pending[0]
                        continue
                if node.var not in self._changing and self._is_formula(node.value):
                    pending = list(substituted(pending, {node.var: node.value}))
                    continue
            if isinstance(node, ir.If):
                node = replace(node, then=self.body(node.then), otherwise=self.body(node.otherwise))
            elif isinstance(node, ir.Loop):
                leaves = jumps_out(node.body, ir.Break) or contains(node.body, ir.Return)
                why = (
                    "it may end early" if leaves else "its passes are not counted before it starts"
                )
                self.left.append((node.span, f"stays serial: {why}"))
                node = replace(node, body=self.body(node.body))
            done.append(node)
        return tuple(done)

    def _is_formula(self, value: ir.Expr) -> bool:
        """Whether `value` is an integer that may be computed anywhere its variables are seen."""
        nodes = list(walk(value))
        fits = value.type in (INT, LONG) and len(nodes) <= _LARGEST_INLINED
        return fits and all(map(self._is_total, nodes))

    def _is_total(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Ref):
            return node.var.space == "local" and node.var not in self._changing
        if isinstance(node, ir.Op) and node.name in DIVISIONS:
            return isinstance(node.args[1], ir.Const) and node.args[1].value > 0
        if isinstance(node, ir.Op):
            return node.name in _TOTAL
        return isinstance(node, ir.Const | ir.Cast | ir.Dimension | ir.Select)

    def _counted(self, first: ir.Let, loop: ir.Loop, after: list[ir.Stmt]) -> list[Any] | None:
        var, start, span = first.var, first.value, loop.span
        step, limit = _step(var, loop), _limit(var, loop.test)
        if not (start and step and limit) or var.type not in (INT, LONG):
            return None
        comparison, bound = limit
        if (
            (comparison[0] == "<") != (step > 0)
            or var in variables_changed(loop.body)
            or var in variables_used([bound, *after])
            or jumps_out(loop.body, ir.Break)
            or contains(loop.body, ir.Return)
            or not self._is_invariant(bound, loop.body)
        ):
            return None
        before: list[Any] = []
        start = self._named(start, before)
        index = ir.Var(var.name, bound.type, "local", var.span)
        position: ir.Expr = ref(index) if step == 1 else op("*", ref(index), step)
        origin = cast(bound.type, start)
        end = op("+", bound, 1 if step > 0 else -1) if "=" in comparison else bound
        count: ir.Expr = Gap(bound.type, "-", (end, origin) if step > 0 else (origin, end), span)
        if not (isinstance(start, ir.Const) and start.value == 0):
            position = op("+", origin, position)
        elif step > 0:
            count = end
        if abs(step) > 1:
            count = op("%floor-divide", op("+", count, abs(step) - 1), abs(step))
        known = folded(count)
        count = known if isinstance(known, ir.Const) else self._named(count, before)
        body = self.body(substituted(loop.body, {var: cast(var.type, position)}))
        return [*before, Counted(index, count, body, span, loop.unroll)]

    def _named(self, value: ir.Expr, before: list[Any]) -> ir.Expr:
        if self._is_formula(value):
            return value
        before.append(ir.Let(var := ir.Var("bound", value.type), value, value.span))
        return ref(var)


def _step(var: ir.Var, loop: ir.Loop) -> int | None:
    """The constant that the loop's step adds to `var`."""
    match loop.step:
        case (ir.Assign(ir.Ref(var=target), value),) if target is var:
            form = Linearizer().form(value)
            if [(variable_of(term.value), n) for term, n in form.terms.items()] == [(var, 1)]:
                return form.constant
    return None


def _limit(var: ir.Var, test: ir.Expr) -> tuple[str, ir.Expr] | None:
    """`test` as a comparison of `var` with a bound."""
    if not (isinstance(test, ir.Op) and test.name in MIRRORED):
        return None
    left, right = test.args
    for name, mine, bound in ((test.name, left, right), (MIRRORED[test.name], right, left)):
        if isinstance(mine, ir.Cast) and mine.type == LONG:
            mine = mine.value
        if isinstance(mine, ir.Ref) and mine.var is var:
            return name, bound
    return None


def _with_private_scalars(body: ir.Body) -> Iterator[ir.Stmt]:
    """Moves the declaration of a variable into the one loop that uses it, if each pass sets it."""
    statements = list(body)
    for position, node in enumerate(statements):
        if isinstance(node, ir.Let) and (node.value is None or isinstance(node.value, ir.Const)):
            moved = _sunk(node.var, tuple(statements[position + 1 :]), False)
            if moved is not None:
                statements[position + 1 :] = moved
                continue
        yield node


def _sunk(var: ir.Var, body: ir.Body, in_loop: bool) -> ir.Body | None:
    users = [n for n, statement in enumerate(body) if var in variables_used(statement)]
    if not users:
        return None
    changed: ir.Stmt
    match first := body[users[0]]:
        case ir.Assign(place=ir.Ref() as place) if in_loop and place.var is var:
            if var in variables_used(first.value) or var in variables_addressed(body):
                return None
            changed = ir.Let(var, first.value, first.span)
        case ir.Loop() if len(users) == 1 and var not in variables_used([first.test, *first.step]):
            if (inner := _sunk(var, first.body, True)) is None:
                return None
            changed = replace(first, body=inner)
        case _:
            return None
    return *body[: users[0]], changed, *body[users[0] + 1 :]
