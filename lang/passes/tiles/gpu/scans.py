"""Finds running sums and extremes, and has them take a few wide steps instead of many narrow ones.

After each step an element has combined four times as many of those before it (Hillis and Steele).
"""

from __future__ import annotations

from math import prod
from typing import Any

from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import identity, op, ref, rewrite, select, substitute
from clcuda.lang.ir.types import NUMBERS, is_float
from clcuda.lang.ir.walk import is_same, replace
from clcuda.lang.passes.tiles.accesses import copied, loads, reduced
from clcuda.lang.passes.tiles.gpu.facts import Facts, owner_of, subscripts
from clcuda.lang.passes.tiles.gpu.staging import assignment, at, new_tile
from clcuda.lang.passes.tiles.nodes import Steps, Update

_RADIX = 4
_ENOUGH_ROWS = 128  # to keep a block busy, one step at a time


def with_wide_scans(body: ir.Body, facts: Facts) -> ir.Body:
    return rewrite(body, lambda node: _widened(node, facts) if _is_scan(node, facts) else node)


def _is_scan(loop: Any, facts: Facts) -> bool:
    """Whether each step combines terms into a tile, and copies that to its place in another."""
    match loop:
        case Steps(body=(Update() as add, Update(operator="", body=()) as copy)):
            pass
        case _:
            return False
    rows = [facts.capacity(count) or _ENOUGH_ROWS for count in add.counts]
    if (
        not facts.capacity(loop.count)
        or prod(rows) >= _ENOUGH_ROWS
        or len(copy.counts) != len(rows)
    ):
        return False
    carry, result = owner_of(add.place), owner_of(copy.place)
    same = dict(zip(copy.indices, map(ref, add.indices), strict=True))
    return (
        add.place.type in NUMBERS
        and add.operator != ""
        and not (add.operator == "*" and is_float(add.place.type))  # its parts could overflow
        and not (add.is_fresh or reduced(add) or contains(add, ir.Assert))
        and carry is not result
        and all(x in facts.tiles and x not in map(owner_of, loads(add)) for x in (carry, result))
        and is_same(substitute(copy.value, same), add.place)
        and all(map(facts.is_same, add.counts, copy.counts))
        and facts.covers(add.place, add)
        and loop.index not in variables_used([add.place, *add.counts])
        and loop.index in variables_used(copy.place)
        and subscripts(copy.place, replace(copy, indices=(*copy.indices, loop.index))) is not None
    )


def _widened(loop: Any, facts: Facts) -> list[Any]:
    add, copy = loop.body
    indices, counts = (*add.indices, loop.index), (*add.counts, loop.count)
    kind, position, out = add.place.type, ref(loop.index), list[Any]()

    def new_place() -> ir.Index:
        return at(new_tile(facts, "running", kind, counts, out), indices)

    last = new_place()
    out += copied([Update(indices, counts, add.body, last, add.value, span=add.span)])
    distance = 1
    while distance < (facts.capacity(loop.count) or 0):
        value: ir.Expr = last
        for back in range(distance, _RADIX * distance, distance):
            earlier = substitute(last, {loop.index: op("-", position, back)})
            has_more = op(">=", position, back)
            value = op(add.operator, select(has_more, earlier, identity(add.operator, kind)), value)
        last, distance = new_place(), _RADIX * distance
        out.append(assignment(indices, counts, last, value))
    result = substitute(copy.place, dict(zip(copy.indices, map(ref, add.indices), strict=True)))
    out.append(assignment(indices, counts, result, op(add.operator, add.place, last)))
    final = substitute(last, {loop.index: op("-", loop.count, 1)})
    total = select(op(">", loop.count, 0), op(add.operator, add.place, final), add.place)
    return [*out, assignment(add.indices, add.counts, add.place, total, whole=add.whole)]
