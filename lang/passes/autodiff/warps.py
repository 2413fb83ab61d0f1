"""The adjoint of a shuffle, among whichever lanes reach it together."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    SOURCE_LANES,
    TRUE,
    all_of,
    bind,
    negation,
    op,
    ref,
    select,
)
from clcuda.lang.ir.types import BOOL
from clcuda.lang.limits import WARP
from clcuda.lang.passes.autodiff.ssa import ZERO

_READERS = {"shfl-up": "+", "shfl-down": "-", "shfl-xor": "xor"}


def shuffle_adjoint(
    out: list[ir.Stmt], name: str, adjoint: ir.Expr, amount: ir.Expr, is_uniform: bool
) -> ir.Expr:
    """The sum of `adjoint` over the lanes that read this one. `is_uniform` describes `amount`."""
    nothing = ir.Const(adjoint.type, 0.0)
    lane = bind(out, "lane", op("lane-id"))
    lanes = bind(out, "lanes", op("ballot", TRUE))
    source: ir.Expr = (amount := bind(out, "amount", op("logand", amount, WARP - 1)))
    if name != "shfl":
        source = bind(out, "source", op(SOURCE_LANES[name], lane, amount))
        source = bind(out, "source", select(_is_lane(source), source, lane))
    if is_uniform and name != "shfl":
        reader = bind(out, "reader", op(_READERS[name], lane, amount))
        bit = op("logand", op("shr", lanes, op("logand", reader, WARP - 1)), 1)
        is_other = negation(op("=", reader, lane))
        is_read = bind(out, "is-read", all_of(_is_lane(reader), op(">", bit, 0), is_other))
        partner = select(is_read, reader, lane)
        got = bind(out, "got", op("shfl", adjoint, partner))
        own = select(op("=", source, lane), adjoint, nothing)
        return op("+", own, select(is_read, got, nothing))
    total, body = bind(out, "total", nothing), list[ir.Stmt]()
    reader = bind(body, "reader", op("-", op("ffs", lanes), 1))
    got = bind(body, "got", op("shfl", adjoint, reader))
    read = bind(body, "read", op("shfl", source, reader))
    body.append(ir.If(op("=", read, lane), (ir.Assign(total, op("+", total, got)),)))
    step = ir.Assign(lanes, op("logand", lanes, op("-", lanes, 1)))
    out.append(ir.Loop(op(">", lanes, 0), tuple(body), (step,)))
    return total


def greatest(out: list[ir.Stmt], count: ir.Expr) -> ir.Expr:
    """The greatest `count` among the lanes."""
    most, more = bind(out, "most", ZERO), ir.Var("more", BOOL)
    body = (
        ir.Let(more, op("warp-any", op("<", most, count))),
        ir.If(negation(ref(more)), (ir.Break(),)),
    )
    out.append(ir.Loop(TRUE, body, (ir.Assign(most, op("+", most, 1)),)))
    return most


def _is_lane(number: ir.Expr) -> ir.Expr:
    return all_of(op(">", number, -1), op("<", number, WARP))
