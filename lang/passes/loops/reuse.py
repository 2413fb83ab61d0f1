"""Keeps an element that a loop would load or store again and again in a variable."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, bind, ref
from clcuda.lang.ir.walk import is_same, map_children, replace
from clcuda.lang.passes.loops.dependences import are_apart, may_meet
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey, has_atomics
from clcuda.lang.passes.parallelize.counted import Counted

_MOST_HELD = 24  # elements, for one loop


def with_elements_in_variables(survey: Survey) -> Counted:
    """Loads an element before a loop that always names it, and stores it after."""
    taken: dict[ir.Node, ir.Expr] = {}

    def visit(node: Any) -> Any:
        if node in taken:
            return taken[node]
        if not isinstance(node, Counted) or node.index in survey.parallel:
            return map_children(node, visit)
        loads, stores = list[ir.Stmt](), list[ir.Stmt]()
        for group in _invariant_elements(survey, survey.loops[node.index], taken)[:_MOST_HELD]:
            place, storage = group[0].node, group[0].storage
            var = ir.Var(storage.name if storage else "entry", place.type, span=place.span)
            taken.update({access.node: ref(var, access.node.span) for access in group})
            loads.append(ir.Let(var, place, place.span))
            if any(access.writes for access in group):
                stores.append(ir.Assign(place, ref(var), place.span))
        return [*loads, map_children(node, visit), *stores]

    nest: Counted = visit(survey.nest)
    return nest if taken else survey.nest


def with_one_load(branch: ir.If) -> ir.Body:
    """`if a[k] < m: m = a[k]` with one checked load, so that LLVM can drop the branch."""
    match branch:
        case ir.If(ir.Op(_, name, args) as test, (ir.Assign(ir.Ref(), value) as first, *rest)):
            loads = [arg for arg in args if contains(arg, ir.Index)]
            is_compared = name in OPPOSITE and len(loads) == 1 and is_same(value, loads[0])
            if is_compared and isinstance(value, ir.Index):
                before: list[ir.Stmt] = []
                held = bind(before, "element", value)
                test = replace(test, args=tuple(held if x is loads[0] else x for x in args))
                then = replace(first, value=ref(held.var)), *rest
                return *before, replace(branch, test=test, then=then)
    return (branch,)


def _invariant_elements(survey: Survey, facts: LoopFacts, taken: Any) -> list[list[Access]]:
    """The accesses to each element that a variable can stand for while the loop runs."""
    loop, prover = facts.loop, survey.launch.prover
    if facts.passes < 2 or has_atomics(loop):
        return []
    inner = declared([loop]) | variables_assigned(loop)
    accesses = [access for access in facts.accesses if access.node not in taken]
    groups = defaultdict[Any, list[Access]](list)
    for access in accesses:
        node = access.node
        is_fixed = inner.isdisjoint(variables_used(node)) and not contains(node.indices, ir.Index)
        if node.in_bounds and is_fixed:
            groups[access.storage or node.base, access.indices].append(access)

    def is_movable(group: list[Access]) -> bool:
        first, writes = group[0], any(access.writes for access in group)
        others = [x for x in accesses if x.storage is first.storage and x not in group]
        return (
            all(are_apart(first, other, prover) for other in others if writes or other.writes)
            and survey.is_in_bounds(loop, (ir.Eval(first.node),))
            and (not writes or _is_own(survey, first._replace(known=facts.entry.known)))
        )

    return list(filter(is_movable, groups.values()))


def _is_own(survey: Survey, access: Access) -> bool:
    """Whether no other pass of the parallel loop writes the element, which may be stored idly."""
    if access.storage in declared([survey.nest]):
        return True
    writes = [x for x in survey.accesses.values() if x.writes and x.storage is access.storage]
    loops = [facts for index, facts in survey.loops.items() if index in survey.parallel]
    return not any(may_meet(x, access, y, survey.launch.prover) for x in loops for y in writes)
