"""Splits a parallel pass after its last inner loop, so that each part can have the lanes its way.

A row's sum is best taken along the row, but `exp` of the sums along the rows. So a strip of passes
first runs all its loops, and keeps what they leave in small arrays; then it runs the rest.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, op, ref, substituted
from clcuda.lang.ir.types import FixedArray, Scalar
from clcuda.lang.ir.walk import replace, walk, with_new_variables
from clcuda.lang.passes.loops import timings
from clcuda.lang.passes.parallelize.counted import Counted

STRIP = 64  # passes
_LEAST_LATENCY = 40  # of a rest that is worth it


def in_strips(loop: Counted) -> Counted | None:
    """A parallel loop of one index, whose index now counts strips."""
    loops = [n for n, node in enumerate(loop.body, 1) if contains(node, (Counted, ir.Loop))]
    head, rest = loop.body[: max(loops, default=0)], loop.body[max(loops, default=0) :]
    nodes: Any = walk(rest)
    if not head or sum(map(timings.latency, nodes)) < _LEAST_LATENCY:
        return None
    used = variables_used(rest)
    kept = [node.var for node in head if isinstance(node, ir.Let) and node.var in used]
    arrays = {
        var: ir.Var(var.name, FixedArray(var.type, (STRIP,)))
        for var in kept
        if isinstance(var.type, Scalar)
    }
    if len(arrays) < len(kept):
        return None
    first, early, late = op("*", ref(loop.index), STRIP), replace(loop.index), replace(loop.index)
    count = op("min", op("-", loop.count, first), STRIP)

    def part(index: ir.Var, body: ir.Body) -> Any:
        body = substituted(body, {loop.index: op("+", first, ref(index))})
        return Counted(index, count, body, loop.span)

    stores = [ir.Assign(element(array, ref(early)), ref(var)) for var, array in arrays.items()]
    loads = [ir.Let(var, element(array, ref(late))) for var, array in arrays.items()]
    body = (
        *(ir.Let(array, None) for array in arrays.values()),
        part(early, (*head, *stores)),
        part(late, with_new_variables((*loads, *rest), kept)),
    )
    strips = op("+", op("%floor-divide", op("-", loop.count, 1), STRIP), 1)
    return replace(loop, count=strips, body=body)
