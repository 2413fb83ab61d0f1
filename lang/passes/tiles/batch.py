"""Makes a tile loop work on a batch: each array gains a first axis, of items."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, ref, rewrite
from clcuda.lang.ir.types import DOUBLE, LONG, Array, Pointer
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.tiles.accesses import at
from clcuda.lang.passes.tiles.nodes import TileLoop


def batched(loop: TileLoop, numbers: Collection[int]) -> TileLoop:
    """The floats at `numbers` become arrays of doubles. A last parameter counts the items."""
    entry, item, count = loop.program.entry, ir.Var("item", LONG), ir.Var("items", LONG)
    arrays = {
        var: replace(var, type=Array(var.type.element, getattr(var.type, "rank", 1) + 1))  # type: ignore[arg-type]
        for var in entry.params
        if isinstance(var.type, Array | Pointer)
    }
    lists = {entry.params[n]: replace(entry.params[n], type=Array(DOUBLE, 1)) for n in numbers}

    def change(node: Any) -> Any:
        if isinstance(node, ir.Index) and array_of(node) in arrays:
            base = ref(arrays[array_of(node)])
            return replace(node, base=base, indices=(ref(item), *node.indices))
        if isinstance(node, ir.Dimension) and array_of(node.array) in arrays:
            return replace(node, array=ref(arrays[array_of(node.array)]), axis=node.axis + 1)
        return node

    start = [ir.Let(var, cast(var.type, at(x, [ref(item)], var.span))) for var, x in lists.items()]
    params = (*[(arrays | lists).get(var, var) for var in entry.params], count)
    program = replace(loop.program, entry=replace(entry, params=params))
    body = (*start, *rewrite(loop.body, change))
    return TileLoop(program, (item, *loop.indices), (count, *loop.extents), body)
