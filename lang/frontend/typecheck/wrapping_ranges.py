"""Guards a parallel range so wide that an index from the end meets one from the start."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.variables import (
    contains,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import any_of, op, rewrite, substitute, with_bodies, zero
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.source import Span


def with_ranges_checked(program: ir.Program, updates: Container[Span]) -> ir.Program:
    """Asserts before each loop that its plain `updates` do not reach an element from both ends."""

    def change(node: ir.Node) -> Any:
        if not isinstance(node, ir.Pfor | ir.Preduce):
            return node
        stores = [x for x in walk(node) if isinstance(x, ir.Assign) and x.span in updates]
        return [*(check for store in stores for check in _range_checks(node, store)), node]

    return with_bodies(program, lambda body: rewrite(body, change)) if updates else program


def _range_checks(loop: ir.Pfor | ir.Preduce, store: ir.Assign) -> Iterator[ir.Stmt]:
    def in_pass(index: ir.Expr, numbers: list[ir.Expr]) -> ir.Expr:
        values, changing = dict(zip(loop.indices, numbers, strict=True)), variables_changed(loop)
        used = {*variables_used(index)}
        lets = [x for x in walk(loop) if isinstance(x, ir.Let) and x.var not in changing]
        for let in lets:
            if let.value and let.var in used:
                values[let.var] = substitute(let.value, values)
        return substitute(index, values)

    for index in children(root_of(store.place))[1:]:
        match index:
            case ir.Select(_, _, ir.Op(_, "+", (_, length)), written):
                first = in_pass(written, [zero(extent.type) for extent in loop.extents])
                last = in_pass(written, [op("-", extent, 1) for extent in loop.extents])
                apart = op("<", op("-", last, first), length)
                test = any_of(op(">=", first, 0), op("<", last, 0), apart)
                is_local = not variables_declared(loop).isdisjoint(variables_used(test))
                if not (is_local or contains(test, (ir.Index, ir.Call))):
                    message = (
                        "two passes would update one element, by a negative and a positive index"
                    )
                    yield ir.Assert(test, message, store.span)
