"""A thread's share of an update: its indices, which of them exist, and its loads and stores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, count_up, fields, long, op, ref, substitute
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import INT, LONG, packet
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.passes.tiles.gpu.facts import Facts, Subscript, owner_of, subscripts
from clcuda.lang.passes.tiles.gpu.hardware import Hardware
from clcuda.lang.passes.tiles.gpu.integers import (
    ZERO,
    as_type,
    number,
    plus,
    times,
    unrolled,
    when,
)
from clcuda.lang.passes.tiles.gpu.layouts import Layout
from clcuda.lang.passes.tiles.gpu.tiles import Counters, Registers, Tiles
from clcuda.lang.passes.tiles.nodes import Update

Code = list[Any]


class Share:
    """If it `is_padded`, the update fills a staged tile."""

    def __init__(
        self,
        update: Update,
        layout: Layout,
        facts: Facts,
        tiles: Tiles,
        hardware: Hardware,
        is_padded: bool = False,
    ) -> None:
        self.update, self.layout, self.facts, self.tiles = update, layout, facts, tiles
        self.hardware, self.is_padded = hardware, is_padded
        self.axes = range(len(update.indices))
        self._capacities = layout.sizes if is_padded else [*map(facts.capacity, update.counts)]
        self._counts = [*update.counts]
        self._firsts: dict[int, ir.Expr] = {}  # the coordinate of the thread's first register
        self._strips: dict[int, ir.Expr] = {}  # and that at which the current strip starts
        self.limits: dict[int, ir.Expr] = {}  # the distance from the first register to the end

    def counts(self, axes: Iterable[int]) -> dict[int, int]:
        return {axis: self.layout.registers(axis) for axis in axes}

    def has_strips(self, axis: int) -> bool:
        capacity = self._capacities[axis]
        return capacity is None or capacity > self.layout.sizes[axis]

    def start(self, out: Code) -> None:
        for axis, index in enumerate(self.update.indices):
            self._firsts[axis] = _named(out, f"{index.name}-first", self.layout.thread_part(axis))
            self._counts[axis] = _named(out, "count", self.tiles.lowered(self._counts[axis]))

    def in_strips(self, axes: Sequence[int], make: Callable[[], Code]) -> Code:
        """What `make` gives, in a loop for each axis that the layout does not span."""
        if not axes:
            return make()
        axis, body = axes[0], Code()
        count, size = self._counts[axis], self.layout.sizes[axis]
        counter, start, left = ir.Var("strip", LONG), long(0), count
        if has_strips := self.has_strips(axis):
            start = bind(body, "start", times(ref(counter), size))  # type: ignore[assignment]
            left = op("min", op("-", count, start), size)
        self._strips[axis] = start
        if not (known := integer(count)) or known % size:
            limit = op("-", as_type(INT, left), self._firsts[axis])
            self.limits[axis] = bind(body, "limit", limit)
        body += self.in_strips(axes[1:], make)
        strips = op("%floor-divide", op("+", count, size - 1), size)
        return [*count_up(counter, strips, tuple(body))] if has_strips else body

    def inside(self, axes: Iterable[int], counters: Counters) -> list[ir.Expr]:
        """Tests that a register's indices lie below their counts."""
        return [
            op("<", self.layout.register_part(axis, counters[axis]), self.limits[axis])
            for axis in axes
            if axis in self.limits
        ]

    def indices(self, counters: Counters) -> dict[ir.Var, ir.Expr]:
        return {
            self.update.indices[axis]: plus(
                plus(self._strips[axis], as_type(LONG, self._firsts[axis])),
                as_type(LONG, self.layout.register_part(axis, counter)),
            )
            for axis, counter in counters.items()
        }

    def subscripts(self, access: ir.Node) -> list[Subscript]:
        return subscripts(access, self.update) or []

    def axes_of(self, access: ir.Node) -> list[int]:
        return [x.axis for x in self.subscripts(access) if x.axis is not None]

    def held(self, access: ir.Node) -> Registers | None:
        """The registers of the tile that `access` is an element of, by the update's axes."""
        if not isinstance(access, ir.Index) or not isinstance(access.base, ir.Ref):
            return None
        if not (own := self.tiles.registers.get(access.base.var)):
            return None
        named = zip(self.subscripts(access), own.counts.values(), strict=True)
        return Registers(own.var, {x.axis or 0: count for x, count in named if count > 1})

    def is_roomy(self, access: ir.Node) -> bool:
        """Whether it is in shared memory that exists for every register, even past the counts."""
        region = self.tiles.regions.get(owner_of(access)) if self.subscripts(access) else None
        return region is not None and all(
            x.axis is None
            or (
                x.is_index
                and size >= max(self._capacities[x.axis] or size + 1, self.layout.sizes[x.axis])
            )
            for x, size in zip(self.subscripts(access), region.shape, strict=False)
        )

    def lowered(
        self, node: Any, counters: Counters, known: Callable[[Any], Any] | None = None
    ) -> Any:
        """Part of the update for one register. `known` gives the elements that are at hand."""
        indices = self.indices(counters)

        def visit(node: Any) -> Any:
            if isinstance(node, ir.Ref):
                return substitute(node, indices)
            if isinstance(node, ir.Index):
                if registers := self.held(node) or (known and known(node)):
                    return registers.at(counters)
                if self.is_roomy(node):
                    return self._in_region(node, counters, visit)
            return self.tiles.plain(map_children(node, visit))

        return visit(node)

    def _in_region(self, access: ir.Index, counters: Counters, visit: Any) -> ir.Index:
        varying, fixed = [], []
        for x, value in zip(self.subscripts(access), access.indices, strict=True):
            if x.axis is None:
                varying.append(as_type(INT, visit(value)))
                fixed.append(ZERO)
            else:
                varying.append(self._firsts[x.axis])
                register = self.layout.register_part(x.axis, counters[x.axis])
                fixed.append(plus(as_type(INT, self._strips[x.axis]), register))  # type: ignore[arg-type]
        return self.tiles.regions[owner_of(access)].at(varying, fixed)

    def packet(self, access: ir.Expr, is_masked: bool, run: int = 0) -> tuple[int, int]:
        """An axis, and how many neighbours along it one access can take of a thread's `run`."""
        facts, array = self.facts, owner_of(access)
        unit = facts.unit_subscript(access, self.update)
        is_aligned = self.is_roomy(access) or facts.storage(array).is_aligned
        if not (unit and unit.axis is not None and is_aligned):
            return -1, 1
        most = self.hardware.packet(size_of(access.type))
        width = min(most, run or self.layout.run(unit.axis), facts.multiple(unit.start))
        if is_masked:
            width = min(width, facts.multiple(self.update.counts[unit.axis]))
        return unit.axis, width

    def by_packets(
        self, axes: Sequence[int], axis: int, width: int, make: Callable[[list[Counters]], Code]
    ) -> Code:
        """What `make` gives for each run of `width` registers along an axis."""

        def run(counters: dict[int, ir.Expr]) -> Code:
            if width == 1:
                return make([counters])
            first = times(counters[axis], width)
            return make([counters | {axis: plus(first, number(n))} for n in range(width)])

        counts = {x: count // (width if x == axis else 1) for x, count in self.counts(axes).items()}
        return unrolled(counts, run)

    def load(self, access: ir.Index, out: Code, among: Iterable[int]) -> Registers:
        """Loads the thread's elements, if there is any choice `among` these axes.

        From global memory, those past the counts are zeros.
        """
        axes, is_masked = self.axes_of(access), not self.is_roomy(access)
        loaded = Registers.new(f"{owner_of(access).name}-part", access.type, self.counts(axes))
        others = (self._counts[axis] for axis in among if axis not in axes)
        is_used = [op(">", count, 0) for count in others if not integer(count)]

        def make(run: list[Counters]) -> Code:
            code: Code = []
            source = _widened(self.lowered(access, run[0]), len(run))
            values = fields(bind(code, "packet", source)) if len(run) > 1 else [source]
            code += map(ir.Assign, map(loaded.at, run), values)
            return when([*is_used, *self.inside(axes, run[0])] if is_masked else [], code)

        out += (
            ir.Let(loaded.var, None),
            *self.by_packets(axes, *self.packet(access, is_masked), make),
        )
        return loaded

    def store(self, place: ir.Index, value: Callable[[Counters], ir.Expr], is_masked: bool) -> Code:
        axes = self.axes_of(place)

        def make(run: list[Counters]) -> Code:
            target, values = _widened(self.lowered(place, run[0]), len(run)), tuple(map(value, run))
            whole = ir.Make(target.type, values) if len(run) > 1 else values[0]
            store = ir.Assign(target, whole, self.update.span)
            return when(self.inside(axes, run[0]) if is_masked else [], [store])

        return self.by_packets(axes, *self.packet(place, is_masked), make)


def _named(out: Code, name: str, value: ir.Expr) -> ir.Expr:
    return value if isinstance(value, ir.Const) else bind(out, name, value)


def _widened(access: Any, width: int) -> ir.Index:
    kind = packet(access.type, width, width * size_of(access.type)) if width > 1 else access.type
    return replace(access, type=kind, in_bounds=access.in_bounds or width > 1)  # type: ignore[no-any-return]
