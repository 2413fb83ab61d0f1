"""Has the gangs of a block take the passes of a grid-stride loop together.

Run one gang at a time, such a loop would stride through memory.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variables import contains
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, Label, Repeat, Routine
from clcuda.lang.ir.types import INT
from clcuda.lang.ir.walk import children, map_children, replace, walk

_LONG_STEP = 128
_STRIP = 4  # passes that a gang takes in one turn, which spreads the cost of the turn


def strided_loops(kernel: Routine, variances: Variances) -> dict[ir.Node, bool]:
    """The loops that move a lane-affine index far each pass, and whether by the grid's size."""
    from_grid: set[ir.Var] = set()
    loops: dict[ir.Node, bool] = {}

    def mentions_grid(value: ir.Node) -> bool:
        return any(
            (isinstance(node, ir.Coordinate) and node.register == "grid-dim")
            or (isinstance(node, ir.Ref) and node.var in from_grid)
            for node in walk(value)
        )

    node: Any
    for node in walk(kernel):
        if isinstance(node, ir.Let) and node.value and mentions_grid(node.value):
            from_grid.add(node.var)
    for node in walk(kernel):
        if not isinstance(node, Repeat) or not contains(node, ir.Index):
            continue
        for step in node.body:
            if isinstance(step, ir.Assign) and variances.of(step.place).stride == 1:
                if mentions_grid(step.value):
                    loops[node] = True
                elif any((integer(part) or 0) >= _LONG_STEP for part in children(step.value)):
                    loops.setdefault(node, False)
    return loops


def strip_mine(node: Any, loops: Container[ir.Node], usage: Usage, made: set[ir.Node]) -> Any:
    """`node`, with `loops` cut into strips of a few passes. Their new forms are added to `made`."""
    if not usage.of(node).loops:
        return node
    new = map_children(node, lambda child: strip_mine(child, loops, usage, made))
    if node not in loops or usage.of(node).barrier:
        return new
    if not usage.of_body(node.body).loops:
        passes, strip = ref(ir.Var("passes", INT)), Label()
        leave: Any = Exit(strip)
        ending = ir.Assign(passes, op("+", passes, 1)), ir.If(op("=", passes, _STRIP), (leave,))
        new = replace(new, body=(ir.Let(passes.var, None), Repeat(strip, new.body + ending)))
    made.add(new)
    return new
