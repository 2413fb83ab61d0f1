"""The threads of a fused row for which some constraints hold, worked out once for the row."""

from __future__ import annotations

from typing import Any

from clcuda.lang.codegen.llvm.analysis.induction import Constraint, Induction
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG
from clcuda.lang.passes.fold import fold

_LARGEST = 1 << 60  # of a long that is worked with, so that no sum here overflows


class ThreadRange:
    """The threads from `first` below `end` of a row of `width`. Each constraint may narrow it."""

    def __init__(self, prelude: list[ir.Stmt]) -> None:
        self._prelude = prelude
        self._starts: dict[Induction, ir.Expr] = {}
        self.width = ir.Var("width", LONG)
        self.first: ir.Expr = long(0)
        self.end: ir.Expr = ref(self.width)

    def constrain(self, constraint: Constraint) -> None:
        relation, left, right = constraint
        if relation == "=":  # of an invariant test
            self._require(left.start)
            return
        if relation.startswith("<"):
            left, right = right, left
        start, slope = op("-", self.start(left), self.start(right)), left.slope - right.slope
        if relation == "/=":
            self._avoid(start, slope)
        else:
            self._not_negative(start if relation.endswith("=") else op("-", start, 1), slope)

    def start(self, value: Induction) -> ir.Expr:
        """The value's start as a long. The range is narrowed to where the value does not wrap."""
        is_small = isinstance(value.start, ir.Dimension) or integer(value.start) == 0
        if value.is_invariant and is_small:
            return fold(cast(LONG, value.start))
        if value not in self._starts:
            kind: Any = value.start.type
            start = self._starts[value] = bind(self._prelude, "start", cast(LONG, value.start))
            least, most = kind.limits
            least, most = max(least, -_LARGEST), min(most, _LARGEST)
            if kind.size == LONG.size:
                self._require(op("<", long(-_LARGEST), start))
                self._require(op("<", start, _LARGEST))
            if value.slope < 0 or kind.kind == "unsigned":
                self._not_negative(op("-", start, least), value.slope)
            if value.slope > 0:
                self._not_negative(op("-", long(most), start), -value.slope)
            for part in value.exact:
                self.start(part)
        return self._starts[value]

    def _require(self, test: ir.Expr) -> None:
        self.end = bind(self._prelude, "end", ir.Select(LONG, test, self.end, long(0)))

    def _not_negative(self, start: ir.Expr, slope: int) -> None:
        if slope > 0:
            first = op("-", long(0), _floor(start, slope))
            self.first = bind(self._prelude, "first", op("max", self.first, first))
        elif slope < 0:
            end = op("+", _floor(start, -slope), 1)
            self.end = bind(self._prelude, "end", op("min", self.end, end))
        else:
            self._require(op(">", start, -1))

    def _avoid(self, start: ir.Expr, slope: int) -> None:
        """Keeps to the longer side of the thread where the value crosses zero."""
        root = _floor(op("-", long(0), start) if slope > 0 else start, abs(slope))
        root = bind(self._prelude, "root", root)
        is_early = op("<", root, op("shr", ref(self.width), 1))
        after, before = op("max", self.first, op("+", root, 1)), op("min", self.end, root)
        self.first = bind(self._prelude, "first", ir.Select(LONG, is_early, after, self.first))
        self.end = bind(self._prelude, "end", ir.Select(LONG, is_early, self.end, before))


def _floor(value: ir.Expr, divisor: int) -> ir.Expr:
    return fold(op("%floor-divide", value, divisor))
