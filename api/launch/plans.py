"""Runs the plan of a kernel with parallel loops or a result, on any device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import AbstractContextManager, closing
from functools import cache, lru_cache, partial
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from clcuda.api.devices.geometry import ONE_THREAD, Geometry
from clcuda.api.devices.interface import Launch, Options
from clcuda.api.devices.packing import inputs_of
from clcuda.api.errors import KernelError, Triple
from clcuda.api.launch.launcher import (
    Call,
    Operand,
    Session,
    as_argument,
    buffers_in,
    observer,
    promised,
    read_back,
    summing,
    with_declarations,
)
from clcuda.api.launch.overlap import check_overlap, overlap_at_all
from clcuda.api.launch.plan_launches import Nest, PlanLaunch, PlanLaunches
from clcuda.api.launch.recorded import RecordedPlan
from clcuda.api.launch.scalars import Sourced, python_value
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.memory.watchers import WATCHERS
from clcuda.lang import errors
from clcuda.lang.ir import constants
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import LONG, Array, FixedArray, Pointer, Scalar, Type
from clcuda.lang.lazy import cached_property
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.schedule import host, preduce, scratch, short_steps, strips
from clcuda.lang.passes.schedule.candidates import is_candidate
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import (
    ON_HOST,
    Branch,
    Jump,
    Parallel,
    Repeat,
    Serial,
    Set,
    Steps,
)
from clcuda.lang.passes.schedule.planner import make_plan

LEAST_COARSENED = 1 << 15  # with fewer passes, a GPU has threads to spare
LEAST_COALESCED = 1 << 13  # elements of an array; with fewer, the launch itself takes longer
_SHAPES_REMEMBERED = 64
# So many short steps take about as long to launch as one launch for all of them does to compile.
_STEPS_WORTH_JOINING, _SHORT_STEPS_IN_A_ROW = 4096, 16


class PlanRunner:
    """A program's plan, and what all its calls share."""

    def __init__(
        self,
        program: ir.Program,
        options: Options,
        written: Collection[ir.Var],
        keeps_tiles: bool = False,
    ) -> None:
        self.plan = make_plan(program, keeps_tiles)
        # With `keeps_tiles`, its maker adds what launches each loop over tiles.
        self.tile_loops: dict[ir.Node, Callable[..., None]] = {}
        self.name = program.entry.name
        self._program = program
        fast_math = with_declarations(options, program).fast_math
        self.launches = PlanLaunches(self.plan, options, fast_math, self.name)
        self._inputs = inputs_of(self.plan.program)
        self._written = [var in written for var in program.entry.params]
        self._is_parallel = any(isinstance(step, Parallel) for step in self.plan.launches)
        serial = [step for step in self.plan.launches if isinstance(step, Serial)]
        self._has_nest = any(is_candidate(program, step) for step in serial)
        self._cells = [(var, *_cell_layout(var.type)) for var in self.plan.cells]
        self.evaluator = cache(host.evaluator)
        self.short_steps = Counter[Repeat]()  # of each time loop, in all calls
        self.uneven_loops: set[Repeat] = set()  # where a very long step has followed short ones
        self.loop_variables = cache(partial(short_steps.host_variables, self.plan))

    def run(self, session: Session, operands: Sequence[Operand], block: Triple | None) -> Any:
        """Run on checked operands, the arguments and then the globals, and give the result."""
        if (current := observer.get()) is None:
            return self._run(session, operands, block, may_tune=not WATCHERS)
        with closing(current.rehearsals(session.device)) as turns:
            results = [self._run(session, operands, block, x and not WATCHERS) for x in turns]
        return results[-1]

    def _run(
        self, session: Session, operands: Sequence[Operand], block: Triple | None, may_tune: bool
    ) -> Any:
        arrays = [
            (buffer, written)
            for operand, written in zip(operands, self._written, strict=False)
            for buffer in buffers_in(operand)
        ]
        if not self._is_parallel:  # and so any overlap is allowed
            block, may_tune = None, may_tune and self._has_nest and not overlap_at_all(arrays)
        run = _Run(self, session, block, may_tune and not block)

        def crosses(written: int, twin: int) -> bool:
            run.note_twins(arrays[written][0], arrays[twin][0])
            return self._crosses(operands, written, twin)

        if self._is_parallel:
            check_overlap(arrays, crosses)
        views = iter(session.hold(arrays))
        if not session.device.is_host:  # refuse now what a later launch would
            for var, operand in zip(self.plan.program.entry.params, operands, strict=False):
                if isinstance(var.type, Pointer | Array):
                    as_argument(operand, var.type, views, session.device)
        for var, operand in zip(self._inputs, operands, strict=True):
            run.values[var] = host.decode(var.type, operand) if type(operand) is bytes else operand
        for var, dtype, shape in self._cells:
            run.values[var] = run.scratch(var.name, dtype, shape)
        try:
            jump = run.follow(self.plan.steps)
            return run.result(jump.value) if jump and jump.value else None
        except host.HostFault as fault:
            span = fault.span
            message = errors.describe(f"{fault} in kernel {self.name}", span)
            facts = {"kernel": self.name, "filename": span.source.name, "line": span.line}
            raise KernelError(message, kind=fault.kind, **facts) from None

    def _crosses(self, operands: Sequence[Operand], written: int, twin: int) -> bool:
        """Whether two arrays, by their positions among all arrays, must not be the same."""
        named = [
            (var, buffer.shape[: var.type.rank] if isinstance(var.type, Array) else ())
            for var, operand in zip(self._program.entry.params, operands, strict=False)
            for buffer in buffers_in(operand)
        ]
        return self._cross(*named[written], *named[twin])

    @cached_property
    def _cross(self) -> Callable[..., bool]:
        from clcuda.lang.passes.schedule.aliasing import Aliasing

        with deep_recursion():
            return lru_cache(_SHAPES_REMEMBERED)(Aliasing(self._program).conflict)


class _Run:
    """One call of a kernel."""

    def __init__(
        self, runner: PlanRunner, session: Session, block: Triple | None, may_tune: bool
    ) -> None:
        self.runner, self._launches = runner, runner.launches
        self._may_tune = may_tune
        self.session = session
        self.block = block
        current = observer.get()
        self._recording = current if isinstance(current, RecordedPlan) else None
        is_plain = current is self._recording  # no tape or capture
        self.values: dict[ir.Var, Any] = {ON_HOST: session.device.is_host and is_plain}
        self._may_join = may_tune and current is None and bool(session.device.vector_unit)
        self._most_passes = 0  # of the parallel loops in a time loop's step
        self._is_strict = session.device.checks
        self._staged: dict[Hashable, tuple[Launch, list[Any]]] = {}
        self._twins: dict[int, int] = {}  # by `id`: each array's first name, where it has several

    def note_twins(self, first: Buffer, second: Buffer) -> None:
        kept, dropped = (self._twins.get(id(each), id(each)) for each in (first, second))
        self._twins = {name: kept if x == dropped else x for name, x in self._twins.items()}
        self._twins[dropped] = kept

    def _evaluate(self, value: ir.Expr) -> Any:
        if self._is_strict:
            return host.evaluate(value, self._read, strict=True)
        return self.runner.evaluator(value)(self._read)

    def follow(self, steps: Steps) -> Jump | None:
        done = None  # a serial step that has run at the end of a reduction
        for step, following in zip_longest(steps, steps[1:]):
            jump = None
            match step:
                case Parallel(loop=loop):
                    extents = tuple([self._evaluate(extent) for extent in loop.extents])
                    self._most_passes = max(self._most_passes, prod(extents))
                    if isinstance(loop, ir.Preduce):
                        with self._summing(loop, extents):
                            done = self._reduce(loop, extents, following)
                    elif launch := self.runner.tile_loops.get(loop):
                        launch(self.session, self.values, extents, self.scratch)
                    elif not (
                        self._run_tuned(loop, extents) or self._run_coalesced(loop, extents, [])
                    ):
                        self._run_pfor(loop, extents)
                case Set(var=var, value=ir.Allocate() as made):
                    self._allocate(var, made)
                case Set(var=var, value=None):
                    self.values[var] = _nothing(var)
                case Set(var=var, value=value) if value:
                    self.values[var] = self._evaluate(value)
                case Branch():
                    taken = self._evaluate(step.test)
                    jump = self.follow(step.then if taken else step.otherwise)
                case Serial() if step is not done and not self._run_tuned(step, (1,)):
                    self._launch(self._launches.launch_for(outline, step.body), (), ONE_THREAD)
                case Repeat():
                    jump = self._repeat(step)
                case Jump():
                    jump = step
            if jump:
                return jump
        return None

    def _repeat(self, loop: Repeat) -> Jump | None:
        in_a_row = self._most_passes = 0
        while (end := self.follow(loop.body)) is None or end.kind == "continue":
            self.follow(loop.step)
            in_a_row = in_a_row + 1 if self._most_passes <= short_steps.MOST_PASSES else 0
            self._most_passes = 0
            if self._may_join and in_a_row >= _SHORT_STEPS_IN_A_ROW:
                self.runner.short_steps[loop] += 1
                if self.runner.short_steps[loop] >= _STEPS_WORTH_JOINING:
                    if self._run_short_steps(loop):
                        return None
                    in_a_row = 0
        return end if end.kind == "return" else None

    def _run_short_steps(self, loop: Repeat) -> bool:
        """Goes on with a time loop in one launch, if it can. Says whether the loop has ended."""
        runner = self.runner
        if loop in runner.uneven_loops or (variables := runner.loop_variables(loop)) is None:
            return False
        words = [LONG.wrap(int(self.values.get(var, 0))) for var in variables]
        state = np.array([*words, 0], np.int64)
        launch = self._launches.launch_for(short_steps.outline_steps, loop)
        self._launch(launch, (describe(state, "state"),), ONE_THREAD)
        *words, passes = state.tolist()
        for var, word in zip(variables, words, strict=True):
            assert isinstance(var.type, Scalar)
            self.values[var] = constants.cast(word, var.type)
        if passes > _SHORT_STEPS_IN_A_ROW * short_steps.MOST_PASSES:
            runner.uneven_loops.add(loop)
        return not passes

    def result(self, value: ir.Expr) -> Any:
        if isinstance(value, ir.Ref) and value.var in self.runner.plan.cells:
            if self._recording:
                return self.values[value.var]  # which a repeat reads once the launches have run
            if (later := promised(self.values[value.var])) is not None:
                return later
        found = self._evaluate(value)
        if isinstance(found, Sourced):
            return found.traced(value.type)  # type: ignore[arg-type]
        if isinstance(found, bytes):
            return python_value(np.frombuffer(found, dtype_of(value.type))[0])
        return found

    def _run_tuned(
        self,
        loop: Nest,
        extents: tuple[int, ...],
        values: list[Buffer] | None = None,
    ) -> bool:
        """Runs a loop nest in the version that suits this launch, if it has one.

        A reduction's passes leave their values in an array, which is added to `values`.
        """
        if not self._may_tune or min(extents) <= 0:
            return False
        versions = self._launches.versions(self.session.device, loop)
        if not (found := versions and versions.find(extents, self.values, self._twins)):
            return False
        launch, own, geometry = found
        if values is not None and isinstance(loop, ir.Preduce):
            values.append(self.scratch("values", dtype_of(loop.var.type), extents))
        self._launch(launch, (*own, *(values or ())), geometry)
        return True

    def _run_coalesced(
        self, loop: ir.Pfor | ir.Preduce, extents: tuple[int, ...], values: list[Buffer]
    ) -> bool:
        """As `_run_tuned`, on a GPU, where warps would use scattered elements or the same one."""
        device = self.session.device
        if not (self._may_tune and device.packet_bytes and min(extents) > 0):
            return False
        arrays = [x for x in self.values.values() if isinstance(x, Buffer)]
        if max([prod(extents), *(prod(x.shape) for x in arrays)]) < LEAST_COALESCED:
            return False
        is_turned = any(abs(n) < abs(x.strides[-1]) for x in arrays for n in x.strides[:-1])
        mappings = self._launches.mappings(device, loop, is_turned)
        if mappings and isinstance(loop, ir.Pfor):
            choice = self._variant(loop, extents)
            if choice and choice.variant.is_flat:  # coalesced already, and in packets
                return False
        found = mappings and mappings.find(extents, self.values, self._twins)
        if isinstance(found, ir.Pfor):
            self._run_pfor(found, tuple([self._evaluate(extent) for extent in found.extents]))
        elif found and found[0].fits(device, found[1].block[0]):
            if isinstance(loop, ir.Preduce):
                values.append(self.scratch("values", dtype_of(loop.var.type), extents))
                values.append(self.scratch("ended", np.dtype(np.int32), (1,)))
            self._launch(found[0], (*extents, *values), found[1])
        else:
            return False
        return True

    def _run_pfor(self, loop: ir.Pfor, extents: tuple[int, ...]) -> None:
        device = self.session.device
        choice = self._variant(loop, extents)
        launches = choice and self._launches.coarsened_grids(device, choice)
        for launch in launches or self._launches.grids(device, loop, extents, self.block):
            self._launch(*launch)

    def _variant(self, loop: ir.Pfor | ir.Preduce, extents: tuple[int, ...]) -> Any:
        """How a GPU's threads are to run several passes each, if they are."""
        packet_bytes = self.session.device.packet_bytes
        is_long = min(extents) > 0 and prod(extents) >= LEAST_COARSENED
        if not (self._may_tune and packet_bytes and is_long):
            return None
        variants = self._launches.variants(loop, packet_bytes)
        is_kept = observer.get() is not self._recording
        return variants.find(self.session, extents, self.values, self._twins, is_kept)

    def _summing(self, loop: ir.Preduce, extents: tuple[int, ...]) -> AbstractContextManager[None]:
        def by_atomics() -> Call | None:
            if (found := self._launches.as_atomics(loop)) is None:
                return None
            self.values[found[1]] = self.values[loop.var]
            grids = self._launches.grids(self.session.device, found[0], extents, None)
            calls = [(x.launcher, self._operands(x, own), shape) for x, own, shape in grids]
            return calls[0] if len(calls) == 1 else None

        return summing(self.session, by_atomics)

    def _reduce(self, loop: ir.Preduce, extents: tuple[int, ...], following: Any) -> Serial | None:
        """Gives the `following` step, if that has run too."""
        if min(extents) <= 0:
            self._launch(self._launches.launch_for(preduce.outline_empty, loop), (), ONE_THREAD)
            return None
        previous: list[Buffer] = []
        has_values = False
        is_long = self._may_tune and extents[0] >= strips.LEAST_PASSES
        if is_long and (outer := self._launches.by_strips(self.session.device, loop)):
            fewer = (self._evaluate(outer.extents[0]),)
            if has_values := self._run_tuned(outer, fewer, previous):
                extents = fewer
        has_values = has_values or self._run_tuned(loop, extents, previous)
        is_light = isinstance(following, Serial) and not self._launches.has_inner_loops(
            following.body
        )
        then = following.body if is_light else None
        if not has_values and (has_values := self._run_coalesced(loop, extents, previous)):
            ended = previous.pop()
            if both := self._launches.last_passes(self.session.device, loop, extents, then):
                launch, first, second = both
                partials = self.scratch("partials", dtype_of(loop.var.type), (first.blocks,))
                given = *first.arguments, False, partials, *previous
                given += *second.arguments, True, self.values[loop.var], ended
                block = first.layout.width, first.layout.height, 1
                self._launch(launch, given, Geometry((first.blocks, 1, 1), block))
                return following if then else None
        options = has_values, self._may_tune, self._variant(loop, extents)
        passes = self._launches.passes(self.session.device, loop, extents, *options, then)
        for launch, own, geometry in passes:
            blocks = geometry.grid[0]
            if blocks == 1:
                results = self.values[loop.var]
            else:
                results = self.scratch("partials", dtype_of(loop.var.type), (blocks,))
            self._launch(launch, (*own, results, *previous), geometry)
            previous = [results]
        return following if launch.then else None

    def _allocate(self, var: ir.Var, made: ir.Allocate) -> None:
        """A time loop keeps its array from one step to the next."""
        assert isinstance(made.type, Array)
        shape = tuple([max(self._evaluate(extent), 0) for extent in made.extents])
        if (watching := observer.get()) and not (self._recording and self.session.device.is_host):
            watching.will_allocate()
        if var not in self.values or self.values[var].shape[: len(shape)] != shape:
            self.values[var] = self.scratch(var.name, dtype_of(made.type.element), shape)

    def scratch(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Buffer:
        """An array for the device. A plain one is cheaper, unless launches are being recorded."""
        if not self.session.device.is_host or (observer.get() and not self._recording):
            block = MemoryBlock(dtype, shape)
            if not (observer.get() or WATCHERS):  # a launch writes each element before any reads it
                block._leave_unset(self.session.device)
            return describe(block, name)
        buffer = describe(np.zeros(shape, dtype), name)
        if self._recording:
            self._recording.keep(buffer)
        return buffer

    def _operands(self, launch: PlanLaunch, own: Sequence[Any]) -> list[Any]:
        find = self.values.__getitem__
        operands = [*map(find, launch.captures), *own, *map(find, launch.globals)]
        for position, pack in launch.packers:
            operands[position] = pack(operands[position])
        return operands

    def _launch(self, launch: PlanLaunch, own: Sequence[Any], geometry: Geometry) -> None:
        operands, session = self._operands(launch, own), self.session
        if not session.device.is_host or observer.get() or WATCHERS:
            launch.launcher.launch(session, operands, geometry)
            return
        # A time loop meets the same arrays again, which on the host have stayed where they were.
        key = launch, geometry.block, *[id(operands[at]) for at in launch.arrays]
        if key not in self._staged:
            launch.launcher.check_limits(session.device, geometry)
            staged = launch.launcher.stage(session, operands, geometry)
            if len(self._staged) >= _SHAPES_REMEMBERED:
                self._staged.clear()
            if all(session.is_steady(operands[at]) for at in launch.arrays):
                self._staged[key] = staged, [*operands]  # which keeps each `id` from another use
        else:
            staged = self._staged[key][0]
        for at in launch.arrays:
            operands[at] = staged.arguments[at]
        staged.executable.launch(operands, geometry, session.stream)

    def _read(self, var: ir.Var) -> Any:
        if var is scratch.GROUPS:
            device = self.session.device
            each = scratch.GROUPS_A_CORE if device.is_host else scratch.GROUPS_A_MULTIPROCESSOR
            return each * device.compute_units
        value = self.values[var]
        if var.space != "global" and var not in self.runner.plan.cells:
            return value
        # A block downloads only if a launch has written it since the last read.
        stored = value.array if value.block is None else value.block[0]
        return host.decode(var.type, read_back(value, var.type, stored.tobytes()))


def _cell_layout(type_: Type) -> tuple[np.dtype[Any], tuple[int, ...]]:
    if isinstance(type_, FixedArray):
        return dtype_of(type_.element), type_.shape
    return dtype_of(type_), (1,)


def _nothing(var: ir.Var) -> Operand:
    element = var.type.element  # type: ignore[union-attr]
    if isinstance(element, Pointer):
        return []
    shape = (0,) * getattr(var.type, "rank", 1)
    return describe(np.empty(shape, dtype_of(element)), var.name)
