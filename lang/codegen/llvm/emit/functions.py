"""Writes the LLVM functions of a kernel and of the routines that were left out of line."""

from __future__ import annotations

from clcuda.lang.analysis.usage import mentioned
from clcuda.lang.codegen.llvm.analysis import arrays
from clcuda.lang.codegen.llvm.analysis.variance import Variances
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit import (
    calls,
    fused_rows,
    grid,
    nontemporal,
    prefetch,
    privatization,
)
from clcuda.lang.codegen.llvm.emit.block import BlockFlow
from clcuda.lang.codegen.llvm.emit.context import LAUNCH_SHARED, SCRATCH, STOP, Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.gang import GangFlow
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.optimize import outlining, strategy
from clcuda.lang.codegen.llvm.optimize.barrier_regions import Regions
from clcuda.lang.codegen.llvm.runtime.support import FRAME
from clcuda.lang.codegen.llvm.target import CACHE_LINE
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine

_STACK_BYTES = 16 << 10


def define_kernel(unit: Unit, plan: strategy.Strategy) -> None:
    kernel, variances = plan.routines[0], plan.variances
    cx = Context(unit, variances, is_kernel=True)
    summary = unit.usage.of(kernel)
    unit.has_barriers = summary.barrier
    unit.has_interior = plan.interior is not None
    copies = {
        var: privatization.begin(cx, var) for var in privatization.candidates(plan.routines, unit)
    }
    outputs = arrays.only_stored_to(plan.routines, unit.usage) if unit.target.is_x86 else []
    cx.nontemporal = {var: cx.has_bytes(var, nontemporal.LEAST_BYTES) for var in outputs}
    cx.prefetched = prefetch.choose(cx, plan.routines)
    cx.appended = arrays.appended_to(plan.routines).intersection(cx.usage.parameters)
    with cx.b.prologue():
        cx.stack = _stack_arrays(cx, kernel)
    regions = Regions(kernel.body, unit.usage, variances) if unit.has_barriers else None
    expressions = Expressions(cx, regions.recomputed if regions else {}, copies)
    for run in grid.each_run(cx):
        if regions:
            flow = BlockFlow(expressions, regions)
            for _ in grid.each_block(cx, run, summary.size, flow.gangs):
                flow.run()
        elif plan.interior:
            for _ in grid.each_block(cx, run, summary.size, 1):
                fused_rows.write(expressions, kernel, plan.interior, copies)
        else:
            gang = GangFlow(expressions, set())
            for _ in grid.each_gang(cx, run, summary.size, plan.by_rows):
                for _ in grid.under_threads(cx, summary.size):
                    gang.body(kernel.body)
    cx.b.begin(STOP)
    for private in copies.values():
        privatization.finish(cx, private)
    if cx.nontemporal:
        cx.b.call("llvm.x86.sse.sfence", None)
    cx.b.end("ret void")
    # A pointer from the table of regions may lead anywhere in scratch memory.
    scratch = str(SCRATCH) if unit.uses_regions else f"ptr noalias {SCRATCH.name}"
    # Aligned, so that no spilled vector straddles two cache lines.
    attributes = f"noinline nounwind alignstack({4 * unit.target.float_lanes})"
    attributes += f' "prefer-vector-width"="{32 * unit.target.float_lanes}"'
    cx.b.finish("run", f"internal void @run({FRAME}, {scratch}, {LAUNCH_SHARED}) {attributes}")


def _stack_arrays(cx: Context, kernel: Routine) -> dict[ir.Var, Reg]:
    """Puts small local arrays where LLVM can keep them in registers, if no other code uses them."""
    usage, summary, found = cx.usage, cx.usage.of(kernel), {}
    if usage.private_escapes or summary.barrier or summary.weight > outlining.WHOLE_WEIGHT:
        return {}
    room = _STACK_BYTES
    for var in mentioned(kernel):
        if var in usage.private and (size := cx.unit.private_bytes(var)) <= room:
            room -= size
            found[var] = cx.b.value("ptr", 0, f"alloca [{size} x i8], align {CACHE_LINE}")
    return found


def define_routine(unit: Unit, routine: Routine) -> None:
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
