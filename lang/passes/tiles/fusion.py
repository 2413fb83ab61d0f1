"""Joins neighbouring updates over the same elements, so that a CPU makes one loop of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, substitute
from clcuda.lang.ir.nodes import Body
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.tiles.accesses import Code, key_of, loads, reduced
from clcuda.lang.passes.tiles.nodes import Tile, Update
from clcuda.lang.passes.tiles.products import as_product


class Fused(ir.Node):
    """Updates that have the same indices, of which none but the last is reduced.

    For each choice of the indices, they may run one after another.
    """

    updates: Body
    ahead: Body = ()  # prefetches, for the same indices


def fused(
    body: ir.Body, innermost: Callable[[Update], ir.Var], memory: Callable[[ir.Var], Hashable]
) -> ir.Body:
    """`memory` is equal for arrays that may overlap. Some updates stay as they are."""
    out: Code = []
    node: Any
    for node in body:
        group: Any = out[-1].updates if out and isinstance(out[-1], Fused) else ()
        if isinstance(node, Tile) and group:
            out.insert(-1, node)
            continue
        if not isinstance(node, Update) or not node.indices or as_product(node):
            out.append(node)
            continue
        last = innermost(node)
        counts = dict(zip(node.indices, node.counts, strict=True))
        counts[last] = counts.pop(last)
        node = replace(node, indices=tuple(counts), counts=tuple(counts.values()))
        if reduced(node) not in ([], [last]):
            out.append(node)
            continue
        if group and key_of(*group[0].counts) == key_of(*node.counts):
            values = dict(zip(node.indices, map(ref, group[0].indices), strict=True))
            moved: Any = replace(substitute(node, values), indices=group[0].indices)
            if all(_may_follow(earlier, moved, memory) for earlier in group):
                out[-1] = Fused((*group, moved))
                continue
        out.append(Fused((node,)))
    return tuple(out)


def _may_follow(first: Any, second: Any, memory: Callable[[ir.Var], Hashable]) -> bool:
    """Whether they meet only at elements that each reaches once, and for the same indices."""
    for writer, other in ((first, second), (second, first)):
        place = writer.place
        for access in (other.place, *loads(other)):
            if memory(array_of(access)) == memory(array_of(place)):
                is_own = variables_used(place).keys() >= {*writer.indices}
                if not is_own or key_of(*access.indices) != key_of(*place.indices):
                    return False
    return True
