"""A product of tiles on a CPU, by blocks of the result that stay in the vector registers.

Each step along the inner axis loads a few vectors of the right operand, and multiplies them by one
number from each of a few rows of the left. Nothing is masked until the block is stored: a block at
an edge reads whatever lies past it in the tile's memory, and drops what it makes of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product as pairs
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, coordinate, long, op, ref, substitute, zero
from clcuda.lang.ir.types import LONG, Scalar
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import VectorUnit
from clcuda.lang.passes.tiles.accesses import Code, at, copied, new_tile, tiles_in
from clcuda.lang.passes.tiles.nodes import Pass, Product, Update
from clcuda.lang.passes.tiles.portable import stored
from clcuda.lang.passes.tiles.products import indices_in

LANE = coordinate("thread-idx", 0, LONG)
_MOST_ROWS = 8


def by_steps(index: ir.Var, end: ir.Expr, step: int, body: Sequence[ir.Stmt]) -> ir.Body:
    after = ir.Assign(ref(index), op("+", ref(index), step))
    return ir.Let(index, long(0)), ir.Loop(
        op("<", ref(index), end), tuple(body), (after,), unroll=1
    )


class Blocking:
    def __init__(self, work: Pass, unit: VectorUnit, lanes: int) -> None:
        self._work, self._unit, self._lanes = work, unit, lanes
        self._tiles = tiles_in(work.body)
        self._operands: set[ir.Var] = set()

    def overrun(self, tile: ir.Var, shape: Sequence[int]) -> int:
        """How many elements past a tile's end a product may load."""
        return _MOST_ROWS * shape[-1] + 2 * self._lanes if tile in self._operands else 0

    def _block(self, update: Update, rows: ir.Expr, columns: ir.Expr) -> tuple[int, int]:
        """The rows and the gangs of a block. Registers also hold a row of one operand."""
        assert isinstance(update.value.type, Scalar)
        each = max(self._lanes * update.value.type.size // self._unit.size, 1)
        is_wide = self._unit.registers >= 32 and (self._work.most(columns) or 0) > self._lanes
        gangs = 2 if is_wide and each <= 2 else 1
        height = (self._unit.registers - 2) // (gangs * each) - 1
        return max(min(height, _MOST_ROWS, self._work.most(rows) or height), 1), gangs

    def _packed(
        self, update: Update, operand: ir.Index, order: list[ir.Var], out: Code
    ) -> ir.Index:
        """The operand in a tile of the sum's type, whose last two axes are those of `order`."""
        is_in_place = array_of(operand) in self._tiles and operand.type == update.value.type
        if is_in_place and [*map(array_of, operand.indices[-2:])] == order:
            self._operands.add(array_of(operand))
            return operand
        if not is_in_place and (own := indices_in(operand, update)) != order:
            # To gather straight from an argument's long rows would use few sets of the cache.
            operand = self._packed(update, operand, own, out)
        counts = tuple([update.counts[update.indices.index(index)] for index in order])
        tile = new_tile("packed", update.value.type, counts, update.span)
        place = at(tile.var, map(ref, order), update.span)
        copy = Update(tuple(order), counts, (), place, cast(place.type, operand), span=update.span)
        out += tile, *copied([copy])
        self._operands.add(tile.var)
        return place

    def lowered(self, update: Update, product: Product) -> ir.Body:
        """Plain loops, after any `Update`s that pack the operands."""
        row, column, inner = product.row, product.column, product.inner
        counts, out = dict(zip(update.indices, update.counts, strict=True)), list[Any]()
        left = self._packed(update, product.left, indices_in(product.left, update), out)
        right = self._packed(update, product.right, [inner, column], out)
        height, gangs = self._block(update, counts[row], counts[column])
        top, first = ir.Var("top", LONG), ir.Var("first", LONG)
        rows = [op("+", ref(top), n) for n in range(height)]
        starts = [op("+", ref(first), n * self._lanes) for n in range(gangs)]
        columns = [op("+", start, LANE) for start in starts]

        block: Code = []
        totals = {x: bind(block, "total", zero(left.type)) for x in pairs(rows, columns)}
        step: Code = []
        vectors = [bind(step, "right", substitute(right, {column: n})) for n in columns]
        for m in rows:
            number = bind(step, "left", substitute(left, {row: m}))
            for n, vector in zip(columns, vectors, strict=True):
                step.append(ir.Assign(totals[m, n], op("fma", number, vector, totals[m, n])))
        block += by_steps(inner, counts[inner], 1, step)

        def store(m: ir.Expr, n: ir.Expr) -> ir.Stmt:
            place = substitute(update.place, {row: m, column: n})
            return stored(replace(update, place=place), totals[m, n])

        for n in columns:
            stores = [ir.If(op("<", m, counts[row]), (store(m, n),)) for m in rows]
            block.append(ir.If(op("<", n, counts[column]), tuple(stores)))
        blocks = by_steps(top, counts[row], height, block)
        return *out, *by_steps(first, counts[column], gangs * self._lanes, blocks)
