"""Chooses how a kernel's threads are laid on lanes and in what order they run."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.arrays import added_place
from clcuda.lang.codegen.llvm.analysis.layout import Layout, choose_layout
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.analysis.waiting import waits_for_lane
from clcuda.lang.codegen.llvm.optimize import block_fusion, interiors
from clcuda.lang.codegen.llvm.optimize.interleaving import strided_loops, strip_mine
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Repeat, Routine, Shape
from clcuda.lang.ir.layout import is_wide_element
from clcuda.lang.ir.types import DOUBLE, is_integer
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.limits import WARP

_LARGE_NODES = 4000  # wide gangs in code this large cost more compile time than they save
_MANY_DOUBLES = 100  # so do they in code that is made of so many operations on doubles
_NODES_A_GATHER = 14  # with less arithmetic than this, a gather costs more than its lanes save


class Strategy(NamedTuple):
    """`routines[0]` is the kernel. With `by_rows`, a row of threads runs across many blocks."""

    routines: list[Routine]
    usage: Usage
    layout: Layout
    variances: Variances
    by_rows: bool
    interior: interiors.Interior | None = None

    @property
    def adds_in_rows(self) -> bool:
        """Whether neighbouring lanes add atomically to neighbouring elements."""
        places = _added_to(self.routines[0])
        return any(self.variances.of(place.indices[-1]).stride == 1 for place in places)


def _added_to(code: ir.Node) -> list[ir.Index]:
    """The elements that `code` adds to atomically."""
    return [place for place in map(added_place, walk(code)) if isinstance(place, ir.Index)]


def _sums_lanes(kernel: Routine, usage: Usage, variances: Variances) -> bool:
    """Whether in some inner loop all lanes add to one element, at a cost that wide gangs spread."""
    return any(
        all(variances.of(index).level <= Level.GANG for index in place.indices)
        for loop in _innermost_loops(kernel, usage)
        for place in _added_to(loop)
    )


def _searches_by_row(kernel: Routine, variances: Variances) -> bool:
    """Whether each row looks up where its elements are. A gang of one row needs no masks for it."""
    loads = (x for x in walk(kernel) if isinstance(x, ir.Index) and is_integer(x.type))
    return sum(variances.of(x).level == Level.ROW for x in loads) > 1


def _usual_lanes(target: Target, kernel: Routine, size: int) -> int:
    doubles = sum(isinstance(node, ir.Op) and node.type == DOUBLE for node in walk(kernel))
    is_large = size > _LARGE_NODES or (doubles > _MANY_DOUBLES and doubles * 6 > size)
    return max(target.float_lanes * (1 if is_large else 2), 8)


def as_one_gang(routines: list[Routine], block: Shape) -> Strategy:
    """For a kernel that has laid its own loops on the lanes."""
    usage, layout = Usage(routines), Layout(block, block[0], 1)
    return Strategy(routines, usage, layout, Variances(routines[0], usage, layout), by_rows=False)


def choose(
    routines: list[Routine],
    block: Shape | None,
    target: Target,
    warps: bool,
    in_order: bool = False,
) -> Strategy:
    kernel = routines[0]
    usage = Usage(routines)
    summary = usage.of(kernel)
    lanes = _usual_lanes(target, kernel, summary.size)
    layout = choose_layout(block, lanes, warps)
    variances = Variances(kernel, usage, layout)
    has_long_rows = layout.segments > 1 and layout.length >= target.float_lanes
    if has_long_rows and _searches_by_row(kernel, variances):
        layout = choose_layout(block, lanes := layout.length, warps)
        variances = Variances(kernel, usage, layout)
    tiled = block and block[1] > 1 and usage.shares_memory
    may_double = lanes == WARP // 2 or (lanes == WARP and block and block[0] % (2 * WARP) == 0)
    if may_double and ((tiled and lanes < WARP) or _sums_lanes(kernel, usage, variances)):
        layout = choose_layout(block, lanes := 2 * lanes, warps)
        variances = Variances(kernel, usage, layout)
    if in_order:
        return Strategy(routines, usage, layout, variances, by_rows=False)
    independent = not (summary.barrier or usage.shares_memory)
    if not warps and (
        waits_for_lane(kernel, usage, variances)
        or (independent and any(map(is_wide_element, _gathers(kernel, variances))))
        or (independent and _chases_pointers(kernel, usage, variances))
    ):
        layout = choose_layout(block, 1, warps)
        return Strategy(routines, usage, layout, Variances(kernel, usage, layout), by_rows=False)

    by_rows = independent and not any(_gathers(kernel, variances))
    if block and block[0] > 1 and independent:
        wide = Layout(block, WARP if warps else lanes, 1, fused=True)
        narrow = block[0] % wide.lanes != 0
        tiles = block[1] * block[2] > 1 and (summary.loops or not by_rows)
        strides = not usage.private and any(strided_loops(kernel, variances).values())
        worthwhile = strides or (narrow and not tiles)
        may_specialize = not warps and interiors.is_worth_seeking(kernel, usage)
        tries = may_specialize or (worthwhile and not (warps and narrow))
        if tries and (fused := block_fusion.fuse(routines, wide)):
            fused_usage = Usage(fused)
            interior = interiors.find(fused[0], fused_usage, wide) if may_specialize else None
            left = _gathers(interior.routine, interior.variances) if interior else []
            if interior and not (tiles and left):
                variances = Variances(fused[0], fused_usage, wide)
                spares = len(left) < len(_gathers(fused[0], variances))
                interior = interior._replace(spares_gathers=spares)
                return Strategy(fused, fused_usage, wide, variances, by_rows, interior)
            if worthwhile:
                routines, layout, kernel, usage = fused, wide, fused[0], fused_usage
                variances = Variances(kernel, usage, layout)
    if block and layout.max_gangs > 1 and (loops := strided_loops(kernel, variances)):
        interleaved: set[ir.Node] = set()
        routines = [strip_mine(kernel, loops, usage, interleaved), *routines[1:]]
        usage = Usage(routines, interleaved)
        variances = Variances(routines[0], usage, layout)
    return Strategy(routines, usage, layout, variances, by_rows)


def _gathers(code: ir.Node, variances: Variances) -> list[ir.Node]:
    return [
        node
        for node in walk(code)
        if isinstance(node, ir.Index)
        and any(variances.of(index).level == Level.LANE for index in node.indices)
    ]


def _innermost_loops(code: ir.Node, usage: Usage) -> list[Repeat]:
    loops = (node for node in walk(code) if isinstance(node, Repeat))
    return [loop for loop in loops if not usage.of_body(loop.body).loops]


def _chases_pointers(kernel: Routine, usage: Usage, variances: Variances) -> bool:
    """Whether each inner loop has a length of its own in each lane, and does little but gather.

    Such a kernel, a sparse matrix times a vector say, is fastest with one lane to a gang.
    """
    loops = _innermost_loops(kernel, usage)
    return bool(loops) and all(
        variances.labels[loop.label] == Level.LANE
        and any(
            variances.of(index).loaded
            for node in _gathers(loop, variances)
            for index in children(node)[1:]
        )
        and usage.of(loop).size < _NODES_A_GATHER * (len(_gathers(loop, variances)) + 1)
        for loop in loops
    )
