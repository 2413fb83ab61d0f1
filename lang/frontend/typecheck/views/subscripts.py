"""Indexing with slices and with too few indices, and the indexing of views."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang import limits
from clcuda.lang.analysis.variables import contains
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import parts_of, static_value
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.view_values import (
    ELLIPSIS,
    NEW_AXIS,
    Axis,
    Slice,
    TileSlice,
    arithmetic,
    distance,
    element_of,
    is_array,
    minus,
    plus,
    times,
    window_of,
)
from clcuda.lang.frontend.typecheck.views.traversal import require_length
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, all_of, long, op, select
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, ULONG, Vector, is_integer
from clcuda.lang.source import Span


def slice_of(cx: Context, bounds: Sequence[ir.Expr], span: Span) -> ir.Expr:
    parts = [x if _is_none(x) else as_long(cx, x, "a bound of a slice") for x in bounds]
    return ir.Make(Slice(), tuple(parts), span)


def _is_none(value: ir.Expr) -> bool:
    return static_value(value) is None


def as_long(cx: Context, value: ir.Expr, what: str) -> ir.Expr:
    """An integer as a long that is cheap to use again."""
    if not is_integer(value.type):
        hint = "loop over its elements instead" if is_array(value) else ""
        raise CompileError(f"{what} must be an integer, not {a(value.type)}", value.span, hint)
    if value in cx.guesses:  # only its kind may count, not its made-up value
        return cx.temporary(convert(cx, value, LONG))
    if value.type == ULONG:  # which must not come to count from the end
        value = op("min", convert(cx, value, ULONG), LONG.limits[1])
    value = convert(cx, value, LONG)
    return cx.share(value) if contains(value, (ir.Index, ir.Call)) else value


def subscript(cx: Context, array: ir.Expr, items: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """An element of an array, or a view of it."""
    window = window_of(array)
    starts, axes, pending = list(window.starts), list[Axis](), list(window.axes)
    is_whole = window.is_whole
    for item in _spelt_out(array, len(pending), items, span):
        if item is not None and _is_none(item):
            axes.append(NEW_AXIS)
            continue
        old = pending.pop(0)
        if item is None:
            axes.append(old)
            continue
        if isinstance(item.type, TileSlice):
            first, most = parts_of(item)
            count = op("max", op("min", most, minus(old.count, first)), 0)
            axes.append(Axis(old.source, old.step, count, None))
            is_whole = False
        elif isinstance(item.type, Slice):
            start, stop, given = parts_of(item)
            first, step, count, length = _sliced(cx, old, start, stop, given, span)
            axes.append(Axis(old.source, times(old.step, step), count, length))
            is_whole &= all(_is_none(x) or isinstance(x, ir.Const) for x in parts_of(item))
        else:
            first, is_whole = checked_index(cx, item, old.count, span), False
        if old.source is not None:
            starts[old.source] = plus(starts[old.source], times(old.step, first))
    if len(axes) > limits.ARRAY_RANK:
        raise CompileError(f"an array has at most {limits.ARRAY_RANK} axes", span)
    found = window._replace(starts=starts, axes=axes, is_whole=is_whole)
    return found.value(span) if axes else found.at((), span)


def unpacked(cx: Context, array: ir.Expr, count: int | None, span: Span) -> list[ir.Expr] | None:
    """The items along the first axis, of which there must be `count`, or as many as is spelt."""
    first = window_of(array := cx.share(array)).axes[0]
    if (count := first.length if count is None else count) is None:
        return None
    require_length(cx, first.count, long(count), span)
    return [subscript(cx, array, [long(n)], span) for n in range(count)]


def _spelt_out(
    array: ir.Expr, rank: int, items: Sequence[ir.Expr], span: Span
) -> list[ir.Expr | None]:
    """The items, with None for each axis that they leave whole."""
    dots = [n for n, item in enumerate(items) if static_value(item) == ELLIPSIS]
    given = len(items) - len(dots) - sum(map(_is_none, items))
    if len(dots) > 1:
        raise CompileError("an index can have only one ellipsis", span)
    if dots and dots[0] < len(items) - 1 and isinstance(element_of(array), Vector):
        raise CompileError("a view cannot reach into an array's vectors", span)
    if given > rank:
        raise CompileError(f"{given} indices are too many for {a(array.type)}", span)
    at = dots[0] if dots else len(items)
    return [*items[:at], *[None] * (rank - given), *items[at + 1 :]]


def checked_index(cx: Context, item: ir.Expr, count: ir.Expr, span: Span) -> ir.Expr:
    """An index that lies below `count`. In Python a negative one counts from the end."""
    written = as_long(cx, item, "an index")
    index = _by_sign(written, plus(written, count), written) if cx.is_python else written
    known, most = integer(index), integer(count)
    if known is None or most is None:
        test = all_of(op(">=", index, 0), op("<", index, count))
        cx.emit(ir.Assert(test, "an index is out of bounds", span))
    elif not 0 <= known < most:
        message = f"index {integer(written)} is out of bounds for an axis of length {most}"
        cx.emit(ir.Assert(FALSE, message, span))
    return index


def _by_sign(value: ir.Expr, if_negative: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if (known := integer(value)) is not None:
        return if_negative if known < 0 else otherwise
    return select(op("<", value, 0), if_negative, otherwise, value.span)


def _sliced(
    cx: Context, old: Axis, start: ir.Expr, stop: ir.Expr, step: ir.Expr, span: Span
) -> tuple[ir.Expr, ir.Expr, ir.Expr, int | None]:
    """The first index, the step, the count, and the count as far as the source spells it out."""
    step = long(1) if _is_none(step) else step
    if (stride := integer(step)) == 0:
        raise CompileError("the step of a slice must not be zero", span)
    if stride is None:
        cx.emit(ir.Assert(op("/=", step, 0), "the step of a slice must not be zero", span))
    pairs = zip(_upward(old.count, start, stop), _downward(old.count, start, stop), strict=True)
    first, reach = [_by_sign(step, down, up) for up, down in pairs]
    count = reach
    if stride not in (1, -1):
        size = _by_sign(step, minus(long(0), step), step)
        count = plus(arithmetic("%floor-divide", minus(reach, long(1)), size), long(1))
    if not (_is_none(start) and _is_none(stop)):
        count = arithmetic("max", count, long(0))
    length = integer(count)
    if length is None and stride and stride > 0 and (most := _width(start, stop)) is not None:
        length = -(-most // stride)
        count = count if isinstance(stop, ir.Const) else op("min", count, length)
    return first, step, count, length


def _upward(size: ir.Expr, start: ir.Expr, stop: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """The first index and the distance to the stop. Past the end, only the latter matters."""

    def from_end(bound: ir.Expr) -> ir.Expr:
        return arithmetic("max", plus(bound, size), long(0))

    first = long(0) if _is_none(start) else _by_sign(start, from_end(start), start)
    if _is_none(stop):
        return first, minus(size, first)
    # Small constants cannot make the distance wrap, so it needs no clamp.
    is_small = all(isinstance(x, ir.Const) and abs(x.value) < 2**31 for x in (first, stop))
    before = plus(stop, size) if is_small else from_end(stop)
    return first, minus(_by_sign(stop, before, arithmetic("min", stop, size)), first)


def _downward(size: ir.Expr, start: ir.Expr, stop: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    last = minus(size, long(1))

    def clamped(bound: ir.Expr) -> ir.Expr:
        from_end = arithmetic("max", plus(bound, size), long(-1))
        return _by_sign(bound, from_end, arithmetic("min", bound, last))

    if _is_none(start) and _is_none(stop):
        return last, size
    first = last if _is_none(start) else clamped(start)
    return first, minus(first, long(-1) if _is_none(stop) else clamped(stop))


def _width(start: ir.Expr, stop: ir.Expr) -> int | None:
    """The distance between the bounds of slices such as `1:4`, `-3:` and `i : i + 3`."""
    first = 0 if _is_none(start) else integer(start)
    if first is not None and _is_none(stop):
        return -first if first < 0 else None
    if first is not None and (last := integer(stop)) is not None:
        return max(last - first, 0) if (first < 0) == (last < 0) else None
    return distance(start, stop) if first is None else None
