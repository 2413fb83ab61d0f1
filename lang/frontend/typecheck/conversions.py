"""How literals adapt, which conversions happen by themselves, and the type that operands share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, fields, op
from clcuda.lang.ir.constants import constant, fits
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    NUMBERS,
    REALS,
    ULONG,
    Array,
    Complex,
    FixedArray,
    Pointer,
    Scalar,
    Storable,
    Type,
    Vector,
    complex_of,
    is_float,
    is_integer,
    is_number,
    promoted,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span


def literal(cx: Context, value: int | float, span: Span) -> ir.Const:
    """A number whose type its surroundings may yet decide."""
    candidates = (cx.real, DOUBLE) if isinstance(value, float) else (INT, LONG, ULONG)
    for type_ in (*candidates, DOUBLE) if cx.is_python else candidates:
        if fits(value, type_):
            result = constant(value, type_, span)
            cx.literals[result] = value
            return result
    problem = "is too large for a double" if cx.is_python else "does not fit in 64 bits"
    raise CompileError(f"this integer {problem}", span)


def literal_values(cx: Context, value: ir.Expr) -> list[int | float]:
    """The literals that `value` is or chooses among; empty if it is anything else."""
    if isinstance(value, ir.Select):
        then = literal_values(cx, value.then)
        otherwise = then and literal_values(cx, value.otherwise)
        return otherwise and then + otherwise
    if isinstance(value, ir.Index) and isinstance(value.base, ir.Table):
        return cx.weak.get(value.base, [])
    return [cx.literals[value]] if value in cx.literals else cx.weak.get(value, [])


def are_weak(cx: Context, values: Sequence[ir.Expr]) -> bool:
    """Whether all are real or complex numbers that adapt as literals do."""
    return all(literal_values(cx, part) for value in values for part in _reals(value))


def _reals(value: ir.Expr) -> Sequence[ir.Expr]:
    if not isinstance(value.type, Complex):
        return [value]
    return value.fields if isinstance(value, ir.Make) else fields(value, value.span)


def weakened(cx: Context, value: ir.Expr) -> ir.Expr:
    """A float or a complex number as Python's, which takes the precision of what it meets."""
    if are_weak(cx, [value]):
        return value
    if isinstance(value.type, Complex):
        parts = _reals(value if isinstance(value, ir.Make) else cx.share(value))
        return ir.Make(value.type, tuple([weakened(cx, part) for part in parts]), value.span)
    cx.weak[marked := replace(value)] = [1.0]
    return marked


def promote(cx: Context, value: ir.Expr) -> ir.Expr:
    wider = promoted(value.type)
    return value if wider is value.type else convert(cx, value, wider)


def common_type(cx: Context, values: Sequence[ir.Expr]) -> Scalar:
    """C's usual arithmetic conversions, in which a literal that fits has no say."""
    written = [literal_values(cx, value) for value in values]
    typed = [promoted(v.type) for v, numbers in zip(values, written, strict=True) if not numbers]
    result = max(typed, key=NUMBERS.index, default=INT)
    for value, numbers in zip(values, written, strict=True):
        assert isinstance(result, Scalar)
        if numbers and not (typed and all([fits(number, result) for number in numbers])):
            result = max(result, value.type, key=NUMBERS.index)
    assert isinstance(result, Scalar)
    return result


def common_complex(cx: Context, values: Sequence[ir.Expr]) -> Complex:
    """The complex type whose parts have the `common_type` of the parts of `values`."""
    shared = common_type(cx, [x for value in values for x in _reals(value) if x.type != BOOL])
    return complex_of((DOUBLE if cx.is_python else cx.real) if shared.is_integer else shared)


def _to_complex(cx: Context, value: ir.Expr, to: Complex) -> ir.Expr:
    if isinstance(value.type, Complex) and not isinstance(value, ir.Make):
        cx.unit.has_complex = True
        return value if value.type == to else ir.Cast(to, value, value.span)
    parts = [*_reals(value), constant(0, to.part, value.span)][:2]
    return ir.Make(to, tuple([convert(cx, part, to.part) for part in parts]), value.span)


def convert(cx: Context, value: ir.Expr, to: Type) -> ir.Expr:
    """A scalar as the scalar type `to`, whatever is lost. The result is no literal.

    Any number may become complex.
    """
    if isinstance(to, Complex):
        return _to_complex(cx, value, to)
    if isinstance(value.type, Complex):
        message = f"{a(value.type)} cannot be converted to {to}"
        raise CompileError(message, value.span, _remedy(value.type, to))
    if isinstance(value, ir.Const):
        exact = value.value if value.type == to else cx.literals.get(value, value.value)
        return constant(exact, to, value.span)
    if isinstance(value, ir.Select) and literal_values(cx, value):
        then, otherwise = convert(cx, value.then, to), convert(cx, value.otherwise, to)
        return ir.Select(to, value.test, then, otherwise, value.span)
    if isinstance(value, ir.Index) and value.base in cx.weak and to in REALS:
        assert isinstance(value.base, ir.Table) and isinstance(to, Scalar)
        entries = tuple([to.round(entry) for entry in value.base.values])
        table = ir.Table(FixedArray(to, (len(entries),)), entries, value.base.span)
        return ir.Index(to, table, value.indices, value.span)
    if value.type != to:
        return ir.Cast(to, value, value.span)
    return replace(value) if value in cx.weak else value


def converted(cx: Context, value: ir.Expr, to: Type, span: Span) -> ir.Expr:
    """A scalar as Python converts it: a float must have a whole part that an integer type holds."""
    if not (is_float(value.type) and is_integer(to)):
        return convert(cx, value, to)
    assert isinstance(to, Scalar)
    below, above = to.limits[0] - 1, to.limits[1] + 1
    if isinstance(value, ir.Const) and below < cx.literals.get(value, value.value) < above:
        return convert(cx, value, to)
    value = cx.share(promote(cx, convert(cx, value, value.type)))
    real: Any = value.type
    # Where the float type is too coarse to hold `below`, that rounds up to the least integer.
    low = op(">" if real.round(below) == below else ">=", value, ir.Const(real, real.round(below)))
    test = all_of(low, op("<", value, ir.Const(real, float(above))))
    cx.emit(ir.Assert(test, f"cannot convert NaN, or a float out of range, to {to.dtype}", span))
    return convert(cx, value, to)


def converts(cx: Context, value: ir.Expr, to: Type) -> bool:
    """Whether `value` may stand where a `to` is expected."""
    source = value.type
    if isinstance(source, FixedArray):
        return source.rank == 1 and isinstance(value, ir.Ref) and to == Pointer(source.element)
    if source == to:
        return True
    if isinstance(to, Complex):
        return all([converts(cx, part, to.part) for part in _reals(value)])
    if not (isinstance(source, Scalar) and isinstance(to, Scalar)) or BOOL in (source, to):
        return False
    if numbers := literal_values(cx, value):
        return all([fits(number, to) for number in numbers])
    if to.kind == "float":
        return to.holds(source) if source.kind == "float" else to.widens_to is None
    if source.kind == "float":
        return False
    if isinstance(value, ir.Const):
        return fits(value.value, to)
    return to.holds(source) or (to == INT and is_size(cx, value))


def is_size(cx: Context, value: ir.Expr) -> bool:
    """Whether `value` is a long only because an extent, a sum or a Python variable is."""
    if value.type != LONG:
        return False
    if isinstance(value, ir.Ref):
        return cx.is_python or value.var in cx.sizes
    if value in cx.sizes or not isinstance(value, ir.Op | ir.Select):
        return value in cx.sizes or isinstance(value, ir.Dimension)
    operands = value.args if isinstance(value, ir.Op) else (value.then, value.otherwise)
    longs = [x for x in operands if x.type == LONG and (x in cx.sizes or not _is_widened_int(x))]
    return bool(longs) and all([is_size(cx, operand) for operand in longs])


def _is_widened_int(value: ir.Expr) -> bool:
    if isinstance(value, ir.Const):
        return fits(value.value, INT)
    return isinstance(value, ir.Cast) and promoted(value.value.type) == INT


def coerce(cx: Context, value: ir.Expr, to: Type, what: str, span: Span | None = None) -> ir.Expr:
    """`value` as a `to`, or an error that says that `what` needs one."""
    if isinstance(to, Vector) and isinstance(source := value.type, Vector) and source != to:
        parts = fields(cx.share(value), value.span)
        if source.shape == to.shape and converts(cx, parts[0], to.element):
            wider = ir.Make(to, tuple([convert(cx, x, to.element) for x in parts]), value.span)
            cx.unit.views[wider] = value
            return wider
    if not converts(cx, value, to):
        found = f"{value.value}" if value in cx.literals and isinstance(value, ir.Const) else None
        message = f"{what} must be {a(to)}, not {found or a(value.type)}"
        raise CompileError(message, span or value.span, _remedy(value.type, to))
    if isinstance(value.type, FixedArray):
        return decay(cx, value)
    if to == INT and is_size(cx, value):
        value = cx.share(value)
        same = ir.Op(BOOL, "=", (ir.Cast(LONG, ir.Cast(INT, value)), value), value.span)
        cx.emit(ir.Assert(same, f"{what} does not fit in an int", value.span, (value,)))
    return convert(cx, value, to) if isinstance(to, Scalar | Complex) else value


def _remedy(source: Type, to: Type) -> str:
    if to == BOOL and is_number(source):
        return "write t, nil or a comparison"
    if isinstance(source, Complex) and isinstance(to, Scalar):
        return "take its real or its imaginary part, or its abs"
    if isinstance(source, Scalar | Complex) and isinstance(to, Complex):
        return f"if the conversion is meant, write ({to} ...)"
    if isinstance(source, Scalar) and isinstance(to, Scalar):
        hint = f"if the conversion is meant, write ({to} ...)"
        if to.is_integer and source.kind == "float":
            hint += ", (floor ...) or (round ...)"
        return hint
    if isinstance(to, Vector) and is_number(source):
        return f"write ({to}{' x' * to.count})"
    if isinstance(to, Pointer) and to.element == source:
        return "pass (pointer place)"
    if isinstance(to, Pointer) and isinstance(source, Array):
        return f"an array may be strided; take it as {source}"
    if isinstance(source, Pointer) and source.element == to:
        return "read an element with (aref pointer index)"
    return ""


def decay(cx: Context, value: ir.Expr) -> ir.Expr:
    """A one-dimensional local or shared array as a pointer; any other value as it is."""
    array = value.type
    if not isinstance(array, FixedArray):
        return value
    if array.rank > 1 or not isinstance(value, ir.Ref):
        raise CompileError(f"{a(array)} cannot be used whole", value.span, "index it with aref")
    first = ir.Index(array.element, value, (ir.Const(INT, 0, value.span),), value.span)
    return address(cx, first, value.span)


def require_writable(cx: Context, place: ir.Expr, verb: str, span: Span) -> None:
    var = storage_of(place)
    if var is None:
        return
    if var in cx.copied:
        hint = "an assignment in a branch or a loop copied it; make a new one with the new value"
        raise CompileError("in Python this would also change the same object elsewhere", span, hint)
    if var in cx.read_only:
        hint = "return the new value"
        raise CompileError(
            f"a recursive function cannot change its argument {var.name}", span, hint
        )
    if var in cx.outside:
        hint = (
            "passes of the loop run at once, so each can change only its own variables;\n"
            "to combine a value from every pass, use (preduce + ((i n)) value)"
        )
        raise CompileError(f"a parallel loop cannot {verb} {var.name}", span, hint)
    if var in cx.unit.globals and "constant" in cx.unit.globals[var].qualifiers:
        raise CompileError(f"a kernel cannot {verb} {var.name}, which is :constant", span)


def address(cx: Context, place: ir.Expr, span: Span) -> ir.Expr:
    require_writable(cx, place, "take a pointer to", span)
    assert isinstance(place.type, Storable)
    return ir.Address(Pointer(place.type), place, span)
