"""A tile loop as an explicit-grid program, for one device and one range of sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_assigned, variables_used
from clcuda.lang.analysis.verify import checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    bind,
    cast,
    coordinate,
    count_up,
    long,
    op,
    ref,
    rewrite,
    select,
    zero,
)
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, Array, Type, is_integer, round_up
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.fold import fold
from clcuda.lang.passes.schedule.layout import unravel
from clcuda.lang.passes.schedule.outline import program_of
from clcuda.lang.passes.tiles.accesses import (
    Code,
    arrays_read,
    at,
    copied,
    key_of,
    tiles_in,
    updates_in,
)
from clcuda.lang.passes.tiles.bounds import Arguments, Bounds, capacity, measured, owners
from clcuda.lang.passes.tiles.nodes import Pass, Storage, Target, Tile, TileLoop, Update
from clcuda.lang.passes.tiles.orders import Order, choose_order
from clcuda.lang.passes.tiles.products import as_product


class Facts(NamedTuple):
    """All that a variant takes for granted, besides the tile sizes."""

    most: tuple[int | None, ...]  # of each measured count, and off the host of the others too
    order: Order
    plain: frozenset[ir.Var]  # the arguments whose updates need no atomics
    cleared: frozenset[ir.Var]  # the blank ones, of which each pass zeroes its own part
    overlapping: frozenset[ir.Var]  # those that share an element with one that is written
    storage: tuple[tuple[ir.Var, Storage], ...] = ()
    multiples: tuple[tuple[Any, int], ...] = ()  # by the key of an extent or a parameter


class Variant(NamedTuple):
    """Its own parameters are any diagonal's launch number, and an array for each `scratch`.

    Such an array has a row for each block. There may be fewer blocks than the order has.
    """

    program: ir.Program
    threads: int
    shared_bytes: int
    scratch: tuple[tuple[Type, int], ...]  # the element, and how many of them a block needs


def size_parameters(loop: TileLoop) -> list[ir.Var]:
    """The integer parameters that decide how large tiles are."""
    lets = [node for node in walk(loop.body) if isinstance(node, ir.Let) and node.value]
    definitions, found = {let.var: let.value for let in lets}, dict[ir.Var, None]()
    for let in lets:
        if let.var.name == ir.TILE and isinstance(let.value, ir.Op) and let.value.name == "*":
            size = let.value.args[1]
            found |= variables_used(definitions.get(array_of(size)) or size)
    return [var for var in loop.program.entry.params if var in found and is_integer(var.type)]


class Sized:
    """A loop whose tile sizes are constants."""

    def __init__(self, loop: TileLoop, sizes: Mapping[ir.Var, int]) -> None:
        values: dict[ir.Var, ir.Expr] = {var: ir.Const(var.type, n) for var, n in sizes.items()}
        changing = variables_assigned(loop.body)

        def change(node: Any) -> Any:
            is_steady = isinstance(node, ir.Let) and node.var not in changing
            if is_steady and node.value and integer(node.value) is not None:
                values[node.var] = node.value
                return ()
            if isinstance(node, ir.Ref):
                return values.get(node.var, node)
            return fold(node) if isinstance(node, ir.Expr) else node

        body = rewrite(loop.body, change)
        body = rewrite(body, lambda x: copied([x])[0] if isinstance(x, Update) else x)
        self.loop = loop = loop._replace(body=body)
        declarations = loop.program.entry.declarations
        self._measured, self._bounds = measured(body), Bounds(loop, {})
        self._counts = [count for update in updates_in(body) for count in update.counts]
        atomics = [update for update in updates_in(body) if update.is_atomic]
        added = {array_of(update.place) for update in atomics}
        self._owners = {array: owners(loop, self._bounds, array) for array in added}
        # The type checker refuses the passes that it can show to meet. Where it cannot tell, and
        # this cannot tell either, they run in order.
        stored = {array_of(x.place) for x in updates_in(body) if not x.is_atomic}
        self.stored = {x: owners(loop, self._bounds, x) for x in stored - tiles_in(body).keys()}
        changed = (arrays_read(body) & self.stored.keys()) - {*declarations.get("allow-races", ())}
        every = frozenset(range(len(loop.indices)))
        self._free = every.intersection(*map(self.stored.__getitem__, changed))
        self._costly = {array_of(update.place) for update in atomics if as_product(update)}

    def facts(self, arguments: Arguments, overlapping: set[ir.Var], cores: int | None) -> Facts:
        """`cores` is None for a device whose atomics are cheap."""
        bounds, extents = Bounds(self.loop, arguments), [arguments[x] for x in self.loop.extents]
        most: list[int | None] = [
            min(capacity(int(max(bounds.of(x).high, 1))), int(max(self._bounds.of(x).high, 1)))
            for x in self._measured
        ]
        if cores is None:  # a block deals out each update by its size
            highs = (int(max(bounds.of(count).high, 1)) for count in self._counts)
            most += [1 << (high - 1).bit_length() if high <= 1 << 16 else None for high in highs]
        apart = {x: frozenset(axes) for x, axes in self._owners.items() if x not in overlapping}
        costly = [axes for array, axes in apart.items() if array in self._costly]
        order = Order(self._free)
        if cores and costly:
            order = choose_order(extents, self._free, costly, cores)
        plain = frozenset([array for array, axes in apart.items() if order.keeps_apart(axes)])
        every = {axis for axis, extent in enumerate(extents) if extent > 1}
        blank = [array for flag, array in self.loop.blank if arguments[flag] and array in apart]
        cleared = frozenset([array for array in blank if every <= apart[array]])
        return Facts(tuple(most), order, plain, cleared, frozenset(overlapping))

    def _clearing(self, array: ir.Var) -> Code:
        """Zeroes a pass's strips, while they are about to be used. A last one runs to the end."""
        assert isinstance(array.type, Array)
        out: Code = []
        ends: list[ir.Expr] = [ir.Dimension(LONG, ref(array), n) for n in range(array.type.rank)]
        indices = [ir.Var("i", LONG) for _ in ends]
        counts, places = list(ends), list[ir.Expr](map(ref, indices))
        for own, (axis, width) in self._owners[array].items():
            number, passes = ref(self.loop.indices[own]), cast(LONG, ref(self.loop.extents[own]))
            start = bind(out, "start", op("*", number, width))
            left, is_last = op("-", ends[axis], start), op("=", op("+", number, 1), passes)
            counts[axis] = bind(
                out, "count", op("max", select(is_last, left, op("min", left, width)), 0)
            )
            places[axis] = op("+", start, ref(indices[axis]))
        place = at(array, places, array.span)
        return [*out, Update(tuple(indices), tuple(counts), (), place, zero(place.type))]

    def variant(self, facts: Facts, target: Target) -> Variant:
        counts = map(key_of, (*self._measured, *self._counts))
        known = dict([*zip(counts, facts.most, strict=False)][::-1])
        storage, multiples = dict(facts.storage), dict(facts.multiples)

        def most(count: ir.Expr) -> int | None:
            if (found := known.get(key_of(count), integer(count))) is not None:
                return found
            high = self._bounds.of(count).high
            return int(high) if high < 1 << 20 else None

        def change(node: Any) -> Any:
            is_plain = isinstance(node, Update) and array_of(node.place) in facts.plain
            return replace(node, is_atomic=False) if is_plain else node

        entry = self.loop.program.entry
        clearing = [x for var in entry.params if var in facts.cleared for x in self._clearing(var)]
        work = Pass(
            (*clearing, *rewrite(self.loop.body, change)),
            most,
            lambda var: (
                storage.get(var) or Storage(None, False, None if var in facts.overlapping else var)
            ),
            lambda value: multiples.get(key_of(value), 1),
            entry.declarations,
        )
        block, turn = target.lower(work), ir.Var("turn", LONG)
        body, scratch = _in_scratch(block.body, work)
        entry = replace(
            entry,
            params=(*entry.params, *[turn] * bool(facts.order.diagonal), *scratch),
            body=_passes(self.loop, facts.order, turn, body),
            declarations={**entry.declarations, **block.declarations},
        )
        program = checked(program_of(entry, self.loop.program), "tiles")
        sizes = tuple([(var.type.element, n) for var, n in scratch.items()])  # type: ignore[union-attr]
        return Variant(program, block.threads, block.shared_bytes, sizes)


def flat_index(indices: Sequence[ir.Expr], shape: Sequence[int], start: int = 0) -> ir.Expr:
    """The position of an element of an array that lies row after row."""
    terms = [
        index if (stride := prod(shape[axis + 1 :])) == 1 else op("*", index, stride)
        for axis, index in enumerate([cast(LONG, index) for index in indices])
    ]
    return reduce(lambda x, y: op("+", x, y), [long(start)] * bool(start) + terms)


def shape_of(tile: Tile, work: Pass) -> list[int]:
    return [max(work.most(extent) or 0, 1) for extent in tile.extents]


def _in_scratch(body: ir.Body, work: Pass) -> tuple[ir.Body, dict[ir.Var, int]]:
    """Puts the tiles that are left in a block's row of one array for each type."""
    arrays: dict[Type, ir.Var] = {}
    ends, places = defaultdict[ir.Var, int](int), {}
    for var, tile in tiles_in(body).items():
        assert isinstance(var.type, Array)
        element = var.type.element
        array = arrays.setdefault(element, ir.Var("tiles", Array(element, 2)))
        places[var] = array, shape_of(tile, work), ends[array]
        ends[array] += round_up(prod(places[var][1]), 16)

    def change(node: Any) -> Any:
        if isinstance(node, ir.Index) and array_of(node) in places:
            array, shape, start = places[array_of(node)]
            indices = coordinate("block-idx", 0, LONG), flat_index(node.indices, shape, start)
            return replace(node, base=ref(array), indices=indices)
        return () if isinstance(node, Tile) else node

    return rewrite(body, change), dict(ends)


def _passes(loop: TileLoop, order: Order, turn: ir.Var, body: ir.Body) -> ir.Body:
    """A block runs every so many of the order's blocks."""
    spread = sorted([*order.parallel, *order.diagonal[:1]])
    sizes = [cast(LONG, ref(extent)) for extent in loop.extents]
    for axis in reversed(range(len(sizes))):
        if axis not in (*spread, *order.diagonal):
            body = count_up(loop.indices[axis], sizes[axis], body)
    start: Code = []
    number = ref(ir.Var("number", LONG))
    unravel(start, number, [loop.indices[n] for n in spread], [loop.extents[n] for n in spread])
    if order.diagonal:
        first, second = order.diagonal
        moved = op("rem", op("+", ref(loop.indices[first]), ref(turn)), sizes[second])
        start.append(ir.Let(loop.indices[second], moved))
    out: Code = [ir.Let(number.var, coordinate("block-idx", 0, LONG))]
    total = bind(out, "passes", reduce(partial(op, "*"), [sizes[n] for n in spread] or [long(1)]))
    step = ir.Assign(number, op("+", number, coordinate("grid-dim", 0, LONG)))
    return *out, ir.Loop(op("<", number, total), (*start, *body), (step,))
