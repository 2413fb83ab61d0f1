"""What the loop optimiser makes of a kernel's nests on this processor, for example arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clcuda.api.devices.interface import Options, Unit
from clcuda.api.devices.registry import get_device
from clcuda.api.launch.launcher import shaped_positions, with_declarations
from clcuda.api.launch.tile_plans import TilePlan
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes import parallelize
from clcuda.lang.passes.loops.costs import Machine
from clcuda.lang.passes.loops.explanations import explain
from clcuda.lang.passes.loops.nests import Nest
from clcuda.lang.passes.schedule.candidates import is_candidate, least_elements
from clcuda.lang.passes.schedule.plan import Parallel, Serial, Set, every_step
from clcuda.lang.passes.schedule.planner import make_plan
from clcuda.lang.passes.schedule.tile_sizes import has_tiles
from clcuda.lang.passes.schedule.whole_arrays import needs_plan
from clcuda.lang.passes.tiles.nodes import Unsupported
from clcuda.lang.passes.tiles.replay import TileKernel
from clcuda.lang.source import Span
from clcuda.tools.export.examples import Example


class TunedNests:
    """`units` has the launch of each step that is tuned, by its place among the plan's launches."""

    def __init__(self, program: ir.Program, options: Options, like: Sequence[str] | None) -> None:
        self.notes: list[tuple[Span, str]] = []
        self.units: dict[int, Unit] = {}
        self._options = with_declarations(options, program)
        if has_tiles(tuple(program.functions.values())) and self._is_tiled(program):
            return
        program = parallelize.parallelized(program)
        is_free = "block-dim" not in program.entry.declarations
        if is_free and (needs_plan(program) or least_elements(program)):
            self._plan = make_plan(program)
            self._example = Example(self._plan.program.entry.params, like)
            with deep_recursion():
                for step, _ in every_step(self._plan.steps):
                    if isinstance(step, Set):
                        self._example.assign(step.var, step.value)
                    elif isinstance(step, Serial | Parallel):
                        self.notes += self._tune(step)

    def _is_tiled(self, program: ir.Program) -> bool:
        """Also notes whether its loops over tiles, and their derivatives, run as tiles."""
        loops = [x for x in walk(program.functions.values()) if isinstance(x, ir.Pfor | ir.Preduce)]
        span, what = next(filter(has_tiles, loops), program.entry).span, "the tiles run"
        tiled = None
        try:
            tiled = TilePlan(program, self._options, ())
            what = "the loop runs as tiles, but under a derivative"
            for launcher in tiled.launchers:
                TileKernel(launcher.loop)
            self.notes.append((span, "the loop and its derivatives run as tiles"))
        except Unsupported as why:
            self.notes.append((span, f"{what} as plain loops, since {why}"))
        return tiled is not None

    def _tune(self, step: Serial | Parallel) -> Iterator[tuple[Span, str]]:
        device, loop = get_device("cpu"), step.loop if isinstance(step, Parallel) else step
        if not (device.vector_unit and is_candidate(self._plan.program, loop)):
            return
        nest = Nest(self._plan, loop)
        if not (launch := self._example.launch_of(nest)):
            return
        machine = Machine(device.vector_unit, device.compute_units)
        version = nest.version(*launch, machine, self._options.fast_math)
        if not (version.outlined and version.tuned):
            yield nest.loop.span, f"the loops here run as they were written, since {version.why}"
            return
        yield from explain(version.tuned)
        program = version.outlined.program
        options = self._options._replace(dense=frozenset(shaped_positions(program)))
        block = version.tuned.choice.lanes, 1, 1
        self.units[self._plan.launches.index(step)] = Unit(program, options, block)
