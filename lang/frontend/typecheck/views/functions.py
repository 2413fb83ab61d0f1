"""Operators and NumPy's functions, where an operand is an array or a view of one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert, literal_values
from clcuda.lang.frontend.typecheck.matrices import elements, table
from clcuda.lang.frontend.typecheck.matrices.table import Call
from clcuda.lang.frontend.typecheck.view_values import (
    Elementwise,
    arithmetic,
    axes_of,
    element_of,
    is_array,
    minus,
    plus,
    rank_of,
    times,
    window_of,
)
from clcuda.lang.frontend.typecheck.views.reductions import REDUCTIONS, product, reduction, running
from clcuda.lang.frontend.typecheck.views.subscripts import as_long
from clcuda.lang.frontend.typecheck.views.traversal import (
    allocate,
    copy_of,
    elements_of,
    elementwise,
    fill,
    generate,
    may_spread,
    ready,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import field, long, op, ref, zero
from clcuda.lang.ir.constants import constant, is_constant
from clcuda.lang.ir.types import DOUBLE, LONG, Complex, Scalar, Type, Vector, vector
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

Keywords = Mapping[str, ir.Expr]
_PRODUCTS = ("np.matmul", "np.dot", "np.inner", "np.vdot")
_CREATORS = ("np.empty", "np.zeros", "np.ones", "np.full")


def apply(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Keywords, span: Span
) -> ir.Expr | None:
    """None if this is no operation on arrays."""
    call = Call(cx, name, keywords, span)
    if name in _CREATORS:
        return _created(call, *values)
    if name == "np.arange":
        return _counted(call, *values)
    operands = [*values, *keywords.values()]
    row = table.FUNCTIONS.get(name)
    is_function = name.startswith("np.") or row is not None
    if is_function and row is None:
        return None
    if not any(map(is_array, operands)):
        return _on_vectors(call, values, ()) if any(map(table.is_array, values)) else None
    shapes = [elements.shape_of(x) for x in values if _is_small(x)]
    shapes += [x.type.shape for x in keywords.values() if isinstance(x.type, Vector)]
    if name in _PRODUCTS and shapes:
        return _on_vectors(call, values, shapes[0][-1:] if _is_small(values[0]) else shapes[0][:1])
    if name in ("np.vdot", "np.linalg.norm") and isinstance(element_of(values[0]), Complex):
        first = "np.conjugate" if name == "np.vdot" else "np.absolute"
        values = [table.scalar(cx, first, values[:1], span), *values[1:]]
    if name in _PRODUCTS:
        return product(call, *values)
    if name in REDUCTIONS:
        return reduction(call, values[0])
    if name in ("np.cumsum", "np.cumprod") and not all(x.length for x in axes_of(values[0])):
        return running(call, values[0])
    if name.removesuffix("_like") in _CREATORS:
        return _created_like(call, *values)
    if name in ("np.reshape", "np.ravel"):
        raise call.error("cannot take a view", "index it, or make a vector of it first")
    if name in ("np.diag", "np.diagonal") and rank_of(values[0]) > 1:  # NumPy would give a view
        hint = "make a matrix of it first, as in cu.Matrix[cu.float32, 3, 3](a[i])"
        raise call.error("cannot take a view with several axes", hint)
    if name in ("np.transpose", "np.flip") and isinstance(element_of(values[0]), Vector):
        raise call.error("cannot take an array of vectors", "take it as an array of numbers")
    if name in _RESHAPERS:
        return _RESHAPERS[name](call, values[0])
    if shapes or (row is not None and not _is_ufunc(row)):
        return _on_vectors(
            call, values, (3,) if name == "np.cross" else max(shapes, key=len, default=())
        )
    return _on_each(call, values)


def _is_small(value: ir.Expr) -> bool:
    return isinstance(value.type, Vector) or not (
        compounds.items(value) is None or table.is_array(value)
    )


def _is_ufunc(row: table.Function) -> bool:
    return getattr(row.apply, "func", row.apply).__module__.endswith(".ufuncs")


def _again(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Keywords, span: Span
) -> ir.Expr:
    if name in table.FUNCTIONS:
        return table.apply(cx, name, values, keywords, span)
    return table.scalar(cx, name, values, span)


def _on_vectors(call: Call, values: Sequence[ir.Expr], like: Sequence[int]) -> ir.Expr | None:
    """Takes each view for a vector or a matrix, whose shape the source or the operands give."""
    cx, span = call.cx, call.span

    def small(value: ir.Expr) -> ir.Expr:
        if (items := compounds.items(value)) is not None:
            return compounds.tuple_of([small(item) for item in items], span)
        if not is_array(value) or isinstance(value, ir.Table):
            return value
        known = [axis.length for axis in axes_of(value)]
        defaults = [*[None] * len(known), *like][-len(known) :]
        shape = [own or default for own, default in zip(known, defaults, strict=True)]
        if not all(shape) or not isinstance(element_of(value), Scalar):
            hint = "give the view a constant length, as in x[i, :3], or write a loop"
            raise call.error(f"cannot take {a(value.type)} here, whose shape is not known", hint)
        sizes = tuple([size for size in shape if size])
        elements.require_small(sizes, span)
        return elements.pack(
            cx, elements.Elements(sizes, elements_of(cx, value, sizes, span)), span
        )

    made = [small(value) for value in values]
    keywords = {key: small(value) for key, value in call.given.items()}
    return None if any(map(table.is_array, made)) else _again(cx, call.name, made, keywords, span)


def _on_each(call: Call, values: Sequence[ir.Expr]) -> ir.Expr:
    """Each element stands as a vector of one, since those follow NumPy's rules for arrays."""
    cx, span = call.cx, call.span
    operands, keys = [*values, *call.given.values()], list(call.given)
    varying = [n for n, x in enumerate(operands) if not (is_constant(x) or _is_static(x))]
    has_complex = any(isinstance(getattr(x.type, "element", x.type), Complex) for x in operands)
    weak = [literal_values(cx, operand) for operand in operands]
    parts = [_operand(call, operands[n]) for n in varying]

    def operation(inner: Context, items: list[ir.Expr]) -> ir.Expr:
        given = list(operands)
        for n, item in zip(varying, items, strict=True):
            if is_array(operands[n]) and isinstance(item.type, Scalar) and not has_complex:
                item = ir.Make(vector(item.type, 1), (item,), span)
            elif weak[n]:
                inner.weak[item := replace(item)] = weak[n]
            given[n] = item
        keywords = dict(zip(keys, given[len(values) :], strict=True))
        found = _again(inner, call.name, given[: len(values)], keywords, span)
        return found if has_complex else elements.unpack(inner, found).items[0]

    return elementwise(cx, operation, parts, span)


def _is_static(value: ir.Expr) -> bool:
    return isinstance(value.type, compounds.Static)


def _operand(call: Call, value: ir.Expr) -> ir.Expr:
    cx = call.cx
    if not isinstance(element_of(value) if is_array(value) else value.type, Scalar | Complex):
        message = f"{a(value.type)} cannot be an operand here, which must hold numbers"
        raise CompileError(message, value.span, "write a loop instead")
    if is_array(value):
        return value
    if literal_values(cx, value):
        value = convert(cx, value, elements.default_type(cx, value))
    return ref(cx.declare("operand", value, value.span), value.span)


def _dtype(call: Call, default: Type) -> Type:
    return call.constant("dtype") or default


def _filler(call: Call, element: Type, given: Sequence[ir.Expr]) -> ir.Expr | None:
    """What a new array's elements are, if anything."""
    if "empty" in call.name:
        return None
    if "zeros" in call.name:
        return zero(element, call.span)
    value = given[0] if given else constant(1, DOUBLE, call.span)
    if isinstance(element, Complex) and isinstance(value.type, Scalar | Complex):
        return call.cx.held(convert(call.cx, value, element))
    if not (isinstance(element, Scalar) and isinstance(value.type, Scalar)):
        raise call.error("fills an array of numbers with a number")
    return call.cx.held(elements.cast(call.cx, value, element, call.span))


def _created(call: Call, shape: ir.Expr, *given: ir.Expr) -> ir.Expr:
    cx, span = call.cx, call.span
    listed = compounds.items(shape)
    counts = [as_long(cx, x, "a size") for x in ([shape] if listed is None else listed)]
    if not 1 <= len(counts) <= limits.ARRAY_RANK:
        raise call.error(f"takes a shape of 1 to {limits.ARRAY_RANK} axes")
    for count in counts:
        if isinstance(count, ir.Const) and count.value < 0:
            raise call.error("cannot take a negative size")
        if not isinstance(count, ir.Const | ir.Dimension):
            cx.emit(ir.Assert(op(">=", count, 0), f"{call.name} is given a negative size", span))
    is_number = bool(given) and isinstance(given[0].type, Scalar | Complex)
    real = DOUBLE if cx.is_python else cx.real
    element = _dtype(call, elements.default_type(cx, given[0]) if is_number else real)
    filler, result = _filler(call, element, given), allocate(cx, element, counts, counts, span)
    if filler is not None:
        fill(cx, result, lambda _: filler, may_spread(cx, result), span)
    return result


def _counted(call: Call, *bounds: ir.Expr) -> ir.Expr:
    """`np.arange` of integers, as scratch."""
    cx, span, step = call.cx, call.span, call.integer("step", 1)
    start, stop = [long(0), *[as_long(cx, x, "a bound") for x in bounds]][-2:]
    reach = minus(stop, start) if step > 0 else minus(start, stop)
    start = cx.held(start)
    if abs(step) > 1:
        reach = arithmetic("%floor-divide", plus(reach, long(abs(step) - 1)), long(abs(step)))
    counts = [reach if isinstance(reach, ir.Dimension) else arithmetic("max", reach, long(0))]
    result = allocate(cx, element := call.dtype() or LONG, counts, counts, span)

    def number(at: Sequence[ir.Expr]) -> ir.Expr:
        return convert(cx, plus(start, times(long(step), at[0])), element)

    fill(cx, result, number, may_spread(cx, result), span)
    return result


def _created_like(call: Call, like: ir.Expr, *given: ir.Expr) -> ir.Expr:
    element = _dtype(call, element_of(like))
    filler, like = _filler(call, element, given), call.cx.share(like)
    make = None if filler is None else lambda _: filler
    return generate(call.cx, like, range(rank_of(like)), element, make, call.span)


def _converted(call: Call, array: ir.Expr) -> ir.Expr:
    """`np.array`, `np.asarray`, `.copy()` and `.astype`."""
    cx, span, to = call.cx, call.span, _dtype(call, element_of(array))
    if to == element_of(array) and call.name == "np.asarray":
        return array
    if to == element_of(array) and call.name != "np.astype":
        return copy_of(cx, array, span)
    if isinstance(to, Complex) and isinstance(element_of(array), Scalar | Complex):
        return elementwise(cx, lambda inner, x: convert(inner, x[0], to), [array], span)
    if not (isinstance(to, Scalar) and isinstance(element_of(array), Scalar)):
        raise call.error(f"cannot convert {a(array.type)} to {to}")
    return elementwise(cx, lambda inner, x: elements.cast(inner, x[0], to, span), [array], span)


def _transposed(call: Call, array: ir.Expr) -> ir.Expr:
    window = window_of(array)
    return window._replace(axes=window.axes[::-1]).value(call.span)


def _flipped(call: Call, array: ir.Expr) -> ir.Expr:
    window = window_of(ready(call.cx, array))
    starts, axes = list(window.starts), list(window.axes)
    for n in [call.axis(len(axes))] if "axis" in call.given else range(len(axes)):
        source, step, count, _ = axes[n]
        if source is not None:
            starts[source] = plus(starts[source], times(step, minus(count, long(1))))
            axes[n] = axes[n]._replace(step=minus(long(0), step))
    return window._replace(starts=starts, axes=axes).value(call.span)


def _complex_part(call: Call, array: ir.Expr) -> ir.Expr:
    """As in NumPy, a part is a view, so that a write through it reaches the array."""
    part = call.name.removeprefix("np.")
    if not isinstance(element_of(array), Complex):
        is_itself = part == "real" and isinstance(element_of(array), Scalar)
        return array if is_itself else _on_each(call, [array])
    if not isinstance(array.type, Elementwise):
        return window_of(array)._replace(part=part).value(call.span)
    found = elementwise(call.cx, lambda _, x: field(x[0], part), [array], array.type.origin)
    return replace(found, span=call.span)  # to store it is to store the whole


_RESHAPERS = {
    **dict.fromkeys(("np.real", "np.imag"), _complex_part),
    **dict.fromkeys(("np.array", "np.asarray", "np.copy", "np.astype"), _converted),
    "np.transpose": _transposed,
    "np.flip": _flipped,
}
