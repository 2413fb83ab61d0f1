"""Keeps a loop's counter uniform although lanes leave at different times and read it afterwards.

The lanes that are still in the loop have all counted alike. So they share one counter, and each
keeps a copy of it for later. An index that is made from it is then no gather.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.variables import count_writes, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, substituted
from clcuda.lang.ir.inlined import Repeat, Routine, Scope
from clcuda.lang.ir.walk import replace, walk


def with_shared_counters(routine: Routine) -> Routine:
    writes = count_writes(routine)

    def visit(body: ir.Body) -> ir.Body:
        out: list[Any] = []
        starts: dict[ir.Var, ir.Const] = {}
        node: Any
        for position, node in enumerate(body):
            if isinstance(node, ir.If):
                node = replace(node, then=visit(node.then), otherwise=visit(node.otherwise))
            elif isinstance(node, Scope | Repeat):
                node = replace(node, body=visit(node.body))
            elif isinstance(node, ir.Let) and isinstance(node.value, ir.Const):
                starts[node.var] = node.value
            var = _counter(node)
            if var in starts and writes[var] == 1 and var in variables_used(body[position + 1 :]):
                shared = ref(replace(var))
                out.append(ir.Let(shared.var, starts[var]))
                *rest, step = substituted(node.body, {var: shared})
                node = replace(node, body=(*rest, replace(step, place=ref(var)), step))
            out.append(node)
        return tuple(out)

    return (
        replace(routine, body=visit(routine.body)) if any(map(_counter, walk(routine))) else routine
    )


def _counter(node: ir.Node) -> Any:
    """The variable that a loop ends by stepping, if the loop makes an index from it."""
    match node:
        case Repeat(
            _, (*_, ir.Assign(ir.Ref(_, var), ir.Op(_, "+" | "-", (ir.Ref(_, old), ir.Const()))))
        ):
            indices = (x.indices for x in walk(node) if isinstance(x, ir.Index))
            return var if old is var and any(var in variables_used(x) for x in indices) else None
    return None
