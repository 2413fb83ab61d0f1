"""Withdraws, for a grid of very many blocks, the bound that the analyses put on a block's index."""

from __future__ import annotations

from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, rewrite, with_bodies


def for_any_grid(program: ir.Program) -> ir.Program:
    """Nothing is known of the result of `xor`, which costs nothing at run time."""

    def hidden(node: Any) -> Any:
        is_of_grid = isinstance(node, ir.Coordinate) and node.register in ("block-idx", "grid-dim")
        return op("xor", node, 0) if is_of_grid and node.axis == 0 else node

    return with_bodies(program, lambda body: rewrite(body, hidden))
