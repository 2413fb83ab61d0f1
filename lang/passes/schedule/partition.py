"""Separates the control flow that the host must follow from the statements that a device runs.

Afterwards the host can evaluate every test of that control flow, every extent and every result.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.effects import has_parallel_loop
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import (
    contains,
    variables_assigned,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, bind, negation, ref, rewrite, substituted
from clcuda.lang.ir.types import VOID, Array, Pointer
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.schedule.host import can_evaluate


class Partition:
    """`body` is the new body. Its `control` statements are the host's; the others are *leaves*."""

    def __init__(self, function: ir.Function) -> None:
        self.control: set[ir.Stmt] = set()
        self.wanted: set[ir.Var] = set()  # what the host reads
        self.exits: set[ir.Var] = set()  # what a leaf stores as it returns
        self.scratch: list[ir.Var] = []  # the arrays that the host allocates
        self._function = function
        body = function.body
        tail = len(body)
        while tail and not contains(body[tail - 1], (ir.Pfor, ir.Preduce, ir.Allocate)):
            tail -= 1
        # What follows the last parallel loop is one launch, whatever its control flow.
        rest = body[tail:]
        nested = [statement for statement in rest if not isinstance(statement, ir.Return)]
        if tail and not contains(nested, ir.Return) and not _changed_pointers(rest):
            self.body = self._body(body)
        else:
            last = self._returning(_with_own_pointers(rest), is_last=True)
            self.body = (*self._body(body[:tail]), *last)

    def _body(self, body: ir.Body) -> ir.Body:
        out: list[ir.Stmt] = []
        for statement in body:
            self._statement(statement, out)
        return tuple(out)

    def _statement(self, statement: ir.Stmt, out: list[ir.Stmt]) -> None:
        match statement:
            case ir.Pfor() | ir.Preduce():
                extents = tuple(self._for_host(extent, out) for extent in statement.extents)
                statement = replace(statement, extents=extents)
                if isinstance(statement, ir.Preduce) and (initial := statement.initial):
                    statement = replace(statement, initial=bind(out, "initial", initial))
            case ir.If() if has_parallel_loop(statement) or _concerns_host(statement):
                test = self._for_host(statement.test, out)
                arms = self._body(statement.then), self._body(statement.otherwise)
                statement = ir.If(test, *arms, statement.span)
            case ir.Loop() if has_parallel_loop(statement) or _renamed_arrays((statement,)):
                leave = ir.If(negation(statement.test), (ir.Break(),))
                body, step = self._body((leave, *statement.body)), self._body(statement.step)
                statement = ir.Loop(TRUE, body, step, statement.span)
            case ir.Loop() if contains(statement, ir.Return):
                out += self._returning((statement,), is_last=False)
                return
            case ir.Return(value=value) if value is not None:
                statement = replace(statement, value=self._for_host(value, out))
            case ir.Return() | ir.Break() | ir.Continue():
                pass
            case ir.Let(var, ir.Allocate() as made):
                extents = tuple(self._for_host(extent, out) for extent in made.extents)
                statement = replace(statement, value=replace(made, extents=extents))
                self.scratch.append(var)
            case ir.Let(value=value) if value and isinstance(value.type, Pointer | Array):
                out.append(replace(statement, value=self._pinned(value, out)))
                return
            case _:
                out.append(statement)
                return
        self.control.add(statement)
        out.append(statement)

    def _for_host(self, value: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
        if not (can_evaluate(value) or isinstance(value, ir.Ref)):
            value = bind(out, "value", value)
        self.wanted.update(variables_used(value))
        return value

    def _pinned(self, value: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
        """A pointer made only of variables that keep their values, so that it can be remade."""
        match value:
            case ir.Select():
                return replace(value, test=self._for_host(value.test, out))
            case ir.Address():
                return replace(value, place=self._pinned(value.place, out))
            case ir.Field():
                return replace(value, value=self._pinned(value.value, out))
            case ir.Index(base=base):
                if isinstance(base.type, Pointer):
                    base = bind(out, "base", self._pinned(base, out))
                indices = tuple(bind(out, "index", index) for index in value.indices)
                return replace(value, base=base, indices=indices)
        return value

    def _returning(self, body: ir.Body, is_last: bool) -> ir.Body:
        """One leaf that stores the result where `body` returns, then the host's own return."""
        returned = ir.Var("returned", FALSE.type)
        result = ir.Var("result", self._function.result)
        stored = [*([] if is_last else [returned]), *([] if result.type == VOID else [result])]
        self.exits.update(stored)
        self.wanted.update(stored)

        def store(node: ir.Node) -> Any:
            if not isinstance(node, ir.Return):
                return node
            value = [ir.Assign(ref(result), node.value, node.span)] if node.value else []
            flag = [] if is_last else [ir.Assign(ref(returned), TRUE)]
            return *value, *flag, ir.Return(None, node.span)

        leaf = ir.If(TRUE, rewrite(body, store))
        finish: ir.Stmt = ir.Return(ref(result) if result in stored else None)
        self.control.add(finish)
        if not is_last:
            finish = ir.If(ref(returned), (finish,))
            self.control.add(finish)
        return *(ir.Let(var, None) for var in stored), leaf, finish


def _renamed_arrays(body: ir.Body) -> set[ir.Var]:
    """The outer pointers that `body` sets to whole arrays, which only the host can remember."""
    return {
        node.place.var
        for node in walk(body)
        if isinstance(node, ir.Assign) and isinstance(node.place, ir.Ref)
        if isinstance(node.place.type, Pointer) and can_evaluate(node.value)
    } - variables_declared(body)


def _changed_pointers(body: ir.Body) -> list[ir.Var]:
    outer = variables_assigned(body) - variables_declared(body)
    return [var for var in variables_used(body) if var in outer and isinstance(var.type, Pointer)]


def _with_own_pointers(body: ir.Body) -> ir.Body:
    """`body`, changing copies of the outer pointers that it changed."""
    start: list[ir.Stmt] = []
    copies = {var: bind(start, var.name, ref(var, var.span)) for var in _changed_pointers(body)}
    return *start, *substituted(body, copies)


def _concerns_host(branch: ir.If) -> bool:
    """Whether a branch with no parallel loop jumps out, or chooses an array for later loops."""
    return jumps_out((branch,)) or contains(branch, ir.Return) or bool(_renamed_arrays((branch,)))
