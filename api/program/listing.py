"""The code that a kernel becomes, for people and tools to read. None of it needs a GPU."""

from __future__ import annotations

from clcuda.api.devices.geometry import block_shape
from clcuda.api.devices.interface import Options
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import shaped_positions, with_declarations
from clcuda.lang import errors
from clcuda.lang.analysis.effects import is_parallel
from clcuda.lang.codegen.c import emit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes import parallelize
from clcuda.lang.passes.schedule import pfor, preduce
from clcuda.lang.passes.schedule.outline import outline, program_of
from clcuda.lang.passes.schedule.plan import Serial
from clcuda.lang.passes.schedule.planner import make_plan
from clcuda.lang.source import Span

_LARGE = 4096
_USUAL_BLOCK = (256, 1, 1)


def launches(program: ir.Program, block: Triple | None = None) -> list[tuple[ir.Program, Triple]]:
    """The explicit-grid programs that run for large arrays, each with its block."""
    program = parallelize.parallelized(program)
    if declared := program.entry.declarations.get("block-dim"):
        block = block_shape(declared)
    if program.entry.result == VOID and not is_parallel(program):
        return [(program, block or _USUAL_BLOCK)]
    plan = make_plan(program)
    found: list[tuple[ir.Program, Triple]] = []
    with deep_recursion():
        for step in plan.launches:
            if isinstance(step, Serial):
                found.append((outline(plan, step.body).program, (1, 1, 1)))
                continue
            loop, extents = step.loop, [_LARGE] * len(step.loop.indices)
            if isinstance(loop, ir.Pfor):
                layout = pfor.choose_layout(extents, block)
                passes = [(pfor.outline_pfor(plan, loop, layout), layout)]
            else:
                first = preduce.choose_tiling(loop, extents).layout
                later = preduce.choose_tiling(loop, [_LARGE]).layout
                passes = [
                    (preduce.outline_pass(plan, loop, first, True), first),
                    (preduce.outline_pass(plan, loop, later, False), later),
                ]
            found += [(made.program, (lay.width, lay.height, 1)) for made, lay in passes]
    return found


def cuda_source(program: ir.Program, block: Triple | None = None) -> str:
    """One translation unit. A kernel of several launches has a numbered entry for each."""
    programs = [launch for launch, _ in launches(program, block)]
    if len(programs) == 1:
        return _emitted(programs[0])
    units = []
    for number, launch in enumerate(programs, 1):
        numbered = program_of(replace(launch.entry, name=f"{launch.entry.name}-{number}"), launch)
        units.append(f"namespace launch_{number} {{\n{_emitted(numbered)}}}\n")
    return "\n".join(units)


def ptx(program: ir.Program, arch: str, options: Options, block: Triple | None = None) -> str:
    from clcuda.api.backends.cuda import compiler

    return compiler.ptx(cuda_source(program, block), arch, _flags(options, program))


def cubin(program: ir.Program, arch: str, options: Options, block: Triple | None = None) -> bytes:
    from clcuda.api.backends.cuda import compiler

    return compiler.cubin(cuda_source(program, block), arch, _flags(options, program))


def llvm(program: ir.Program, options: Options, block: Triple | None = None) -> str:
    """The CPU device's LLVM IR: one module for each launch."""
    from clcuda.api.backends.cpu.device import llvm_text

    options = with_declarations(options, program)
    return "\n".join(
        llvm_text(launch, shape, options._replace(dense=frozenset(shaped_positions(launch))))
        for launch, shape in launches(program, block)
    )


def explanation(program: ir.Program, options: Options, block: Triple | None = None) -> str:
    """How the CPU device runs a kernel, and by source line what keeps it from running faster."""
    from clcuda.api.backends.cpu import jit
    from clcuda.lang.codegen.llvm import pipeline as cpu

    lines = [errors.describe(note, span) for span, note in parallelize.explain(program)]
    notes: dict[tuple[str, str], Span] = {}
    for launch, shape in launches(program, block):
        dense = frozenset(shaped_positions(launch))
        emitted = cpu.emit(launch, jit.host(), shape, dense, options.fast_math)
        lines.append(f"  blocks of {shape} run {emitted.layout}")
        notes |= {(str(span), note): span for span, note in emitted.notes if span.is_users}
    ordered = sorted(notes.items(), key=lambda item: (item[1].source.name, item[1].start))
    lines += [errors.describe(note, span) for (_, note), span in ordered]
    lines += [] if notes else ["  no line stands out"]
    return "\n".join([f"{program.entry.name}:", *lines, ""])


def _flags(options: Options, program: ir.Program) -> tuple[str, ...]:
    options = with_declarations(options, program)
    return *(("--use_fast_math",) if options.fast_math else ()), *options.cuda_options


def _emitted(program: ir.Program) -> str:
    return emit(program, frozenset(shaped_positions(program))).text
