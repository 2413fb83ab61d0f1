"""Tests an inner loop's first and last index once, where sizes alone prove nothing of them.

That is so for the rows of a sparse matrix, whose ends are loaded. The loop gets a copy without
those guards. If the test fails, the loop runs as written, and so fails where it would have.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from clcuda.lang.analysis.affine import is_lossless
from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.variables import (
    variables_addressed,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, cast, op, ref, rewrite, substitute
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import INT, LONG, ULONG, is_integer
from clcuda.lang.ir.walk import is_same, renamed, replace, walk
from clcuda.lang.passes.guards.extents import Guard

_MOST_NODES = 300  # in a longer pass, the guards count for little
_FEWEST_PASSES = 8


def with_hoisted_guards(function: ir.Function, safe: Container[int]) -> ir.Body:
    addressed = variables_addressed(function)

    def change(node: Any) -> Any:
        match node:
            case ir.Loop(
                ir.Op(_, "<", (ir.Ref(kind, counter), stop)),
                body,
                (ir.Assign(ir.Ref(_, var), ir.Op(_, "+", (ir.Ref(_, same), ir.Const(_, 1)))),),
            ) if counter is var is same and kind in (INT, LONG) and counter.space == "local":
                is_steady = counter not in variables_changed(body) | addressed
                is_short = (known := integer(stop)) is not None and known < _FEWEST_PASSES
                if is_steady and not is_short and _can_copy([*walk(body)]):
                    return _Loop(node, counter, stop, addressed).versions(safe)
        return node

    return rewrite(function.body, change)


def _can_copy(nodes: list[ir.Node]) -> bool:
    """Threads may take different copies, so they must not meet in them."""
    return len(nodes) <= _MOST_NODES and not any(
        isinstance(node, ir.Loop | ir.Call)
        or effect_of(node) in ("warp", "barrier")
        or (isinstance(node, ir.Let) and node.var.space != "local")
        for node in nodes
    )


def _from_the_start(guard: Guard) -> Guard:
    """Without Python's counting from the end, which an index that is in bounds has no use for."""
    match guard.index:
        case ir.Select(_, ir.Op(_, "<", (tested, ir.Const(_, 0))), _, index):
            position = cast(LONG, index)
            if is_same(guard.position, guard.index) and is_same(cast(LONG, tested), position):
                return replace(guard, index=index, position=position)
    return guard


class _Loop:
    def __init__(
        self, loop: ir.Loop, counter: ir.Var, stop: ir.Expr, addressed: set[ir.Var]
    ) -> None:
        self._loop, self._counter, self._stop = loop, counter, stop
        changed = variables_changed(loop) | addressed
        self._varying = changed | variables_declared(loop)
        self._values: dict[ir.Var, ir.Expr] = {}
        for node in loop.body:
            if isinstance(node, ir.Let) and node.value and node.var not in changed:
                value = substitute(node.value, self._values)
                if self._is_fixed(value) or self._follows(value):
                    self._values[node.var] = value

    def versions(self, safe: Container[int]) -> ir.Stmt:
        tests: list[ir.Expr] = []
        hoisted = set()
        for guard in walk(self._loop.body) if self._is_fixed(self._stop) else ():
            if isinstance(guard, Guard) and guard.site not in safe:
                position = substitute(_from_the_start(guard).position, self._values)
                if self._follows(position) and self._is_fixed(guard.length):
                    hoisted.add(guard)
                    # In this order, the ends also show that no index between them has wrapped.
                    last = substitute(position, {self._counter: op("-", self._stop, 1)})
                    low, high, length = (cast(ULONG, x) for x in (position, last, guard.length))
                    test = all_of(op("<=", low, high), op("<", high, length))
                    tests += [] if any(is_same(test, other) for other in tests) else [test]
        if not tests:
            return self._loop
        sites = {guard.site for guard in hoisted}
        return ir.If(all_of(*tests), self._copy(sites), self._copy(()))

    def _copy(self, unguarded: Container[int]) -> ir.Body:
        names = {var: replace(var) for var in (self._counter, *variables_declared(self._loop))}

        def change(node: Any) -> Any:
            if isinstance(node, Guard) and node.site in unguarded:
                return _from_the_start(node).index
            return node

        outer, own = ref(self._counter), ref(names[self._counter])
        loop = rewrite(renamed([self._loop], names), change)
        return ir.Let(own.var, outer), *loop, ir.Assign(outer, own)

    def _is_fixed(self, value: ir.Expr) -> bool:
        """Whether an integer is the same in every pass, and can be worked out before the loop."""
        variables = variables_used(value)
        return (
            is_integer(value.type)
            and all(var.space == "local" and var not in self._varying for var in variables)
            and not any(isinstance(x, ir.Index) or effect_of(x) for x in walk(value))
        )

    def _follows(self, value: ir.Expr) -> bool:
        """Whether it is the counter plus something fixed."""
        match value:
            case ir.Ref(_, var):
                return var is self._counter
            case ir.Cast(_, inner) if is_integer(value.type) and is_integer(inner.type):
                return is_lossless(value) and self._follows(inner)
            case ir.Op(_, "+" | "-", (left, right)) if self._is_fixed(right):
                return self._follows(left)
            case ir.Op(_, "+", (left, right)) if self._is_fixed(left):
                return self._follows(right)
        return False
