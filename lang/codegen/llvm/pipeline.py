"""Runs the passes and writes a kernel's LLVM module."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.analysis.variables import contains
from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.codegen.llvm.analysis.nodes import Unpolled
from clcuda.lang.codegen.llvm.emit import functions, grid
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.optimize import strategy
from clcuda.lang.codegen.llvm.optimize.loop_splitting import split_loops
from clcuda.lang.codegen.llvm.optimize.narrowing import narrowed
from clcuda.lang.codegen.llvm.optimize.shared_counters import with_shared_counters
from clcuda.lang.codegen.llvm.optimize.short_loops import with_unpolled_loops
from clcuda.lang.codegen.llvm.runtime.abi import Scratch, Site
from clcuda.lang.codegen.llvm.target import PACKING, VECTORISING, Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Inlined, Repeat, Routine, Shape
from clcuda.lang.ir.layout import is_wide_element
from clcuda.lang.ir.walk import walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.bounds import with_checks
from clcuda.lang.passes.inline.flatten import flatten
from clcuda.lang.source import Span

_FUNCTION_LINES = 30_000
_MODULE_LINES = 400_000
_FEW_NODES = 150


class Emitted(NamedTuple):
    """`regions` is None unless the launch must come with a table of regions."""

    text: str
    layout: Layout
    sites: list[Site]
    regions: list[Scratch] | None
    notes: list[tuple[Span, str]]
    effort: int  # how hard LLVM can afford to try


def emit(
    program: ir.Program,
    target: Target,
    block: Shape | None,
    dense: frozenset[int] = frozenset(),
    fast_math: bool = False,
) -> Emitted:
    """LLVM IR for a void kernel, specialised to one shape of block or, with None, good for any."""
    if lanes := program.entry.declarations.get(ir.ONE_GANG):
        block = lanes[0], 1, 1
    with deep_recursion():
        return emit_inlined(
            flatten(program, block, fast_math), target, dense, fast_math, tunes=True
        )


def _runs_once(routines: list[Routine]) -> bool:
    """Whether it is a few serial statements between launches, which do not repay optimising."""
    return len(routines) == 1 and not contains(routines, (Repeat, ir.Coordinate))


def emit_inlined(
    code: Inlined,
    target: Target,
    dense: frozenset[int],
    fast_math: bool,
    in_order: bool = False,
    tunes: bool = False,
) -> Emitted:
    """`emit`, for flattened code. With `in_order`, no gang gives way but at a barrier.

    `tunes` asks for the passes that make more code to gain speed.
    """
    with deep_recursion():
        arguments = code.routines[0].params
        checked = [with_checks(routine, arguments) for routine in code.routines]
        if tunes:
            for_vectors = code.block != (1, 1, 1)
            checked = [narrowed(routine, for_vectors) for routine in checked]
            checked[0] = with_shared_counters(checked[0]) if for_vectors else checked[0]
        if code.block and ir.ONE_GANG in code.program.entry.declarations:
            plan = strategy.as_one_gang(checked, code.block)
        else:
            plan = strategy.choose(checked, code.block, target, code.uses_warps, in_order)
        size = plan.usage.of(plan.routines[0]).size
        if ir.SHORT_LOOPS in code.program.entry.declarations:
            plan = with_unpolled_loops(plan)
        elif tunes:
            plan = split_loops(plan)
        kernel, *others = plan.routines
        unit = Unit(
            *(code.program, kernel, plan.usage, plan.layout, target),
            dense=dense,
            fast_math=fast_math,
            copied_nodes=plan.usage.of(kernel).size - size,
        )
        unit.striped = ir.SOLE_ATOMICS in code.program.entry.declarations and plan.adds_in_rows
        functions.define_kernel(unit, plan)
        for routine in others:
            functions.define_routine(unit, routine)
        grid.define_entry(unit, "run")
    regions = [
        region if region.size is not None else region._replace(offset=unit.scratch_bytes)
        for region in unit.scratch_regions
    ]
    text = unit.module.text(target.triple)
    longest = max(part.count("\n") for part in unit.module.parts.values())
    effort = 2 if longest <= _FUNCTION_LINES and text.count("\n") <= _MODULE_LINES else 0
    if code.block == (1, 1, 1) and size <= _FEW_NODES and _runs_once(plan.routines):
        effort = 0
    if effort and plan.layout.lanes == 1 and any(map(is_wide_element, walk(kernel))):
        effort = PACKING
    elif effort and plan.layout.lanes == 1 and contains(kernel, Unpolled):
        effort = VECTORISING
    return Emitted(
        text,
        plan.layout,
        unit.sites,
        regions if unit.uses_regions else None,
        list(unit.notes),
        effort,
    )
