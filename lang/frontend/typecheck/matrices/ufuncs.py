"""NumPy's element-wise functions, on numbers, vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from clcuda.lang.frontend.typecheck.conversions import (
    common_complex,
    common_type,
    convert,
    literal,
    literal_values,
)
from clcuda.lang.frontend.typecheck.matrices.elements import (
    default_type,
    held,
    promoted_together,
    shape_of,
)
from clcuda.lang.frontend.typecheck.matrices.elementwise import each
from clcuda.lang.frontend.typecheck.matrices.table import Call, function, is_whole, scalar
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import reducer, select
from clcuda.lang.ir.constants import fits
from clcuda.lang.ir.types import BOOL, Complex, Scalar, is_float

# Those that are a form of the language.
_BINARY = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "%true-divide", "mod": "mod",
    "remainder": "mod", "floor_divide": "%floor-quotient", "power": "%power", "fmod": "rem",
    "fmin": "min", "fmax": "max", "bitwise_and": "logand", "bitwise_or": "logior",
    "bitwise_xor": "logxor", "left_shift": "%shift-left", "right_shift": "%shift-right",
    "equal": "=", "not_equal": "/=", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "arctan2": "atan2", "hypot": "hypot", "copysign": "copysign",
    "ldexp": "ldexp",
}  # fmt: skip
_UNARY = {
    "negative": "-", "positive": "+", "invert": "lognot", "absolute": "abs", "sign": "signum",
    "rint": "fround", "trunc": "ftruncate",
}  # fmt: skip
_LOGIC = {"np.logical_and": "logand", "np.logical_or": "logior", "np.logical_xor": "xor"}
_Formula = Callable[..., ir.Expr]


def _as_form(head: str, call: Call) -> ir.Expr:
    return scalar(call.cx, head, list(call.given.values()), call.span)


for _parameters, _heads in (("x", _UNARY), ("x1 x2", _BINARY)):
    for _name, _head in _heads.items():
        function(f"np.{_name}", _parameters)(partial(_as_form, _head))


def ufunc(names: str, parameters: str) -> Callable[[_Formula], _Formula]:
    """Enters a formula for one element. It takes the call, and then a scalar for each operand."""

    def enter(formula: _Formula) -> _Formula:
        def apply(call: Call) -> ir.Expr:
            operands = [call.given[name] for name in parameters.split() if name[-1] not in "=*"]
            return each(call.cx, operands, partial(formula, call), call.span)

        function(names, parameters)(apply)
        return formula

    return enter


def do(call: Call, name: str, *operands: ir.Expr | float) -> ir.Expr:
    """A form on scalars, among which a Python number is a literal."""
    values = [x if isinstance(x, ir.Expr) else literal(call.cx, x, call.span) for x in operands]
    return scalar(call.cx, name, values, call.span)


def truth(call: Call, x: ir.Expr) -> ir.Expr:
    return do(call, "/=", x, 0) if isinstance(x.type, Complex) else convert(call.cx, x, BOOL)


def alike(call: Call, *operands: ir.Expr) -> list[ir.Expr]:
    """Scalars in one type, in which a literal that fits has no say."""
    cx = call.cx
    if any(isinstance(x.type, Complex) for x in operands):
        return [convert(cx, x, common_complex(cx, operands)) for x in operands]
    typed = [default_type(cx, x) for x in operands if not literal_values(cx, x)]
    type_ = promoted_together(typed or [default_type(cx, x) for x in operands])
    for x in operands:
        assert isinstance(type_, Scalar)
        if not all(fits(number, type_) for number in literal_values(cx, x)):
            type_ = promoted_together([type_, default_type(cx, x)])
    return [convert(cx, x, type_) for x in operands]


def extreme(call: Call, name: str, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    """The lesser or the greater, as `name` says. A NaN wins."""
    x, y = alike(call, x, y)
    if x.type == BOOL:
        return do(call, "logand" if name == "min" else "logior", x, y)
    return convert(call.cx, do(call, reducer(name, common_type(call.cx, [x, y])), x, y), x.type)


@ufunc("np.minimum np.maximum", "x1 x2")
def _minimum(call: Call, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    return extreme(call, call.name[3:6], x, y)


@function("np.clip", "a a_min= a_max= * min= max=")
def _clip(call: Call) -> ir.Expr:
    result = call.given["a"]
    for bound, name in (("min", "max"), ("max", "min")):
        if limit := call.given.get(f"a_{bound}") or call.given.get(bound):
            result = each(call.cx, [result, limit], partial(extreme, call, name), call.span)
    return _as_form("+", call) if len(call.given) == 1 else result


@function("np.where", "condition x y")
def _where(call: Call) -> ir.Expr:
    def choose(test: ir.Expr, x: ir.Expr, y: ir.Expr) -> ir.Expr:
        then, otherwise = alike(call, x, y)
        return select(truth(call, test), then, otherwise, call.span)

    return each(call.cx, [call.given[x] for x in ("condition", "x", "y")], choose, call.span)


@ufunc(" ".join(_LOGIC), "x1 x2")
def _logical(call: Call, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    return do(call, _LOGIC[call.name], truth(call, x), truth(call, y))


@ufunc("np.logical_not", "x")
def _not(call: Call, x: ir.Expr) -> ir.Expr:
    return do(call, "not", truth(call, x))


@function("np.real np.imag", "val")
def _part(call: Call) -> ir.Expr:
    value = call.given["val"]
    result = each(call.cx, [value], partial(do, call, f"{call.name[3:]}part"), call.span)
    if shape_of(value):
        call.cx.unit.views[result] = value
    return result


@ufunc("np.conjugate", "x")
def _conjugate(call: Call, x: ir.Expr) -> ir.Expr:
    return do(call, "conjugate", x)


@ufunc("np.angle", "z deg=")
def _phase(call: Call, z: ir.Expr) -> ir.Expr:
    return do(call, "*", do(call, "phase", z), 180 / math.pi if call.constant("deg") else 1)


@ufunc("np.square", "x")
def _square(call: Call, x: ir.Expr) -> ir.Expr:
    return do(call, "*", *[held(call.cx, x)] * 2)


@ufunc("np.reciprocal", "x")
def _reciprocal(call: Call, x: ir.Expr) -> ir.Expr:
    if is_whole(x):
        raise call.error("of an integer is an integer", "write 1 / x")
    return do(call, "/", 1, x)


@ufunc("np.degrees np.rad2deg np.radians np.deg2rad", "x")
def _angle(call: Call, x: ir.Expr) -> ir.Expr:
    to_degrees = call.name in ("np.degrees", "np.rad2deg")
    return do(call, "*", x, 180 / math.pi if to_degrees else math.pi / 180)


@ufunc("np.round np.around", "a decimals=")
def _round(call: Call, x: ir.Expr) -> ir.Expr:
    decimals = call.integer("decimals", 0)
    if is_whole(x) and decimals >= 0:
        return x
    scale, (there, back) = 10.0 ** abs(decimals), "*/" if decimals > 0 else "/*"
    if not decimals:
        return do(call, "fround", x)
    return convert(
        call.cx, do(call, back, do(call, "fround", do(call, there, x, scale)), scale), x.type
    )


@ufunc("np.signbit", "x")
def _signbit(call: Call, x: ir.Expr) -> ir.Expr:
    return do(call, "<", do(call, "copysign", 1.0, x), 0)


@ufunc("np.heaviside", "x1 x2")
def _heaviside(call: Call, x: ir.Expr, at_zero: ir.Expr) -> ir.Expr:
    x, at_zero = alike(call, do(call, "*", x, 1.0), at_zero)
    x = held(call.cx, x)
    step = do(call, "*", do(call, "+", do(call, "signum", x), 1), 0.5)
    return select(do(call, "=", x, 0), at_zero, step, call.span)


@ufunc("np.logaddexp", "x1 x2")
def _logaddexp(call: Call, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    x, y = [held(call.cx, z) for z in alike(call, do(call, "*", x, 1.0), y)]
    rest = do(call, "log1p", do(call, "exp", do(call, "-", do(call, "abs", do(call, "-", x, y)))))
    tie = do(call, "+", do(call, "+", do(call, "*", x, 0.5), do(call, "*", y, 0.5)), math.log(2))
    return select(do(call, "=", x, y), tie, do(call, "+", extreme(call, "max", x, y), rest))


@ufunc("np.isclose", "a b rtol= atol=")
def is_close(call: Call, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    x, y = [held(call.cx, z) for z in alike(call, do(call, "*", x, 1.0), y)]
    relative = do(call, "*", call.given.get("rtol", 1e-5), do(call, "abs", y))
    margin = do(call, "+", call.given.get("atol", 1e-8), relative)
    is_near = do(call, "<=", do(call, "abs", do(call, "-", x, y)), margin)
    is_near = do(call, "logand", is_near, do(call, "isfinite", y))
    return do(call, "logior", is_near, do(call, "=", x, y))


@ufunc("np.nan_to_num", "x * nan= posinf= neginf=")
def _nan_to_num(call: Call, x: ir.Expr) -> ir.Expr:
    if not (isinstance(type_ := x.type, Scalar) and is_float(type_)):
        return x
    largest = math.ldexp(2 - 2.0 ** (1 - type_.digits), (1 << type_.bits - type_.digits - 1) - 1)
    result = x = held(call.cx, convert(call.cx, x, type_))
    for name, test, default in (
        ("nan", do(call, "isnan", x), 0.0),
        ("posinf", do(call, "=", x, math.inf), largest),
        ("neginf", do(call, "=", x, -math.inf), -largest),
    ):
        instead = call.given.get(name) or ir.Const(type_, default)
        result = select(test, convert(call.cx, instead, type_), result, call.span)
    return result
