"""The span of a fused row in which some claims hold, worked out once for the whole row."""

from __future__ import annotations

from typing import Any

from clcuda.lang.codegen.llvm.analysis.induction import Claim, Line
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG
from clcuda.lang.passes.fold import fold

_LARGEST = 1 << 60  # of a long that is worked with, so that no sum here overflows


class Span:
    """The threads from `first` below `end` of a row of `width`. Each demand may narrow it."""

    def __init__(self, prelude: list[ir.Stmt]) -> None:
        self._prelude = prelude
        self._starts: dict[Line, ir.Expr] = {}
        self.width = ir.Var("width", LONG)
        self.first: ir.Expr = long(0)
        self.end: ir.Expr = ref(self.width)

    def demand(self, claim: Claim) -> None:
        relation, left, right = claim
        if relation == "=":  # of a steady test
            self._require(left.start)
            return
        if relation.startswith("<"):
            left, right = right, left
        start, slope = op("-", self.start(left), self.start(right)), left.slope - right.slope
        if relation == "/=":
            self._avoid(start, slope)
        else:
            self._not_negative(start if relation.endswith("=") else op("-", start, 1), slope)

    def start(self, line: Line) -> ir.Expr:
        """The line's start as a long. It is demanded that the line does not wrap."""
        is_small = isinstance(line.start, ir.Dimension) or integer(line.start) == 0
        if line.is_steady and is_small:
            return fold(cast(LONG, line.start))
        if line not in self._starts:
            kind: Any = line.start.type
            start = self._starts[line] = bind(self._prelude, "start", cast(LONG, line.start))
            least, most = kind.limits
            least, most = max(least, -_LARGEST), min(most, _LARGEST)
            if kind.size == LONG.size:
                self._require(op("<", long(-_LARGEST), start))
                self._require(op("<", start, _LARGEST))
            if line.slope < 0 or kind.kind == "unsigned":
                self._not_negative(op("-", start, least), line.slope)
            if line.slope > 0:
                self._not_negative(op("-", long(most), start), -line.slope)
            for part in line.exact:
                self.start(part)
        return self._starts[line]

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
        """Keeps to the longer side of the thread where the line crosses zero."""
        root = _floor(op("-", long(0), start) if slope > 0 else start, abs(slope))
        root = bind(self._prelude, "root", root)
        is_early = op("<", root, op("shr", ref(self.width), 1))
        after, before = op("max", self.first, op("+", root, 1)), op("min", self.end, root)
        self.first = bind(self._prelude, "first", ir.Select(LONG, is_early, after, self.first))
        self.end = bind(self._prelude, "end", ir.Select(LONG, is_early, self.end, before))


def _floor(value: ir.Expr, divisor: int) -> ir.Expr:
    return fold(op("%floor-divide", value, divisor))
