"""Picks, for each launch of a parallel loop on a GPU, how its passes are laid over the threads."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from clcuda.api.devices.geometry import MAX_BLOCKS, Geometry
from clcuda.api.devices.interface import Device, Feature
from clcuda.api.launch.nests import VersionCache
from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.effects import static_shared_bytes
from clcuda.lang.ir import nodes as ir
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.mapping import InBlocks, mapped
from clcuda.lang.passes.coalesce.space import Gpu
from clcuda.lang.passes.loops.nests import Arrangement
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.plan import Outlined, Plan

L = TypeVar("L")

# Of shared memory: what a few variables take, and what a device may need for warp operations.
_VARIABLE_BYTES, _DEVICE_BYTES = 3072, 2304


class _Prepared(NamedTuple):
    launch: Any
    threads: int
    blocks: Callable[[Callable[[ir.Var], Any]], int]


class Mappings(VersionCache[_Prepared | ir.Pfor], Generic[L]):
    """`prepare` makes what launches a version's program."""

    def __init__(
        self,
        plan: Plan,
        loop: ir.Pfor | ir.Preduce,
        device: Device,
        fast_math: bool,
        prepare: Callable[[Outlined], L],
    ) -> None:
        super().__init__(plan, loop)
        limits = device.limits
        threads = 1 << min(limits.threads, limits.block[0]).bit_length() - 1
        room = min(limits.fixed_shared_bytes, limits.shared_bytes - _DEVICE_BYTES)
        block_bytes = room - _VARIABLE_BYTES
        abilities = device.has_shuffles, 8 if Feature.INT64_ATOMICS in device.features else 4
        self._gpu = Gpu(device.compute_units, threads, block_bytes, limits.shared_bytes, *abilities)
        self._fast_math = fast_math
        self._prepare = prepare

    def find(
        self, extents: Sequence[int], values: dict[ir.Var, Any], twins: Mapping[int, int]
    ) -> tuple[L, Geometry] | ir.Pfor | None:
        """A launch whose own integers are `extents`, or another loop that does the same."""
        found = self.version(extents, values, twins) if self._gpu.threads >= WARP else None
        if not isinstance(found, _Prepared):
            return found
        own = dict(zip(self.nest.extents, extents, strict=True))
        blocks = found.blocks(ChainMap(own, values).__getitem__)
        geometry = Geometry((blocks, 1, 1), (found.threads, 1, 1))
        return (found.launch, geometry) if 0 < blocks <= MAX_BLOCKS else None

    def _find_layout(
        self, layouts: Sequence[tuple[Any, Any, int]], twins: tuple[int, ...]
    ) -> tuple[list[int], dict[ir.Var, tuple[int, ...]], Arrangement | None]:
        lengths, strides, arrangement = super()._find_layout(layouts, twins)
        dense = tuple(each.index(min(each, key=abs)) for each in strides.values())
        return lengths, strides, arrangement and Arrangement(twins, (), False, dense)

    def _make(
        self, sizes: Sequence[int], strides: Any, arrangement: Arrangement, is_general: bool
    ) -> tuple[list[Affine], _Prepared | ir.Pfor | None]:
        options = self._gpu, self._fast_math, is_general
        conditions, made = mapped(self.nest, sizes, strides, arrangement, *options)
        if not isinstance(made, InBlocks):
            return conditions, made
        if static_shared_bytes(made.outlined.program) > self._gpu.block_bytes + _VARIABLE_BYTES:
            return conditions, None
        launch = self._prepare(made.outlined)
        return conditions, _Prepared(launch, made.threads, host.evaluator(made.blocks))
