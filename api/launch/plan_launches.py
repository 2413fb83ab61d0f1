"""Chooses the variant of each loop of a plan that suits a device and some extents."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from clcuda.api.devices.geometry import MAX_BLOCKS, Geometry
from clcuda.api.devices.interface import Device, Options
from clcuda.api.devices.packing import input_types
from clcuda.api.errors import Triple
from clcuda.api.launch.launcher import (
    Launcher,
)
from clcuda.api.launch.scalars import raw_packer
from clcuda.api.locks import ProcessLock
from clcuda.lang.analysis.effects import has_inner_loops
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Scalar
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.coalesce.candidates import may_coalesce
from clcuda.lang.passes.schedule import host, pfor, preduce, strips, warp_tree
from clcuda.lang.passes.schedule.accumulators import as_atomics
from clcuda.lang.passes.schedule.candidates import is_candidate
from clcuda.lang.passes.schedule.layout import THREADS
from clcuda.lang.passes.schedule.plan import (
    Outlined,
    Plan,
    Serial,
)

if TYPE_CHECKING:
    from clcuda.api.launch.coalesced import Mappings
    from clcuda.api.launch.coarsened import Variants
    from clcuda.api.launch.nests import Versions
    from clcuda.lang.passes.coarsening.variants import Choice, Runs

_SHAPES_REMEMBERED = 64
_BLOCK_SIZES = [THREADS >> halvings for halvings in range(THREADS.bit_length())]


class PlanLaunch:
    """An outlined program, and how its operands are found among the plan's variables."""

    then: ir.Body | None = None  # the serial step that a reduction's last pass also runs

    def __init__(self, outlined: Outlined, options: Options) -> None:
        self.launcher = Launcher(outlined.program, options)
        self.captures = outlined.captures
        params = outlined.program.entry.params
        self.globals = self.launcher.inputs[len(params) :]
        types = enumerate(input_types(outlined.program))
        self.arrays = [at for at, type_ in types if isinstance(type_, Pointer | Array)]
        self.packers = [
            (position, raw_packer(var.type))
            for position, var in enumerate(params)
            if isinstance(var.type, Scalar) and host.is_exact(var.type)
        ]

    def fits(self, device: Device, threads: int) -> bool:
        """Whether the device runs blocks of so many threads of this program."""
        if threads > device.limits.threads:
            return False
        if device.limits_each_kernel:
            return threads <= self.launcher.executable(device).most_threads
        return True


Nest = ir.Pfor | ir.Preduce | Serial
# Launches, each with the integers among its own arguments.
_Schedule = list[tuple[PlanLaunch, tuple[int, ...], Geometry]]


class PlanLaunches:
    """A plan's launches, which are outlined and compiled as they are first needed."""

    def __init__(self, plan: Plan, options: Options, fast_math: bool, name: str) -> None:
        self.plan, self.name = plan, name
        self._options, self._fast_math = options, fast_math
        self._launches: dict[Hashable, PlanLaunch] = {}
        self._lock = ProcessLock()
        # Time loops and repeated calls meet the same extents again and again.
        self.grids = lru_cache(_SHAPES_REMEMBERED)(self._grids)
        self.passes = lru_cache(_SHAPES_REMEMBERED)(self._passes)
        self.last_passes = lru_cache(_SHAPES_REMEMBERED)(self._last_passes)
        self.coarsened_grids = lru_cache(_SHAPES_REMEMBERED)(self._coarsened_grids)
        self.variants = cache(self._variants)
        self.mappings = cache(self._mappings)
        self.versions = cache(self._versions)
        self.has_inner_loops = cache(partial(has_inner_loops, self.plan.program))
        self.by_strips = cache(self._by_strips)
        self.as_atomics = cache(partial(as_atomics, self.plan))

    def launch_for(self, make: Callable[..., Outlined], *details: Hashable) -> PlanLaunch:
        key = make, details
        if key not in self._launches:
            with self._lock, deep_recursion():
                if key not in self._launches:
                    self._launches[key] = PlanLaunch(make(self.plan, *details), self._options)
        return self._launches[key]

    def _versions(self, device: Device, loop: Nest) -> Versions[PlanLaunch] | None:
        """None unless the loop optimiser may improve the loop on this device."""
        if not (is_candidate(self.plan.program, loop) and (unit := device.vector_unit)):
            return None
        from clcuda.api.launch.nests import Versions  # the loop optimiser is slow to import

        prepare = partial(PlanLaunch, options=self._options)
        return Versions(self.plan, loop, unit, device.compute_units, self._fast_math, prepare)

    def _mappings(
        self, device: Device, loop: ir.Pfor | ir.Preduce, is_turned: bool
    ) -> Mappings[PlanLaunch] | None:
        if not may_coalesce(self.plan.program, loop, is_turned):
            return None
        from clcuda.api.launch.coalesced import Mappings  # as slow to import as the loop optimiser

        prepare = partial(PlanLaunch, options=self._options)
        return Mappings(self.plan, loop, device, self._fast_math, prepare)

    def _by_strips(self, device: Device, loop: ir.Preduce) -> ir.Preduce | None:
        if not self.versions(device, loop):
            return None
        return strips.by_strips(self.plan.program, loop, self._fast_math)

    def _grids(
        self, device: Device, loop: ir.Pfor, extents: tuple[int, ...], block: Triple | None
    ) -> _Schedule:
        if min(extents) <= 0:
            return []
        sizes = _BLOCK_SIZES
        if self.has_inner_loops(loop.body) and device.vector_unit:
            sizes = [pfor.threads_for_long_passes(extents, device.compute_units)]
        for threads in sizes:
            layout = pfor.choose_layout(extents, block, threads)
            launch = self.launch_for(pfor.outline_pfor, loop, layout)
            if block or launch.fits(device, threads):
                break
        return [
            (launch, own, Geometry(grid, (layout.width, layout.height, 1)))
            for grid, own in pfor.grids(extents, layout)
        ]

    def _variants(self, loop: ir.Pfor | ir.Preduce, packet_bytes: int) -> Variants:
        from clcuda.api.launch.coarsened import Variants  # as slow to import as the loop optimiser

        return Variants(self.plan, loop, packet_bytes)

    def _coarsened_grids(self, device: Device, choice: Choice) -> _Schedule:
        """Empty if the variant needs too many registers for its blocks."""
        from clcuda.lang.passes.coarsening.outline import outline_variant

        launch, layout = self.launch_for(outline_variant, choice.variant), choice.variant.layout
        return [
            (launch, (*own, *choice.numbers), Geometry(grid, (layout.width, layout.height, 1)))
            for grid, own in pfor.grids(choice.threads, layout)
            if launch.fits(device, layout.width * layout.height)
        ]

    def _passes(
        self,
        device: Device,
        loop: ir.Preduce,
        extents: tuple[int, ...],
        has_values: bool,
        may_tune: bool,
        runs: Runs | None,
        then: ir.Body | None,
    ) -> _Schedule:
        """With `has_values`, an array already holds the value of each of the loop's passes.

        On a GPU, the first pass is of the variant `runs`, and a later last one ends with `then`.
        """
        passes: _Schedule = []
        while not passes or extents != (1,):
            is_first = not (passes or has_values)
            for threads in _BLOCK_SIZES:
                tiling = preduce.choose_tiling(loop, extents, threads, is_later=bool(passes))
                layout, blocks, arguments = tiling
                if may_tune and device.vector_unit and not is_first:
                    launch = self.launch_for(preduce.outline_serial_pass, loop, layout)
                    layout = layout._replace(width=1, height=1)
                    break
                tree = loop, layout, device.has_shuffles
                if not (may_tune and device.packet_bytes and warp_tree.suits(loop, layout)):
                    launch = self.launch_for(preduce.outline_pass, loop, layout, is_first)
                elif not is_first:
                    last = then if blocks == 1 and passes else None
                    launch = self.launch_for(warp_tree.outline_later_pass, *tree, last)
                    launch.then = last
                elif runs:
                    from clcuda.lang.passes.coarsening.outline import outline_runs

                    launch = self.launch_for(outline_runs, *tree, runs)
                    layout = layout._replace(width=layout.width // runs.width)
                else:
                    launch = self.launch_for(warp_tree.outline_first_pass, *tree)
                if launch.fits(device, layout.width * layout.height):
                    break
            if blocks > MAX_BLOCKS:
                raise ValueError(f"a parallel reduction of {self.name} is too large: {extents}")
            geometry = Geometry((blocks, 1, 1), (layout.width, layout.height, 1))
            passes.append((launch, (*arguments, blocks == 1), geometry))
            extents = (blocks,)
        return passes

    def _last_passes(
        self, device: Device, loop: ir.Preduce, extents: tuple[int, ...], then: ir.Body | None
    ) -> tuple[PlanLaunch, preduce.Tiling, preduce.Tiling] | None:
        """One launch for both passes over an array of values, if they are two and it can be."""
        first = preduce.choose_tiling(loop, extents)
        second = preduce.choose_tiling(loop, (first.blocks,), is_later=True)
        suits = device.has_shuffles and warp_tree.suits(loop, first.layout)
        if not (suits and first.blocks > second.blocks == 1):
            return None
        launch = self.launch_for(warp_tree.outline_last_passes, loop, first.layout, then)
        return (launch, first, second) if launch.fits(device, THREADS) else None
