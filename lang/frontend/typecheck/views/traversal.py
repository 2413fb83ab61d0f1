"""Loops over the elements of arrays, broadcasting, and scratch for the results that need it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import parts_of
from clcuda.lang.frontend.typecheck.context import Context, MustStore, a
from clcuda.lang.frontend.typecheck.view_values import (
    Axis,
    Elementwise,
    arithmetic,
    axes_of,
    deciding_axes,
    element_of,
    is_array,
    rank_of,
    shape_of,
    whole,
    window_of,
    windows_in,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import count_up, long, op, ref
from clcuda.lang.ir.types import LONG, Array, Type
from clcuda.lang.ir.walk import is_same, replace
from clcuda.lang.source import Span

Indices = Sequence[ir.Expr]
Operation = Callable[[Context, list[ir.Expr]], ir.Expr]


def elementwise(cx: Context, operation: Operation, operands: Indices, span: Span) -> ir.Expr:
    """`operation` on each element of the operands, which broadcast against one another."""
    for operand in operands:
        require_current(cx, operand)
    rank = max(map(rank_of, operands))
    with cx.block(span):  # only for its type
        sample = operation(cx, [element_at(cx, x, [long(0)] * rank, span) for x in operands])
    kind = Elementwise(sample.type, rank, span, cx.memory_changed, _loops(cx), operation)
    result = ir.Make(kind, tuple(operands), span)
    for operand in operands:
        require_broadcast(cx, axes_of(operand), axes_of(result), span)
    return copy_of(cx, result, span) if span in cx.unit.stored else result


def require_current(cx: Context, value: ir.Expr) -> None:
    """An expression cannot be put off past a write, or into a loop that may write."""
    kind = value.type
    if isinstance(kind, Elementwise) and (
        cx.memory_changed != kind.clock or _loops(cx) > kind.loops
    ):
        raise MustStore(kind.origin)


def _loops(cx: Context) -> int:
    return len(cx.loops) - cx.loops.count("call")


def ready(cx: Context, value: ir.Expr) -> ir.Expr:
    """`value`, with everything but its elements worked out, so that a loop can use it."""
    require_current(cx, value)
    return cx.share(value)


def require_broadcast(cx: Context, axes: Sequence[Axis], to: Sequence[Axis], span: Span) -> None:
    """An axis stretches only if the source shows that it has one element."""
    for axis, wanted in zip(axes[::-1], to[::-1], strict=False):
        count = wanted.count
        if axis.length == 1 != wanted.length:
            count = long(1)
            if not isinstance(axis.count, ir.Const):  # cut to nothing, it still fits an empty axis
                count = op("max", axis.count, op("min", wanted.count, count))
        require_length(cx, axis.count, count, span)


def require_length(cx: Context, count: ir.Expr, wanted: ir.Expr, span: Span) -> None:
    if is_same(count, wanted):
        return
    if isinstance(count, ir.Const) and isinstance(wanted, ir.Const):
        raise CompileError(f"the shapes differ: {count.value} against {wanted.value}", span)
    cx.emit(ir.Assert(op("=", count, wanted), "the shapes differ along an axis", span))


def element_at(cx: Context, value: ir.Expr, indices: Indices, span: Span) -> ir.Expr:
    """The element of a broadcast array, at indices that are known to be within it."""
    if isinstance(kind := value.type, Elementwise):
        operands = [element_at(cx, part, indices, span) for part in parts_of(value)]
        return kind.operation(cx, operands)  # type: ignore[no-any-return]
    if not is_array(value):
        return value
    window = window_of(value)
    pairs = zip(window.axes, indices[len(indices) - len(window.axes) :], strict=True)
    return window.at([long(0) if axis.length == 1 else index for axis, index in pairs], span)


def may_spread(cx: Context, *values: ir.Expr) -> bool:
    """Whether a loop over these arrays is worth a launch of its own, if it can have one."""
    windows = [window for value in values for window in windows_in(value)]
    if cx.in_parallel or not all(isinstance(window.array.type, Array) for window in windows):
        return False
    is_short = all(x.length is not None and x.length <= 64 for w in windows for x in w.axes)
    return not is_short and (not _loops(cx) or all(window.is_whole for window in windows))


def for_each_index(
    cx: Context, shape: Indices, body: Callable[[Indices], object], spread: bool, span: Span
) -> None:
    """Emits a nest of loops. With `spread`, its passes may run in any order."""
    name = ir.ELEMENT if spread else ir.EACH if cx.unit.in_tiles else "element"
    counters = [ir.Var(name, LONG, span=span) for _ in shape]
    with cx.block(span) as statements:
        body([ref(counter, span) for counter in counters])
    nest: Any = tuple(statements)
    for counter, count in zip(counters[::-1], shape[::-1], strict=True):
        first, loop = count_up(counter, count, nest)
        nest = first, replace(loop, span=span)
    cx.out += nest


def allocate(cx: Context, element: Type, counts: Indices, most: Indices, span: Span) -> ir.Expr:
    """A new array. `most` has extents that are no less, for where the host cannot tell these."""
    counts = [cx.held(count, "count") for count in counts]
    pairs = zip(counts, most, strict=True)
    extents = tuple([n if is_same(n, limit) else arithmetic("min", n, limit) for n, limit in pairs])
    var = ir.Var("scratch", Array(element, len(counts)), span=span)  # type: ignore[arg-type]
    cx.emit(ir.Let(var, ir.Allocate(var.type, extents, span), span))
    return whole(ref(var, span), counts).value(span)


def limits_of(value: ir.Expr) -> list[ir.Expr]:
    """For each axis of an array, the extent of the storage that it runs along."""
    pairs = [(axis.source, shape_of(window.array)) for window, axis in deciding_axes(value)]
    return [long(1) if source is None else extents[source] for source, extents in pairs]


def generate(
    cx: Context,
    like: ir.Expr,
    axes: Sequence[int | None],
    element: Type,
    make: Callable[[Indices], ir.Expr] | None,
    span: Span,
) -> ir.Expr:
    """A new array along some axes of `like`, where None is an axis of one element."""
    counts, most = (
        [long(1) if n is None else x[n] for n in axes] for x in (shape_of(like), limits_of(like))
    )
    window = window_of(allocate(cx, element, counts, most, span))
    lengths = [1 if n is None else axes_of(like)[n].length for n in axes]
    labelled = [axis._replace(length=n) for axis, n in zip(window.axes, lengths, strict=True)]
    is_whole = all(each.is_whole for each in windows_in(like))
    result = window._replace(axes=labelled, is_whole=is_whole).value(span)
    if make is not None:
        fill(cx, result, make, may_spread(cx, like), span)
    return result


def fill(
    cx: Context, new: ir.Expr, make: Callable[[Indices], ir.Expr], spread: bool, span: Span
) -> None:
    """Stores into a new array, which nothing that has been put off can read."""

    def store(indices: Indices) -> None:
        cx.emit(ir.Assign(window_of(new).at(indices, span), make(indices), span))

    for_each_index(cx, shape_of(new), store, spread, span)


def copy_of(cx: Context, value: ir.Expr, span: Span) -> ir.Expr:
    value = ready(cx, value)
    axes = range(rank_of(value))
    return generate(
        cx, value, axes, element_of(value), lambda at: element_at(cx, value, at, span), span
    )


def elements_of(cx: Context, value: ir.Expr, shape: Sequence[int], span: Span) -> list[ir.Expr]:
    """The elements of an array that must have a constant shape, row by row."""
    value = ready(cx, value)
    if rank_of(value) != len(shape):
        raise CompileError(f"{a(value.type)} cannot have the shape {tuple(shape)}", span)
    for count, wanted in zip(shape_of(value), shape, strict=True):
        require_length(cx, count, long(wanted), span)
    positions = product(*[map(long, range(extent)) for extent in shape])
    return [cx.share(element_at(cx, value, indices, span)) for indices in positions]
