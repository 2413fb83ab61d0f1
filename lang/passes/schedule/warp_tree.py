"""A pass of a reduction for a GPU. It combines in the order of `preduce`'s tree, with less waiting.

Threads fold their runs with no test between the loads. After one barrier, a single warp folds the
block: first in its registers, and then across its lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    address,
    all_of,
    bind,
    cast,
    coordinate,
    count_up,
    element,
    fields,
    long,
    op,
    pointer_to,
    ref,
)
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import BOOL, FLOAT, INT, LONG, NUMBERS, FixedArray, Struct, is_float
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import WARP
from clcuda.lang.passes.schedule.layout import Layout
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import Outlined, Plan
from clcuda.lang.passes.schedule.preduce import BARRIER, Tree, combined, over_partials

# From the last index of a pass, and a count: the code of so many passes, and their values.
Passes = Callable[[ir.Expr, int], tuple[ir.Body, Sequence[ir.Expr]]]

_FENCE = ir.Eval(op("threadfence"))
_LOADS_IN_FLIGHT = 4
_LARGEST_VALUE = 64  # bytes; a lane holds eight values at once


def suits(loop: ir.Preduce, layout: Layout) -> bool:
    return size_of(loop.var.type) <= _LARGEST_VALUE and layout.width * layout.height >= 4 * WARP


def outline_first_pass(plan: Plan, loop: ir.Preduce, layout: Layout, shuffles: bool) -> Outlined:
    """It takes the parameters of `outline_pass`."""
    tree = WarpTree(plan, loop, layout, shuffles)
    return tree.outlined(tree.runs(), [ref(tree.total)])


def outline_later_pass(
    plan: Plan, loop: ir.Preduce, layout: Layout, shuffles: bool, then: ir.Body | None
) -> Outlined:
    """It takes the parameters of `outline_pass`. The last may go on to run serial code."""
    partials = ir.Var("partials", pointer_to(loop.var.type))
    tree = WarpTree(plan, over_partials(loop, partials), layout, shuffles)
    return outline(plan, tree.over(partials, then), (*tree.own, partials))


def outline_last_passes(
    plan: Plan, loop: ir.Preduce, layout: Layout, then: ir.Body | None
) -> Outlined:
    """Two later passes in one launch: the block that ends the first one last runs the second.

    Own parameters: those of `outline_pass` for each pass, but for the array that the second reads,
    and then a count of the blocks that have ended, which must start at zero.
    """
    values, ended = ir.Var("values", pointer_to(loop.var.type)), ir.Var("ended", pointer_to(INT))
    first = WarpTree(plan, over_partials(loop, values), layout, True, goes_on=True)
    second = WarpTree(plan, over_partials(loop, first.results), layout, True, long(0))
    shared = ir.Var("blocks-before", FixedArray(INT, (1,)), "shared")
    count, before = (replace(element(x, long(0)), in_bounds=True) for x in (ended, shared))
    arrival: list[ir.Stmt] = [_FENCE]
    number = bind(arrival, "number", op("atomic-add", address(count), ir.Const(INT, 1)))
    arrival += _FENCE, ir.Assign(before, number)
    others = op("-", coordinate("grid-dim", 0), 1)
    body = (
        ir.Let(shared, None),
        *first.over(values, tuple(arrival)),
        BARRIER,
        ir.If(op("<", before, others), (ir.Return(),)),
        *second.over(first.results, then),
    )
    return outline(plan, body, (*first.own, values, *second.own, ended))


class WarpTree(Tree):
    """If it `goes_on`, all the threads reach what follows its code, and the result is not final."""

    def __init__(
        self,
        plan: Plan,
        loop: ir.Preduce,
        layout: Layout,
        shuffles: bool,
        block: ir.Expr | None = None,
        goes_on: bool = False,
    ) -> None:
        super().__init__(plan, loop, layout, block)
        self._plan, self._shuffles, self._goes_on = plan, shuffles, goes_on
        self._is_last = ir.Var("last-pass", BOOL)
        self.results = ir.Var("results", pointer_to(self.total.type))
        self.own = *self.extents, *self.counts, self._is_last, self.results
        size = layout.width * layout.height
        kind: Any = self.total.type
        self.totals = replace(self.totals, type=FixedArray(kind, (size + size // WARP,)))

    def untested_runs(self, passes: Passes, width: int) -> tuple[ir.Body, list[ir.Expr]]:
        """Each thread folds the runs of `width` neighbouring threads of the plain tree."""
        layout, across = self.layout, ref(self.counts[0])
        totals = [ir.Var("total", self.total.type) for _ in range(width)]
        k, m = ir.Var("k", INT), ir.Var("m", LONG)
        body: list[ir.Stmt] = []
        x, y = coordinate("thread-idx", 0, LONG), coordinate("thread-idx", 1)
        first = bind(body, "first", op("+", self.row_left(y), op("*", x, width)))
        left = bind(body, "left", op("-", cast(LONG, ref(self.extents[-1])), first))
        fitting = op("/", op("max", op("+", left, layout.width - width), 0), layout.width)
        whole = bind(body, "whole", cast(INT, op("min", fitting, across)))

        def step(k: ir.Expr, start: int, count: int) -> ir.Body:
            is_first = op("=", k, 0)
            if layout.row_axis is not None:
                is_first = all_of(is_first, op("=", ref(m), 0))
            out: list[ir.Stmt] = []
            moved = op("+", op("*", cast(LONG, k), layout.width), start)
            code, values = passes(bind(out, "position", op("+", first, moved)), count)
            out += code
            for total, value in zip(totals[start:], values, strict=False):
                out += self.added(ref(total), bind(out, "value", value), is_first)
            return tuple(out)

        counter, loop = count_up(k, whole, step(ref(k), 0, width))
        body += counter, replace(loop, unroll=_LOADS_IN_FLIGHT)
        ends = op("-", left, op("*", cast(LONG, whole), layout.width))
        if tail := [ir.If(op(">", ends, n), step(whole, n, 1)) for n in range(width - 1)]:
            body.append(ir.If(op("<", cast(LONG, whole), across), tuple(tail)))
        declared = [ir.Let(total, None) for total in totals]
        return (*declared, *self.in_each_row(m, tuple(body))), [*map(ref, totals)]

    def outlined(
        self, runs: ir.Body, totals: Sequence[ir.Expr], facts: Mapping[str, Any] | None = None
    ) -> Outlined:
        """`runs` leave a thread's results in `totals`."""
        return outline(self._plan, self._code(runs, totals, None), self.own, facts)

    def over(self, partials: ir.Var, then: ir.Body | None) -> ir.Body:
        """The code of a later pass, which the first thread ends with `then`."""

        def passes(index: ir.Expr, count: int) -> tuple[ir.Body, Sequence[ir.Expr]]:
            return (), [replace(element(partials, index), in_bounds=True)]

        return self._code(*self.untested_runs(passes, 1), then)

    def _code(self, runs: ir.Body, totals: Sequence[ir.Expr], then: ir.Body | None) -> ir.Body:
        loop, total = self.loop, ref(self.total)
        body = [*self.start, ir.Let(self.totals, None), ir.Let(self.total, None), *runs]
        row = op("*", coordinate("thread-idx", 1), self.layout.width // len(totals))
        thread = bind(body, "thread", op("+", row, coordinate("thread-idx", 0)))
        for n, value in enumerate(totals):
            body.append(ir.Assign(self._slot(op("+", op("*", thread, len(totals)), n)), value))
        end: list[ir.Stmt] = []
        if loop.initial is not None and not self._goes_on:
            end.append(ir.If(ref(self._is_last), combined(loop, total, loop.initial, total)))
        end.append(ir.Assign(replace(element(self.results, self.block), in_bounds=True), total))
        if then:
            end += then if self._goes_on else (ir.Let(loop.var, total), *then)
        return *body, BARRIER, *self._folded(thread, self._in_first(1, thread, end))

    def _in_first(self, threads: int, thread: ir.Expr, code: Sequence[ir.Stmt]) -> ir.Body:
        if self._goes_on:
            return (ir.If(op("<", thread, threads), tuple(code)),)
        return ir.If(op(">=", thread, threads), (ir.Return(),)), *code

    def _slot(self, slot: ir.Expr) -> ir.Expr:
        """With a gap after every 32, threads that store several slots use distinct banks."""
        gaps = op("shr", slot, WARP.bit_length() - 1)
        return replace(element(self.totals, op("+", slot, gaps)), in_bounds=True)

    def _folded(self, lane: ir.Expr, end: ir.Body) -> ir.Body:
        """Leaves the block's result in the first thread's `total`, for `end`."""
        loop, total, width = self.loop, ref(self.total), self.layout.width

        def fold(place: ir.Expr, other: ir.Expr, slot: ir.Expr, *tests: ir.Expr) -> ir.Stmt:
            is_filled = self.has_elements(op("logand", slot, width - 1), op("/", slot, width))
            return ir.If(all_of(is_filled, *tests), combined(loop, place, place, other))

        own: list[ir.Stmt] = []
        slots = [op("+", lane, n) for n in range(0, width * self.layout.height, WARP)]
        held = [bind(own, "total", self._slot(slot)) for slot in slots]
        for half in _halves(len(held)):
            own += [fold(held[n], held[n + half], slots[n + half]) for n in range(half)]
        if self._shuffles:
            body = [*own, ir.Assign(total, held[0])]
            for half in _halves(WARP):
                other = _shuffled_down(total, half, body)
                body.append(fold(total, other, op("+", lane, half), op("<", lane, half)))
            return self._in_first(WARP, lane, (*body, *end))
        mine = self._slot(lane)
        body = [ir.If(op("<", lane, WARP), (*own, ir.Assign(mine, held[0])))]
        for half in _halves(WARP):
            slot = op("+", lane, half)
            body += BARRIER, fold(mine, self._slot(slot), slot, op("<", lane, half))
        return *body, ir.If(op("=", lane, 0), (ir.Assign(total, mine),)), *end


def _halves(size: int) -> list[int]:
    return [size >> n for n in range(1, size.bit_length())]


def _shuffled_down(value: ir.Expr, distance: int, out: list[ir.Stmt]) -> ir.Expr:
    if isinstance(kind := value.type, Struct):
        return ir.Make(kind, tuple([_shuffled_down(x, distance, out) for x in fields(value)]))
    word = kind if kind in NUMBERS else FLOAT if is_float(kind) else INT
    shuffle = op("shfl-down", cast(word, value), ir.Const(INT, distance))
    return cast(kind, bind(out, "other", shuffle))
