"""Marks by which a container that finds its elements in a table says which cells they are.

`(%cell position i j k)` is a position in a pool, which belongs to these indices alone.
`(%cell-index value axis rank)` is an index of the cell that a parallel loop's pass visits, where no
two passes visit one cell. `(%cell-test test)` concerns only the search of the table, which finds
the cell when the test fails.

Each gives its first operand, and only `shared_cells` reads the others.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck.context import Context, rule
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.generic.inlining import Call
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, rewrite, with_bodies
from clcuda.lang.ir.types import LONG, Scalar
from clcuda.lang.ir.walk import replace

CELL, CELL_INDEX, CELL_TEST = _MARKS = "%cell", "%cell-index", "%cell-test"


@rule(" ".join(_MARKS))
def _mark(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value, *others = cx.values(arguments(form, f"({head_of(form)} value integer...)", 1))
    if not (isinstance(value.type, Scalar) and all(isinstance(x.type, Scalar) for x in others)):
        raise CompileError(f"{head_of(form)} takes only numbers and bools", form.span)
    args = value, *[convert(cx, other, LONG) for other in others]
    params = tuple([ir.Var(f"operand-{n}", arg.type) for n, arg in enumerate(args)])
    name = f"{head_of(form)} {value.type}"
    key = cx.unit.generated(ir.Function(name, params, value.type, (ir.Return(ref(params[0])),)))
    span, frame = form.span, cx.frame
    while isinstance(frame, Call) and span.source.name == form.span.source.name:  # to the subscript
        span, frame = frame.span, frame.caller
    return ir.Call(value.type, key, args, span)


def mark_of(node: ir.Node) -> str:
    return _kind(node.function) if isinstance(node, ir.Call) else ""


def has_marks(program: ir.Program) -> bool:
    return any(map(_kind, program.functions))


def without_marks(program: ir.Program) -> ir.Program:
    def unmarked(node: Any) -> Any:
        return node.args[0] if mark_of(node) else node

    program = with_bodies(program, lambda body: rewrite(body, unmarked))
    return replace(program, functions={k: f for k, f in program.functions.items() if not _kind(k)})


def _kind(key: str) -> str:
    name = key.partition(" ")[0]
    return name if name in _MARKS else ""
