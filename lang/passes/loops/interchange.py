"""Turns a loop that sweeps a row again and again inside out, so that each element is held."""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.inequalities import varies
from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FixedArray
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.loops.dependences import Dependent, pivots
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, Survey, has_atomics
from clcuda.lang.passes.parallelize.counted import Counted


def interchanged(survey: Survey) -> Counted | None:
    """The nest, with each such sweep as far out as it may go, if there is any."""

    def visit(node: Any) -> Any:
        node = map_children(node, visit)
        if isinstance(node, Counted) and node.index not in survey.parallel:
            return _swapped(survey, node) or node
        return node

    nest: Counted = visit(survey.nest)
    return None if nest is survey.nest else nest


def _swapped(survey: Survey, outer: Counted) -> Counted | None:
    *first, inner = outer.body or (None,)
    if not isinstance(inner, Counted) or not all(isinstance(x, ir.Let) for x in first):
        return None
    # What stands before the inner loop moves into it, and so must only read what never changes.
    loads = [survey.accesses[x] for x in walk(first) if isinstance(x, ir.Index)]
    own = declared([outer])
    if (
        any(x.storage in survey.written or not x.node.in_bounds for x in loads)
        or not own.isdisjoint(variables_used(inner.count))
        or not declared(inner.body).issuperset(variables_assigned(outer))
        or any(isinstance(x.var.type, FixedArray) for x in first)
        or contains(outer, ir.Assert)
        or has_atomics(outer)
    ):
        return None
    facts = survey.loops[outer.index]
    writes = [access for access in facts.accesses if access.writes]
    is_held = all(not varies(x, facts.counter) for access in writes for x in access.indices)
    if not (writes and is_held and all(_fails_alike(survey, x, inner) for x in facts.accesses)):
        return None
    swapped = replace(inner, body=(replace(outer, body=(*first, *inner.body)),))
    trial = survey.again(swapped, at=outer)
    try:
        return None if pivots(trial.loops[inner.index], survey.launch.prover) else swapped
    except Dependent:
        return None


def _fails_alike(survey: Survey, access: Access, inner: Counted) -> bool:
    """Whether an access is out of bounds in every pass of `inner` or in none.

    The first fault is then the same in either order of the loops.
    """
    node, own = access.node, declared([inner])
    goals = [
        goal
        for axis, (index, form) in enumerate(zip(node.indices, access.indices, strict=True))
        if not own.isdisjoint(variables_used(index))
        for goal in (form, survey.extent(node.base, axis) - form - 1)
    ]
    tests = [x.test for x in walk(inner) if isinstance(x, ir.If | ir.Select | ir.Loop)]
    is_always_made = own.isdisjoint(variables_used(tests))
    return node.in_bounds or (is_always_made and survey.launch.prover.proves(goals, access.known))
