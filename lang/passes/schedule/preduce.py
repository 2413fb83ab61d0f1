"""A `preduce` as explicit-grid programs: a tree whose shape depends on the extents alone.

Each thread folds a short run of elements, each block folds its threads in shared memory, and
further passes fold the blocks' results. No identity is needed: idle threads are left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from clcuda.lang.analysis.effects import traits
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    all_of,
    bind,
    cast,
    coordinate,
    count_up,
    element,
    long,
    op,
    pointer_to,
    ref,
    replace_jumps,
    select,
    zero,
)
from clcuda.lang.ir.types import BOOL, INT, LONG, FixedArray, Scalar, Struct
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import WARP
from clcuda.lang.passes.schedule.layout import THREADS, Layout, ceiling, choose_row_axis, unravel
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import Outlined, Plan

_SHARED_BYTES = 32 * 1024
LONGEST_RUN = 64  # the rounding error of a sum grows with this
LONGEST_LATER_RUN = 256  # of blocks' results, so that two passes take 2^30 values
SHORTEST_RUN = 8
ENOUGH_BLOCKS = 256
BARRIER = ir.Eval(op("syncthreads"))


class Tiling(NamedTuple):
    """One pass: `blocks` results, and the integers among the program's own arguments."""

    layout: Layout
    blocks: int
    arguments: tuple[int, ...]


def choose_tiling(
    loop: ir.Preduce, extents: Sequence[int], threads: int = THREADS, is_later: bool = False
) -> Tiling:
    assert isinstance(loop.var.type, Scalar | Struct)
    while threads > 1 and threads * loop.var.type.size > _SHARED_BYTES:
        threads //= 2
    run = ceiling(prod(extents), threads * (1 if is_later else ENOUGH_BLOCKS))
    run = min(max(run, SHORTEST_RUN), LONGEST_LATER_RUN if is_later else LONGEST_RUN)
    last, rank = extents[-1], len(extents)
    width = min(4 if rank > 1 and last <= 8 else WARP, threads)
    height = threads // width
    if rank == 1:
        across = min(run, ceiling(last, width))
        columns = ceiling(last, threads * across)
        return Tiling(Layout(width, height), columns, (last, across, 1, columns, 1))
    layout = Layout(width, height, row := choose_row_axis(extents, height))
    across = min(run, ceiling(last, width))
    down = min(run // across, ceiling(extents[row], height))
    columns, rows = ceiling(last, width * across), ceiling(extents[row], height * down)
    blocks = columns * rows * prod(extents[axis] for axis in layout.block_axes(rank))
    return Tiling(layout, blocks, (*extents, across, down, columns, rows))


def outline_empty(plan: Plan, loop: ir.Preduce) -> Outlined:
    """The one-thread program that gives an empty range its result."""
    return outline(plan, (ir.Let(loop.var, loop.initial or zero(loop.var.type)),))


def outline_pass(plan: Plan, loop: ir.Preduce, layout: Layout, is_first: bool) -> Outlined:
    """Own parameters: `Tiling.arguments`, whether the pass is the last, and the array for its
    results; after the first pass, also the array of the previous one's.
    """
    type_ = loop.var.type
    is_last, results = ir.Var("last-pass", BOOL), ir.Var("results", pointer_to(type_))
    own = [is_last, results]
    if not is_first:
        own.append(partials := ir.Var("partials", results.type))
        loop = over_partials(loop, partials)
    tree = Tree(plan, loop, layout)
    # A later pass has little to do, so its tree is not worth the time to compile it unrolled.
    body = tree.body(is_last, results, None if is_first else 1)
    return outline(plan, body, (*tree.extents, *tree.counts, *own))


def over_partials(loop: ir.Preduce, partials: ir.Var) -> ir.Preduce:
    index = ir.Var("i", LONG)
    return replace(loop, indices=(index,), extents=(), body=(), value=element(partials, ref(index)))


def outline_serial_pass(plan: Plan, loop: ir.Preduce, layout: Layout) -> Outlined:
    """A later pass in which one thread does a block's work, and combines in the same order.

    It takes the parameters of `outline_pass`. A CPU compiles it several times faster.
    """
    type_, width, size = loop.var.type, layout.width, layout.width * layout.height
    assert isinstance(type_, Scalar | Struct)
    names = ("extent", "across", "down", "columns", "rows", "i", "slot", "half")
    *counts, i, slot, half = (ir.Var(name, LONG) for name in names)
    is_last, totals = ir.Var("last-pass", BOOL), ir.Var("totals", FixedArray(type_, (size,)))
    results, partials = (ir.Var(name, pointer_to(type_)) for name in ("results", "partials"))

    def at(array: ir.Var, index: ir.Expr) -> ir.Expr:
        return replace(element(array, index), in_bounds=True)

    def first_of(slot: ir.Expr) -> ir.Expr:
        return op(
            "+", op("+", left, op("*", op("/", slot, width), stretch)), op("rem", slot, width)
        )

    body: list[ir.Stmt] = [ir.Let(totals, None)]
    block, extent = coordinate("block-idx", 0, LONG), ref(counts[0])
    stretch = bind(body, "stretch", op("*", ref(counts[1]), width))
    left = bind(body, "left", op("*", op("*", block, stretch), layout.height))
    mine, each = at(totals, ref(slot)), list[ir.Stmt]()
    first = bind(each, "first", first_of(ref(slot)))
    run: list[ir.Stmt] = [ir.Let(i, op("+", first, width))]
    total = bind(run, "total", at(partials, first))
    end = bind(run, "end", op("min", op("+", first, stretch), extent))
    add = combined(loop, total, total, at(partials, ref(i)))
    run += [
        ir.Loop(op("<", ref(i), end), add, (ir.Assign(ref(i), op("+", ref(i), width)),)),
        ir.Assign(mine, total),
    ]
    body += count_up(slot, long(size), (*each, ir.If(op("<", first, extent), tuple(run))))
    slot = replace(slot)
    mine, partner = at(totals, ref(slot)), op("+", ref(slot), ref(half))
    fold = ir.If(
        op("<", first_of(partner), extent), combined(loop, mine, mine, at(totals, partner))
    )
    halve = ir.Assign(ref(half), op("shr", ref(half), 1))
    halvings = ir.Loop(
        op(">", ref(half), 0), count_up(slot, ref(half), (fold,)), (halve,), unroll=1
    )
    body += [ir.Let(half, long(size // 2)), halvings]
    total = bind(body, "total", at(totals, long(0)))
    if loop.initial is not None:
        body.append(ir.If(ref(is_last), combined(loop, total, loop.initial, total)))
    body.append(ir.Assign(element(results, block), total))
    return outline(plan, tuple(body), (*counts, is_last, results, partials))


def _call(loop: ir.Preduce, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    return ir.Call(left.type, loop.combine, (left, right), loop.span)


def combined(loop: ir.Preduce, place: ir.Expr, left: ir.Expr, right: ir.Expr) -> ir.Body:
    body: list[ir.Stmt] = []
    combined = bind(body, "combined", _call(loop, left, right))
    return *body, ir.Assign(place, combined)


class Tree:
    def __init__(
        self, plan: Plan, loop: ir.Preduce, layout: Layout, block: ir.Expr | None = None
    ) -> None:
        assert isinstance(loop.var.type, Scalar | Struct)
        # If combining asserts, it must be a statement.
        self.may_fail = "assert" in traits(plan.program)[loop.combine]
        self.loop = loop
        self.layout = layout
        self.extents = [ir.Var(f"{index.name}-extent", index.type) for index in loop.indices]
        self.counts = [ir.Var(name, LONG) for name in ("across", "down", "columns", "rows")]
        self.total = ir.Var("total", loop.var.type)
        size = layout.width * layout.height
        self.totals = ir.Var("totals", FixedArray(loop.var.type, (size,)), "shared")
        self.start: list[ir.Stmt] = []
        across, down, columns, rows = map(ref, self.counts)
        self.block = block = block or coordinate("block-idx", 0, LONG)
        row = layout.row_axis
        # A block's first element, along the last axis and along the row axis.
        if row is None:
            self.left = bind(self.start, "left", op("*", op("*", block, across), size))
            self.top: ir.Expr = long(0)
        else:
            left = op("*", op("*", op("rem", block, columns), across), layout.width)
            self.left = bind(self.start, "left", left)
            row_block = bind(self.start, "row-block", op("/", block, columns))
            top = op("*", op("*", op("rem", row_block, rows), down), layout.height)
            self.top = bind(self.start, "top", top)
            if axes := layout.block_axes(len(loop.indices)):
                layer = bind(self.start, "layer", op("/", row_block, rows))
                indices = [loop.indices[axis] for axis in axes]
                unravel(self.start, layer, indices, [self.extents[axis] for axis in axes])

    def body(self, is_last: ir.Var, results: ir.Var, unroll: int | None) -> ir.Body:
        body = [*self.start, ir.Let(self.totals, None), ir.Let(self.total, None), *self.runs()]
        x, y = coordinate("thread-idx", 0), coordinate("thread-idx", 1)
        width, height = self.layout.width, self.layout.height
        slot = bind(body, "slot", op("+", op("*", y, width), x))
        mine = element(self.totals, slot)
        body += [ir.Assign(mine, ref(self.total)), BARRIER]

        def halvings(size: int, stride: int) -> ir.Body:
            half = ir.Var("half", INT)
            if stride == 1:
                takes_part = all_of(op("=", y, 0), op("<", x, ref(half)))
                partner = self.has_elements(op("+", x, ref(half)), y)
            else:
                takes_part = op("<", y, ref(half))
                partner = self.has_elements(x, op("+", y, ref(half)))
            other = element(self.totals, op("+", slot, op("*", ref(half), stride)))
            fold = ir.If(partner, combined(self.loop, mine, mine, other))
            step = ir.Assign(ref(half), op("shr", ref(half), 1))
            loop = ir.Loop(op(">", ref(half), 0), (ir.If(takes_part, (fold,)), BARRIER), (step,))
            return ir.Let(half, ir.Const(INT, size // 2)), replace(loop, unroll=unroll)

        if height > 1:
            body += halvings(height, width)
        body += halvings(width, 1)
        finish: list[ir.Stmt] = [ir.Assign(ref(self.total), mine)]
        if self.loop.initial is not None:
            with_initial = combined(self.loop, ref(self.total), self.loop.initial, ref(self.total))
            finish.append(ir.If(ref(is_last), with_initial))
        finish.append(ir.Assign(element(results, coordinate("block-idx", 0)), ref(self.total)))
        return *body, ir.If(op("=", slot, 0), tuple(finish))

    def runs(self) -> ir.Body:
        """Each thread's own elements, folded into `total`."""
        loop, layout = self.loop, self.layout
        k, m = ir.Var("k", LONG), ir.Var("m", LONG)
        inner = list(replace_jumps(loop.body, ir.Continue, _refuse_continue))
        value = bind(inner, "value", loop.value)
        is_first = op("=", ref(k) if layout.row_axis is None else op("+", ref(k), ref(m)), 0)
        inner += self.added(ref(self.total), value, is_first)
        y = coordinate("thread-idx", 1)
        start = op("+", self.row_left(y), op("*", ref(k), layout.width))
        body = count_up(k, ref(self.counts[0]), self._at(-1, start, 0, tuple(inner)))
        return self.in_each_row(m, body)

    def added(self, total: ir.Expr, value: ir.Expr, is_first: ir.Expr) -> ir.Body:
        if self.may_fail:
            first = (ir.Assign(total, value),)
            return (ir.If(is_first, first, combined(self.loop, total, total, value)),)
        return (ir.Assign(total, select(is_first, value, _call(self.loop, total, value))),)

    def in_each_row(self, m: ir.Var, body: ir.Body) -> ir.Body:
        """`body` for each of a thread's rows, which `m` counts."""
        if (axis := self.layout.row_axis) is None:
            return body
        start = op("+", self.top, op("*", ref(m), self.layout.height))
        return count_up(m, ref(self.counts[1]), self._at(axis, start, 1, body))

    def _at(self, axis: int, start: ir.Expr, thread_axis: int, body: ir.Body) -> ir.Body:
        """`body` with the index of `axis` at `start` plus the thread's, where that is in range."""
        index, extent = self.loop.indices[axis], ref(self.extents[axis])
        before: list[ir.Stmt] = []
        start = bind(before, "start", start)
        offset = coordinate("thread-idx", thread_axis, index.type)
        inside: ir.Body = (
            ir.Let(index, op("+", cast(index.type, start), offset)),
            ir.If(op("<", ref(index), extent), body),
        )
        # Tested first, so that the start fits the index's type.
        return *before, ir.If(op("<", start, cast(LONG, extent)), inside)

    def row_left(self, y: ir.Expr) -> ir.Expr:
        """With one axis, each row of the block takes a stretch of its own."""
        if self.layout.row_axis is not None:
            return self.left
        stretch = op("*", ref(self.counts[0]), self.layout.width)
        return op("+", self.left, op("*", cast(LONG, y), stretch))

    def has_elements(self, x: ir.Expr, y: ir.Expr) -> ir.Expr:
        first = op("+", self.row_left(y), cast(LONG, x))
        tests = [op("<", first, cast(LONG, ref(self.extents[-1])))]
        if (row := self.layout.row_axis) is not None:
            top = op("+", self.top, cast(LONG, y))
            tests.append(op("<", top, cast(LONG, ref(self.extents[row]))))
        return all_of(*tests)


def _refuse_continue(jump: ir.Continue) -> None:
    raise CompileError("each pass of a preduce must give a value, so it cannot continue", jump.span)
