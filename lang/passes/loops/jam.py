"""Unroll and jam: several passes of a loop run side by side, and share their inner loops.

What they all load is then loaded once, and one pass's arithmetic fills the waits of another's.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, op, ref
from clcuda.lang.ir.types import FixedArray
from clcuda.lang.ir.walk import renamed, replace
from clcuda.lang.passes.loops.dependences import deciders, dependents
from clcuda.lang.passes.loops.normal_form import copied, declared, plain_loop
from clcuda.lang.passes.parallelize.counted import Counted


def differing(loop: Counted, body: ir.Body) -> set[ir.Var]:
    """The variables of which each of the passes that run side by side needs its own."""
    inner = declared(body)
    arrays = [var for var in inner if isinstance(var.type, FixedArray)]
    return dependents(body, [loop.index, *arrays]) & {loop.index, *inner}


def jammed(loop: Counted, start: ir.Expr, stop: ir.Expr, body: ir.Body, copies: int) -> ir.Body:
    """`body`, which has only plain loops, for independent passes from `start` below `stop`."""
    out: list[ir.Stmt] = []
    count = op("max", op("-", stop, start), 0)
    end = bind(out, "end", op("+", start, op("-", count, op("rem", count, copies))))
    own = differing(loop, body)
    names = [{var: replace(var) for var in own} for _ in range(copies)]

    def side_by_side(body: ir.Body) -> ir.Body:
        made: list[Any] = []
        for node in body:
            if isinstance(node, ir.If) and own.isdisjoint(deciders(node)):
                arms = side_by_side(node.then), side_by_side(node.otherwise)
                made.append(replace(node, then=arms[0], otherwise=arms[1]))
            elif isinstance(node, ir.Loop) and own.isdisjoint(deciders(node)):
                made.append(
                    replace(node, body=side_by_side(node.body), step=side_by_side(node.step))
                )
            elif isinstance(node, ir.If | ir.Loop):
                made += [x for each in names for x in copied(renamed([node], each))]
            elif _is_shared(node, own):
                made.append(node)
            else:
                made += [x for each in names for x in renamed([node], each)]
        return tuple(made)

    group = replace(loop, index=replace(loop.index))
    indices = [ir.Let(x[loop.index], op("+", ref(group.index), n)) for n, x in enumerate(names)]
    out += plain_loop(group, start, end, (*indices, *side_by_side(body)), copies)
    return *out, *copied(plain_loop(loop, end, stop, body))


def _is_shared(node: ir.Stmt, own: set[ir.Var]) -> bool:
    if isinstance(node, ir.Assign) and isinstance(root_of(node.place), ir.Index):
        return False
    return own.isdisjoint(variables_used(node)) and getattr(node, "var", None) not in own
