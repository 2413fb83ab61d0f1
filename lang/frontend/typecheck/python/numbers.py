"""Arithmetic in the Python spelling: a result is NumPy's or Python's, or there is an error.

A long stands for Python's int. Arithmetic on integers of 8 and 16 bits is done in longs too, and so
is exact; `narrowing` then goes back to 32 bits where that gives the same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, Symbol
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated
from clcuda.lang.frontend.typecheck.conversions import convert, literal, literal_values
from clcuda.lang.frontend.typecheck.operations import COMPARISONS, apply, select
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    UINT,
    ULONG,
    Scalar,
    Type,
    is_integer,
    is_number,
    promoted,
)
from clcuda.lang.source import Span

_DIVISIONS = ("mod", "%floor-quotient")
_ARITHMETIC = ("+", "-", "*", *_DIVISIONS, "logand", "logior", "logxor")
# These take a bool for 0 or 1 even with no number beside it.
_COUNTING = ("-", "%true-divide", *_DIVISIONS)
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "mod": operator.mod,
    "%floor-quotient": operator.floordiv, "%true-divide": operator.truediv,
    "logand": operator.and_, "logior": operator.or_, "logxor": operator.xor,
    "=": operator.eq, "/=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le,
    ">=": operator.ge, "expt": operator.pow, "shl": operator.lshift, "shr": operator.rshift,
}  # fmt: skip
_UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg, "+": operator.pos, "lognot": operator.invert, "abs": abs,
}  # fmt: skip
# The built-in forms that `operate` takes over, each with its number of operands.
OPERATORS = {(name, 2) for name in (*_ARITHMETIC, *COMPARISONS, "%true-divide")}
OPERATORS |= {(name, 1) for name in _UNARY}


def operate(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """A built-in form on checked operands."""
    if (folded := exactly(cx, name, values, span)) is not None:
        return folded
    if name in _COUNTING or any(is_number(value.type) for value in values):
        values = [counted(cx, value) for value in values]
    is_whole = all(is_integer(value.type) or is_huge(cx, value) for value in values)
    if is_whole and name in COMPARISONS and any(is_huge(cx, value) for value in values):
        sample = [cx.literals.get(value, 0) for value in values]
        return ir.Const(BOOL, _BINARY[name](*sample), span)
    if is_whole and name in (*_ARITHMETIC, "expt", *_UNARY):
        values = _as_integers(cx, name, values, span)
        if name in _DIVISIONS:
            values = [values[0], checked(cx, "/=", values[1], "integer division by zero", span)]
    result = RULES[name](cx, List((Symbol(name, span), *map(Evaluated, values)), span), True)
    assert result is not None
    is_weak = result.type == DOUBLE and all(literal_values(cx, value) for value in values)
    if is_weak and not isinstance(result, ir.Const):
        cx.weak[result] = [1.0]
    return result


def exactly(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr | None:
    """What Python makes of literals. Whatever makes it raise is left to the device."""
    function: Any = (_UNARY if len(values) == 1 else _BINARY).get(name)
    if function is None or not all(value in cx.literals for value in values):
        return None
    first, last = numbers = [cx.literals[values[0]], cx.literals[values[-1]]]
    grows = (name == "shl" and first) or (name == "expt" and abs(first) > 1)
    if grows and all(type(x) is int for x in numbers) and last > limits.INTEGER_BITS:
        raise CompileError("this integer is too large for a double", span)
    if not cx.guesses.isdisjoint(values):  # only its kind may count, not its made-up value
        is_whole = type(first) is type(last) is int and name != "%true-divide"
        return None if name in COMPARISONS else guess(cx, is_whole, span)
    try:
        result = function(*numbers[: len(values)])
    except (ArithmeticError, TypeError, ValueError):
        return None
    if isinstance(result, bool):
        return ir.Const(BOOL, result, span)
    return None if isinstance(result, complex) else literal(cx, result, span)


def guess(cx: Context, is_whole: bool, span: Span) -> ir.Expr:
    """A Python number whose value is not known, for a check of the body that will be repeated."""
    value = literal(cx, 1 if is_whole else 1.0, span)
    cx.guesses.add(value)
    return value


def is_huge(cx: Context, value: ir.Expr) -> bool:
    """Whether `value` is a Python integer that no 64 bits hold, and so is kept as a double."""
    return value.type == DOUBLE and isinstance(cx.literals.get(value), int)


def _as_integers(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> list[ir.Expr]:
    """Operands whose signs mix by value, as in NumPy and unlike C."""
    if any(is_huge(cx, value) for value in values):
        hint = "write it as a float, or use a uint64, which wraps at 2**64"
        raise CompileError("this integer does not fit in 64 bits", span, hint)
    numbers = [number for value in values for number in literal_values(cx, value)]
    typed = [value.type for value in values if not literal_values(cx, value)]
    types, is_negative = set(map(promoted, typed)), min(numbers, default=0) < 0
    if any(number > LONG.limits[1] for number in numbers):
        if name in _DIVISIONS and types & {INT, LONG}:
            raise _mixes_signs(name, span)
    elif all(map(is_narrow, typed)) or types == {INT, UINT}:
        return [widened(cx, value) for value in values]
    elif types == {UINT} and is_negative and name != "logand":
        return [convert(cx, value, LONG) for value in values]
    has_signed = types & {INT, LONG} or (is_negative and name in _DIVISIONS)
    if ULONG in types and has_signed and name != "expt":
        raise _mixes_signs(name, span)
    return list(values)


def _mixes_signs(name: str, span: Span) -> CompileError:
    message = f"{'//' if name == '%floor-quotient' else name} mixes a uint64 with a signed integer"
    return CompileError(message, span, "convert one with cu.uint64 or cu.int64")


def is_narrow(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.widens_to == INT


def widened(cx: Context, value: ir.Expr) -> ir.Expr:
    """An integer as a long, which may still stand for an int if it was one, and is found to fit."""
    wide = convert(cx, value, LONG)
    if promoted(value.type) == INT and not isinstance(value, ir.Const):
        cx.sizes.add(wide)
    return wide


def counted(cx: Context, value: ir.Expr) -> ir.Expr:
    """A bool beside a number is 1 or 0."""
    if value.type != BOOL:
        return value
    return select(cx, value, literal(cx, 1, value.span), literal(cx, 0, value.span), value.span)


def checked(cx: Context, comparison: str, value: ir.Expr, message: str, span: Span) -> ir.Expr:
    """`value`, after an assertion of how it compares with zero."""
    numbers = [value.value] if isinstance(value, ir.Const) else literal_values(cx, value)
    if numbers and all(_BINARY[comparison](number, 0) for number in numbers):
        return value
    value = cx.share(value)
    cx.emit(ir.Assert(apply(cx, comparison, (value, literal(cx, 0, span)), span), message, span))
    return value
