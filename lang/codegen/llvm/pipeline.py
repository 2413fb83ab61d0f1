"""Runs the passes and writes a kernel's LLVM module."""

from __future__ import annotations

from typing import NamedTuple

from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit import calls, fused_rows, grid, nontemporal, privatization
from clcuda.lang.codegen.llvm.emit.block import BlockFlow
from clcuda.lang.codegen.llvm.emit.context import FRAME, LAUNCH_SHARED, SCRATCH, STOP, Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.gang import GangFlow
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.optimize import strategy
from clcuda.lang.codegen.llvm.optimize.barrier_regions import Regions
from clcuda.lang.codegen.llvm.runtime.abi import Scratch, Site
from clcuda.lang.codegen.llvm.target import Layout, Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Inlined, Routine, Shape
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.inline.flatten import flatten
from clcuda.lang.source import Span

# Declared by a generated kernel whose atomics touch arrays that no other launch uses meanwhile.
SOLE_ATOMICS = "%sole-atomics"
# Lists pairs of parameters by position: an array, and a flag that is set if it is only stored to.
FILLS = "%fills"

_FUNCTION_LINES = 30_000
_MODULE_LINES = 400_000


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
    with deep_recursion():
        return emit_inlined(flatten(program, block), target, dense, fast_math)


def emit_inlined(
    code: Inlined, target: Target, dense: frozenset[int], fast_math: bool, in_order: bool = False
) -> Emitted:
    """`emit`, for flattened code. With `in_order`, no gang gives way but at a barrier."""
    program, block, routines, warps = code
    with deep_recursion():
        plan = strategy.choose(routines, block, target, warps, in_order)
        kernel, *others = plan.routines
        unit = Unit(
            program, kernel, plan.usage, plan.layout, target, dense=dense, fast_math=fast_math
        )
        unit.striped = SOLE_ATOMICS in program.entry.declarations and plan.adds_in_rows
        _define_kernel(unit, plan, program.entry.declarations.get(FILLS, ()))
        for routine in others:
            _define_routine(unit, routine)
        grid.define_entry(unit, "run")
    regions = [
        region if region.size is not None else region._replace(offset=unit.scratch_bytes)
        for region in unit.scratch_regions
    ]
    text = unit.module.text(target.triple)
    longest = max(part.count("\n") for part in unit.module.parts.values())
    effort = 2 if longest <= _FUNCTION_LINES and text.count("\n") <= _MODULE_LINES else 0
    return Emitted(
        text,
        plan.layout,
        unit.sites,
        regions if unit.uses_regions else None,
        list(unit.notes),
        effort,
    )


def _define_kernel(unit: Unit, plan: strategy.Strategy, fills: nontemporal.Fills) -> None:
    kernel, variances = plan.routines[0], plan.variances
    cx = Context(unit, variances, is_kernel=True)
    summary = unit.usage.of(kernel)
    unit.has_barriers = summary.barrier
    unit.has_interior = plan.interior is not None
    counted = {
        var: privatization.begin(cx, var, summary.loops)
        for var in privatization.candidates(plan.routines, unit)
    }
    cx.streamed = {
        var: nontemporal.is_large(cx, var) for var in nontemporal.outputs(plan.routines, unit)
    }
    cx.filled = nontemporal.filled(cx, kernel.params, fills) if plan.interior else {}
    cx.fetched = nontemporal.inputs(cx, plan.routines)
    regions = Regions(kernel.body, unit.usage, variances) if unit.has_barriers else None
    expressions = Expressions(cx, regions.recomputed if regions else {}, counted)
    for run in grid.each_run(cx):
        if regions:
            flow = BlockFlow(expressions, regions)
            for _ in grid.each_block(cx, run, summary.size, flow.gangs):
                flow.run()
        elif plan.interior:
            for _ in grid.each_block(cx, run, summary.size, 1):
                fused_rows.write(expressions, kernel, plan.interior, counted)
        else:
            gang = GangFlow(expressions, set())
            for _ in grid.each_gang(cx, run, summary.size, plan.by_rows):
                for _ in grid.under_threads(cx, summary.size):
                    gang.body(kernel.body)
    cx.b.begin(STOP)
    for tally in counted.values():
        privatization.finish(cx, tally)
    nontemporal.finish(cx)
    cx.b.end("ret void")
    # A pointer from the table of regions may lead anywhere in scratch memory.
    scratch = str(SCRATCH) if unit.uses_regions else f"ptr noalias {SCRATCH.name}"
    # Aligned, so that no spilled vector straddles two cache lines.
    attributes = f"noinline nounwind alignstack({4 * unit.target.float_lanes})"
    cx.b.finish("run", f"internal void @run({FRAME}, {scratch}, {LAUNCH_SHARED}) {attributes}")


def _define_routine(unit: Unit, routine: Routine) -> None:
    cx = Context(unit, Variances(routine, unit.usage, unit.layout), is_kernel=False)
    expressions = Expressions(cx, {}, {})
    params: list[Reg] = []
    for position, param in enumerate(routine.params):
        parts = calls.registers(param.type, unit.layout.lanes, f"%argument{position}")
        expressions.bound[param] = [calls.receive(cx, calls.passed(part), part) for part in parts]
        params += map(calls.passed, parts)
    calls.enter(cx, masked=True)
    cx.burn(unit.usage.of(routine).size)
    result = routine.result
    GangFlow(expressions, {result} if result else set()).body(routine.body)
    calls.leave(cx, routine.name, params, expressions.variable(result) if result else [])
