"""Holds in a variable an element that a loop accumulates into: for a reduction, or for speed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from clcuda.lang.analysis.variables import (
    contains,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, op, ref
from clcuda.lang.ir.walk import children, is_same, map_children, walk
from clcuda.lang.passes.parallelize.accesses import Access, Accesses
from clcuda.lang.passes.parallelize.counted import Counted


def with_element_in_variable(
    loop: Counted, accesses: Accesses
) -> Iterator[tuple[Counted, Callable[[ir.Body], ir.Body]]]:
    """The loop over a variable, and a function that puts the load and the store around it."""
    found = accesses.of([loop])
    if contains(loop, (ir.Address, ir.Continue, ir.Loop)):
        return
    inner = variables_declared(loop) | {x.index for x in walk(loop) if isinstance(x, Counted)}
    for write in [access for access in found if access.writes and access.storage is not None]:
        place, same = write.node, [access for access in found if access.may_meet(write)]
        if not isinstance(place, ir.Index | ir.Ref) or not _is_in_memory(write):
            continue
        loops = [guard for guard in write.guards if isinstance(guard, Counted)]
        invariant = [*children(place), *(each.count for each in loops)]
        # The element may not exist unless the loop reaches it, so that must be known beforehand.
        is_reached = len(loops) == len(write.guards) or not write.indices
        if (
            is_reached
            and inner.isdisjoint(variables_used(invariant))
            and all(accesses.is_invariant(index, loop.body) for index in write.indices)
            and all(is_same(access.node, place) for access in same)
        ):
            assert write.storage is not None
            var = ir.Var(write.storage.name, place.type, "local", place.span)
            accesses.changing.add(var)
            promoted = _replaced(loop, {access.node for access in same}, var)
            yield promoted, partial(_loaded_and_stored, var, place, loops)


def _is_in_memory(access: Access) -> bool:
    is_global = isinstance(access.node, ir.Ref) and access.node.var.space == "global"
    return bool(access.indices) or is_global


def _replaced(node: Any, places: set[Any], var: ir.Var) -> Any:
    if node in places:
        return ir.Ref(var.type, var, node.span)
    return map_children(node, lambda child: _replaced(child, places, var))


def _loaded_and_stored(var: ir.Var, place: ir.Expr, loops: list[Counted], body: ir.Body) -> ir.Body:
    runs, span = all_of(*[op(">", loop.count, 0) for loop in loops]), place.span
    load, store = ir.Assign(ref(var), place, span), ir.Assign(place, ref(var), span)
    return ir.Let(var, None, span), ir.If(runs, (load,)), *body, ir.If(runs, (store,))
