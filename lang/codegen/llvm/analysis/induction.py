"""Integers that count along a fused row of threads, and tests that compare them."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.codegen.llvm.analysis.usage import Usage
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, bind, negation, zero
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import IndexCast
from clcuda.lang.ir.types import BOOL, Scalar
from clcuda.lang.ir.walk import children, map_children

_MAX_SLOPE = 1 << 16
_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "=": "/=", "/=": "="}


class Line(NamedTuple):
    """`start` plus `slope` a thread, wrapping as its type does, where none of `exact` has wrapped.

    With no slope and nothing in `exact`, it is *steady*, and may have any type.
    """

    start: ir.Expr
    slope: int = 0
    exact: tuple[Line, ...] = ()

    @property
    def is_steady(self) -> bool:
        return not (self.slope or self.exact)


class Claim(NamedTuple):
    """That `left` stands in a relation to `right`."""

    relation: str
    left: Line
    right: Line


def _is_word(kind: Any) -> bool:
    return isinstance(kind, Scalar) and kind.is_integer and kind.size >= 4


def _is_plain(node: ir.Node) -> bool:
    """Whether its value follows from its operands alone."""
    if isinstance(node, ir.Op):
        return bool(node.args) and not BUILTINS[node.name].effect
    return isinstance(node, ir.Cast | IndexCast | ir.Select)


class Lines:
    """`prelude` is the code, run once for a row, that defines what the lines' starts refer to."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._lines: dict[ir.Node, Line | None] = {}
        self._variables: dict[ir.Var, Line] = {}
        self._tests: dict[ir.Var, ir.Expr] = {}
        self.prelude: list[Any] = []

    def declare(self, var: ir.Var, value: ir.Expr) -> None:
        if var in self._usage.assigned or self._usage.in_memory(var):
            return
        if var.type == BOOL:
            self._tests[var] = value
        if (var.type == BOOL or _is_word(var.type)) and (line := self.of(value)):
            self._variables[var] = line._replace(start=bind(self.prelude, var.name, line.start))

    def of(self, node: Any) -> Line | None:
        if node not in self._lines:
            line = self._derive(node)
            self._lines[node] = line if line and abs(line.slope) < _MAX_SLOPE else None
        return self._lines[node]

    def _derive(self, node: Any) -> Line | None:
        match node:
            case ir.Coordinate(_, "thread-idx", 0):
                return Line(zero(node.type), 1)
            case ir.Const() | ir.Coordinate() | ir.Dimension():
                return Line(node)
            case ir.Ref(Scalar(), var) if var in self._usage.parameters:
                return Line(node)
            case ir.Ref(_, var):
                return self._variables.get(var)
        parts = [self.of(child) for child in children(node)] if _is_plain(node) else [None]
        lines = [line for line in parts if line]
        if len(lines) < len(parts):
            return None
        starts = iter(lines)
        start = map_children(node, lambda _: next(starts).start)
        if all(line.is_steady for line in lines):
            return Line(start)
        if not _is_word(node.type) or not all(_is_word(line.start.type) for line in lines):
            return None
        exact = tuple(dict.fromkeys(part for line in lines for part in line.exact))
        if isinstance(node, ir.Cast | IndexCast):
            widens = node.type.size > node.value.type.size  # type: ignore[union-attr]
            return Line(start, lines[0].slope, (lines[0],) if widens else exact)
        slope = _slope(node, [line.slope for line in lines])
        return None if slope is None else Line(start, slope, exact)

    def claims(self, test: ir.Expr, value: bool) -> list[Claim] | None:
        """Claims that together make `test` equal `value`, each along much of a row."""
        if (line := self.of(test)) and line.is_steady:
            return [Claim("=", Line(line.start if value else negation(line.start)), Line(TRUE))]
        match test:
            case ir.Ref(_, var) if var in self._tests:
                return self.claims(self._tests[var], value)
            case ir.Op(_, "not", (operand,)):
                return self.claims(operand, not value)
            case ir.Op(_, name, (a, b)) if name == ("logand" if value else "logior"):
                first, second = self.claims(a, value), self.claims(b, value)
                return first and second and first + second
            case ir.Op(_, name, (a, b)) if name in _OPPOSITES and _is_word(a.type):
                relation, left, right = name if value else _OPPOSITES[name], self.of(a), self.of(b)
                if left and right and relation != "=" and left.slope != right.slope:
                    return [Claim(relation, left, right)]
            case ir.Select(_, condition, then, otherwise):  # an `and`, or an `or`
                for chosen, arm, other in ((True, then, otherwise), (False, otherwise, then)):
                    if integer(other) == (not value):
                        first, second = self.claims(condition, chosen), self.claims(arm, value)
                        return first and second and first + second
        return None


def _slope(node: ir.Op, slopes: list[int]) -> int | None:
    left, right = integer(node.args[0]), integer(node.args[-1])
    match node.name:
        case "+":
            return slopes[0] + slopes[1]
        case "-":
            return slopes[0] - slopes[1]
        case "*" if left is not None or right is not None:
            return slopes[0] * (right or 0) + slopes[1] * (left or 0)
        case "shl" if right is not None and 0 <= right < 16:
            return slopes[0] << right
    return None
