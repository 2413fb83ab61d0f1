"""Where each tile is kept: in the threads' registers, in shared memory, or in global memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from math import prod
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import INT, FixedArray
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.passes.tiles.gpu.facts import Facts
from clcuda.lang.passes.tiles.gpu.integers import ZERO, as_type, plus, times
from clcuda.lang.passes.tiles.gpu.layouts import Layout
from clcuda.lang.passes.tiles.gpu.shared_memory import Region

Counters = Mapping[int, ir.Expr]  # the number of a register along each of some axes


class Registers:
    """A thread's own elements, in an array that only constants index once loops are unrolled."""

    def __init__(self, var: ir.Var, counts: Mapping[int, int]) -> None:
        self.var, self.counts = var, counts

    @staticmethod
    def new(name: str, element: Any, counts: Mapping[int, int]) -> Registers:
        return Registers(ir.Var(name, FixedArray(element, (prod(counts.values()),))), counts)

    def at(self, counters: Counters) -> ir.Index:
        position: ir.Expr = ZERO
        for axis, count in self.counts.items():
            if count > 1:
                position = plus(times(position, count), counters[axis])
        assert isinstance(self.var.type, FixedArray)
        return ir.Index(self.var.type.element, ref(self.var), (position,), in_bounds=True)


class Tiles:
    def __init__(self, facts: Facts, held: Mapping[ir.Var, Layout]) -> None:
        self._facts = facts
        self.registers = {
            var: Registers.new(
                var.name,
                var.type.element,  # type: ignore[union-attr]
                {axis: layout.registers(axis) for axis in range(len(layout.sizes))},
            )
            for var, layout in held.items()
        }
        self.regions: dict[ir.Var, Region] = {}
        self._memories: dict[Any, ir.Var] = {}

    def region(
        self, name: str, element: Any, shape: Iterable[int], by_columns: bool = False
    ) -> Region:
        """Every type has a view of the one shared array, whose size the launch gives."""
        memory = ir.Var(f"shared-{element}", FixedArray(element, ()), "shared")
        return Region(name, self._memories.setdefault(element, memory), [*shape], by_columns)

    def share(self, tile: ir.Var, shape: Iterable[int], by_columns: bool = False) -> None:
        self.regions[tile] = self.region(tile.name, tile.type.element, shape, by_columns)  # type: ignore[union-attr]

    def common(self, names: Iterable[Hashable]) -> frozenset[Hashable]:
        """Some memories as barriers know them."""
        found: Any = (name for name in names if name not in self.registers)
        return frozenset(self.regions.get(name, name) for name in found)

    def plain(self, node: Any) -> Any:
        """`node`, whose own operands are plain IR already, with no tile but global ones."""
        if not (isinstance(node, ir.Index) and isinstance(node.base, ir.Ref)):
            return node
        if registers := self.registers.get(node.base.var):  # it has just one element
            return registers.at({})
        if region := self.regions.get(node.base.var):
            return replace(region.at([as_type(INT, x) for x in node.indices]), span=node.span)
        return node

    def lowered(self, node: Any) -> Any:
        return self.plain(map_children(node, self.lowered))
