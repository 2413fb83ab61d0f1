"""Gives values to the tile sizes that a kernel leaves open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long, rewrite, with_bodies
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import TILE_SIZE, deep_recursion


def has_tiles(code: ir.Node | tuple[ir.Node, ...]) -> bool:
    return any(isinstance(node, ir.Let) and node.var.name == ir.TILE for node in walk(code))


def with_sizes(
    program: ir.Program, size: Callable[[ir.Call], ir.Expr] = lambda _: long(TILE_SIZE)
) -> ir.Program:
    """`size` gives what takes the place of each call of `ir.TILE_SIZE`."""
    if ir.TILE_SIZE not in program.functions:
        return program

    def change(node: ir.Node) -> Any:
        return size(node) if isinstance(node, ir.Call) and node.function == ir.TILE_SIZE else node

    with deep_recursion():
        program = with_bodies(program, lambda body: rewrite(body, change))
    functions = {key: x for key, x in program.functions.items() if key != ir.TILE_SIZE}
    return replace(program, functions=functions)
