"""Keeps what a loop would load again and again in a variable, or in an array of each lane's own."""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import typical, varies
from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, ref, substitute
from clcuda.lang.ir.types import FixedArray, Scalar
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.passes.loops.dependences import are_apart, may_meet
from clcuda.lang.passes.loops.normal_form import declared, loops_in, with_nodes
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey, has_atomics
from clcuda.lang.passes.parallelize.counted import Counted

_MOST_HELD = 24  # elements, for one loop
_LEAST_REUSE = 3
_MOST_PACKED_BYTES = 4096  # for one lane and one array
_NEAR_BYTES = 16  # lanes this close are loaded by whole vectors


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


def packed(survey: Survey) -> Counted:
    """The loop that is surveyed, for the lanes: each pass first copies the rows that it reuses.

    A row is then gathered once, and the lanes' copies lie side by side.
    """
    loop = survey.nest
    facts, changes = survey.loops[loop.index], dict[ir.Node, ir.Expr]()
    inner = declared(loop.body) | variables_assigned(loop)
    by_counter = {
        x.counter: x for x in map(survey.loops.get, (y.index for y in loops_in(loop.body))) if x
    }
    rows: dict[Any, ir.Var] = {}
    first: list[Any] = []
    for access in facts.accesses:
        node = access.node
        if access.storage in survey.written or not _is_far(survey, access, facts):
            continue
        around = [by_counter[x] for x in access.loops if x in by_counter]
        used = inner.intersection(variables_used(node))
        along = [x for x in around if {x.loop.index} == used]
        if len(along) != 1 or prod(x.passes for x in around if x is not along[0]) < _LEAST_REUSE:
            continue
        (row,) = along
        if inner & {*variables_used(row.loop.count)} or varies(row.count, facts.counter):
            continue
        position = ref(row.loop.index)
        if (key := (access.storage, access.indices)) not in rows:
            index = replace(row.loop.index)
            source = substitute(node, {row.loop.index: ref(index)})
            if not (copy := _row_array(survey, node, row.count)):
                continue
            fill: Any = Counted(
                index, row.loop.count, (_copy(_at(copy, ref(index)), source),), node.span
            )
            if not survey.is_in_bounds(loop, (ir.Let(copy, None), fill)):
                continue
            rows[key] = copy
            first += ir.Let(copy, None), fill
        changes[node] = _at(rows[key], position)
    return replace(loop, body=(*first, *with_nodes(loop.body, changes))) if changes else loop


def _at(array: ir.Var, index: ir.Expr) -> ir.Index:
    return replace(element(array, index), in_bounds=True)


def _copy(place: ir.Expr, value: ir.Expr) -> ir.Assign:
    return ir.Assign(place, value, value.span)


def _row_array(survey: Survey, node: ir.Index, length: Affine) -> ir.Var | None:
    """A local array that has room for a row in every launch that meets the conditions."""
    room = length.value or 1 << max(int(typical(length)) - 1, 1).bit_length()
    if not isinstance(node.type, Scalar) or not 0 < room * node.type.size <= _MOST_PACKED_BYTES:
        return None
    if not survey.launch.prover.proves([length * -1 + room]):
        return None
    return ir.Var("row", FixedArray(node.type, (room,)))


def _is_far(survey: Survey, access: Access, facts: LoopFacts) -> bool:
    step = survey.step(access, facts.counter)
    return access.node.in_bounds and step is not None and abs(step) > access.node.type.size  # type: ignore[union-attr]
