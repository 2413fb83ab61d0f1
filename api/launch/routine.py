"""A program as Python calls it: arguments checked, a device chosen, one launch or a plan run."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from clcuda.api.devices.geometry import ONE_THREAD, Dimensions, Geometry, block_shape, geometry
from clcuda.api.devices.interface import Device, Options
from clcuda.api.devices.registry import current_device, get_device
from clcuda.api.devices.streams import Stream, stream_on
from clcuda.api.launch.arguments import converter
from clcuda.api.launch.launcher import Launcher, Operand, Session, buffers_in
from clcuda.api.launch.overlap import check_assignment, overlap_at_all
from clcuda.lang.analysis.effects import accesses, find_grid_use, is_parallel
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.spelling import type_name
from clcuda.lang.ir.types import VOID, Scalar, Struct
from clcuda.lang.lazy import cached_property
from clcuda.lang.passes import parallelize
from clcuda.lang.passes.schedule.candidates import least_elements
from clcuda.lang.passes.schedule.tile_sizes import has_tiles
from clcuda.lang.passes.schedule.whole_arrays import kept_apart, needs_plan

if TYPE_CHECKING:
    from clcuda.api.launch.plans import PlanRunner
    from clcuda.api.launch.tile_plans import TilePlan


class Routine:
    """`launcher` is None where the program has parallel loops or a result, and so needs a plan."""

    def __init__(
        self, program: ir.Program, options: Options, launcher: Launcher | None = None
    ) -> None:
        self.original = program
        self.is_parallelized = parallelize.is_requested(program)
        self.program = program = parallelize.parallelized(program)
        entry = program.entry
        self.options = options
        self.name = entry.name
        self.is_parallel = is_parallel(program)
        self.is_pinned = entry.declarations.get("device") == ("cpu",)
        declared = entry.declarations.get("block-dim")
        self.declared_block = block_shape(declared) if declared else None
        self.most_threads = entry.declarations.get("launch-bounds", (None,))[0]
        if entry.result != VOID and not isinstance(entry.result, Scalar | Struct):
            result = type_name(entry.result, entry.span)
            raise TypeError(f"{entry.name} returns a {result}, which Python cannot receive")
        self.apart = kept_apart(program)
        self.launcher = None if needs_plan(program) else launcher or Launcher(program, options)
        self.read, self.written = self.launcher.accesses if self.launcher else accesses(program)
        self._converters = [
            converter(var, f"argument {var.name} of {entry.name}", var in self.written)
            for var in entry.params
        ]

    def check_count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self._converters):
            span = self.program.entry.span
            typed = [(var.name, type_name(var.type, span)) for var in self.program.entry.params]
            params = span.either(" ", ", ").join(
                span.either("({} {})", "{}: {}").format(*pair) for pair in typed
            )
            raise TypeError(
                f"{self.name} takes {len(self._converters)} arguments, ({params}), "
                f"but was given {len(args)}"
            )

    def operands(self, args: Sequence[Any]) -> list[Operand]:
        """The arguments, checked."""
        self.check_count(args)
        return [convert(arg) for convert, arg in zip(self._converters, args, strict=False)]

    def geometry(
        self, grid_dim: Dimensions | None, block_dim: Dimensions | None, shared_bytes: int
    ) -> Geometry | None:
        """The launch's shape, checked. A plan heeds only the block, and None leaves it free."""
        declared = self.declared_block
        if declared and block_dim is not None and block_shape(block_dim) != declared:
            option = self.program.entry.span.either("block-dim", "block_dim")
            raise ValueError(f"{self.name} declares {option} {declared}, not {block_dim}")
        if self.is_parallel:
            if grid_dim is not None or shared_bytes != 0:
                raise TypeError(
                    f"{self.name} has parallel loops, which choose their own grid; "
                    "leave out grid_dim and shared_bytes"
                )
            block_dim = declared or block_dim
            return None if block_dim is None else self._bounded(geometry(1, block_dim, 0))
        if self.launcher is None and (grid_dim, block_dim, shared_bytes) != (None, None, 0):
            raise TypeError(
                f"{self.name} returns a value or makes an array, so it runs on one thread; "
                "leave out grid_dim, block_dim and shared_bytes"
            )
        if grid_dim is None and block_dim is None:
            if self._grid_use:
                remedy = (
                    "needs grid_dim and block_dim" if self.launcher else "cannot return a value"
                )
                raise TypeError(f"{self.name} uses {self._grid_use}, so its launch {remedy}")
            return geometry(1, declared or 1, shared_bytes) if self.launcher else ONE_THREAD
        block_dim = declared or block_dim
        if grid_dim is None or block_dim is None:
            missing = "grid_dim" if grid_dim is None else "block_dim"
            raise TypeError(f"the launch of {self.name} lacks {missing}")
        return self._bounded(geometry(grid_dim, block_dim, shared_bytes))

    def device(self) -> Device:
        device = current_device()
        return get_device("cpu") if self.is_pinned and not device.is_host else device

    def run(self, operands: list[Operand], shape: Geometry | None, stream: Stream | None) -> Any:
        """Run on checked operands: the arguments, then the globals."""
        if self.is_parallelized and self.is_parallel and self._overlap(operands):
            plain = self.sequential
            return plain.run(operands, shape if plain.is_parallel else ONE_THREAD, stream)
        for target, source, may_be_same in self.apart:
            given = dict(zip(self.program.entry.params, operands, strict=False))
            [written], [read] = buffers_in(given[target]), buffers_in(given[source])
            check_assignment(written, read, may_be_same)
        device = self.device()
        with Session(device, stream_on(stream, device)) as session:
            if self.launcher is None:
                if self.tiled and self.tiled.can_run(lambda: self._overlap(operands)):
                    return self.tiled.run(session, operands)
                return self.runner.run(session, operands, shape.block if shape else None)
            assert shape is not None
            if shape == ONE_THREAD and self._is_worth_tuning(operands, device):
                return self.runner.run(session, operands, None)
            self.launcher.launch(session, operands, shape)
        return None

    @cached_property
    def runner(self) -> PlanRunner:
        from clcuda.api.launch.plans import PlanRunner  # the planner is slow to import

        return PlanRunner(self.program, self.options, self.written)

    @cached_property
    def tiled(self) -> TilePlan | None:
        """None unless the program has loops over tiles, and devices can lower them all."""
        if not (self.is_parallel and has_tiles(tuple(self.original.functions.values()))):
            return None
        from clcuda.api.launch.tile_plans import tile_plan  # slow to import

        return tile_plan(self.original, self.options, self.written)

    @cached_property
    def least_tuned(self) -> int | None:
        """The elements of an array from which a serial loop nest runs by a plan, to be tuned."""
        return least_elements(self.program) if self.launcher and not self.launcher.is_raw else None

    def _is_worth_tuning(self, operands: list[Operand], device: Device) -> bool:
        sizes = (buffer.size for operand in operands for buffer in buffers_in(operand))
        least = self.least_tuned
        return bool(least and max(sizes, default=0) >= least and device.vector_unit)

    @cached_property
    def sequential(self) -> Routine:
        return Routine(parallelize.sequential(self.original), self.options)

    def _overlap(self, operands: list[Operand]) -> bool:
        pairs = zip(operands, self.program.entry.params, strict=False)
        return overlap_at_all(
            [(buffer, var in self.written) for given, var in pairs for buffer in buffers_in(given)]
        )

    @cached_property
    def _grid_use(self) -> str | None:
        found = find_grid_use(self.program)
        return found[0] if found else None

    def _bounded(self, shape: Geometry) -> Geometry:
        if self.most_threads and prod(shape.block) > self.most_threads:
            option = self.program.entry.span.either("launch-bounds", "launch_bounds")
            raise ValueError(
                f"block_dim {shape.block} has {prod(shape.block)} threads, "
                f"but {self.name} declares {option} {self.most_threads}"
            )
        return shape
