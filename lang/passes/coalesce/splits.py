"""Splits an inner loop's pass into a head that lanes run side by side, and a tail in order."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, ref
from clcuda.lang.ir.types import FixedArray, Scalar, Struct, is_integer
from clcuda.lang.ir.walk import is_same, map_children, replace
from clcuda.lang.passes.coalesce.sectors import is_global
from clcuda.lang.passes.coalesce.space import Gpu, accesses_in
from clcuda.lang.passes.coalesce.updates import are_independent, free_updates, with_atomic_counts
from clcuda.lang.passes.loops.dependences import Dependent, may_meet
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.reductions import Reduction, reductions
from clcuda.lang.passes.loops.survey import LoopFacts, Survey

_MOST_PASSED = 6  # values from the head to the tail
_MOST_ACCESSES = 60


class Split(NamedTuple):
    """With no tail, the passes are independent but for the `reductions`."""

    head: ir.Body
    tail: ir.Body
    reductions: list[Reduction]

    @property
    def passed(self) -> list[ir.Var]:
        """The variables of the head that the tail uses."""
        own = declared(self.head)
        return [var for var in variables_used(self.tail) if var in own]


def split(
    survey: Survey, facts: LoopFacts, gpu: Gpu, fast_math: bool, was_parallel: bool
) -> Split | None:
    loop = facts.loop
    own = declared([loop])
    # Only one lane has the contents of a local array from outside the loop.
    private = {x for x in variables_used(loop) if isinstance(x.type, FixedArray)} - own
    try:
        found = reductions(loop, fast_math or was_parallel)
        if not private and (was_parallel or are_independent(survey, facts)):
            return Split(loop.body, (), found)
        if not private and (body := with_atomic_counts(survey, facts, gpu)):
            return Split(body, (), reductions(replace(loop, body=body), fast_math))
    except Dependent:
        pass
    if len(facts.accesses) > _MOST_ACCESSES:
        return None
    return _Splitter(survey, facts, private | (variables_assigned(loop) - own)).split()


class _Splitter:
    def __init__(self, survey: Survey, facts: LoopFacts, carried: set[ir.Var]) -> None:
        self._survey, self._facts, self._carried = survey, facts, carried
        self._free = free_updates(survey)
        self._head: list[Any] = []
        self._ahead: list[Any] = []  # the declarations of what has moved from the tail
        self._stored: set[ir.Var | None] = set()  # by the tail

    def split(self) -> Split | None:
        tail = [*self._facts.loop.body]
        while tail and self._is_independent(tail[0]):
            self._head.append(tail.pop(0))
        self._carried |= declared(tail) | variables_assigned(tail)
        self._stored = {x.storage for x in accesses_in(self._survey, tail) if x.writes}
        for position, node in enumerate(tail):
            if isinstance(node, ir.If):
                tail[position] = replace(node, test=self._hoisted(node.test))
            elif isinstance(node, ir.Let | ir.Assign | ir.Assert):
                tail[position] = self._operands(node)
            if not isinstance(node, ir.Assert) and contains(node, ir.Assert):
                break  # what follows may be in bounds only because of it
        made = Split((*self._head, *self._ahead), tuple(tail), [])
        can_pass = all(isinstance(var.type, Scalar | Struct) for var in made.passed)
        return made if made.head and can_pass and len(made.passed) <= _MOST_PASSED else None

    def _is_independent(self, node: ir.Node) -> bool:
        """Whether it neither depends on another pass, nor affects one."""
        prover = self._survey.launch.prover
        return self._carried.isdisjoint(variables_used(node)) and not any(
            ours.storage in self._stored or may_meet(self._facts, ours, theirs, prover)
            for ours in accesses_in(self._survey, node)
            for theirs in self._facts.accesses
            if ours.storage is theirs.storage and (ours.writes or theirs.writes)
            if ours.storage not in self._free
        )

    def _hoisted(self, node: Any) -> Any:
        """`node`, with variables of the head in place of its independent parts that load."""
        if not any(is_global(self._survey, x) for x in accesses_in(self._survey, node)):
            return node
        # A product stays beside the sum that it may be fused with.
        may_fuse = isinstance(node, ir.Op) and node.name == "*" and not is_integer(node.type)
        is_moving = not declared([self._facts.loop]).isdisjoint(variables_used(node))
        if may_fuse or not (is_moving and self._is_independent(node)):
            return self._operands(node)
        for earlier in self._ahead:
            if is_same(earlier.value, node):
                return ref(earlier.var)
        return bind(self._ahead, "ahead", node)

    def _operands(self, node: Any) -> Any:
        match node:
            case ir.Select():  # whose arms may not be evaluated
                return replace(node, test=self._hoisted(node.test))
            case ir.Assign():
                return replace(node, value=self._hoisted(node.value))
            case ir.Assert():
                return replace(node, test=self._hoisted(node.test))
        return map_children(node, self._hoisted)
