"""Whether control can leave a body early, or reach its end."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer


def jumps_out(
    body: Sequence[ir.Stmt], kind: type | tuple[type, ...] = (ir.Break, ir.Continue)
) -> bool:
    """Whether a `Break` or a `Continue` of `kind` may leave `body`."""
    for node in body:
        if isinstance(node, kind):
            return True
        if isinstance(node, ir.If) and jumps_out(node.then + node.otherwise, kind):
            return True
    return False


def leaves(body: Sequence[ir.Stmt]) -> bool:
    """Whether control never reaches the end of `body`."""
    for node in body:
        if isinstance(node, ir.Return | ir.Break | ir.Continue):
            return True
        if isinstance(node, ir.If) and leaves(node.then) and leaves(node.otherwise):
            return True
        if isinstance(node, ir.Assert) and integer(node.test) == 0:
            return True
        if isinstance(node, ir.Loop) and integer(node.test) and not jumps_out(node.body, ir.Break):
            return True
    return False
