"""Assignment to a whole view. As in NumPy, the value is read before any element is written."""

from __future__ import annotations

from math import inf

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, Overlap, a
from clcuda.lang.frontend.typecheck.conversions import (
    coerce,
    convert,
    literal_values,
)
from clcuda.lang.frontend.typecheck.matrices import elements
from clcuda.lang.frontend.typecheck.matrices.table import scalar
from clcuda.lang.frontend.typecheck.view_values import (
    Window,
    axes_of,
    element_of,
    is_array,
    rank_of,
    shape_of,
    window_of,
    windows_in,
)
from clcuda.lang.frontend.typecheck.views.traversal import (
    Indices,
    copy_of,
    element_at,
    for_each_index,
    may_spread,
    ready,
    require_broadcast,
    require_length,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long
from clcuda.lang.ir.types import BOOL, Array, Complex, Scalar, Type, Vector, is_float, is_integer
from clcuda.lang.ir.walk import is_same
from clcuda.lang.source import Span

_COMMUTING = ("+", "-", "logand", "logior", "logxor")


def assign(cx: Context, target: ir.Expr, value: ir.Expr, span: Span, operator: str = "") -> None:
    """Gives each element of `target` that of `value`, or updates it with an `operator`."""
    element = element_of(target)
    if isinstance(window_of(target).array, ir.Table):
        raise CompileError("a kernel cannot assign a table of constants", span)
    is_small = isinstance(value.type, Vector) or compounds.items(value) is not None
    if is_small and not isinstance(element, Vector):
        _assign_each(cx, target, elements.unpack(cx, value, reused=True), span, operator)
        return
    if is_array(value):
        is_alike = isinstance(element_of(value), Vector) == isinstance(element, Vector)
        if rank_of(value) > rank_of(target) or not is_alike:
            raise CompileError(f"{a(value.type)} cannot fill {a(target.type)}", span)
        require_broadcast(cx, axes_of(value), axes_of(target), span)
        if _may_overwrite(cx, window_of(target), value, span):
            value = copy_of(cx, value, span)
        value = ready(cx, value)
    else:
        value = elements.held(cx, value) if isinstance(value.type, Scalar) else cx.held(value)
    target = cx.share(target)

    def store(indices: Indices) -> None:
        item = element_at(cx, value, indices, span)
        _store(cx, window_of(target).at(indices, span), item, span, operator)

    for_each_index(cx, shape_of(target), store, may_spread(cx, target, value), span)


def _assign_each(
    cx: Context, target: ir.Expr, values: elements.Values, span: Span, operator: str
) -> None:
    """A vector or a matrix fills the last axes."""
    target, outer = cx.share(target), rank_of(target) - len(values.shape)
    if outer < 0:
        raise CompileError(f"a value of shape {values.shape} cannot fill {a(target.type)}", span)
    for count, extent in zip(shape_of(target)[outer:], values.shape, strict=True):
        require_length(cx, count, long(extent), span)
    positions = elements.Elements.of(values.shape, lambda *index: [*map(long, index)])

    def store(indices: Indices) -> None:
        for inner, item in zip(positions.items, values.items, strict=True):
            _store(cx, window_of(target).at([*indices, *inner], span), item, span, operator)

    for_each_index(cx, shape_of(target)[:outer], store, may_spread(cx, target), span)


def _store(cx: Context, place: ir.Expr, value: ir.Expr, span: Span, operator: str) -> None:
    to = place.type
    if operator:
        if cx.in_parallel and cx.is_python and operator in _COMMUTING:
            cx.unit.augmented[span] = getattr(value.type, "element", value.type)
        if is_integer(to) and is_integer(value.type) and operator in (*_COMMUTING, "*"):
            # The result wraps, so any integer will do, as in an atomic.
            value = value if literal_values(cx, value) else convert(cx, value, to)
        if to == value.type == BOOL:
            operator = {"+": "logior", "*": "logand"}.get(operator, operator)
        value = scalar(cx, operator, [place, value], span)
        if _kind(value.type) > _kind(to):
            message = f"an array of {to} cannot be updated in place to {a(value.type)}"
            raise CompileError(message, span, "assign the result to its elements instead")
    if isinstance(to, Vector):
        value = elements.as_type(cx, value, to, span)
    elif isinstance(to, Complex) and isinstance(value.type, Scalar | Complex):
        value = convert(cx, value, to)
    elif isinstance(to, Scalar) and isinstance(value.type, Scalar) and (cx.is_python or operator):
        value = elements.cast(cx, value, to, span)
    cx.assign(place, coerce(cx, value, to, "the value", span), span)


def _kind(type_: Type) -> int:
    own = getattr(type_, "element", type_)
    return 3 if isinstance(own, Complex) else (own != BOOL) + is_float(own)


def _may_overwrite(cx: Context, target: Window, value: ir.Expr, span: Span) -> bool:
    """Whether a store may change an element of `value` that is yet to be read.

    Two parameters may also be one array, which shows only when the whole program is known.
    """
    assert isinstance(target.array, ir.Ref)
    found = span in cx.unit.stored
    for source in windows_in(value):
        if not isinstance(source.array, ir.Ref):
            continue
        is_aligned = _is_aligned(target, source)
        if source.array.var is target.array.var:
            found |= not (is_aligned or _is_apart(target, source))
        elif isinstance(source.array.type, Array) and isinstance(target.array.type, Array):
            cx.unit.overlaps.append(Overlap(target.array.var, source.array.var, is_aligned, span))
    return found


def _is_aligned(target: Window, source: Window) -> bool:
    """Whether two views of one array either are the same or share nothing, as two rows do."""
    if len(target.axes) != len(source.axes) or len(target.starts) != len(source.starts):
        return False
    for ours, theirs in zip(target.axes, source.axes, strict=True):
        if ours.source != theirs.source or (ours.length == 1) != (theirs.length == 1):
            return False
        if ours.source is not None:
            starts = target.starts[ours.source], source.starts[ours.source]
            if not (is_same(*starts) and is_same(ours.step, theirs.step)):
                return False
    return True


def _is_apart(first: Window, second: Window) -> bool:
    """Whether constants show that two views of one array share nothing, as `:3` and `3:` do."""
    for axis in range(len(first.starts)):
        ends = [_reach(window, axis) for window in (first, second)]
        if ends[0][1] <= ends[1][0] or ends[1][1] <= ends[0][0]:
            return True
    return False


def _reach(window: Window, axis: int) -> tuple[float, float]:
    """The least index that a view may have along an axis of its array, and one past the last."""
    start = window.starts[axis]
    along = [each for each in window.axes if each.source == axis]
    if not isinstance(start, ir.Const):
        return 0, inf
    if not along:
        return start.value, start.value + 1
    if not (isinstance(step := along[0].step, ir.Const) and step.value > 0):
        return 0, inf
    length = along[0].length if along[0].length is not None else inf
    return start.value, start.value + step.value * length
