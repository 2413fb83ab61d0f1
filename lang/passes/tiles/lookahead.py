"""Has a CPU fetch the next pass's rows while it computes on this one's.

A pass such as a softmax's first only loads, then only computes, and last only stores. The core's
own prefetcher stops with the loads, so memory and arithmetic would take turns.
"""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref, substitute
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import is_float
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.tiles.accesses import loads
from clcuda.lang.passes.tiles.fusion import Fused
from clcuda.lang.passes.tiles.nodes import Steps

_FUNCTION_WORK = 20  # operations in a maths function


def with_rows_fetched(body: ir.Body, tiles: Container[ir.Var]) -> ir.Body:
    """The loop that has most to compute does the fetching. A worker takes its passes in order."""
    nodes: list[Any] = list(body)
    loops = [x for x in nodes if isinstance(x, Fused) and len(x.updates[0].indices) == 2]  # type: ignore[union-attr]
    if len(loops) < 2 or any(isinstance(node, Steps) for node in body):
        return body
    busiest: Any = max(loops, key=_work)
    (row, column), counts = busiest.updates[0].indices, busiest.updates[0].counts
    later, wanted = variables_declared(nodes[nodes.index(busiest) :]), dict[Hashable, Any]()
    update: Any
    for update in [update for loop in loops for update in loop.updates]:
        moved = dict(zip(update.indices, (op("+", ref(row), counts[0]), ref(column)), strict=True))
        for access in (*loads(update), *[update.place] * (not update.is_atomic)):
            used = variables_used(access).keys()
            is_row = used >= moved.keys() and update.indices[1] in variables_used(
                access.indices[-1]
            )
            is_known = later.isdisjoint(used) and len(loads(access)) == 1
            if is_row and is_known and array_of(access) not in tiles:
                wanted.setdefault(array_of(access), ir.Prefetch(substitute(access, moved)))
    return tuple([replace(x, ahead=(*wanted.values(),)) if x is busiest else x for x in nodes])


def _work(loop: Fused) -> int:
    names = [x.name for x in walk(loop) if isinstance(x, ir.Op) and is_float(x.type)]
    return sum(_FUNCTION_WORK if BUILTINS[name].cpu == "library" else 1 for name in names)
