"""Complex numbers. Each is a struct of two floats, and the prelude does the arithmetic.

While a program is being checked, `+ - * /` and a change of precision stay an `Op` and a `Cast`, so
that sums in parallel loops are found as they are for other numbers. `lowered` then makes calls of
them. A Python complex number is a `Make` of two literals, and so adapts as they do.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.typecheck.calls import call_prelude
from clcuda.lang.frontend.typecheck.compounds import tuple_of
from clcuda.lang.frontend.typecheck.context import Context, Unit, a, rule, type_list
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    common_complex,
    convert,
    literal,
    literal_values,
    weakened,
)
from clcuda.lang.frontend.typecheck.names import LIBRARY
from clcuda.lang.frontend.typecheck.operations import OVERLOADS, apply
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import constant, real_value
from clcuda.lang.ir.types import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    DOUBLE,
    INT,
    Complex,
    Pointer,
    Scalar,
    Vector,
    is_number,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

_OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%negate": "negate"}
_ON_LITERALS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "%negate": operator.neg, "expt": operator.pow,
}  # fmt: skip
_BY_PARTS = {"=": "logand", "/=": "logior", "isnan": "logior", "isinf": "logior"}
_BY_PARTS |= {"isfinite": "logand"}
_BINARY = ("+", "-", "*", "/", "=", "/=", "expt")
_FUNCTIONS = """sqrt expt exp exp2 expm1 log log2 log10 log1p signum
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"""
_KNOWN = {*_OPERATORS, *_BY_PARTS, *_FUNCTIONS.split(), "abs"}
_LARGEST_PRODUCT = 100  # the power from which NumPy takes logarithms


def parts(cx: Context, value: ir.Expr) -> list[ir.Expr]:
    """The real and the imaginary part of any number, each cheap to use twice."""
    if not isinstance(value.type, Complex):
        return [_shared(cx, value), constant(0, value.type, value.span)]
    if isinstance(value, ir.Make):
        return [_shared(cx, part) for part in value.fields]
    return [*builder.fields(cx.share(value), value.span)]


def _shared(cx: Context, value: ir.Expr) -> ir.Expr:
    held = cx.share(value)
    return weakened(cx, held) if held is not value and literal_values(cx, value) else held


def _literal(cx: Context, number: complex, span: Span) -> ir.Expr:
    return _made(cx, [literal(cx, number.real, span), literal(cx, number.imag, span)], span)


def _made(cx: Context, reals: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """A complex number from its parts. Literals stay literals."""
    type_ = common_complex(cx, reals)
    fields = [convert(cx, real, type_.part) for real in reals]
    if are_weak(cx, reals):
        for real, field in zip(reals, fields, strict=True):
            if real in cx.literals and real not in cx.guesses:
                cx.literals[field] = float(cx.literals[real])
            else:
                cx.weak[field] = [1.0]
    return ir.Make(type_, tuple(fields), span)


def _written(cx: Context, value: ir.Expr) -> Any:
    """The Python number that a literal is, or None."""
    reals = value.fields if isinstance(value, ir.Make) else (value,)
    if not all(real in cx.literals and real not in cx.guesses for real in reals):
        return None
    return complex(*map(cx.literals.__getitem__, reals)) if len(reals) > 1 else cx.literals[value]


def _apply(cx: Context, name: str, args: Sequence[ir.Expr], span: Span, shown: str) -> ir.Expr:
    types = [arg.type for arg in args]
    is_sum = name in ("atomic-add", "atomic-sub") and len(args) == 2
    if is_sum and isinstance(types[0], Pointer) and isinstance(types[0].element, Complex):
        return _added_atomically(cx, name, args[0], convert(cx, args[1], types[0].element), span)
    if name not in _KNOWN:
        hint = "take its real or its imaginary part, or its abs"
        raise CompileError(f"{shown} cannot take a complex number", span, hint)
    fits = all(isinstance(x, Complex) or is_number(x) or x == BOOL for x in types)
    if not fits or len(args) != 1 + (name in _BINARY):
        raise CompileError(f"{shown} has no form for {type_list(types)}", span)
    if name in _ON_LITERALS and None not in (numbers := [_written(cx, arg) for arg in args]):
        with suppress(ArithmeticError):
            return _literal(cx, _ON_LITERALS[name](*numbers), span)
    result = _computed(cx, name, args, span)
    is_weak = cx.is_python and result.type != BOOL and are_weak(cx, args)
    return weakened(cx, result) if is_weak else cx.shallow(result)


OVERLOADS[Complex] = _apply


def _added_atomically(
    cx: Context, name: str, pointer: ir.Expr, amount: ir.Expr, span: Span
) -> ir.Expr:
    """Each part is updated in a step of its own."""
    element = builder.element(cx.temporary(pointer), ir.Const(INT, 0), span=span)
    pairs = zip(builder.fields(element, span), builder.fields(cx.temporary(amount)), strict=True)
    atomics = [builder.op(name, builder.address(place, span), x, span=span) for place, x in pairs]
    return ir.Make(amount.type, tuple([cx.temporary(atomic) for atomic in atomics]), span)


def _computed(cx: Context, name: str, args: Sequence[ir.Expr], span: Span) -> ir.Expr:
    type_, cx.unit.has_complex = common_complex(cx, args), True
    operands = [convert(cx, arg, type_) for arg in args]
    if name in _OPERATORS:
        return ir.Op(type_, name, tuple(operands), span)
    if name in _BY_PARTS:
        columns = zip(*[parts(cx, operand) for operand in operands], strict=True)
        return apply(cx, _BY_PARTS[name], [apply(cx, name, x, span) for x in columns], span)
    if name == "abs":
        return apply(cx, "hypot", parts(cx, operands[0]), span)
    power = _written(cx, args[-1])
    if name == "expt" and power in range(1 - _LARGEST_PRODUCT, _LARGEST_PRODUCT):
        return _whole_power(cx, operands[0], int(power.real), span)
    return call_prelude(cx, f"%complex-{name}", operands, span)


def _whole_power(cx: Context, base: ir.Expr, power: int, span: Span) -> ir.Expr:
    type_, factors = base.type, []
    for place in range(abs(power).bit_length()):
        base = cx.share(ir.Op(type_, "*", (base, base), span) if place else base)
        factors += [base] * (abs(power) >> place & 1)
    one = convert(cx, literal(cx, 1, span), type_)
    product = reduce(lambda x, y: ir.Op(type_, "*", (x, y), span), factors) if power else one
    return ir.Op(type_, "/", (one, product), span) if power < 0 else product


def _operands(
    cx: Context, form: List, usage: str, most: int = 1, real: bool = False
) -> list[ir.Expr]:
    values = cx.values(arguments(form, usage, 1, most))
    for value in values:
        may_be_complex = not real and len(values) == 1
        if not isinstance(value.type, (Scalar | Complex) if may_be_complex else Scalar):
            wanted = "a number" if may_be_complex else "a real number"
            raise CompileError(f"expected {wanted}, not {a(value.type)}", value.span)
    return [convert(cx, x, cx.real) if x.type == BOOL else x for x in values]


def _complex(cx: Context, form: List, wanted: bool) -> ir.Expr:
    first, *rest = _operands(cx, form, "real [imaginary]", 2)
    if isinstance(first.type, Complex):
        return first
    return _made(cx, [first, *(rest or [literal(cx, 0.0, form.span)])], form.span)


@rule("%real")
def _real(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """An operand of a function of `math`, which in Python would drop an imaginary part."""
    value = cx.value(arguments(form, "number", 1, 1)[0])
    if isinstance(getattr(value.type, "element", value.type), Complex):
        hint = "use cmath's or NumPy's function, or take its real part"
        raise CompileError(f"expected a real number, not {a(value.type)}", value.span, hint)
    return value


@rule("%python-complex")
def _python_complex(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """Python's `complex`, which gives a Python number whatever it is given."""
    values = _operands(cx, form, "real [imaginary]", 2)
    if isinstance(values[0].type, Complex):
        return weakened(cx, convert(cx, values[0], COMPLEX128))
    reals = [x if x in cx.literals else weakened(cx, convert(cx, x, DOUBLE)) for x in values]
    return _made(cx, [*reals, literal(cx, 0.0, form.span)][:2], form.span)


def _part(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (operand,) = arguments(form, "number", 1, 1)
    value = cx.unit.check(cx, operand, True)  # it may be a place, so it goes in no temporary
    if value is None or not isinstance(value.type, Scalar | Complex):
        raise CompileError(f"{head_of(form)} takes a number", form.span)
    return part_of(cx, value, head_of(form)[:4], form.span)


def part_of(cx: Context, value: ir.Expr, name: str, span: Span) -> ir.Expr:
    """The "real" or "imag" of any number."""
    if not isinstance(value.type, Complex):
        return value if name == "real" else constant(0, value.type, span)
    if isinstance(value, ir.Make):
        return value.fields[value.type.position(name)]
    return builder.field(value, name, span)


def _conjugate(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value, span = _operands(cx, form, "number")[0], form.span
    if not isinstance(value.type, Complex):
        return value
    real, imaginary = parts(cx, value)
    negated = apply(cx, "%negate", [imaginary], span)
    is_weak = imaginary in cx.weak
    return _made(cx, [real, weakened(cx, negated) if is_weak else negated], span)


def _phase(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (value,) = _operands(cx, form, "number")
    angle = apply(cx, "atan2", parts(cx, value)[::-1], form.span)
    return weakened(cx, angle) if cx.is_python and are_weak(cx, [value]) else angle


@rule("%polar")
def _polar(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (value,), span = _operands(cx, form, "number"), form.span
    reals = parts(cx, convert(cx, value, common_complex(cx, [value])))
    return tuple_of([apply(cx, "hypot", reals, span), apply(cx, "atan2", reals[::-1], span)], span)


@rule("%rect")
def _cis(cx: Context, form: List, wanted: bool) -> ir.Expr:
    usage, span = "angle" if head_of(form) == "cis" else "radius angle", form.span
    arguments(form, usage, count := len(usage.split()), count)
    values = _operands(cx, form, usage, count, real=True)
    part = common_complex(cx, values).part
    *radius, angle = [cx.share(convert(cx, value, part)) for value in values]
    reals = [apply(cx, name, [angle], span) for name in ("cos", "sin")]
    reals = [apply(cx, "*", [*radius, real], span) if radius else real for real in reals]
    result = _made(cx, reals, span)
    return weakened(cx, result) if cx.is_python and are_weak(cx, values) else result


LIBRARY.update(complex=_complex, realpart=_part, imagpart=_part)
LIBRARY.update(conjugate=_conjugate, phase=_phase, cis=_cis)


def lowered(unit: Unit, function: ir.Function) -> ir.Function:
    """`function`, with a call for each operator on complex numbers."""

    def by_elements(node: ir.Op, type_: Vector) -> str:
        params = ir.Var("a", type_), ir.Var("b", type_)
        pairs = zip(*[builder.fields(builder.ref(param)) for param in params], strict=True)
        items = [change(ir.Op(type_.element, node.name, pair, node.span)) for pair in pairs]
        body = (ir.Return(ir.Make(type_, tuple(items))),)
        return unit.generated(ir.Function(f"%{_OPERATORS[node.name]}-{type_}", params, type_, body))

    def change(node: Any) -> Any:
        if isinstance(node, ir.Op) and isinstance(getattr(node.type, "element", None), Complex):
            assert isinstance(node.type, Vector)
            return ir.Call(node.type, by_elements(node, node.type), node.args, node.span)
        if not (isinstance(node, ir.Op | ir.Cast) and isinstance(node.type, Complex)):
            return node
        args: tuple[ir.Expr, ...]
        if isinstance(node, ir.Cast):
            name, args = "narrow" if node.type == COMPLEX64 else "widen", (node.value,)
        elif node.name == "/" and (real := real_value(node.args[1])):
            name, args = "divide-by", (node.args[0], real)
        else:
            name, args = _OPERATORS[node.name], node.args
        definition = PRELUDE.find("function", f"%complex-{name}")
        assert definition is not None
        callee = unit.instance(definition, node.type.part, node.span)
        return ir.Call(node.type, callee.key, args, node.span)

    return replace(function, body=builder.rewrite(function.body, change))
