"""The evaluator's arithmetic: exact on integers and ratios, at double precision on floats."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Rational
from typing import Any

from clcuda.lang import limits
from clcuda.lang.frontend.macros.evaluator import FUNCTIONS, Evaluator, builtin, integer
from clcuda.lang.frontend.syntax.forms import Form, Number, Ratio, is_symbol
from clcuda.lang.frontend.syntax.printer import brief


def number(form: Form) -> Any:
    """An int, a float or a Fraction."""
    if isinstance(form, Ratio):
        return _divide(form.numerator, form.denominator)
    if not isinstance(form, Number):
        hint = "; the operands of a macro are forms, not their values"
        raise ValueError(f"{brief(form)} is not a number{hint}")
    return form.value


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    if a % b == 0:
        return a // b
    from fractions import Fraction  # slow to import, and seldom needed

    return Fraction(a) / b


def number_form(ev: Evaluator, value: Any, operands: Sequence[Form] = ()) -> Form:
    """A result, which is a double if it is a float and an operand was a double."""
    if isinstance(value, Rational):
        numerator = ev.lisp(value.numerator)
        if value.denominator == 1:
            return numerator
        return Ratio(integer(numerator), integer(ev.lisp(value.denominator)), ev.here)
    if not isinstance(value, float) or not math.isfinite(value):
        raise ValueError("the result is not a finite real number")
    return Number(value, ev.here, any(isinstance(x, Number) and x.double for x in operands))


def _chain(
    combine: Callable[[Any, Any], Any], identity: int | None, read: Callable[[Form], Any] = number
) -> Callable[..., Form]:
    def run(ev: Evaluator, *operands: Form) -> Form:
        if not operands and identity is None:
            raise ValueError("at least one number is needed")
        result = operands[0] if operands else ev.lisp(identity)
        read(result)
        for operand in operands[1:]:
            result = number_form(ev, combine(read(result), read(operand)), (result, operand))
        return result

    return run


def _inverse(
    combine: Callable[[Any, Any], Any], alone: Callable[[Any], Any]
) -> Callable[..., Form]:
    chained = _chain(combine, None)
    return lambda ev, first, *rest: (
        chained(ev, first, *rest) if rest else number_form(ev, alone(number(first)), [first])
    )


def _unary(function: Callable[[Any], Any]) -> Callable[..., Form]:
    return lambda ev, x: number_form(ev, function(number(x)), [x])


def _test(
    holds: Callable[[Any], bool], read: Callable[[Form], Any] = number
) -> Callable[..., bool]:
    return lambda ev, x: holds(read(x))


def _ordering(holds: Callable[[Any, Any], bool]) -> Callable[..., bool]:
    return lambda ev, x, *rest: all(holds(a, b) for a, b in pairwise(map(number, (x, *rest))))


def _rounding(mode: Callable[[Any], int]) -> Callable[..., Form]:
    def run(ev: Evaluator, x: Form, by: Form | None = None) -> Form:
        divisor = 1 if by is None else number(by)
        quotient = mode(_divide(number(x), divisor))
        remainder = number_form(ev, number(x) - quotient * divisor, [x, by or x])
        ev.extra_values = ev.lisp(quotient), [remainder]
        return ev.extra_values[0]

    return run


def _remainder(mode: Callable[[Any], int]) -> Callable[..., Form]:
    def run(ev: Evaluator, x: Form, by: Form) -> Form:
        _rounding(mode)(ev, x, by)
        return ev.extra_values[1][0]

    return run


FUNCTIONS.update(
    {
        "+": _chain(operator.add, 0),
        "*": _chain(operator.mul, 1),
        "-": _inverse(operator.sub, operator.neg),
        "/": _inverse(_divide, lambda x: _divide(1, x)),
        "min": _chain(min, None),
        "max": _chain(max, None),
        "gcd": _chain(math.gcd, 0, integer),
        "lcm": _chain(math.lcm, 1, integer),
        "logand": _chain(operator.and_, -1, integer),
        "logior": _chain(operator.or_, 0, integer),
        "logxor": _chain(operator.xor, 0, integer),
        "lognot": lambda ev, x: ~integer(x),
        "logcount": lambda ev, x: max(integer(x), ~integer(x)).bit_count(),
        "integer-length": lambda ev, x: max(integer(x), ~integer(x)).bit_length(),
        "logbitp": lambda ev, index, x: bool(integer(x) >> integer(index) & 1),
        "isqrt": lambda ev, x: math.isqrt(integer(x)),
        "numerator": lambda ev, x: x.numerator if isinstance(x, Ratio) else integer(x),
        "denominator": lambda ev, x: x.denominator if isinstance(x, Ratio) else 1 + 0 * integer(x),
        "1+": _unary(lambda x: x + 1),
        "1-": _unary(lambda x: x - 1),
        "abs": _unary(abs),
        "signum": _unary(lambda x: _divide(x, abs(x)) if x else x),
        "=": _ordering(operator.eq),
        "<": _ordering(operator.lt),
        ">": _ordering(operator.gt),
        "<=": _ordering(operator.le),
        ">=": _ordering(operator.ge),
        "/=": lambda ev, x, *rest: len(set(map(number, (x, *rest)))) == 1 + len(rest),
        "zerop": _test(lambda x: x == 0),
        "plusp": _test(lambda x: x > 0),
        "minusp": _test(lambda x: x < 0),
        "evenp": _test(lambda x: x % 2 == 0, integer),
        "oddp": _test(lambda x: x % 2 == 1, integer),
        "floor": _rounding(math.floor),
        "ceiling": _rounding(math.ceil),
        "truncate": _rounding(math.trunc),
        "round": _rounding(round),
        "mod": _remainder(math.floor),
        "rem": _remainder(math.trunc),
    }
)
FUNCTIONS.update(
    {
        name: _unary(getattr(math, name))
        for name in ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh")
    }
)


@builtin("atan")
def _atan(ev: Evaluator, y: Form, x: Form | None = None) -> Form:
    return number_form(ev, math.atan2(number(y), 1 if x is None else number(x)), [y, x or y])


@builtin("log")
def _log(ev: Evaluator, x: Form, base: Form | None = None) -> Form:
    value = math.log(number(x)) if base is None else math.log2(number(x)) / math.log2(number(base))
    return number_form(ev, value, [x, base or x])


def _require_room(bits: int) -> None:
    if bits > limits.INTEGER_BITS:
        raise ValueError(f"an integer passes the limit of {limits.INTEGER_BITS} bits")


@builtin("expt")
def _expt(ev: Evaluator, base: Form, power: Form) -> Form:
    x, n = number(base), number(power)
    if isinstance(x, float) or not isinstance(n, int):
        return number_form(ev, math.pow(x, n), [base, power])
    _require_room((max(abs(x.numerator), x.denominator).bit_length() - 1) * abs(n))
    return number_form(ev, x**n if n >= 0 else _divide(1, x**-n))


@builtin("ash")
def _ash(ev: Evaluator, value: Form, count: Form) -> int:
    _require_room(shift := integer(count))
    return integer(value) << shift if shift >= 0 else integer(value) >> -shift


@builtin("float")
def _float(ev: Evaluator, x: Form, prototype: Form | None = None) -> Form:
    return number_form(ev, float(number(x)), [prototype or x])


@builtin("coerce")
def _coerce(ev: Evaluator, value: Form, type_: Form) -> Form:
    if is_symbol(type_, "float"):
        return _float(ev, value)
    if not is_symbol(type_, "single-float", "double-float"):
        raise ValueError(f"a macro can coerce only to a float type, not to {brief(type_)}")
    return _float(ev, value, Number(0.0, double=is_symbol(type_, "double-float")))
