"""Takes a vector or a matrix apart into scalar expressions, and puts such expressions together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product, zip_longest
from math import prod
from typing import Generic, TypeVar

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    coerce,
    convert,
    converted,
    literal_values,
    weakened,
)
from clcuda.lang.frontend.typecheck.matrices.table import ARRAY_READERS, is_array
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    SCALARS,
    Complex,
    FixedArray,
    Numeric,
    Scalar,
    Vector,
    complex_of,
    is_float,
    is_integer,
    vector,
)
from clcuda.lang.ir.walk import children
from clcuda.lang.limits import VECTOR_ELEMENTS
from clcuda.lang.source import Span

T = TypeVar("T")
U = TypeVar("U")
Shape = tuple[int, ...]


@dataclass
class Elements(Generic[T]):
    """Items with a shape, in C's order. A number has the shape ()."""

    shape: Shape
    items: list[T]

    @classmethod
    def of(cls, shape: Shape, item: Callable[..., T]) -> Elements[T]:
        return cls(shape, [item(*index) for index in product(*map(range, shape))])

    def at(self, *index: int) -> T:
        position = 0
        for i, size in zip(index, self.shape, strict=True):
            position = position * size + i
        return self.items[position]

    def map(self, change: Callable[[T], U]) -> Elements[U]:
        return Elements(self.shape, [change(item) for item in self.items])

    def rows(self) -> list[list[T]]:
        """Along the last axis."""
        width = self.shape[-1]
        return [self.items[start : start + width] for start in range(0, len(self.items), width)]

    def transposed(self) -> Elements[T]:
        return Elements.of(self.shape[::-1], lambda *index: self.at(*index[::-1]))

    def spread(self, shape: Shape) -> Elements[T]:
        """Broadcast to `shape`, which suits it."""
        if shape == self.shape:
            return self
        own, extra = self.shape, len(shape) - len(self.shape)
        return Elements.of(shape, lambda *i: self.at(*map(int.__mod__, i[extra:], own)))


Values = Elements[ir.Expr]


def broadcast(shapes: Sequence[Shape], span: Span) -> Shape:
    sizes = [{*axis} - {1} for axis in zip_longest(*[x[::-1] for x in shapes], fillvalue=1)]
    if any(len(axis) > 1 for axis in sizes):
        raise CompileError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast", span)
    return tuple([max(axis, default=1) for axis in sizes[::-1]])


def shape_of(value: ir.Expr) -> Shape:
    type_ = value.type
    if isinstance(type_, Vector) or (isinstance(value, ir.Table) and isinstance(type_, FixedArray)):
        return type_.shape
    if items := compounds.items(value):
        shapes = {shape_of(item) for item in items}
        if len(shapes) > 1:
            raise CompileError("the items of this sequence differ in shape", value.span)
        return len(items), *shapes.pop()
    if not isinstance(type_, Numeric):
        hint = "give it a size, as in cu.Vector[cu.float32, 3](x[i])" * is_array(value)
        message = f"expected a number, a vector or a matrix, not {a(type_)}"
        raise CompileError(message, value.span, hint)
    return ()


def held(cx: Context, item: ir.Expr) -> ir.Expr:
    """A scalar in a form that is cheap to use twice, and adapts to its uses as it did before."""
    if not children(item) or (isinstance(item, ir.Field) and not children(item.value)):
        return item
    if isinstance(item.type, Complex) and are_weak(cx, [item]):
        return weakened(cx, cx.temporary(item))
    if not (numbers := literal_values(cx, item)):
        return cx.temporary(item)
    copy = cx.temporary(convert(cx, item, default_type(cx, item)))
    cx.weak[copy] = numbers
    return copy


def default_type(cx: Context, item: ir.Expr) -> Numeric:
    """The type that a scalar has as an element: Python's numbers have 64 bits."""
    assert isinstance(item.type, Numeric)
    if cx.is_python and item.type in (INT, FLOAT) and literal_values(cx, item):
        return LONG if item.type == INT else DOUBLE
    return item.type


def unpack(cx: Context, value: ir.Expr, reused: bool = False) -> Values:
    """Unless they are `reused`, the items read memory in place, so that an update shows as one."""
    shape, type_, span = shape_of(value), value.type, value.span
    if (parts := compounds.items(value)) is not None:
        items = [item for part in parts for item in unpack(cx, part).items]
        element = element_type(cx, items)
        items = [convert(cx, item, element) for item in items]
    elif isinstance(value, ir.Table):
        assert isinstance(type_, FixedArray)
        items = [ir.Const(type_.element, number, span) for number in value.values]
    elif not isinstance(type_, Vector):
        items = [value]
    elif isinstance(value, ir.Make):
        items = list(value.fields)
    elif isinstance(value, ir.Op) and not reused:
        operands = [unpack(cx, x, not shape_of(x)).spread(shape).items for x in value.args]
        items = [ir.Op(type_.element, value.name, row, span) for row in zip(*operands, strict=True)]
    elif isinstance(value, ir.Ref) or (is_place(value) and not reused):
        items = [*builder.fields(cx.share_place(value), span)]
    else:
        items = [*builder.fields(cx.temporary(value), span)]
    return Elements(shape, [held(cx, item) for item in items] if reused else items)


def is_place(value: ir.Expr) -> bool:
    return is_place(value.value) if isinstance(value, ir.Field) else type(value) in _ROOTS


_ROOTS = (ir.Ref, ir.Index)


def pack(cx: Context, values: Values, span: Span, element: Numeric | None = None) -> ir.Expr:
    """A number, a vector or a matrix. Its elements adapt to nothing."""
    require_small(values.shape, span)
    to = element or element_type(cx, values.items)
    items = [cast(cx, item, to, span) for item in values.items]
    return ir.Make(vector(to, *values.shape), tuple(items), span) if values.shape else items[0]


def require_small(shape: Shape, span: Span) -> None:
    if len(shape) > 2 or min(shape, default=1) < 1 or prod(shape) > VECTOR_ELEMENTS:
        hint = f"a vector or a matrix has 1 or 2 axes, and 1 to {VECTOR_ELEMENTS} elements"
        raise CompileError(f"a kernel cannot hold a value of shape {shape}", span, hint)


def cast(cx: Context, item: ir.Expr, to: Numeric, span: Span) -> ir.Expr:
    """A scalar as the type `to`. Python checks that an integer type holds a float or a literal."""
    if not cx.is_python:
        return convert(cx, item, to)
    if to.is_integer and item in cx.literals and is_integer(item.type):
        return coerce(cx, item, to, "the value", span)
    return converted(cx, item, to, span)


def element_type(cx: Context, items: Sequence[ir.Expr]) -> Numeric:
    """The type of an array of these scalars. In Lisp, literals adapt to the others."""
    deciding = items if cx.is_python else [x for x in items if not are_weak(cx, [x])] or items
    type_ = promoted_together(default_type(cx, item) for item in deciding)
    if any(isinstance(item.type, Complex) for item in items):
        return (
            type_
            if isinstance(type_, Complex)
            else complex_of(type_ if is_float(type_) else cx.real)
        )
    if any(is_float(item.type) for item in items) and not is_float(type_):
        return cx.real
    return type_


def promoted_together(types: Iterable[Numeric]) -> Numeric:
    """NumPy's promotion, but a float32 stays one beside an integer, as it does for numbers."""

    def join(first: Scalar, second: Scalar) -> Scalar:
        if BOOL in (first, second):
            return second if first == BOOL else first
        if first.is_integer != second.is_integer:
            real, whole = (second, first) if first.is_integer else (first, second)
            return real if whole.size < real.size else real.widens_to or real
        kin = (x for x in SCALARS if x != BOOL and x.is_integer == first.is_integer)
        return next((x for x in (first, *kin) if x.holds(first) and x.holds(second)), DOUBLE)

    given = dict.fromkeys(types)
    real = reduce(join, [x.part if isinstance(x, Complex) else x for x in given])
    return complex_of(real) if any(isinstance(x, Complex) for x in given) else real


def read_as(cx: Context, value: ir.Expr, shape: Shape, span: Span) -> Values:
    """The elements of `value`, broadcast to `shape` as an assignment would."""
    for read in ARRAY_READERS if is_array(value) else ():
        last = shape[-getattr(value.type, "rank", 0) :]
        if (items := read(cx, value, last, span)) is not None:
            return Elements(last, list(items)).spread(shape)
    own = shape_of(value)
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if len(own) > len(shape) or broadcast([own, shape], span) != shape:
        raise CompileError(f"a value of shape {own} cannot fill the shape {shape}", span)
    return Elements(own, unpack(cx, value, own != shape).items).spread(shape)


def as_type(cx: Context, value: ir.Expr, to: Vector, span: Span) -> ir.Expr:
    if value.type == to:
        return value
    return pack(cx, read_as(cx, value, to.shape, span), span, to.element)
