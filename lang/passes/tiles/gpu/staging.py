"""Rewrites each product so that it reads *staged* tiles, and adds to a tile.

A staged tile is a copy of an operand, with zeros up to its full size, so the product needs no test
at an edge. A copy that a loop would repeat is made before it. On a device with asynchronous
copies, those that change from step to step are started a few steps early, into a ring of buffers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    all_of,
    bind,
    cast,
    long,
    op,
    ref,
    rewrite,
    select,
    substitute,
    substituted,
    zero,
)
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import BFLOAT16, FLOAT, LONG, NARROW_FLOATS, ULONG, Array, Scalar
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.tiles.gpu.facts import Facts, owner_of, step_of, subscripts
from clcuda.lang.passes.tiles.gpu.hardware import Hardware
from clcuda.lang.passes.tiles.gpu.integers import ZERO, number
from clcuda.lang.passes.tiles.gpu.layouts import FRAGMENT
from clcuda.lang.passes.tiles.gpu.shared_memory import BARRIER
from clcuda.lang.passes.tiles.nodes import Product, Steps, Tile, Update
from clcuda.lang.passes.tiles.products import as_product, narrow_type

_LONGEST_SIDE, _LONGEST_INNER = 256, 128
_MOST_SUM_BYTES = 128 * 1024  # half of a multiprocessor's registers
_MOST_BUFFERS, _MOST_BUFFER_BYTES = 3, 72 * 1024  # so that two blocks fit on a multiprocessor
_COMMIT = ir.Eval(op("%commit-copies"))

Code = list[Any]
Copies = dict[tuple[Hashable, ...], ir.Var]  # by the memory that each is of, and then which part


class Staged(NamedTuple):
    body: ir.Body
    tiles: set[ir.Var]
    rings: dict[ir.Var, int]  # the staged tiles that have a first axis of so many buffers
    products: dict[ir.Var, str]  # by each product's inner index: its built-in, or "" for none


def staged(
    body: ir.Body, facts: Facts, hardware: Hardware, allows_tf32: bool, is_thrifty: bool
) -> Staged:
    """If it `is_thrifty`, no copy lasts beyond its product."""
    stager = _Stager(facts, hardware, allows_tf32, is_thrifty)
    return Staged(stager.body(body), stager.tiles, stager.rings, stager.products)


def new_tile(facts: Facts, name: str, element: Any, extents: Any, out: Code) -> ir.Var:
    var = ir.Var(name, Array(element, len(extents)))
    facts.tiles[var] = tuple(extents)
    out.append(Tile(var, tuple(extents)))
    return var


def at(tile: ir.Var, indices: Any) -> ir.Index:
    assert isinstance(tile.type, Array)
    return ir.Index(tile.type.element, ref(tile), tuple(map(ref, indices)), in_bounds=True)


def assignment(indices: Any, counts: Any, place: ir.Expr, value: ir.Expr, **how: Any) -> Update:
    """An update with indices of its own, which stand for those given."""
    fresh = {index: ref(replace(index)) for index in indices}
    own = tuple(x.var for x in fresh.values())
    return Update(own, tuple(counts), (), substitute(place, fresh), substitute(value, fresh), **how)


class _Stager:
    def __init__(self, facts: Facts, hardware: Hardware, allows_tf32: bool, is_thrifty: bool):
        self._facts, self._hardware = facts, hardware
        self._allows_tf32, self._is_thrifty = allows_tf32, is_thrifty
        self.tiles: set[ir.Var] = set()
        self.rings: dict[ir.Var, int] = {}
        self.products: dict[ir.Var, str] = {}

    def body(self, body: Any, copies: Copies | None = None) -> ir.Body:
        out: Code = []
        copies = {} if copies is None else copies
        for node in body:
            if isinstance(node, Update) and (product := self._as_product(node)):
                self._product(node, product, copies, out)
            elif isinstance(node, Steps):
                self._loop(replace(node, body=self.body(node.body)), out)
            elif isinstance(node, ir.If):
                arms = self.body(node.then), self.body(node.otherwise)
                out.append(replace(node, then=arms[0], otherwise=arms[1]))
            else:
                out.append(node)
            written = self._facts.written(node)
            for key in [key for key in copies if key[0] in written or self._is_thrifty]:
                del copies[key]
        return tuple(out)

    def _as_product(self, update: Update) -> Product | None:
        product = as_product(update)
        if not (product and all(map(self._facts.capacity, update.counts))):
            return None
        parts = update.place, product.left, product.right
        return product if all(subscripts(x, update) for x in parts) else None

    def _instruction(self, update: Update) -> tuple[str, Scalar | None]:
        """The built-in, if any, and the type to which the factors must first be brought."""
        if self._hardware.has_tensor_cores and update.value.type == FLOAT:
            # A derivative may lie outside the range of a half, whose digits TF32 has.
            if narrow := narrow_type(update) or (BFLOAT16 if update.narrow == BFLOAT16 else None):
                return f"%mma-{narrow}", narrow
            if self._allows_tf32 or update.narrow:
                return "%mma-tf32", None
        return "", None

    def _product(self, update: Update, product: Product, copies: Copies, out: Code) -> None:
        facts, (row, column, inner, left, right) = self._facts, product
        counts = dict(zip(update.indices, update.counts, strict=True))
        (instruction, narrow), kind = self._instruction(update), update.value.type
        least = FRAGMENT if instruction else 1
        sizes = {index: max(facts.capacity(n) or 0, least) for index, n in counts.items()}
        longer = max(row, column, key=sizes.__getitem__)
        sum_bytes = sizes[row] * sizes[column] * size_of(kind)
        if sizes[longer] > _LONGEST_SIDE or sum_bytes > _MOST_SUM_BYTES >> (not instruction):
            out += self.body([self._in_strips(update, longer, min(sizes[longer] // 2, 64))])
            return
        step_bytes = sizes[row] * size_of(left.type) + sizes[column] * size_of(right.type)
        most = min(self._hardware.shared_bytes // 2 // step_bytes, _LONGEST_INNER)
        is_long = sizes[inner] > max(most, least)
        sides, extents = (row, column), (counts[row], counts[column])
        is_direct = update.place.type == kind and facts.covers(update.place, update)
        if not is_direct or (is_long and update.is_fresh):
            code: Code = []
            sums = at(new_tile(facts, "sums", kind, extents, code), sides)
            code.append(assignment(sides, extents, sums, zero(kind)))
            code.append(replace(update, place=sums, is_fresh=False, is_atomic=False))
            how = {"operator": "+", "is_fresh": update.is_fresh, "is_atomic": update.is_atomic}
            if update.is_fresh and not update.is_atomic:
                how, sums = {}, cast(update.place.type, sums)  # type: ignore[assignment]
            last = assignment(sides, extents, update.place, sums, whole=update.whole, **how)
            out += *self.body(code, copies), last
        elif is_long:
            out += self.body([self._in_strips(update, inner, 32 if most >= 32 else least)])
        else:
            fresh = replace(inner)
            factors = [
                substitute(self._copy(x, narrow, update, sizes, copies, out), {inner: ref(fresh)})
                for x in (left, right)
            ]
            value = op("*", *(cast(kind, x) for x in factors), span=update.value.span)
            whole = (*extents, long(sizes[inner]))
            out.append(replace(update, indices=(*sides, fresh), counts=whole, value=value))
            self.products[fresh] = instruction

    def _in_strips(self, update: Update, index: ir.Var, size: int) -> Steps:
        step, axis, body = ir.Var("strip", LONG), update.indices.index(index), Code()
        whole = update.counts[axis]
        start = self._bind(body, "start", op("*", ref(step), size))
        part = self._bind(body, "count", op("min", op("-", whole, start), size))
        self._facts.most[part.var] = size
        moved: Any = substitute(update, {index: op("+", start, ref(index))})  # type: ignore[arg-type]
        counts = (*update.counts[:axis], part, *update.counts[axis + 1 :])
        steps = op("%floor-divide", op("+", whole, size - 1), size)
        return Steps(step, steps, (*body, replace(moved, counts=counts)))

    def _bind(self, out: Code, name: str, value: ir.Expr) -> ir.Ref:
        named = bind(out, name, value)
        self._facts.learn(out[-1])
        return named

    def _copy(
        self,
        source: ir.Index,
        narrow: Scalar | None,
        update: Update,
        sizes: dict[ir.Var, int],
        copies: Copies,
        out: Code,
    ) -> ir.Index:
        """The element of a staged tile, which lies as the operand does, to read instead."""
        facts, found = self._facts, subscripts(source, update) or []
        unit = facts.unit_axis(source, update)
        moving = sorted((x for x in found if x.axis is not None), key=lambda x: x.axis == unit)
        indices = [update.indices[x.axis or 0] for x in moving]
        counts = [update.counts[x.axis or 0] for x in moving]
        shape = [sizes[index] for index in indices]
        parts = [(x.step, facts.key(x.start)) for x in found]
        array, value = owner_of(source), cast(narrow or source.type, source)
        key = facts.storage(array).name, array, value.type, *parts, *map(facts.key, counts), *shape
        if key not in copies or not all(map(facts.is_steady, (*counts, *source.indices))):
            tile = new_tile(facts, f"{array.name}-staged", value.type, [*map(long, shape)], out)
            out.append(assignment(indices, counts, at(tile, indices), value, whole=update.whole))
            self.tiles.add(tile)
            copies[key] = tile
        return at(copies[key], indices)

    def _loop(self, loop: Steps, out: Code) -> None:
        facts, inside = self._facts, variables_declared(loop.body)
        inside |= {node.var for node in loop.body if isinstance(node, Tile)}
        written = facts.written(loop)
        early: dict[ir.Var, Update] = {}
        moved: set[ir.Var] = set()
        node: Any
        for node in () if self._is_thrifty else loop.body:
            if not (isinstance(node, Update) and (tile := owner_of(node.place)) in self.tiles):
                continue
            source: Any = node.value
            is_plain = isinstance(source, ir.Index) and tile not in self.rings
            if not (is_plain and written.isdisjoint(facts.memories(source))):
                continue
            parts = [self._expanded(x, inside) for x in (*node.counts, *source.indices)]
            used = {*variables_used(parts), owner_of(source)}
            if not all(map(facts.is_steady, parts)) or used & inside:
                continue
            value = replace(source, indices=tuple(parts[len(node.counts) :]))
            copy = replace(node, counts=tuple(parts[: len(node.counts)]), value=value)
            is_argument = owner_of(source) not in facts.tiles
            if loop.index not in used and (is_argument or facts.covers(value, copy)):
                copy = self._clamped(copy, out) if is_argument else copy
                out += Tile(tile, facts.tiles[tile]), copy
                moved.add(tile)
            elif is_argument and self._can_copy_async(copy):
                early[tile] = copy
        sizes = (prod(facts.shape(x)) * size_of(copy.place.type) for x, copy in early.items())
        room = min(self._hardware.shared_bytes * 3 // 4, _MOST_BUFFER_BYTES)
        buffers = min(room // (sum(sizes) or room), _MOST_BUFFERS)
        if buffers > 1:
            moved.update(early)
        rest = tuple(node for node in loop.body if _tile_of(node) not in moved)
        if buffers > 1:
            self._pipeline(replace(loop, body=rest), early, buffers, out)
        else:
            out.append(replace(loop, body=rest))

    def _expanded(self, value: ir.Expr, inside: set[ir.Var]) -> ir.Expr:
        """`value`, with the definitions of the variables that are declared `inside` a loop."""
        known = self._facts.definitions
        used = (var for var in variables_used(value) if var in inside and var in known)
        return substitute(value, {var: self._expanded(known[var], inside) for var in used})

    def _clamped(self, copy: Update, out: Code, loop: Steps | None = None) -> Update:
        """A copy that stays within its array, although no assertion has been made yet.

        After the last step of the `loop` it copies nothing. What no step changes goes to `out`.
        """
        assert isinstance(copy.value, ir.Index)
        limits, tests = [_least_of(count) for count in copy.counts], []
        step, sizes = loop.index if loop else None, self._facts.shape(owner_of(copy.place))
        moving = 0
        for axis, x in enumerate(subscripts(copy.value, copy) or ()):
            length, start = ir.Dimension(LONG, copy.value.base, axis), cast(LONG, x.start)
            if x.axis is not None and x.step == 1:
                limits[x.axis].append(op("-", length, start))
                if step and (step_of(start, step) or 0) > 0:
                    start, moving = substitute(start, {step: long(0)}), x.axis
                tests.append(op(">=", start, 0))
                continue
            ends = [start]
            if x.axis is not None:
                ends.append(op("+", start, op("*", op("-", copy.counts[x.axis], 1), x.step)))
            tests += [op("<", cast(ULONG, end), cast(ULONG, length)) for end in ends]
        limits[0].append(select(all_of(*tests), long(sizes[0]), long(0)))
        if loop:
            limits[moving].append(op("*", op("-", loop.count, ref(loop.index)), sizes[moving]))
        counts = (op("max", self._least(x, step, out), 0) for x in limits)
        return replace(copy, counts=tuple(counts))

    def _least(self, values: list[ir.Expr], step: ir.Var | None, out: Code) -> ir.Expr:
        """Their minimum. Of those that move alike with `step`, it is found just once."""
        slopes: dict[int | None, list[ir.Expr]] = defaultdict(list)
        for value in values:
            slopes[step_of(value, step) if step else 0].append(value)
        parts = slopes.pop(None, [])
        for slope, alike in slopes.items():
            first = reduce(partial(op, "min"), alike)
            first = self._bind(out, "most", substitute(first, {step: long(0)} if step else {}))
            parts.append(op("+", first, op("*", ref(step), slope)) if step and slope else first)
        return reduce(partial(op, "min"), parts)

    def _can_copy_async(self, copy: Update) -> bool:
        facts, source = self._facts, copy.value
        if not (self._hardware.has_tensor_cores and source.type in (*NARROW_FLOATS, FLOAT)):
            return False
        assert isinstance(source, ir.Index)
        unit, packet = (
            facts.unit_subscript(source, copy),
            self._hardware.packet(size_of(source.type)),
        )
        if not (unit and facts.storage(owner_of(source)).is_aligned):
            return False
        return min(facts.multiple(unit.start), facts.shape(owner_of(copy.place))[-1]) >= packet

    def _pipeline(self, loop: Steps, early: dict[ir.Var, Update], buffers: int, out: Code) -> None:
        """Each step waits for its own copies, and then refills the buffers of the step before."""
        rings = {}
        for tile, copy in early.items():
            extents = (long(buffers), *self._facts.tiles[tile])
            rings[tile] = ring = new_tile(self._facts, tile.name, copy.place.type, extents, out)
            self.tiles.add(ring)
            self.rings[ring] = buffers

        def in_buffer(code: Any, buffer: ir.Expr) -> ir.Body:
            def change(node: Any) -> Any:
                if not (isinstance(node, ir.Index) and (ring := rings.get(array_of(node)))):
                    return node
                return replace(node, base=ref(ring), indices=(buffer, *node.indices))

            return rewrite(code, change)

        clamped = [self._clamped(copy, out, loop) for copy in early.values()]

        def start(step: ir.Expr, buffer: ir.Expr) -> ir.Body:
            return *in_buffer(substituted(clamped, {loop.index: step}), buffer), _COMMIT

        out.append(BARRIER)
        for step in range(buffers - 1):
            out += start(long(step), number(step))
        current, last = bind(out, "buffer", ZERO), bind(out, "last-buffer", number(buffers - 1))
        following = select(op("=", current, buffers - 1), ZERO, op("+", current, 1))
        body = (
            ir.Eval(op("%wait-for-copies", number(buffers - 2))),
            BARRIER,
            *start(op("+", ref(loop.index), buffers - 1), last),
            *in_buffer(loop.body, current),
            ir.Assign(last, current),
            ir.Assign(current, following),
        )
        self._facts.changed |= {current.var, last.var}
        out += replace(loop, body=body), ir.Eval(op("%wait-for-copies", ZERO)), BARRIER


def _least_of(count: ir.Expr) -> list[ir.Expr]:
    """Values whose minimum is `count`, where that is positive."""
    match count:
        case ir.Op(_, "min", args):
            return [value for arg in args for value in _least_of(arg)]
        case ir.Op(_, "max", (value, ir.Const(_, 0))):
            return _least_of(value)
    return [count]


def _tile_of(node: Any) -> ir.Var | None:
    """The tile that a statement declares or updates."""
    if isinstance(node, Update):
        return owner_of(node.place)
    return node.var if isinstance(node, Tile) else None
