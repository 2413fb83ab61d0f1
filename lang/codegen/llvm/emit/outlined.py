"""Writes an `Outlined` run of statements as a function of its own, and calls it.

Values cross to and from it through the caller's stack, in the form that they have, so uniform and
affine ones stay so.
"""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.analysis.usage import mentioned, written
from clcuda.lang.analysis.variables import variables_declared
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit import calls
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.values import Cell, Value
from clcuda.lang.codegen.llvm.optimize.outlining import Outlined
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID, round_up

_BUFFER = Reg("ptr", 0, "%buffer")


def _cells(cx: Context, variables: list[ir.Var], buffer: Reg) -> tuple[dict[ir.Var, Cell], int]:
    """A place in `buffer` for each variable, and the bytes that they take."""
    end = 0

    def place(like: Reg) -> Reg:
        nonlocal end
        size = max(like.bits * max(like.lanes, 1) // 8, 1)
        end = round_up(end, size) + size
        return cx.b.offset(buffer, end - size)

    kinds = cx.variances.variables
    cells = {var: Cell(cx.b, cx.lanes, var.type, kinds[var], place) for var in variables}
    return cells, end


def call(
    outer: Expressions,
    code: Outlined,
    bind: Callable[[Expressions, ir.Var, Value], None],
    write: Callable[[Expressions, ir.Body], None],
) -> None:
    """Define the function with `write`, and call it. `bind` gives a variable its value."""
    cx, unit = outer.cx, outer.cx.unit
    declared = variables_declared(code)
    changed = written(code)

    def in_registers(var: ir.Var) -> bool:
        return (
            var.space == "local" and var not in unit.usage.private and var not in outer.recomputed
        )

    inputs = [var for var in mentioned(code) if var not in declared and in_registers(var)]
    kept = [var for var in code.kept if in_registers(var)]
    outputs = [var for var in inputs if var in changed] + kept

    inner = Expressions(Context(unit, cx.variances, cx.is_kernel), outer.recomputed, {})
    calls.enter(inner.cx, masked=cx.mask is not None)
    cells, size = _cells(inner.cx, inputs + kept, _BUFFER)
    for var in inputs:
        bind(inner, var, cells[var].read())
    write(inner, code.body)
    for var in outputs:
        cells[var].write(inner.variable(var))
    name = f"outlined{len(unit.module.parts)}"
    calls.leave(inner.cx, name, [_BUFFER], [])

    with cx.b.prologue():
        buffer = cx.b.value("ptr", 0, f"alloca i8, i32 {size + 1}, align 256")
    cells, _ = _cells(cx, inputs + kept, buffer)
    for var in inputs:
        cells[var].write(outer.variable(var))
    calls.invoke(cx, name, VOID, calls.own_depth(cx), [buffer])
    for var in outputs:
        bind(outer, var, cells[var].read())
