"""Loads through a tile in shared memory what lies across the axis along which a loop stores."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, bind, cast, coordinate, count_up, op, ref
from clcuda.lang.ir.types import INT, LONG, Scalar
from clcuda.lang.ir.walk import replace, with_new_variables
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.sectors import SECTOR, is_global, step_of
from clcuda.lang.passes.coalesce.space import (
    BARRIER,
    Gpu,
    Kernel,
    at,
    axes_of,
    indices_from,
    parts,
    pass_of,
    product,
    shared_array,
)
from clcuda.lang.passes.loops.normal_form import declared, with_nodes
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.layout import THREADS

_BANK = 4  # bytes
_SHORTEST_AXIS = 16


def in_tiles(survey: Survey, gpu: Gpu) -> Kernel | None:
    axes = [axis for axis in axes_of(survey) if axis.passes >= _SHORTEST_AXIS]
    accesses = [x for x in survey.accesses.values() if is_global(survey, x)]
    if contains(pass_of(survey), (Counted, ir.Loop)):
        return None

    def is_dense(access: Access, axis: LoopFacts) -> bool:
        return 0 < step_of(survey, access, axis.counter) <= access.node.type.size  # type: ignore[union-attr]

    stores = [x for x in accesses if x.writes]
    across = next((x for x in axes if stores and all(is_dense(y, x) for y in stores)), None)
    if across is None:
        return None
    loads = [x for x in accesses if step_of(survey, x, across.counter) >= SECTOR]
    for down in axes:
        groups = defaultdict[Any, list[ir.Index]](list)
        for access in loads:
            if is_dense(access, down) and _can_load_early(survey, access):
                groups[access.storage, access.indices].append(access.node)
        if groups and down is not across:
            return _tiled(survey, gpu, across.loop, down.loop, [*groups.values()])
    return None


def _can_load_early(survey: Survey, access: Access) -> bool:
    node = access.node
    return (
        isinstance(node.type, Scalar)
        and access.storage not in survey.written
        and declared(pass_of(survey)).isdisjoint(variables_used(node))
        and not contains(node.indices, ir.Index)
        and survey.is_in_bounds(axes_of(survey)[-1].loop, (ir.Eval(node),))
    )


def _tiled(
    survey: Survey, gpu: Gpu, across: Counted, down: Counted, groups: list[list[ir.Index]]
) -> Kernel | None:
    """A block has a square of passes. Its lanes load along `down`, and then run along `across`."""
    threads, room = min(THREADS, gpu.threads), gpu.block_bytes
    others = [x.loop for x in axes_of(survey) if x.loop is not across and x.loop is not down]
    corners = [ir.Var("tile", LONG) for _ in range(2)]
    counts = [*(x.count for x in others), parts(down.count, WARP), parts(across.count, WARP)]
    block = coordinate("block-idx", 0, LONG)
    start = [*indices_from(block, [*(x.index for x in others), *corners], counts)]
    lane = bind(start, "lane", op("logand", coordinate("thread-idx", 0), WARP - 1))
    warp = bind(start, "warp", op("/", coordinate("thread-idx", 0), WARP))
    row, loads, reads = ir.Var("row", INT), list[ir.Stmt](), dict[ir.Node, ir.Expr]()
    for group in groups:
        load, size = group[0], group[0].type.size  # type: ignore[union-attr]
        width = WARP + max(_BANK // size, 1)  # so that a column lies in all the banks
        if (room := room - WARP * width * size) < 0:
            break
        start.append(ir.Let(tile := shared_array("tile", load.type, WARP, width), None))
        loads.append(ir.Assign(at(tile, ref(row), lane), replace(load, in_bounds=True)))
        reads |= dict.fromkeys(group, at(tile, lane, ref(row)))

    def sweep(offsets: tuple[ir.Expr, ir.Expr], body: ir.Body) -> ir.Body:
        turn = ir.Var("turn", INT)
        each: list[ir.Stmt] = [ir.Let(row, op("+", op("*", ref(turn), threads // WARP), warp))]
        tests, indices = [], []
        for loop, corner, offset in zip((down, across), corners, offsets, strict=True):
            wide = bind(each, "position", op("+", op("*", ref(corner), WARP), cast(LONG, offset)))
            tests.append(op("<", wide, cast(LONG, loop.count)))
            indices.append(ir.Let(loop.index, cast(loop.index.type, wide)))
        each.append(ir.If(all_of(*tests), (*indices, *body)))
        turns = count_up(turn, ir.Const(INT, WARP * WARP // threads), tuple(each))
        return with_new_variables(turns, (row, down.index, across.index))

    fill = sweep((lane, ref(row)), tuple(loads))
    run = sweep((ref(row), lane), with_nodes(pass_of(survey), reads))
    return Kernel((*start, *fill, BARRIER, *run), threads, product(counts)) if reads else None
