"""A copy of a kernel for the interior of a fused row, where its guards pass and its indices fit.

A test of the thread's position is given its usual outcome, and an index that counts along the row
is taken to be in bounds. Each such guess narrows the range of threads that may run the copy, so
a wrong one costs speed alone.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.codegen.llvm.analysis.induction import Constraint, Induction, Inductions
from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.optimize.thread_range import ThreadRange
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import coordinate, long, op
from clcuda.lang.ir.inlined import Exit, IndexCast, Routine, Scope
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import map_children, replace, walk

_MOST_WEIGHT = 4000  # in a larger kernel the tests cost too little to repay compiling a copy
_NODES_A_CHECK = 128  # so do they among this much arithmetic
_LEAST_RESOLVED = 5  # tests and indices: fewer cost less than the memory that they guard
_ACROSS: Any = IndexCast(LONG, coordinate("thread-idx", 0))


class Interior(NamedTuple):
    """`prelude` runs once a row and finds the `threads` that may run `body`."""

    prelude: tuple[ir.Let, ...]
    threads: ThreadRange
    body: ir.Body
    affine_elements: set[ir.Node]  # those whose bounds checks are gone
    routine: Routine  # of both
    variances: Variances
    spares_gathers: bool = False


def is_worth_seeking(kernel: Routine, usage: Usage) -> bool:
    summary = usage.of(kernel)
    if summary.loops or summary.weight > _MOST_WEIGHT:
        return False
    kinds = Counter(map(type, walk(kernel)))
    return not kinds[ir.Print] and summary.size <= _NODES_A_CHECK * (kinds[ir.Check] + 1)


def find(kernel: Routine, usage: Usage, layout: Layout) -> Interior | None:
    """None if little would be gained."""
    specializer = _Specializer(usage)
    body = specializer.body(kernel.body)
    if specializer.resolved < _LEAST_RESOLVED:
        return None
    prelude = tuple(specializer.inductions.prelude)
    routine = replace(kernel, body=(*prelude, *body))
    variances = Variances(routine, usage, layout)
    return Interior(
        prelude, specializer.threads, body, specializer.affine_elements, routine, variances
    )


class _Specializer:
    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self.inductions = Inductions(usage)
        self.threads = ThreadRange(self.inductions.prelude)
        self.affine_elements: set[ir.Node] = set()
        self.resolved = 0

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
                self.inductions.declare(node.var, node.value)
            if out and isinstance(out[-1], Exit):
                break
        return tuple(out)

    def _branch(self, node: ir.If) -> ir.Body:
        test = self._expression(node.test)
        then, otherwise = (self._usage.of_body(arm) for arm in (node.then, node.otherwise))
        # Leaving early is the exception, and so is the lighter arm.
        is_usual = (not then.exits, then.weight) >= (not otherwise.exits, otherwise.weight)
        if (outcome := self._resolve(test, is_usual)) is not None:
            return self.body(node.then if outcome else node.otherwise)
        arms = {"then": self.body(node.then), "otherwise": self.body(node.otherwise)}
        return (replace(node, test=test, **arms),)

    def _resolve(self, test: ir.Expr, usual: bool) -> bool | None:
        """The outcome that `test` has in the interior from now on, if it can be given one."""
        if self.inductions.of(test):  # it is invariant, and may well choose between two modes
            return None
        for outcome in (usual, not usual):
            if constraints := self.inductions.constraints(test, outcome):
                self.resolved += 1
                for constraint in constraints:
                    self.threads.constrain(constraint)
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
            summary, value = self._usage.of(arm), self.inductions.of(arm)
            return summary.touches_memory or bool(value and value.slope), summary.weight

        test, arms = self._expression(node.test), (node.otherwise, node.then)
        otherwise, then = map(interest, arms)
        outcome = self._resolve(test, then >= otherwise) if then[0] or otherwise[0] else None
        if outcome is not None:
            return self._expression(arms[outcome])  # type: ignore[no-any-return]
        otherwise_, then_ = map(self._expression, arms)
        return replace(node, test=test, then=then_, otherwise=otherwise_)

    def _clamp(self, node: ir.Op) -> ir.Expr:
        for value, limit in (node.args, node.args[::-1]):
            moving, fixed = self.inductions.of(value), self.inductions.of(limit)
            if moving and moving.slope and fixed and fixed.is_invariant:
                relation = "<=" if node.name == "min" else ">="
                self.threads.constrain(Constraint(relation, moving, fixed))
                self.resolved += 1
                return value
        return node

    def _element(self, node: ir.Index) -> ir.Expr:
        """An element of an argument whose indices all step evenly needs no check."""
        checks = [check for check in node.indices if isinstance(check, ir.Check)]
        values = [value for check in checks if (value := self.inductions.of(check.index))]
        if array_of(node) not in self._usage.parameters or len(values) < len(node.indices):
            return node
        indices = []
        for check, value in zip(checks, values, strict=True):
            assert check.length
            self.threads.constrain(Constraint(">=", value, Induction(long(0))))
            self.threads.constrain(Constraint("<", value, Induction(check.length)))
            start = self.threads.start(value)
            indices.append(op("+", start, op("*", _ACROSS, value.slope)) if value.slope else start)
        self.resolved += any(value.slope for value in values)
        self.affine_elements.add(node := replace(node, indices=tuple(indices)))
        return node
