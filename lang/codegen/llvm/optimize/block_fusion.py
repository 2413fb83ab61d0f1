"""Lets a run of neighbouring blocks act as one wide block, where threads are independent.

In the wide block `block-idx-x` is that of the run's first block and `thread-idx-x` counts on across
them all. The usual global index keeps its value as it stands; any other use is worked out from it.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import map_children, walk

_NEAR = 1 << 16


def _is_x(node: ir.Node, register: str) -> bool:
    return isinstance(node, ir.Coordinate) and node.register == register and node.axis == 0


def _counts_as(node: ir.Node, register: str) -> bool:
    """Whether `node` is a coordinate along x, or that plus something, and goes up as it does."""
    if isinstance(node, ir.Cast) and node.type == LONG:  # so what is widened must not wrap
        return _is_x(node.value, register) or any(
            _is_x(x, register) and register == "thread-idx" and 0 < abs(integer(by) or 0) < _NEAR
            for x, by in _either_way(node.value, "+")
        )
    return _is_x(node, register) or any(
        _counts_as(x, register) and not any(isinstance(n, ir.Coordinate) for n in walk(by))
        for x, by in _either_way(node, "+")
    )


def _either_way(node: ir.Node, name: str) -> list[tuple[ir.Expr, ...]]:
    return [node.args, node.args[::-1]] if isinstance(node, ir.Op) and node.name == name else []


def _is_global_index(node: ir.Node, width: int) -> bool:
    return any(
        integer(factor) == width
        and _counts_as(thread, "thread-idx")
        and _counts_as(block, "block-idx")
        for product, thread in _either_way(node, "+")
        for block, factor in _either_way(product, "*")
    )


def fuse(routines: list[Routine], layout: Layout) -> list[Routine] | None:
    """The routines for a fused layout, unless a lone coordinate would lose its lane pattern."""
    assert layout.block
    width = layout.block[0]
    across = ir.Coordinate(INT, "thread-idx", 0)
    rewritten = False

    def rewrite(node: Any) -> Any:
        nonlocal rewritten
        if _is_global_index(node, width):
            return node
        if not isinstance(node, ir.Coordinate):
            return map_children(node, rewrite)
        if _is_x(node, "thread-idx"):
            rewritten = True
            return ir.Op(INT, "logand", (across, ir.Const(INT, width - 1)))
        if _is_x(node, "block-idx"):
            rewritten = True
            passed = ir.Op(INT, "shr", (across, ir.Const(INT, width.bit_length() - 1)))
            return ir.Op(INT, "+", (node, passed))
        return node

    fused = [rewrite(routine) for routine in routines]
    return None if rewritten and (width & (width - 1) or width < layout.lanes) else fused
