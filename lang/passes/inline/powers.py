"""Small constant powers as products and square roots, in place of a call of the general function.

Unless fast maths is on, they are as accurate as that: a float is raised as a double, and a double
as a pair whose low part holds what the high part has lost.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, op
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import DOUBLE, FLOAT

_HIGHEST = 16
T = TypeVar("T")
Pair = tuple[ir.Expr, ir.Expr]


def expanded(node: Any, program: ir.Program, fast_math: bool, out: Code) -> ir.Expr | None:
    """The value of `node`, after statements added to `out`, if it is such a power."""
    is_whole = isinstance(node, ir.Call) and program.functions[node.function].name.startswith(
        "%integer-power-"
    )
    is_real = isinstance(node, ir.Op) and node.name == "expt" and node.type in (FLOAT, DOUBLE)
    if not (is_whole or is_real):
        return None
    base, power = node.args[0], _number(node.args[1])
    if is_whole and _number(base) == 2:
        return op("shl", ir.Const(node.type, 1), node.args[1])
    if power is None or not 0 < abs(power) <= _HIGHEST or 2 * power % 1:
        return None
    writer = _Writer(out)
    if is_whole:
        return _raised(writer.name(base), int(power), writer.product) if power > 0 else None
    x = writer.name(base)
    if power in (1, -1, 0.5) or fast_math:
        return writer.plain(x, power, fast_math)
    if node.type == FLOAT:
        return cast(FLOAT, writer.plain(writer.name(cast(DOUBLE, x)), power, fast_math))
    return writer.compensated(x, power)


def _number(node: ir.Expr) -> float | None:
    if isinstance(node, ir.Cast) and node.type in (FLOAT, DOUBLE):
        inner = _number(node.value)
        return inner if inner is not None and 2 * inner % 1 == 0 else None
    return node.value if isinstance(node, ir.Const) else None


def _raised(x: T, power: int, product: Callable[[T, T], T]) -> T:
    result = x
    for bit in f"{power:b}"[1:]:
        result = product(result, result)
        result = product(result, x) if bit == "1" else result
    return result


class _Writer:
    """Each step has a name, so that a back end fuses none with the next."""

    def __init__(self, out: Code) -> None:
        self._out = out

    def name(self, value: ir.Expr) -> ir.Expr:
        return bind(self._out, "power", value)

    def product(self, x: ir.Expr, y: ir.Expr) -> ir.Expr:
        return self.name(op("*", x, y))

    def _inverse(self, x: ir.Expr) -> ir.Expr:
        return self.name(op("/", ir.Const(x.type, 1.0), x))

    def _root(self, x: ir.Expr) -> ir.Expr:
        """As a power has it, that of -0 is 0 and that of minus infinity is infinity."""
        size = op("abs", x)
        is_least = op("=", x, ir.Const(x.type, -math.inf))
        return self.name(ir.Select(x.type, is_least, size, op("abs", op("sqrt", x))))

    def plain(self, x: ir.Expr, power: float, fast_math: bool) -> ir.Expr:
        if power % 1 and power < 0 and fast_math:
            return _raised(self.name(op("rsqrt", x)), int(-2 * power), self.product)
        if power % 1:
            x, power = self.name(op("sqrt", x)) if fast_math else self._root(x), 2 * power
        result = _raised(x, int(abs(power)), self.product)
        return result if power > 0 else self._inverse(result)

    def compensated(self, x: ir.Expr, power: float) -> ir.Expr:
        high, low = x, ir.Const(DOUBLE, 0.0)
        pair: Pair = high, low
        if power % 1:
            root, power = self._root(x), 2 * power
            rest = op("fma", op("%negate", root), root, x)
            pair = root, self.name(op("/", rest, op("+", root, root)))
        if power < 0:  # first, as the positive power may overflow where this one does not vanish
            inverse = self._inverse(pair[0])
            rest = op("fma", op("%negate", inverse), pair[0], ir.Const(DOUBLE, 1.0))
            pair = inverse, self.product(op("fma", op("%negate", inverse), pair[1], rest), inverse)
        pair = _raised(pair, int(abs(power)), self._pair_product)
        total = self.name(op("+", *pair))
        # The low part of an infinity is a NaN, and that of a zero would lose its sign.
        is_ordinary = op(">", op("abs", total), low)
        return ir.Select(DOUBLE, op("logand", is_ordinary, op("isfinite", pair[0])), total, pair[0])

    def _pair_product(self, x: Pair, y: Pair) -> Pair:
        high = self.product(x[0], y[0])
        low = op("fma", x[0], y[0], op("%negate", high))
        for big, small in ((x[0], y[1]), (y[0], x[1])):
            low = low if isinstance(small, ir.Const) else op("fma", big, small, low)
        return high, self.name(low)
