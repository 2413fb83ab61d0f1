"""Tile loops for a CPU: a block is one gang, and an index of each update runs along its lanes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    bind,
    coordinate,
    count_up,
    identity,
    op,
    ref,
    rewrite,
    select,
    zero,
)
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import DOUBLE, LONG, Array, FixedArray, round_up
from clcuda.lang.ir.walk import map_body, map_children, replace
from clcuda.lang.limits import VectorUnit
from clcuda.lang.passes.tiles.accesses import (
    Code,
    copied,
    key_of,
    loads,
    map_blocks,
    reduced,
    tiles_in,
    updates_in,
)
from clcuda.lang.passes.tiles.fusion import Fused, fused
from clcuda.lang.passes.tiles.lookahead import with_rows_fetched
from clcuda.lang.passes.tiles.nodes import Axis, Block, Pass, Steps, Tile, Update
from clcuda.lang.passes.tiles.portable import nest, stored
from clcuda.lang.passes.tiles.products import as_product
from clcuda.lang.passes.tiles.registers import LANE, Blocking, by_steps
from clcuda.lang.passes.tiles.variants import flat_index, shape_of

_ROW_BYTES = 8 << 10  # of a tile with no product: several such fit the first cache
_PASSES_A_CORE = 4
_COMPARISONS = {"%maximum": ">", "%minimum": "<"}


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

        tiles = tiles_in(work.body)

        def memory(array: ir.Var) -> Hashable:
            return array if array in tiles else work.storage(array).name

        def grouped(body: ir.Body) -> ir.Body:
            return fused(body, lambda update: _lane_index(update, work), memory)

        def lower(node: Any) -> Any:
            if isinstance(node, Update) and (product := as_product(node)):
                return map_body(grouped(blocking.lowered(node, product)), lower)
            if isinstance(node, Update | Fused):
                return _Gangs(work, lanes, tiles).lowered(node)
            node = map_children(node, lower) if isinstance(node, Steps | ir.If) else node
            return count_up(node.index, node.count, node.body) if isinstance(node, Steps) else node

        body = with_rows_fetched(map_blocks(work.body, grouped), tiles)
        body = _in_shared_memory(map_body(body, lower), work, blocking)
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


class _Gangs:
    """Writes one nest of loops, whose last index runs along the lanes."""

    def __init__(self, work: Pass, lanes: int, tiles: Container[ir.Var]) -> None:
        self._work, self._lanes, self._tiles = work, lanes, tiles
        self._before: Code = []  # the loop along the lanes, or a reduction
        self._step: Code = []
        self._after: Code = []
        self._known: dict[Hashable, ir.Expr] = {}  # the elements that are in variables

    def lowered(self, node: Any) -> ir.Body:
        if isinstance(node, Update) and not node.indices:
            return _once(node, (*node.body, stored(node, node.value)))
        updates: Any = node.updates if isinstance(node, Fused) else (node,)
        first, inner = updates[0], reduced(node) if isinstance(node, Update) else []
        *outer, index = first.indices
        self._step += node.ahead if isinstance(node, Fused) else ()
        for update in updates:
            self._add(update, [index, *inner], {array_of(x.place) for x in updates})
        along, outer = [x for x in outer if x in inner], [x for x in outer if x not in inner]
        if inner and index not in inner:  # each lane has a total of its own
            body = self._gangs(
                first, [*self._before, *nest(first, along, self._step), *self._after]
            )
            return nest(first, outer, body)
        loops = nest(first, along, self._gangs(first, self._step))
        return nest(first, outer, [*self._before, *loops, *self._after])

    def _add(self, update: Update, moving: list[ir.Var], written: Container[ir.Var]) -> None:
        own = variables_declared(update.body)

        def loaded(node: Any) -> Any:
            """Ahead of any test, since the lanes would branch round a load under one."""
            if not (isinstance(node, ir.Index) and isinstance(node.base, ir.Ref)):
                return node
            used, array = variables_used(node.indices), array_of(node)
            if not own.isdisjoint(used):
                return node
            if (key := key_of(node)) not in self._known:
                is_still = array in self._tiles and array not in written
                is_still &= used.keys().isdisjoint([*moving, *variables_declared(self._step)])
                self._known[key] = bind(self._before if is_still else self._step, "item", node)
            return self._known[key]

        *body, value = rewrite((*update.body, update.value), loaded)  # type: ignore[arg-type]
        self._step += body
        if not reduced(update):
            self._step.append(stored(update, value))  # type: ignore[arg-type]
            self._known.clear()
            return
        total = self._total(update.operator, value)  # type: ignore[arg-type]
        if moving[0] in reduced(update):
            total = bind(self._after, "total", ir.AcrossLanes(total.type, update.operator, total))
            self._after += _once(update, (stored(update, total),))
        else:
            self._after.append(stored(update, total))

    def _total(self, operator: str, term: ir.Expr) -> ir.Expr:
        total = bind(self._before, "total", identity(operator, term.type))
        if operator not in _COMPARISONS:
            self._step.append(ir.Assign(total, op(operator, total, term)))
            return total
        # Noting a NaN apart leaves one instruction for the next step to wait for.
        term, nan = bind(self._step, "term", term), bind(self._before, "nan", zero(term.type))
        best = select(op(_COMPARISONS[operator], term, total), term, total)
        self._step += ir.Assign(total, best), ir.Assign(nan, select(op("isnan", term), term, nan))
        return select(op("isnan", nan), nan, total)

    def _gangs(self, update: Update, body: Code) -> ir.Body:
        """Whole gangs, and then what is left under a mask."""
        index, count, lanes, out = update.indices[-1], update.counts[-1], self._lanes, list[Any]()
        end = bind(out, "end", op("logand", count, -lanes))
        if (self._work.most(count) or lanes) >= lanes:
            first = ir.Var("first", LONG)
            out += by_steps(
                first, end, lanes, copied((ir.Let(index, op("+", ref(first), LANE)), *body))
            )
        last = copied((ir.Let(index, op("+", end, LANE)), *body))
        return *out, ir.If(op("<", end, count), (ir.If(op("<", LANE, op("-", count, end)), last),))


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
