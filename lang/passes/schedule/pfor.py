"""A `pfor` as an explicit-grid program, with one thread for each pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, coordinate, op, ref, replace_jumps
from clcuda.lang.ir.types import LONG
from clcuda.lang.limits import GRID
from clcuda.lang.passes.schedule.layout import THREADS, Layout, ceiling, choose_row_axis, unravel
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import Outlined, Plan

Triple = tuple[int, int, int]

# The longest last extent that each width serves. They are few: each is a compile on the CPU.
_WIDTHS = ((4, 4), (16, 16), (96, 32))
_WIDEST = 128


def choose_layout(extents: Sequence[int], block: Triple | None, threads: int = THREADS) -> Layout:
    """`block` is the user's choice, if there is one."""
    if len(extents) == 1:
        return Layout(prod(block) if block else threads)
    if block:
        width, height = block[0], block[1] * block[2]
    else:
        width = next((width for most, width in _WIDTHS if extents[-1] <= most), _WIDEST)
        width = min(width, threads)
        height = threads // width
    return Layout(width, height, choose_row_axis(extents, height))


def threads_for_long_passes(extents: Sequence[int], cores: int) -> int:
    """A size of block that gives each core several. There are few, since each is a compile."""
    return next((n for n in (THREADS, 32) if prod(extents) >= 4 * cores * n), 1)


def grids(extents: Sequence[int], layout: Layout) -> Iterator[tuple[Triple, tuple[int, ...]]]:
    """The grid and the own arguments of each launch: several where one would pass CUDA's limits."""
    rank = len(extents)
    columns = ceiling(extents[-1], layout.width)
    rows = 1 if layout.row_axis is None else ceiling(extents[layout.row_axis], layout.height)
    layers = prod(extents[axis] for axis in layout.block_axes(rank))
    most_x, most_y, most_z = GRID
    for z in range(0, layers, most_z):
        for y in range(0, rows, most_y):
            for x in range(0, columns, most_x):
                grid = min(columns - x, most_x), min(rows - y, most_y), min(layers - z, most_z)
                yield grid, (*extents, *(x, y, z)[:rank])


def outline_pfor(
    plan: Plan,
    loop: ir.Pfor,
    layout: Layout,
    more: Sequence[ir.Var] = (),
    tests_last_index: bool = True,
) -> Outlined:
    """Its own parameters are the extents, the first block's number along x, y and z, and `more`.

    Unless it `tests_last_index`, the body also runs for the threads that fill a row's last block.
    """
    indices = loop.indices
    extents = [ir.Var(f"{index.name}-extent", index.type) for index in indices]
    body = replace_jumps(loop.body, ir.Continue, lambda jump: ir.Return(None, jump.span))
    origins = [ir.Var("first-block-x", indices[-1].type)]
    limit = extents[-1] if tests_last_index else None
    body = _guarded(indices[-1], limit, origins[0], 0, layout.width, body)
    if (row := layout.row_axis) is not None:
        origins.append(ir.Var("first-block-y", indices[row].type))
        body = _guarded(indices[row], extents[row], origins[1], 1, layout.height, body)
    start: list[ir.Stmt] = []
    if axes := layout.block_axes(len(indices)):
        origins.append(ir.Var("first-block-z", LONG))
        layer = bind(start, "layer", op("+", ref(origins[2]), coordinate("block-idx", 2, LONG)))
        unravel(start, layer, [indices[a] for a in axes], [extents[a] for a in axes])
    return outline(plan, (*start, *body), (*extents, *origins, *more))


def _guarded(
    index: ir.Var, extent: ir.Var | None, origin: ir.Var, axis: int, threads: int, body: ir.Body
) -> ir.Body:
    # An extent rounded up to a power of two still fits its type; other sizes count in a long.
    type_ = index.type if threads.bit_count() == 1 else LONG
    block = coordinate("block-idx", axis, type_)
    if axis or index.type == LONG:  # one grid spans any int along x
        block = op("+", cast(type_, ref(origin)), block)
    if threads == 1:
        return ir.Let(index, block), *body
    position = op("+", op("*", block, threads), coordinate("thread-idx", axis, type_))
    if extent is None:
        return ir.Let(index, cast(index.type, position)), *body
    if type_ == index.type:
        return ir.Let(index, position), ir.If(op("<", ref(index), ref(extent)), body)
    start: list[ir.Stmt] = []
    wide = bind(start, f"{index.name}-wide", position)
    inside = ir.Let(index, cast(index.type, wide)), *body
    return *start, ir.If(op("<", wide, cast(LONG, ref(extent))), inside)
