"""A copy of a kernel for the interior of a fused row, where its guards pass and its indices fit.

A test of the thread's position is given its usual outcome, and an index that counts along the row
is taken to be in bounds. Each such claim narrows the span of threads that may run the copy, so a
wrong guess costs speed alone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.codegen.llvm.analysis.induction import Claim, Line, Lines
from clcuda.lang.codegen.llvm.analysis.usage import Usage
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.optimize.intervals import Span
from clcuda.lang.codegen.llvm.target import Layout
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import coordinate, long, op
from clcuda.lang.ir.inlined import Exit, IndexCast, Routine, Scope
from clcuda.lang.ir.types import LONG, Array, Pointer
from clcuda.lang.ir.walk import map_children, replace, walk

_MOST_WEIGHT = 4000  # in a larger kernel the tests cost too little to repay compiling a copy
_LEAST_SETTLED = 5  # tests and indices: fewer cost less than the memory that they guard
_ACROSS: Any = IndexCast(LONG, coordinate("thread-idx", 0))


class Interior(NamedTuple):
    """`prelude` runs once a row and finds `span`; `body` need not check what is `in_bounds`."""

    prelude: tuple[ir.Let, ...]
    span: Span
    body: ir.Body
    in_bounds: set[ir.Node]
    routine: Routine  # of both
    variances: Variances
    spares_gathers: bool = False


def is_worth_seeking(kernel: Routine, usage: Usage) -> bool:
    summary = usage.of(kernel)
    if summary.loops or summary.weight > _MOST_WEIGHT:
        return False
    return not any(isinstance(node, ir.Print) for node in walk(kernel))


def find(kernel: Routine, usage: Usage, layout: Layout) -> Interior | None:
    """None if little would be gained."""
    settler = _Settler(usage)
    body = settler.body(kernel.body)
    if settler.settled < _LEAST_SETTLED:
        return None
    prelude = tuple(settler.lines.prelude)
    routine = replace(kernel, body=(*prelude, *body))
    variances = Variances(routine, usage, layout)
    return Interior(prelude, settler.span, body, settler.in_bounds, routine, variances)


class _Settler:
    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self.lines = Lines(usage)
        self.span = Span(self.lines.prelude)
        self.in_bounds: set[ir.Node] = set()
        self.settled = 0

    def body(self, body: ir.Body) -> ir.Body:
        out: list[Any] = []
        node: Any
        for node in body:
            if isinstance(node, ir.If):
                out += self._branch(node)
            elif isinstance(node, Scope):
                out.append(replace(node, body=self.body(node.body)))
            else:
                out.append(node := map_children(node, self._expression))
            if isinstance(node, ir.Let) and node.value:
                self.lines.declare(node.var, node.value)
            if out and isinstance(out[-1], Exit):
                break
        return tuple(out)

    def _branch(self, node: ir.If) -> ir.Body:
        test = self._expression(node.test)
        then, otherwise = (self._usage.of_body(arm) for arm in (node.then, node.otherwise))
        # Leaving early is the exception, and so is the lighter arm.
        is_usual = (not then.exits, then.weight) >= (not otherwise.exits, otherwise.weight)
        if (outcome := self._settle(test, is_usual)) is not None:
            return self.body(node.then if outcome else node.otherwise)
        arms = {"then": self.body(node.then), "otherwise": self.body(node.otherwise)}
        return (replace(node, test=test, **arms),)

    def _settle(self, test: ir.Expr, usual: bool) -> bool | None:
        """The outcome that `test` has throughout the span from now on, if it can be given one."""
        if self.lines.of(test):  # it is steady, and may well choose between two uses of the kernel
            return None
        for outcome in (usual, not usual):
            if claims := self.lines.claims(test, outcome):
                self.settled += 1
                for claim in claims:
                    self.span.demand(claim)
                return outcome
        return None

    def _expression(self, node: Any) -> Any:
        if isinstance(node, ir.Select):
            return self._select(node)
        node = map_children(node, self._expression)
        if isinstance(node, ir.Op) and node.name in ("min", "max"):
            return self._clamp(node)
        return self._element(node) if isinstance(node, ir.Index) else node

    def _select(self, node: ir.Select) -> ir.Expr:
        def interest(arm: ir.Expr) -> tuple[bool, int]:
            summary, line = self._usage.of(arm), self.lines.of(arm)
            return summary.touches_memory or bool(line and line.slope), summary.weight

        test, arms = self._expression(node.test), (node.otherwise, node.then)
        otherwise, then = map(interest, arms)
        outcome = self._settle(test, then >= otherwise) if then[0] or otherwise[0] else None
        if outcome is not None:
            return self._expression(arms[outcome])  # type: ignore[no-any-return]
        otherwise_, then_ = map(self._expression, arms)
        return replace(node, test=test, then=then_, otherwise=otherwise_)

    def _clamp(self, node: ir.Op) -> ir.Expr:
        for value, limit in (node.args, node.args[::-1]):
            moving, fixed = self.lines.of(value), self.lines.of(limit)
            if moving and moving.slope and fixed and fixed.is_steady:
                self.span.demand(Claim("<=" if node.name == "min" else ">=", moving, fixed))
                self.settled += 1
                return value
        return node

    def _element(self, node: ir.Index) -> ir.Expr:
        base, lines = node.base, [line for x in node.indices if (line := self.lines.of(x))]
        is_argument = isinstance(base, ir.Ref) and base.var in self._usage.parameters
        if not (is_argument and isinstance(base.type, Array | Pointer)):
            return node
        if len(lines) < len(node.indices):
            return node
        indices = []
        for axis, line in enumerate(lines):
            self.span.demand(Claim(">=", line, Line(long(0))))
            self.span.demand(Claim("<", line, Line(ir.Dimension(LONG, base, axis))))
            start = self.span.start(line)
            indices.append(op("+", start, op("*", _ACROSS, line.slope)) if line.slope else start)
        self.settled += any(line.slope for line in lines)
        self.in_bounds.add(node := replace(node, indices=tuple(indices)))
        return node
