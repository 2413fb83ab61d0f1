"""Rules for operators, and for the functions that are spelt in terms of them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, pairwise

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck.calls import call_prelude
from clcuda.lang.frontend.typecheck.context import RULES, Context, a, rule, type_list
from clcuda.lang.frontend.typecheck.conversions import (
    coerce,
    common_complex,
    common_type,
    convert,
    converts,
    literal,
    literal_values,
    promote,
)
from clcuda.lang.frontend.typecheck.operations import COMPARISONS, apply, conjunction, select
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import fields, negation
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.builtins.row import ABSENT
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    Complex,
    Scalar,
    Struct,
    Vector,
    is_integer,
    is_number,
)
from clcuda.lang.source import Span

_ALIASES = {"logxor": "xor", "pow": "expt"}
_IDENTITIES = {"+": 0, "*": 1, "logand": -1, "logior": 0, "logxor": 0}
_SIGN_TESTS = {"zerop": "=", "plusp": ">", "minusp": "<"}
_MOST_DISTINCT = 32
_ON_COMPLEX = ("1+", "1-", "zerop", "signum", "expt", "pow", "atan", "log")


def _is_complex(*values: ir.Expr) -> bool:
    return any([isinstance(value.type, Complex) for value in values])


def _numbers(cx: Context, form: List, usage: str, least: int, most: int) -> list[ir.Expr]:
    values = cx.values(arguments(form, usage, least, most))
    takes_complex = head_of(form) in _ON_COMPLEX
    if not all([is_number(x.type) or (takes_complex and _is_complex(x)) for x in values]):
        name = head_of(form).replace("%floor-quotient", "//")
        message = f"{name} has no form for {type_list([value.type for value in values])}"
        raise CompileError(
            message, form.span, "it takes " + "real " * _is_complex(*values) + "numbers"
        )
    return values


def _row(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    name = head_of(form)
    value = apply(cx, name, cx.values(form.items[1:]), form.span)
    return cx.effect(value, wanted) if BUILTINS[name].effect else value


RULES.update({x.name: _row for x in BUILTINS.values() if x.name not in RULES and x.cpu != ABSENT})


@rule("+ - * / min max logand logior xor logxor")
def _chain(cx: Context, form: List, wanted: bool) -> ir.Expr:
    shown, span = head_of(form), form.span
    values = cx.values(arguments(form, "operand...", 0 if shown in _IDENTITIES else 1))
    if not values:
        return literal(cx, _IDENTITIES[shown], span)
    result, name = values[0], _ALIASES.get(shown, shown)
    if len(values) == 1:
        if name == "-":
            return apply(cx, "%negate", values, span, "-")
        if name == "/":
            return _divided(cx, literal(cx, 1, span), result, span)
        if name in ("+", "*") and _is_complex(result):
            return result
        if (promote(cx, result).type,) * 2 not in BUILTINS[name].signatures:
            raise CompileError(f"{shown} has no form for ({result.type})", span)
    for value in values[1:]:
        if name == "/":
            result = _divided(cx, result, value, span)
        else:
            result = apply(cx, name, (result, value), span, shown)
    return result


def _divided(cx: Context, dividend: ir.Expr, divisor: ir.Expr, span: Span) -> ir.Expr:
    vector = divisor.type
    if isinstance(vector, Vector) and converts(cx, dividend, vector.element):
        each = cx.share(coerce(cx, dividend, vector.element, "the dividend"))
        dividend = ir.Make(vector, (each,) * vector.count, span)
    return apply(cx, "/", (dividend, divisor), span)


@rule("__exp __divide")
def _intrinsic(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """CUDA has these for floats alone; on doubles they are exact, as in cl-cuda."""
    name = head_of(form)
    count, usage, exact = (1, "x", "exp") if name == "__exp" else (2, "x y", "/")
    values = _floats(cx, _numbers(cx, form, usage, count, count), cx.real)
    return apply(cx, exact if values[0].type == DOUBLE else name, values, form.span)


@rule(" ".join(COMPARISONS))
def _compare(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name = head_of(form)
    values = cx.values(arguments(form, "a b...", 2, _MOST_DISTINCT if name == "/=" else None))
    if len(values) > 2:
        reused = range(len(values)) if name == "/=" else range(1, len(values) - 1)
        values = [cx.share(value) if n in reused else value for n, value in enumerate(values)]
    pairs = combinations(values, 2) if name == "/=" else pairwise(values)
    return conjunction(cx, [apply(cx, name, pair, form.span) for pair in pairs], form.span)


@rule("not %not")
def _not(cx: Context, form: List, wanted: bool) -> ir.Expr:
    return negation(cx.test(arguments(form, "test", 1, 1)[0]))


@rule("1+ 1-")
def _neighbour(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (value,) = _numbers(cx, form, "number", 1, 1)
    return apply(cx, head_of(form)[1], (value, literal(cx, 1, form.span)), form.span)


@rule("zerop plusp minusp evenp oddp")
def _predicate(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name, span = head_of(form), form.span
    (value,) = _numbers(cx, form, "number", 1, 1)
    if name not in _SIGN_TESTS:
        if not is_integer(value.type):
            raise CompileError(f"{name} takes an integer, not {a(value.type)}", span)
        value = apply(cx, "logand", (value, literal(cx, 1, span)), span)
    comparison = _SIGN_TESTS.get(name, "=" if name == "evenp" else "/=")
    return apply(cx, comparison, (value, literal(cx, 0, span)), span)


@rule("signum")
def _signum(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value, span = cx.share(promote(cx, _numbers(cx, form, "number", 1, 1)[0])), form.span
    if _is_complex(value):
        return apply(cx, "signum", [value], span)
    result = value  # zeros and NaN are their own sign
    for comparison, sign in (("<", -1), (">", 1)):
        test = apply(cx, comparison, (value, literal(cx, 0, span)), span)
        result = select(cx, test, constant(sign, value.type, span), result, span)
    return result


@rule("clamp")
def _clamp(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value, low, high = _numbers(cx, form, "number low high", 3, 3)
    return apply(cx, "min", (apply(cx, "max", (value, low), form.span), high), form.span)


@rule("ash")
def _ash(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (value, count), span = _numbers(cx, form, "integer count", 2, 2), form.span
    if not isinstance(count, ir.Const):
        value, count = cx.share(value), cx.share(count)
    rightward = apply(cx, "<", (count, literal(cx, 0, span)), span)
    left = apply(cx, "shl", (value, count), span, "ash")
    right = apply(cx, "shr", (value, apply(cx, "%negate", (count,), span)), span, "ash")
    return select(cx, rightward, right, left, span)


@rule("logcount")
def _logcount(cx: Context, form: List, wanted: bool) -> ir.Expr:
    value, span = cx.share(promote(cx, _numbers(cx, form, "integer", 1, 1)[0])), form.span
    if isinstance(value.type, Scalar) and value.type.kind == "signed":
        negative = apply(cx, "<", (value, literal(cx, 0, span)), span)
        value = select(cx, negative, apply(cx, "lognot", (value,), span), value, span)
    return apply(cx, "popc", (value,), span, "logcount")


@rule("expt pow")
def _power(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    (base, power), span = _numbers(cx, form, "base power", 2, 2), form.span
    if _is_complex(base, power):
        return apply(cx, "expt", (base, power), span)
    shared = common_type(cx, (base, power))
    known = power.value if isinstance(power, ir.Const) else None
    if shared.is_integer and (known is None or known >= 0):
        if base in cx.literals and power in cx.literals and cx.literals[power] <= 64:
            return literal(cx, cx.literals[base] ** cx.literals[power], span)
        if known != 2:
            operands = [convert(cx, base, shared), convert(cx, power, shared)]
            return call_prelude(cx, f"%integer-power-{shared}", operands, span)
    if known == 2 and base not in cx.literals:
        base = cx.share(convert(cx, base, shared))
        return apply(cx, "*", (base, base), span)
    return apply(cx, "expt", (base, power), span)


@rule("atan")
def _atan(cx: Context, form: List, wanted: bool) -> ir.Expr:
    values = _numbers(cx, form, "y [x]", 1, 2)
    return apply(cx, "atan" if len(values) == 1 else "atan2", values, form.span)


@rule("log")
def _log(cx: Context, form: List, wanted: bool) -> ir.Expr:
    values = _numbers(cx, form, "number [base]", 1, 2)
    if len(values) == 1:
        return apply(cx, "log", values, form.span)
    if _is_complex(*values):
        values = [convert(cx, x, common_complex(cx, values)) for x in values]
    else:
        values = _floats(cx, values, cx.real)
    logs = [apply(cx, "log", (x,), form.span) for x in values]
    return apply(cx, "/", logs, form.span)


def _floats(cx: Context, values: Sequence[ir.Expr], for_integers: Scalar) -> list[ir.Expr]:
    shared = common_type(cx, values)
    return [convert(cx, value, for_integers if shared.is_integer else shared) for value in values]


@rule("floor ceiling round truncate ffloor fceiling fround ftruncate")
def _rounding(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name, span = head_of(form), form.span
    values = _numbers(cx, form, "number [divisor]", 1, 2)
    to_float = name in BUILTINS
    mode = name[1:] if to_float else name
    if common_type(cx, values).is_integer:
        whole = _divide(cx, mode, values, span) if len(values) == 2 else promote(cx, values[0])
        return convert(cx, whole, cx.real) if to_float else whole
    quotient = apply(cx, "/", values, span) if len(values) == 2 else values[0]
    rounded = apply(cx, "f" + mode, (quotient,), span)
    return rounded if to_float else convert(cx, rounded, INT)


def _divide(cx: Context, mode: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """An integer quotient, rounded as `mode` says and with no overflow on the way."""

    def op(name: str, *operands: ir.Expr | int) -> ir.Expr:
        args = [literal(cx, x, span) if isinstance(x, int) else x for x in operands]
        return apply(cx, name, args, span)

    if mode in ("truncate", "floor"):
        return op("/" if mode == "truncate" else "%floor-divide", *values)
    dividend, divisor = [cx.share(value) for value in values]
    below, left = op("%floor-divide", dividend, divisor), op("mod", dividend, divisor)
    if mode == "ceiling":
        up = op("/=", left, 0)
    else:
        below, left = cx.share(below), cx.share(left)
        near, far = cx.share(op("abs", left)), cx.share(op("abs", op("-", divisor, left)))
        odd = op("/=", op("logand", below, 1), 0)
        up = select(cx, op("=", near, far), odd, op(">", near, far), span)
    step = select(cx, up, literal(cx, 1, span), literal(cx, 0, span), span)
    return op("+", below, step)


@rule("%true-divide")
def _true_divide(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """Python's `/`."""
    values = cx.values(arguments(form, "a b", 2, 2))
    if all([is_integer(value.type) for value in values]):
        if all([value in cx.literals for value in values]):
            values = [literal(cx, float(literal_values(cx, x)[0]), x.span) for x in values]
        else:
            values = _floats(cx, values, DOUBLE)
    return apply(cx, "/", values, form.span)


@rule("%floor-quotient")
def _floor_quotient(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """Python's `//`: on floats it agrees with `mod`, which flooring the quotient would not."""
    values, span = _numbers(cx, form, "a b", 2, 2), form.span
    if common_type(cx, values).is_integer:
        return apply(cx, "%floor-divide", values, span)
    dividend, divisor = [cx.share(value) for value in _floats(cx, values, cx.real)]
    return call_prelude(cx, f"%floor-quotient-{dividend.type}", [dividend, divisor], span)


@rule("shfl shfl-up shfl-down shfl-xor")
def _shuffle(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name, span = head_of(form), form.span
    value, lane = cx.values(arguments(form, "value lane", 2, 2))
    what = f"the lane of {name}"
    lane = convert(cx, lane, INT) if is_integer(lane.type) else coerce(cx, lane, INT, what)
    if isinstance(value.type, Struct):
        value, lane = cx.share(value), cx.share(lane)

    def moved(part: ir.Expr) -> ir.Expr:
        if isinstance(part.type, Struct):
            return ir.Make(part.type, tuple([moved(field) for field in fields(part, span)]), span)
        if not isinstance(part.type, Scalar):
            raise CompileError(f"{name} cannot move {a(part.type)}", span)
        wide = convert(cx, part, INT) if part.type == BOOL else promote(cx, part)
        result = cx.effect(ir.Op(wide.type, name, (wide, lane), span), True)
        assert result is not None
        return convert(cx, result, part.type)

    return moved(value)
