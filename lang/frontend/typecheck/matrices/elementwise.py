"""Operators and functions of numbers, applied to each element, with NumPy's broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.frontend.typecheck.context import Context
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, converts, literal_values
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    as_type,
    broadcast,
    element_type,
    pack,
    promoted_together,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import scalar
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import is_constant
from clcuda.lang.ir.types import (
    BOOL,
    INT,
    LONG,
    NUMBERS,
    Complex,
    Numeric,
    Scalar,
    Vector,
    is_float,
    vector,
)
from clcuda.lang.source import Span

# These are single operations of the IR, in which it can see a reduction or an update.
_WHOLE = {"+": "+", "-": "-", "*": "*", "/": "/", "%true-divide": "/"}
_CHAINS = (*_WHOLE, "min", "max", "logand", "logior", "logxor", "xor")


def each(
    cx: Context, values: Sequence[ir.Expr], change: Callable[..., ir.Expr], span: Span
) -> ir.Expr:
    """`change` applied to each element of the operands, which may all be numbers."""
    shapes = [shape_of(value) for value in values]
    if not (shape := broadcast(shapes, span)):
        return change(*values)
    parts = [unpack(cx, x, own != shape) for x, own in zip(values, shapes, strict=True)]
    rows = zip(*[part.spread(shape).items for part in parts], strict=True)
    results = [change(*row) for row in rows]
    element = _narrowed(cx, [part.items[0] for part in parts], element_type(cx, results))
    return pack(cx, Elements(shape, results), span, element)


def _narrowed(cx: Context, operands: Sequence[ir.Expr], result: Numeric) -> Numeric:
    """Arithmetic on numbers widens a narrow type, but that on arrays keeps it."""
    types = [x.type for x in operands if isinstance(x.type, Scalar) and not literal_values(cx, x)]
    own = promoted_together(types) if types and isinstance(result, Scalar) else result
    return own if own.widens_to and result != BOOL and is_float(own) == is_float(result) else result


def operation(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The built-in form `name`, where some operand is a vector or a matrix."""
    if name in _CHAINS and len(values) > 2:
        return scalar(cx, name, [scalar(cx, name, values[:2], span), *values[2:]], span)
    if name in _WHOLE and len(values) == 2:
        values = _beside_int32(cx, values)
        if found := _as_a_whole(cx, name, values, span):
            return found
    elif name == "-" and (values[0].type,) in BUILTINS["%negate"].signatures:
        return apply(cx, "%negate", values, span)
    elif name == "lognot" and getattr(values[0].type, "element", None) == BOOL:
        name = "not"
    cx.unit.uses_numpy = True
    return each(cx, values, lambda *row: scalar(cx, name, row, span), span)


def _beside_int32(cx: Context, values: Sequence[ir.Expr]) -> Sequence[ir.Expr]:
    """Python's int does not widen a vector."""

    def is_python_int(value: ir.Expr) -> bool:
        is_numpy = getattr(cx, "types_in", lambda _: False)
        return value.type == LONG and converts(cx, value, INT) and not is_numpy(value)

    if not any(isinstance(x.type, Vector) and x.type.element == INT for x in values):
        return values
    return [coerce(cx, x, INT, "the operand") if is_python_int(x) else x for x in values]


def _as_a_whole(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr | None:
    shapes = [shape_of(value) for value in values]
    if any(own and not isinstance(x.type, Vector) for x, own in zip(values, shapes, strict=True)):
        return None
    samples = [_sample(value) for value in values]
    with cx.block(span):
        element = element_type(cx, [scalar(cx, name, samples, span)])
    is_complex_sum = isinstance(element, Complex) and name in ("+", "-")
    if _narrowed(cx, samples, element) not in NUMBERS and not is_complex_sum:
        return None
    result, operands = vector(element, *broadcast(shapes, span)), []
    for position, (value, own) in enumerate(zip(values, shapes, strict=True)):
        is_factor = not own and (name == "*" or (position == 1 and _WHOLE[name] == "/"))
        operand = value if own else convert(cx, value, element)
        operands.append(operand if is_factor else as_type(cx, operand, result, span))
    if all(map(is_constant, operands)) and not is_complex_sum:
        return apply(cx, _WHOLE[name], operands, span)
    return cx.shallow(ir.Op(result, _WHOLE[name], tuple(operands), span))


def _sample(value: ir.Expr) -> ir.Expr:
    """A scalar that promotes as `value` does."""
    if not isinstance(value.type, Vector):
        return value
    return ir.Ref(value.type.element, ir.Var("element", value.type.element), value.span)
