"""The ranges of numbers that follow from narrow types, constants and tests, floats among them."""

from __future__ import annotations

from math import inf, nextafter, sqrt
from typing import Any, NamedTuple

from clcuda.lang.analysis.ranges import Interval, conjuncts, result_interval
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import MIRRORED, OPPOSITE
from clcuda.lang.ir.constants import SHIFTS
from clcuda.lang.ir.types import DOUBLE, FLOAT, is_integer
from clcuda.lang.ir.walk import is_same

REALS = (FLOAT, DOUBLE)
_LARGEST = 1e30  # far from where a float overflows
_ROUNDING = 1e-6  # of an operation's largest number, which also covers sums that are reordered


class Range(NamedTuple):
    """`is_data` says that the value is made from memory, so it does not count with the lanes."""

    low: Any = -inf
    high: Any = inf
    is_data: bool = False
    may_be_nan: bool = False

    def fits(self, kind: Any) -> bool:
        return bool(kind.limits[0] <= self.low and self.high <= kind.limits[1])

    def __or__(self, other: Range) -> Range:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.is_data or other.is_data, self.may_be_nan or other.may_be_nan)


Ranges = dict[ir.Var, Range]


def of_type(kind: Any, is_data: bool = False) -> Range:
    low, high = kind.limits if is_integer(kind) else (-inf, inf)
    return Range(low, high, is_data, may_be_nan=not is_integer(kind))


def of_constant(node: ir.Const) -> Range:
    is_number = (is_integer(node.type) or node.type in REALS) and node.value == node.value
    return Range(node.value, node.value) if is_number else of_type(node.type)


def of_cast(node: ir.Cast, x: Range) -> Range:
    source, to = node.value.type, node.type
    if is_integer(to) and is_integer(source) and x.fits(to):
        return x
    if is_integer(to) and source in REALS and is_whole_within(x, to):
        return Range(int(x.low), int(x.high), x.is_data)
    if to in REALS and (is_integer(source) or source in REALS):
        return _rounded(x, [x])
    return of_type(to, x.is_data)


def is_whole_within(x: Range, kind: Any) -> bool:
    """Whether an integer type holds the whole part of a float."""
    return not x.may_be_nan and kind.limits[0] - 1 < x.low and x.high < kind.limits[1] + 1


def of_operation(node: ir.Op, operands: list[Range]) -> Range:
    is_data = any(x.is_data for x in operands)
    unknown = of_type(node.type, is_data)
    if not operands or node.args[0].type != node.type:
        return unknown
    a, b = operands[0], operands[-1]
    if is_integer(node.type) and all(is_integer(arg.type) for arg in node.args):
        if node.name in SHIFTS and not 0 <= b.low <= b.high < node.type.bits:  # type: ignore[union-attr]
            return unknown
        found = Range(*result_interval(node.name, Interval(*a[:2]), Interval(*b[:2])))
    elif node.type in REALS:
        found = _of_real(node, a, b)
    else:
        return unknown
    if node.name == "*" and is_same(*node.args):
        found = found._replace(low=max(found.low, 0))
    return (
        found._replace(is_data=is_data) if node.type in REALS or found.fits(node.type) else unknown
    )


def _of_real(node: ir.Op, a: Range, b: Range) -> Range:
    name, unknown = node.name, of_type(node.type)
    if name in ("min", "max", "%minimum", "%maximum"):
        pick = min if "min" in name else max
        found = Range(pick(a.low, b.low), pick(a.high, b.high))
        for x, other in ((a, b), (b, a)):  # where one is a NaN, the result is that or the other
            if x.may_be_nan:
                found |= other._replace(may_be_nan=other.may_be_nan or name[0] == "%")
        return found
    if any(x.may_be_nan or max(-x.low, x.high) > _LARGEST for x in (a, b)):
        return unknown
    if name in ("ffloor", "fceiling", "ftruncate", "fround"):
        return Range(a.low // 1, -(-a.high // 1))
    if name == "abs":
        return Range(0, max(-a.low, a.high))
    if name == "sqrt" and a.low >= 0:
        ends = [sqrt(a.low), sqrt(a.high)]
    elif name in ("+", "-"):
        ends = [x + y if name == "+" else x - y for x in a[:2] for y in b[:2]]
    elif name == "*" or (name == "/" and b.low > 1 / _LARGEST):
        ends = [x * y if name == "*" else x / y for x in a[:2] for y in b[:2]]
    else:
        return unknown
    found = Range(min(ends), max(ends))
    return _rounded(
        found,
        [found, a, b] if name in ("+", "-") else [found],
        name != "-" and min(a.low, b.low) >= 0,
    )


def _rounded(exact: Range, sizes: list[Range], keeps_sign: bool = True) -> Range:
    largest = max(max(-x.low, x.high) for x in sizes)
    if not largest < _LARGEST:
        return Range(-inf, inf, exact.is_data, True)
    slack = largest * _ROUNDING + 1 / _LARGEST
    low = max(exact.low - slack, 0) if keeps_sign and exact.low >= 0 else exact.low - slack
    return exact._replace(low=low, high=exact.high + slack)


def outcome(relation: str, a: Range, b: Range) -> bool | None:
    """That of a comparison, if it is sure."""
    if a.may_be_nan or b.may_be_nan or relation in ("=", "/="):
        return None
    low, high = (a, b) if relation[0] == "<" else (b, a)
    if low.high < high.low or ("=" in relation and low.high <= high.low):
        return True
    return False if low.low > high.high or ("=" not in relation and low.low >= high.high) else None


def given(test: ir.Expr, holds: bool, known: Ranges) -> Ranges:
    """`known`, where `test` is `holds`. Only comparisons with constants add to it."""
    for part, value in conjuncts(test, holds) or ():
        known = given(part, value, known)
    if not (isinstance(test, ir.Op) and test.name in OPPOSITE):
        return known
    relation, (left, right) = test.name if holds else OPPOSITE[test.name], test.args
    if isinstance(left, ir.Const):
        relation, left, right = MIRRORED.get(relation, relation), right, left
    if not (isinstance(left, ir.Ref) and left.var in known and isinstance(right, ir.Const)):
        return known
    if relation in ("=", "/=") or of_constant(right).may_be_nan:
        return known
    x, limit = known[left.var], right.value
    if "=" not in relation:
        limit = _next(limit, left.type, -1 if relation == "<" else 1)
    x = (
        x._replace(high=min(x.high, limit))
        if relation[0] == "<"
        else x._replace(low=max(x.low, limit))
    )
    if x.low > x.high:
        return known
    return known | {left.var: x._replace(may_be_nan=x.may_be_nan and not holds)}


def _next(number: Any, kind: Any, direction: int) -> Any:
    return number + direction if is_integer(kind) else nextafter(number, direction * inf)
