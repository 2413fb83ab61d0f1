"""Splits and interchanges loops, so that those with independent passes come outermost."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import Any

from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.reductions import NotAReduction, operator_for
from clcuda.lang.analysis.variables import variables_assigned, variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, substituted
from clcuda.lang.ir.types import Scalar, Vector
from clcuda.lang.ir.walk import is_same, replace
from clcuda.lang.passes.parallelize.accesses import Accesses, Guard
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.parallelize.dependences import Dependence, Dependences

Around = tuple[Guard, ...]
_MOST_GROUPS = 40  # the work of splitting grows as the square


def groups_of(body: Sequence[Any]) -> list[tuple[Any, ...]]:
    """`body` cut wherever no variable of its own lives across the cut."""
    if jumps_out(body, ir.Continue):
        return [tuple(body)]
    last = {var: n for n, statement in enumerate(body) for var in variables_used(statement)}
    groups, start, end = [], 0, 0
    for position, statement in enumerate(body):
        if isinstance(statement, ir.Let | ir.Preduce):
            end = max(end, last.get(statement.var, 0))
        if position >= end:
            groups.append(tuple(body[start : position + 1]))
            start = position + 1
    return groups


def reductions_in(body: ir.Body) -> dict[ir.Var, str]:
    """The outer variables that `body` only accumulates into, each with its operator."""
    operators, outer = {}, variables_assigned(body) - variables_declared(body)
    for var in variables_used(body):
        if var in outer and var.space == "local" and isinstance(var.type, Scalar | Vector):
            try:
                operators[var] = operator_for(var, body)
            except NotAReduction:
                continue
    return operators


class Reordering:
    def __init__(self, accesses: Accesses) -> None:
        self._accesses = accesses
        self._carried: dict[Counted, Dependence | None] = {}
        self.moved: set[Counted] = set()  # the loops that an interchange brought outward
        self.parts: dict[Counted, list[Counted]] = {}  # of each loop that was fused

    def carried_dependence(self, loop: Counted, around: Around) -> Dependence | None:
        """A dependence between two passes that is no part of a reduction."""
        if loop not in self._carried:
            dependences = Dependences(self._accesses, loop, around)
            shared = dependences.shared(loop.body)
            # A pointer could see an accumulator while its total is still incomplete.
            pointed_at = {x.storage for x in shared if not isinstance(x.node, ir.Ref)}
            if None not in pointed_at:
                reduced = reductions_in(loop.body).keys() - pointed_at
                shared = [access for access in shared if access.storage not in reduced]
            writes = [access for access in shared if access.writes]
            reads = [access for access in shared if not access.writes]
            # A value that flows from one pass to a later one explains best.
            found = dependences.first(writes, reads, "<") or dependences.first(shared, writes, "<")
            self._carried[loop] = found
        return self._carried[loop]

    def is_independent(self, node: object, around: Around) -> bool:
        return isinstance(node, Counted) and self.carried_dependence(node, around) is None

    def distributed(self, loop: Counted, around: Around) -> list[Counted]:
        """Loops that together do what `loop` does, with as many independent as can be."""
        if self.is_independent(loop, around):
            return [loop]
        body: list[Any] = []
        for node in loop.body:
            body += self.distributed(node, (*around, loop)) if isinstance(node, Counted) else [node]
        groups = groups_of(body)
        whole = replace(loop, body=tuple(body))
        pieces: list[Counted] = []
        members: list[int] = []
        for component in self._components(whole, groups, around):
            piece = self._interchanged(_part(whole, groups, component), around)
            if pieces and not {piece, pieces[-1]} & self.moved:
                kinds = {self.is_independent(x, around) for x in (piece, pieces[-1])}
                fused = _part(whole, groups, members + component)
                if kinds == {False} or (kinds == {True} and self.is_independent(fused, around)):
                    pieces[-1], members = fused, members + component
                    continue
            pieces.append(piece)
            members = component
        return pieces if any(self.is_independent(piece, around) for piece in pieces) else [loop]

    def fused(self, first: Counted, second: Counted, around: Around) -> Counted | None:
        """One independent loop for two that follow one another, which saves a launch."""
        if not is_same(first.count, second.count) or jumps_out(first.body, ir.Continue):
            return None
        following = substituted(second.body, {second.index: ref(first.index)})
        both = replace(first, body=(*first.body, *following))
        self.parts[both] = [*self.parts.get(first, [first]), second]
        return both if self.is_independent(both, around) else None

    def _interchanged(self, loop: Counted, around: Around) -> Counted:
        inner: Any = loop.body[0] if len(loop.body) == 1 else None
        if not isinstance(inner, Counted) or self.is_independent(loop, around):
            return loop
        if loop.index not in variables_used(inner.count):
            swapped = replace(inner, body=(replace(loop, body=inner.body),))
            if self.is_independent(swapped, around):
                self.moved.add(swapped)
                return swapped
        return loop

    def _components(
        self, loop: Counted, groups: list[tuple[Any, ...]], around: Around
    ) -> list[list[int]]:
        """The groups that must share a loop, in an order that keeps every dependence."""
        numbers = range(len(groups))
        if len(groups) > _MOST_GROUPS:
            return [list(numbers)]
        dependences = Dependences(self._accesses, loop, around)
        shared = [dependences.shared(group) for group in groups]
        direct: list[list[int]] = [[] for _ in numbers]  # the groups that each depends on
        for a, b in permutations(numbers, 2):
            if dependences.first(shared[a], shared[b], "<=" if a < b else "<"):
                direct[b].append(a)
        sources = [closure([n], direct.__getitem__) for n in numbers]
        components: list[list[int]] = []
        done: set[int] = set()
        while len(done) < len(groups):
            for number in numbers:
                cycle = [n for n in sources[number] if number in sources[n]]
                if number not in done and sources[number] <= done.union(cycle):
                    components.append(sorted(cycle))
                    done.update(cycle)
                    break
        return components


def _part(loop: Counted, groups: list[tuple[Any, ...]], numbers: list[int]) -> Counted:
    return replace(loop, body=tuple([node for n in sorted(numbers) for node in groups[n]]))
