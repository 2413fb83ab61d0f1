"""Constants: rounding them into a type, and folding operations on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, Scalar, Type
from clcuda.lang.source import Span


def _quotient(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return math.fmod(a, b)
    return a - b * _quotient(a, b)


def _rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(function(x), x)


FOLDS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": _quotient,
    "%floor-divide": operator.floordiv, "mod": operator.mod,
    "rem": _remainder, "abs": abs, "min": min, "max": max,
    "=": operator.eq, "/=": operator.ne, "<": operator.lt, ">": operator.gt,
    "<=": operator.le, ">=": operator.ge, "not": operator.not_,
    "lognot": operator.invert, "logand": operator.and_, "logior": operator.or_,
    "xor": operator.xor, "shl": operator.lshift, "shr": operator.rshift,
    "ffloor": _rounding(math.floor), "fceiling": _rounding(math.ceil),
    "ftruncate": _rounding(math.trunc), "fround": _rounding(round),
    "sqrt": math.sqrt, "expt": math.pow, "exp": math.exp, "log": math.log, "log2": math.log2,
    "sin": math.sin, "cos": math.cos, "atan": math.atan, "acos": math.acos,
}  # fmt: skip
FOLDABLE = frozenset({*FOLDS, "%negate"})
DIVISIONS = ("/", "%floor-divide", "mod", "rem")
SHIFTS = ("shl", "shr")


def evaluate(name: str, values: Sequence[ir.Number]) -> ir.Number | None:
    """The exact or double-precision result, or None for one that is left to the device."""
    if name == "%negate":
        return -values[0]
    if name not in FOLDS or not all(map(math.isfinite, values)):
        return None
    if name in ("shl", "shr") and not 0 <= values[1] < 64:
        return None
    try:
        result: ir.Number = FOLDS[name](*values)
    except (ArithmeticError, ValueError):
        return None
    return result if math.isfinite(result) else None


def evaluate_integers(name: str, values: Sequence[int], type_: Scalar) -> ir.Number | None:
    """What every device gives for an operation on integers, where its result has `type_`."""
    first, last = values[0], values[-1]
    if name in SHIFTS and not 0 <= last < type_.bits:
        return -(first < 0 and name == "shr")
    if name in DIVISIONS and not last:
        return first if name in ("mod", "rem") else 0
    exact = evaluate(name, values)
    return None if exact is None else cast(exact, type_)


def cast(value: ir.Number, to: Scalar) -> ir.Number:
    """What `ir.Cast` gives."""
    if to == BOOL:
        return bool(value)
    if to.is_integer:
        if not isinstance(value, float):
            return to.wrap(int(value))
        least, greatest = to.limits
        return 0 if math.isnan(value) else int(max(least, min(greatest, value)))
    return to.round(value)


def fits(value: ir.Number, to: Scalar) -> bool:
    """Whether a literal may take the type `to`."""
    if to.is_integer:
        return not isinstance(value, float) and to.limits[0] <= value <= to.limits[1]
    is_finite = isinstance(value, int) or math.isfinite(value)
    return to != BOOL and math.isfinite(cast(value, to)) == is_finite


def constant(value: ir.Number, type_: Type, span: Span) -> ir.Const:
    assert isinstance(type_, Scalar)
    return ir.Const(type_, cast(value, type_), span)


def is_constant(value: ir.Expr) -> bool:
    if isinstance(value, ir.Make):
        return all([is_constant(field) for field in value.fields])
    return isinstance(value, ir.Const)


def real_value(value: ir.Expr) -> ir.Expr | None:
    """The real part of a complex number whose imaginary part is the constant zero."""
    match value:
        case ir.Make(_, (real, ir.Const(value=0))):
            return real
    return None


def integer(node: ir.Node) -> int | None:
    """The value of an integer or boolean constant."""
    if isinstance(node, ir.Const) and isinstance(node.type, Scalar) and node.type.kind != "float":
        return int(node.value)
    return None
