"""Cuts long bodies into pieces that become LLVM functions of their own.

Several of LLVM's passes take time quadratic in a function's size. Values cross to and from a piece
through the caller's stack, in the form that they have, so uniform and affine ones stay so.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from clcuda.lang.codegen.llvm.analysis.usage import Usage
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit import calls
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.values import Cell, Value
from clcuda.lang.codegen.llvm.optimize.barrier_regions import mentioned, written
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Piece
from clcuda.lang.ir.types import VOID, round_up
from clcuda.lang.ir.walk import walk

_WHOLE_WEIGHT = 7000
_PIECE_WEIGHT = 2500
_LEAST_WEIGHT = 500
_BUFFER = Reg("ptr", 0, "%buffer")


def cut(body: ir.Body, usage: Usage, crossing: Collection[ir.Var]) -> ir.Body:
    """`body`, with its runs of statements that jump nowhere as pieces, if it is long."""
    if usage.of_body(body).weight <= _WHOLE_WEIGHT:
        return body
    result: list[Any] = []
    run: list[Any] = []
    later, size = set(crossing), 0

    def close_run() -> None:
        nonlocal size
        kept = [node.var for node in run if isinstance(node, ir.Let) and node.var in later]
        result.extend([Piece(tuple(run[::-1]), tuple(kept))] if size >= _LEAST_WEIGHT else run)
        later.update(mentioned(run))
        run.clear()
        size = 0

    for node in reversed(body):
        summary = usage.of(node)
        if summary.exits or size + summary.weight > _PIECE_WEIGHT:
            close_run()
        if summary.exits or summary.weight > _WHOLE_WEIGHT:
            result.append(node)
            later.update(mentioned(node))
        else:
            run.append(node)
            size += summary.weight
    close_run()
    return tuple(result[::-1])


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


def run_piece(
    outer: Expressions,
    piece: Piece,
    bind: Callable[[Expressions, ir.Var, Value], None],
    write: Callable[[Expressions, ir.Body], None],
) -> None:
    """Define the piece's function with `write`, and call it. `bind` gives a variable its value."""
    cx, unit = outer.cx, outer.cx.unit
    declared = {node.var for node in walk(piece) if isinstance(node, ir.Let)}
    changed = written(piece)

    def in_registers(var: ir.Var) -> bool:
        return (
            var.space == "local" and var not in unit.usage.private and var not in outer.recomputed
        )

    inputs = [var for var in mentioned(piece) if var not in declared and in_registers(var)]
    kept = [var for var in piece.kept if in_registers(var)]
    outputs = [var for var in inputs if var in changed] + kept

    inner = Expressions(Context(unit, cx.variances, cx.is_kernel), outer.recomputed, {})
    calls.enter(inner.cx, masked=cx.mask is not None)
    cells, size = _cells(inner.cx, inputs + kept, _BUFFER)
    for var in inputs:
        bind(inner, var, cells[var].read())
    write(inner, piece.body)
    for var in outputs:
        cells[var].write(inner.variable(var))
    name = f"piece{len(unit.module.parts)}"
    calls.leave(inner.cx, name, [_BUFFER], [])

    with cx.b.prologue():
        buffer = cx.b.value("ptr", 0, f"alloca i8, i32 {size + 1}, align 256")
    cells, _ = _cells(cx, inputs + kept, buffer)
    for var in inputs:
        cells[var].write(outer.variable(var))
    calls.invoke(cx, name, VOID, calls.own_depth(cx), [buffer])
    for var in outputs:
        bind(outer, var, cells[var].read())
