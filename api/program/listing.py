"""The code that a kernel becomes, for people and tools to read. None of it needs a GPU."""

from __future__ import annotations

from collections.abc import Container

from clcuda.api.devices.backends import backend_of
from clcuda.api.devices.geometry import block_shape
from clcuda.api.devices.interface import Options, Unit
from clcuda.api.devices.registry import backend
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import shaped_positions, with_declarations
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes import parallelize
from clcuda.lang.passes.schedule import pfor, preduce
from clcuda.lang.passes.schedule.outline import outline, program_of
from clcuda.lang.passes.schedule.plan import Serial
from clcuda.lang.passes.schedule.planner import make_plan
from clcuda.lang.passes.schedule.whole_arrays import needs_plan

_LARGE = 4096
_USUAL_BLOCK = (256, 1, 1)


def launches(
    program: ir.Program, block: Triple | None = None, skipped: Container[int] = ()
) -> list[tuple[ir.Program, Triple]]:
    """The explicit-grid programs that run for large arrays, each with its block.

    `skipped` has the positions of steps to leave out, among those of the plan that launch.
    """
    program = parallelize.parallelized(program)
    if declared := program.entry.declarations.get("block-dim"):
        block = block_shape(declared)
    if not needs_plan(program):
        return [] if 0 in skipped else [(program, block or _USUAL_BLOCK)]
    plan = make_plan(program)
    found: list[tuple[ir.Program, Triple]] = []
    with deep_recursion():
        for step in [x for n, x in enumerate(plan.launches) if n not in skipped]:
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


def emit(
    program: ir.Program, form: str, options: Options, arch: str = "", block: Triple | None = None
) -> bytes:
    """A kernel in a form such as "cuda" or "llvm". Each of several launches is a numbered entry."""
    units = units_of(program, options, block)
    for number, unit in enumerate(units if len(units) > 1 else (), 1):
        entry = replace(unit.program.entry, name=f"{unit.program.entry.name}-{number}")
        units[number - 1] = unit._replace(program=program_of(entry, unit.program))
    return backend(backend_of(form, arch)).emit(form, units, arch)


def units_of(
    program: ir.Program, options: Options, block: Triple | None, skipped: Container[int] = ()
) -> list[Unit]:
    """What a back end is given to show: each launch, as compiled for contiguous arrays."""
    options = with_declarations(options, program)
    return [
        Unit(launch, options._replace(dense=frozenset(shaped_positions(launch))), shape)
        for launch, shape in launches(program, block, skipped)
    ]
