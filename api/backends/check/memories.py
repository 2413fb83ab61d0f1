"""Groups the arrays of one launch by the memory that they share, and cuts that into cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import gcd

from clcuda.api.arrays import extent, overlapping
from clcuda.api.backends.check.unwritten import Watched, watched_blocks
from clcuda.api.devices.interface import Argument, View
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.sanitize.accesses import Kind
from clcuda.lang.passes.sanitize.shadow import Coverage
from clcuda.lang.passes.sanitize.summary import Summary, Use, can_conflict, element_of


@dataclass
class Given:
    """An array of a launch: an argument, a global, or an item of a list that is an argument.

    `item` numbers the launch's items in the order of the CPU device's table of regions.
    """

    var: ir.Var
    use: Use
    name: str
    view: View
    item: int | None

    def __post_init__(self) -> None:
        view, size = self.view, element_of(self.var).size
        self.start, self.end = extent(view.address, view.shape, view.strides, size)


@dataclass
class Memory:
    """Arrays that overlap one another."""

    start: int
    end: int
    arrays: list[Given]
    cell_size: int = 1
    racing: frozenset[Kind] = frozenset()
    blocks: list[Watched] = field(default_factory=list)
    first_cell: int = 0

    @property
    def cells(self) -> int:
        return (self.end - self.start) // self.cell_size if self.racing or self.blocks else 0

    def cell_of(self, address: int) -> int:
        return self.first_cell + (address - self.start) // self.cell_size

    def coverage(self, array: Given) -> Coverage:
        racing = frozenset() if array.use.may_race else self.racing
        is_read = any(kind.only_reads for kind in array.use.kinds)
        return Coverage(self.cell_size, racing, bool(self.blocks) and is_read)


class Memories:
    def __init__(self, summary: Summary, arguments: Sequence[Argument]) -> None:
        self.items = 0
        self._arrays: list[Given] = []
        for var, argument in zip(summary.inputs, arguments, strict=True):
            self._enter(var, summary.uses.get(var), var.name, argument, None)
        groups = overlapping((array.start, array.end, array) for array in self._arrays)
        self.all = [Memory(*group) for group in groups]
        watched = watched_blocks()
        for memory in self.all:
            _describe(memory, watched)

    def _enter(
        self, var: ir.Var, use: Use | None, name: str, argument: Argument, item: int | None
    ) -> None:
        if isinstance(argument, list):
            for position, inner in enumerate(argument):
                self.items += 1
                self._enter(var, use, f"{name}[{position}]", inner, self.items - 1)
        elif isinstance(argument, View) and use:
            self._arrays.append(Given(var, use, name, argument, item))

    def coverage(self) -> dict[ir.Var, Coverage]:
        """What the compiled code depends on. It reaches items of lists through a table."""
        return {
            array.var: memory.coverage(array)
            for memory in self.all
            for array in memory.arrays
            if array.item is None
        }


def _describe(memory: Memory, watched: list[Watched]) -> None:
    memory.cell_size = 0
    kinds: set[Kind] = set()
    for array in memory.arrays:
        shape, strides = array.view.shape, array.view.strides
        steps = [step for size, step in zip(shape, strides, strict=True) if size > 1]
        memory.cell_size = gcd(
            memory.cell_size, array.use.cell_size, array.start - memory.start, *steps
        )
        kinds |= set() if array.use.may_race else array.use.kinds
    if can_conflict(kinds):
        memory.racing = frozenset(kinds)
    memory.blocks = [b for b in watched if max(b.start, memory.start) < min(b.end, memory.end)]
