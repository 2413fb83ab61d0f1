"""Which parallel loops may gain from another mapping. This much is quick to import."""

from __future__ import annotations

from clcuda.lang.analysis.alias import declared_racing
from clcuda.lang.analysis.effects import has_inner_loops, is_atomic
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk


def may_coalesce(program: ir.Program, loop: ir.Pfor | ir.Preduce, has_turned_array: bool) -> bool:
    """An array is turned if its last axis is not the one with the shortest stride."""

    def is_transposed(node: ir.Node) -> bool:
        return isinstance(node, ir.Index) and loop.indices[-1] in variables_used(node.indices[:-1])

    if declared_racing(program):  # its passes may wait for each other
        return False
    if isinstance(loop, ir.Preduce):
        return len(loop.indices) == 1 and has_inner_loops(program, loop.body)
    if has_turned_array and len(loop.indices) > 1:
        return True
    return has_inner_loops(program, loop.body) or any(
        is_atomic(node) or (len(loop.indices) > 1 and is_transposed(node))
        for node in walk(loop.body)
    )
