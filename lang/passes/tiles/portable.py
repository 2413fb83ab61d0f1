"""Tile loops for any device: one thread runs each pass, as plain loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf, prod
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, bind, cast, count_up, identity, op, rewrite
from clcuda.lang.ir.types import FLOAT
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import SHORT_SUM, TILE_SIZE
from clcuda.lang.passes.schedule.blocked_sums import with_blocked_sums
from clcuda.lang.passes.tiles.accesses import Code, reduced
from clcuda.lang.passes.tiles.nodes import Axis, Block, Pass, Steps, Update

_ATOMICS = {"+": "add", "*": "mul", "logand": "and", "logior": "or", "xor": "xor"}
_ATOMICS |= {"min": "min", "max": "max", "%minimum": "min", "%maximum": "max"}


class Portable(NamedTuple):
    uses_layout: bool = False

    def sizes(self, axes: tuple[Axis, ...], width: int, itemsize: int) -> list[tuple[int, ...]]:
        rows = max(TILE_SIZE >> (width // TILE_SIZE).bit_length(), 1)
        usual = [TILE_SIZE if axis.roles else rows for axis in axes]
        return [tuple([max(size // share, 1) for size in usual]) for share in (1, 2, 4)]

    def lower(self, work: Pass) -> Block:
        def checked(node: Any) -> Any:
            return replace(node, in_bounds=False) if isinstance(node, ir.Index) else node

        def lower(update: Update) -> ir.Body:
            counts = dict(zip(update.indices, update.counts, strict=True))
            terms = prod(work.most(counts[index]) or inf for index in reduced(update))
            drifts = (update.operator, update.value.type) == ("+", FLOAT) and terms > SHORT_SUM
            return with_blocked_sums(_in_order(update, ir.SUM if drifts else "total"))

        return Block(rewrite(as_loops(work.body, lower), checked), 1)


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


def _in_order(update: Update, name: str) -> ir.Body:
    """`name` is for the total of a reduction."""
    if not (inner := reduced(update)):
        return nest(update, update.indices, (*update.body, stored(update, update.value)))
    out: Code = []
    total = bind(out, name, identity(update.operator, update.value.type))
    term = op(update.operator, total, update.value, span=update.span)
    out += nest(update, inner, (*update.body, ir.Assign(total, term, update.span)))
    out.append(stored(update, total))
    return nest(update, [index for index in update.indices if index not in inner], out)
