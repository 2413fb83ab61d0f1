"""Induction variables of a fused row: integers that step evenly from one thread to the next.

Also the constraints on them that decide a test.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import is_word, slope
from clcuda.lang.analysis.ranges import conjuncts
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, TRUE, bind, negation, zero
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import IndexCast
from clcuda.lang.ir.types import BOOL, Scalar
from clcuda.lang.ir.walk import children, map_children

_MAX_SLOPE = 1 << 16


class Induction(NamedTuple):
    """`start` plus `slope` a thread, wrapping as its type does, where none of `exact` has wrapped.

    With no slope and nothing in `exact`, it is *invariant*, and may have any type.
    """

    start: ir.Expr
    slope: int = 0
    exact: tuple[Induction, ...] = ()

    @property
    def is_invariant(self) -> bool:
        return not (self.slope or self.exact)


class Constraint(NamedTuple):
    """That `left` stands in a relation to `right`."""

    relation: str
    left: Induction
    right: Induction


def _is_plain(node: ir.Node) -> bool:
    """Whether its value follows from its operands alone."""
    if isinstance(node, ir.Op):
        return bool(node.args) and not BUILTINS[node.name].effect
    return isinstance(node, ir.Cast | IndexCast | ir.Select)


class Inductions:
    """`prelude` is the code, run once for a row, that defines what the starts refer to."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._memo: dict[ir.Node, Induction | None] = {}
        self._variables: dict[ir.Var, Induction] = {}
        self._tests: dict[ir.Var, ir.Expr] = {}
        self.prelude: list[Any] = []

    def declare(self, var: ir.Var, value: ir.Expr) -> None:
        if var in self._usage.assigned or self._usage.in_memory(var):
            return
        if var.type == BOOL:
            self._tests[var] = value
        if (var.type == BOOL or is_word(var.type)) and (found := self.of(value)):
            self._variables[var] = found._replace(start=bind(self.prelude, var.name, found.start))

    def of(self, node: Any) -> Induction | None:
        if node not in self._memo:
            found = self._derive(node)
            self._memo[node] = found if found and abs(found.slope) < _MAX_SLOPE else None
        return self._memo[node]

    def _derive(self, node: Any) -> Induction | None:
        match node:
            case ir.Coordinate(_, "thread-idx", 0):
                return Induction(zero(node.type), 1)
            case ir.Const() | ir.Coordinate() | ir.Dimension():
                return Induction(node)
            case ir.Ref(Scalar(), var) if var in self._usage.parameters:
                return Induction(node)
            case ir.Ref(_, var):
                return self._variables.get(var)
        parts = [self.of(child) for child in children(node)] if _is_plain(node) else [None]
        operands = [each for each in parts if each]
        if len(operands) < len(parts):
            return None
        starts = iter(operands)
        start = map_children(node, lambda _: next(starts).start)
        if all(each.is_invariant for each in operands):
            return Induction(start)
        if not is_word(node.type) or not all(is_word(each.start.type) for each in operands):
            return None
        exact = tuple(dict.fromkeys(part for each in operands for part in each.exact))
        if isinstance(node, ir.Cast | IndexCast):
            widens = node.type.size > node.value.type.size  # type: ignore[union-attr]
            return Induction(start, operands[0].slope, (operands[0],) if widens else exact)
        step = slope(node, [each.slope for each in operands]) if isinstance(node, ir.Op) else None
        return None if step is None else Induction(start, step, exact)

    def constraints(self, test: ir.Expr, value: bool) -> list[Constraint]:
        """Those that together make `test` equal `value`, each along much of a row; or none."""
        if (found := self.of(test)) and found.is_invariant:
            holds = found.start if value else negation(found.start)
            return [Constraint("=", Induction(holds), Induction(TRUE))]
        if isinstance(test, ir.Ref) and test.var in self._tests:
            return self.constraints(self._tests[test.var], value)
        if isinstance(test, ir.Op) and test.name in OPPOSITE and is_word(test.args[0].type):
            relation = test.name if value else OPPOSITE[test.name]
            left, right = map(self.of, test.args)
            if left and right and relation != "=" and left.slope != right.slope:
                return [Constraint(relation, left, right)]
        parts = [self.constraints(*part) for part in conjuncts(test, value) or ()]
        return [each for part in parts for each in part] if all(parts) else []
