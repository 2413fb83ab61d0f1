"""Tile loops for a CPU: a block is one gang, and an index of each update runs along its lanes."""

from __future__ import annotations

from collections import Counter
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, coordinate, op, ref, rewrite
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import DOUBLE, LONG, Array, FixedArray, round_up
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import VectorUnit
from clcuda.lang.passes.tiles.accesses import Code, loads, reduced, renamed, tiles_in, updates_in
from clcuda.lang.passes.tiles.nodes import Axis, Block, Pass, Tile, Update
from clcuda.lang.passes.tiles.portable import accumulated, as_loops, nest, stored
from clcuda.lang.passes.tiles.products import as_product
from clcuda.lang.passes.tiles.registers import LANE, Blocking, by_steps
from clcuda.lang.passes.tiles.variants import flat_index, shape_of

_ROW_BYTES = 8 << 10  # of a tile with no product: several such fit the first cache
_PASSES_A_CORE = 4


class Lanes(NamedTuple):
    unit: VectorUnit
    cores: int
    uses_layout: bool = False

    def sizes(self, axes: tuple[Axis, ...], width: int, itemsize: int) -> list[tuple[int, ...]]:
        best = [_usual_size(axis, axes, width, itemsize) for axis in axes]

        def passes(n: int) -> int:
            return -(-(axes[n].extent or 1 << 20) // best[n])

        parallel = [n for n, axis in enumerate(axes) if axis.is_parallel]
        while prod(map(passes, parallel)) < _PASSES_A_CORE * self.cores:
            large = [n for n in parallel if best[n] > (64 if axes[n].roles else 1)]
            if not large:
                break
            best[max(large, key=best.__getitem__)] //= 2
        others = [
            (*best[:n], other, *best[n + 1 :])
            for n, size in enumerate(best)
            for other in (size // 2, size * 2)
        ]
        return [tuple(best), *filter(all, others)]

    def lower(self, work: Pass) -> Block:
        is_wide = any(update.value.type == DOUBLE for update in updates_in(work.body))
        lanes = max(2 * self.unit.size // (8 if is_wide else 4), 4)
        blocking = Blocking(work, self.unit, lanes)

        def lower(update: Update) -> ir.Body:
            if product := as_product(update):
                return rewrite(blocking.lowered(update, product), lower_any)
            return _on_lanes(update, work, lanes)

        def lower_any(node: Any) -> Any:
            return lower(node) if isinstance(node, Update) else node

        body = _in_shared_memory(as_loops(work.body, lower), work, blocking)
        return Block(body, lanes, {ir.ONE_GANG: (lanes,), ir.SHORT_LOOPS: ()})


def _usual_size(axis: Axis, axes: tuple[Axis, ...], width: int, itemsize: int) -> int:
    if {"column", "inner"} <= axis.roles or {"row", "inner"} <= axis.roles:
        return 128  # one product's result is another's operand, so there is work between them
    if axis.roles & {"row", "column", "inner"}:
        is_chained = any(len(other.roles - {"last"}) > 1 for other in axes)
        return 128 if is_chained else 256
    elements = _ROW_BYTES // itemsize
    lasts = [min(x.extent or 512, 512) for x in axes if "last" in x.roles]
    if "last" in axis.roles:
        return 64 if len(lasts) > 1 else elements if len(axes) == 1 else 512
    return 1 << max((elements // max(width * prod(lasts), 1)).bit_length() - 1, 0)


def _lane_index(update: Update, work: Pass) -> ir.Var:
    """The index along which most accesses find their elements side by side."""
    scores = Counter[ir.Var]()
    accesses: list[Any] = [update.place, update.place, *loads(update)]
    for access in accesses:
        *others, last = [x for x in access.indices if integer(x) != 0] or access.indices
        scores.update(iter(variables_used(last)))
        scores.subtract(iter(variables_used(others)))
    counts = dict(zip(update.indices, update.counts, strict=True))
    return max(update.indices[::-1], key=lambda x: ((work.most(counts[x]) or 4) >= 4, scores[x]))


def _on_lanes(update: Update, work: Pass, lanes: int) -> ir.Body:
    if not update.indices:
        return _once(update, (*update.body, stored(update, update.value)))
    index, inner, out = _lane_index(update, work), reduced(update), list[Any]()
    count = update.counts[update.indices.index(index)]
    outer = [x for x in update.indices if x is not index and x not in inner]

    def gangs(body: Code | ir.Body) -> ir.Body:
        made: Code = []
        end = bind(made, "end", op("logand", count, -lanes))
        if (work.most(count) or lanes) >= lanes:
            first = ir.Var("first", LONG)
            whole = renamed((ir.Let(index, op("+", ref(first), LANE)), *body))
            made += by_steps(first, end, lanes, whole)
        last = renamed((ir.Let(index, op("+", end, LANE)), *body))
        is_on = op("<", LANE, op("-", count, end))
        return *made, ir.If(op("<", end, count), (ir.If(is_on, last),))

    if not inner:
        return nest(update, outer, gangs((*update.body, stored(update, update.value))))
    total, step = accumulated(update, out)
    if index not in inner:
        return nest(update, outer, gangs([*out, *nest(update, inner, step), stored(update, total)]))
    out += nest(update, [x for x in inner if x is not index], gangs(step))
    combined = bind(out, "total", ir.AcrossLanes(total.type, update.operator, total))
    return nest(update, outer, [*out, *_once(update, (stored(update, combined),))])


def _once(update: Update, body: ir.Body) -> ir.Body:
    """Lanes that agree store as one, but each would do its own atomic."""
    return (ir.If(op("=", coordinate("thread-idx", 0), 0), body),) if update.is_atomic else body


def _in_shared_memory(body: ir.Body, work: Pass, blocking: Blocking) -> ir.Body:
    places = {}
    for var, tile in tiles_in(body).items():
        assert isinstance(var.type, Array)
        shape, element = shape_of(tile, work), var.type.element
        if len(shape) > 1 and shape[-1] * element.size % 512 == 0:
            shape[-1] += 64 // element.size  # or a column would use few sets of the cache
        size = round_up(prod(shape) + blocking.overrun(var, shape), 64)
        places[var] = ir.Var(var.name, FixedArray(element, (size,)), "shared", var.span), shape

    def change(node: Any) -> Any:
        if isinstance(node, ir.Index) and array_of(node) in places:
            array, shape = places[array_of(node)]
            indices = (flat_index(node.indices, shape),)
            return replace(node, base=ref(array), indices=indices)
        return ir.Let(places[node.var][0], None, node.span) if isinstance(node, Tile) else node

    return rewrite(body, change)
