"""Python's assignments to vectors and matrices, and to their parts."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, literal_values
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    as_type,
    cast,
    pack,
    read_as,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.indexing import Part
from clcuda.lang.frontend.typecheck.matrices.table import is_array, scalar
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import identity, select
from clcuda.lang.ir.types import (
    BOOL,
    NUMBERS,
    VECTORS,
    Complex,
    Numeric,
    Type,
    Vector,
    is_float,
    vector,
)
from clcuda.lang.ir.walk import variable_of
from clcuda.lang.source import Span

_COMMUTING = ("+", "-", "logand", "logior", "logxor")


def declared(cx: Context, value: ir.Expr, to: Vector, what: str, span: Span) -> ir.Expr:
    """`value` as a variable, a field or a result of the type `to`, which may be narrower."""
    if value.type == to:
        return value
    if is_array(value):
        return as_type(cx, value, to, span)
    elements = unpack(cx, value)
    if elements.shape != to.shape or _kind(elements.items[0].type) > max(_kind(to.element), 1):
        raise CompileError(f"{what} must be {a(to)}, not {a(value.type)}", span)
    result = pack(cx, elements, span, to.element)
    cx.unit.views[result] = value  # in NumPy it is still the same array
    return result


def construct(cx: Context, type_: Vector, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """From its elements or its rows, from one number for all, or from an array of its shape."""
    value = values[0] if len(values) == 1 else compounds.tuple_of(values, span)
    if len(values) == type_.count and not any(map(shape_of, values[1:])) and type_.count > 1:
        what, items = f"an element of {a(type_)}", []
        for item in values:
            if shape_of(item) or _kind(item.type) > max(_kind(type_.element), 1):
                coerce(cx, item, type_.element, what)
            items.append(cast(cx, item, type_.element, span))
        return ir.Make(type_, tuple(items), span)
    if not values or not (is_array(value) or shape_of(value) in ((), type_.shape)):
        message = f"{type_} takes {type_.count} values, one number, or an array of its shape"
        raise CompileError(message, span)
    return pack(cx, read_as(cx, value, type_.shape, span), span, type_.element)


def update(cx: Context, name: str, place: ir.Expr, operand: Form, span: Span) -> None:
    """`place += operand` and its kin. As in NumPy, the place keeps its type and its shape."""
    part, type_ = cx.unit.parts.get(place), place.type
    place, mark = place if part else cx.share_place(place), cx.mark()
    amount = cx.value(operand)
    place = place if part else cx.keep_place(place, mark)
    element = type_.element if isinstance(type_, Vector) else type_
    assert isinstance(element, Numeric)
    if isinstance(type_, Vector) and is_array(amount):
        amount = pack(cx, read_as(cx, amount, type_.shape, span), span)
    var = variable_of(part.whole if part else place)
    is_shared = var is None or var.space != "local" or var in cx.outside
    if cx.in_parallel and name in _COMMUTING:
        cx.unit.augmented[span] = getattr(amount.type, "element", amount.type)
    if is_shared and (name in _COMMUTING or (_kind(element) > 1 and name in ("*", "%true-divide"))):
        amount = _in_type(cx, amount, element, span)  # so that it is one operation on the place
    if isinstance(part, Part) and var in cx.outside and name in ("+", "-"):
        place, amount = part.whole, _padded(cx, part, amount, element, span)
        type_ = place.type
    value = scalar(cx, name, [place, amount], span)
    if isinstance(type_, Vector):
        if not isinstance(value.type, Vector) or value.type.shape != type_.shape:
            raise CompileError(f"{a(type_)} cannot be updated in place to {a(value.type)}", span)
        if _kind(value.type.element) > _kind(element):
            message = f"{a(type_)} cannot be updated in place to {a(value.type)}"
            raise CompileError(message, span, "convert it first, with .astype")
        value = as_type(cx, value, type_, span)
    else:
        value = cast(cx, value, element, span)
    Context.assign(cx, place, value, span)
    (cx.unit.in_place if part or type_ not in VECTORS else cx.unit.in_place_of_cuda).add(cx.out[-1])


def _kind(type_: Type) -> int:
    return 3 if isinstance(type_, Complex) else (type_ != BOOL) + is_float(type_)


def _in_type(cx: Context, amount: ir.Expr, element: Numeric, span: Span) -> ir.Expr:
    own = getattr(amount.type, "element", amount.type)
    if not isinstance(own, Numeric) or _kind(own) > _kind(element) or literal_values(cx, amount):
        return amount
    if is_float(element) and element not in NUMBERS:
        return amount
    shape = shape_of(amount)
    if not shape:
        return convert(cx, amount, element)
    return as_type(cx, amount, vector(element, *shape), span)


def _padded(cx: Context, part: Part, amount: ir.Expr, element: Numeric, span: Span) -> ir.Expr:
    """An addend for the whole of a reduction's variable, which is zero outside the part."""
    shape = shape_of(part.whole)
    items = Elements.of(shape, lambda *_: identity("+", element, span)).items
    own = read_as(cx, amount, part.choices[0][1].shape, span)
    addends = [cx.share(cast(cx, item, element, span)) for item in own.items]
    for test, positions in part.choices:
        for at, addend in zip(positions.items, addends, strict=True):
            items[at] = select(test, addend, items[at], span)
    return pack(cx, Elements(shape, items), span)
