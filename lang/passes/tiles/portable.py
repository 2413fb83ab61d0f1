"""Tile loops for any device: one thread runs each pass, as plain loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, bind, cast, count_up, identity, op, ref, rewrite
from clcuda.lang.ir.types import FixedArray
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import TILE_SIZE
from clcuda.lang.passes.tiles.accesses import Code, reduced, tiles_in
from clcuda.lang.passes.tiles.nodes import Axis, Block, Pass, Steps, Tile, Update
from clcuda.lang.passes.tiles.variants import shape_of

_ATOMICS = {"+": "add", "*": "mul", "logand": "and", "logior": "or", "xor": "xor"}


class Portable(NamedTuple):
    """With `is_local`, tiles are local arrays, so the program needs nothing from the host."""

    is_local: bool = False
    uses_layout: bool = False

    def sizes(self, axes: tuple[Axis, ...], width: int, itemsize: int) -> list[tuple[int, ...]]:
        rows = max(TILE_SIZE >> (width // TILE_SIZE).bit_length(), 1)
        return [tuple([TILE_SIZE if axis.roles else rows for axis in axes])]

    def lower(self, work: Pass) -> Block:
        local = {
            var: replace(var, type=FixedArray(var.type.element, tuple(shape_of(tile, work))))  # type: ignore[union-attr]
            for var, tile in tiles_in(work.body).items()
            if self.is_local
        }

        def change(node: Any) -> Any:
            if isinstance(node, ir.Ref | Tile) and (var := local.get(node.var)):
                return ir.Let(var, None) if isinstance(node, Tile) else ref(var, node.span)
            return replace(node, in_bounds=False) if isinstance(node, ir.Index) else node

        return Block(rewrite(as_loops(work.body, in_order), change), 1)


def as_loops(body: ir.Body, lower: Callable[[Update], ir.Body]) -> ir.Body:
    def change(node: Any) -> Any:
        if isinstance(node, Steps):
            return count_up(node.index, node.count, node.body)
        return lower(node) if isinstance(node, Update) else node

    return rewrite(body, change)


def nest(update: Update, indices: Iterable[ir.Var], body: Iterable[ir.Stmt]) -> ir.Body:
    """Loops over some of an update's indices."""
    counts, made = dict(zip(update.indices, update.counts, strict=True)), tuple(body)
    for index in [*indices][::-1]:
        made = count_up(index, counts[index], made)
    return made


def stored(update: Update, value: ir.Expr) -> ir.Stmt:
    """Updates the place, with a value in which any reduction has been done."""
    place, name, span = update.place, update.operator, update.span
    if update.is_atomic:
        return ir.Eval(op(f"atomic-{_ATOMICS[name]}", address(place, span), value, span=span), span)
    if name and not update.is_fresh:
        value = op(name, cast(value.type, place), value, span=span)
    return ir.Assign(place, cast(place.type, value), span)


def accumulated(update: Update, out: Code) -> tuple[ir.Ref, ir.Body]:
    """Declares a total in `out`. Gives that, and the statements that add one term to it."""
    total = bind(out, "total", identity(update.operator, update.value.type))
    term = op(update.operator, total, update.value, span=update.span)
    return total, (*update.body, ir.Assign(total, term, update.span))


def in_order(update: Update) -> ir.Body:
    if not (inner := reduced(update)):
        return nest(update, update.indices, (*update.body, stored(update, update.value)))
    out: Code = []
    total, step = accumulated(update, out)
    out += *nest(update, inner, step), stored(update, total)
    return nest(update, [index for index in update.indices if index not in inner], out)
