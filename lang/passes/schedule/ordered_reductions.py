"""Reductions by a user's function, which need not be commutative, as loops that keep the order.

`preduce`'s own tree combines values that lie far apart, so that threads read side by side. Here a
thread folds a run of neighbouring passes, and further loops fold runs of neighbouring results.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, count_up, element, long, op, ref, rewrite, zero
from clcuda.lang.ir.types import LONG, Array
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.schedule.layout import unravel, without_wrapping
from clcuda.lang.passes.schedule.preduce import LONGEST_RUN, combined

Code = list[ir.Stmt]
_MOST_RUNS = 1 << 17  # enough to fill a GPU


def with_reductions_ordered(program: ir.Program) -> ir.Program:
    """The entry of `program` holds all its parallel loops."""

    def ordered(node: ir.Node) -> ir.Node | Code:
        if isinstance(node, ir.Preduce) and node.is_ordered:
            # The tree refuses a pass that has no value.
            return node if jumps_out(node.body, ir.Continue) else _ordered(node)
        return node

    entry = program.entry
    return replace(program, entry=replace(entry, body=rewrite(entry.body, ordered)))


def _ordered(loop: ir.Preduce) -> Code:
    out, total = Code(), ref(loop.var)
    extents = [
        bind(out, "extent", op("max", cast(LONG, x), 0)) for x in without_wrapping(loop).extents
    ]
    passes = bind(out, "passes", reduce(partial(op, "*"), list[ir.Expr](extents)))
    partials = ir.Var("partials", Array(total.type, 1), span=loop.span)  # type: ignore[arg-type]

    def of_pass(body: Code, number: ir.Expr) -> ir.Expr:
        unravel(body, number, loop.indices, [x.var for x in extents])
        body += loop.body
        return loop.value

    if contains(loop.body, ir.Allocate):  # whose size may be bounded by the loop's own indices
        count, position = passes, cast(LONG, ref(loop.indices[0]))
        for index, extent in zip(loop.indices[1:], extents[1:], strict=True):
            position = op("+", op("*", position, extent), cast(LONG, ref(index)))
        store = ir.Assign(element(partials, position), loop.value)
        first = ir.Pfor(loop.indices, loop.extents, (*loop.body, store), loop.span)
    else:
        least = 1 if contains(loop.body, (ir.Loop, ir.Call)) else LONGEST_RUN
        run = bind(out, "run", op("max", _ceiling(passes, long(_MOST_RUNS)), least))
        count = bind(out, "runs", _ceiling(passes, run))
        first = _folded(loop, passes, run, of_pass, partial(element, partials))
    out += ir.Let(partials, ir.Allocate(partials.type, (count,))), first

    stride = bind(out, "stride", long(1))
    wider = op("*", stride, LONGEST_RUN)
    level = _folded(
        loop,
        _ceiling(count, stride),
        long(LONGEST_RUN),
        lambda _, number: element(partials, op("*", number, stride)),
        lambda number: element(partials, op("*", number, wider)),
    )
    out.append(ir.Loop(op("<", stride, count), (level,), (ir.Assign(stride, wider),), loop.span))
    found = element(partials, long(0))
    last = combined(loop, total, total, found) if loop.initial else (ir.Assign(total, found),)
    start = ir.Let(loop.var, loop.initial or zero(total.type), loop.span)
    return [*out, start, ir.If(op(">", count, 0), last, (), loop.span)]


def _folded(
    loop: ir.Preduce,
    count: ir.Expr,
    run: ir.Expr,
    value_at: Callable[[Code, ir.Expr], ir.Expr],
    place_at: Callable[[ir.Expr], ir.Expr],
) -> ir.Pfor:
    """A loop whose passes each combine the next `run` of `count` values, and store the result."""
    index, step, body, each = ir.Var("run", LONG), ir.Var("step", LONG), Code(), Code()
    first = bind(body, "first", op("*", ref(index), run))
    length = bind(body, "length", op("min", op("-", count, first), run))
    total = bind(body, "total", zero(loop.var.type))
    value = bind(each, "value", value_at(each, bind(each, "number", op("+", first, ref(step)))))
    is_first = op("=", ref(step), 0)
    each.append(ir.If(is_first, (ir.Assign(total, value),), combined(loop, total, total, value)))
    body += *count_up(step, length, tuple(each)), ir.Assign(place_at(ref(index)), total)
    return ir.Pfor((index,), (_ceiling(count, run),), tuple(body), loop.span)


def _ceiling(size: ir.Expr, divisor: ir.Expr) -> ir.Expr:
    return op("/", op("+", size, op("-", divisor, 1)), divisor)
