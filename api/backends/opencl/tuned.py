"""On a driver for a CPU, a large launch gets code that is tuned to the magnitudes of its sizes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

from clcuda.api.devices.geometry import Geometry
from clcuda.api.devices.interface import Executable
from clcuda.api.errors import Triple
from clcuda.lang.analysis.ranges import Interval, Intervals
from clcuda.lang.codegen.c.opencl import OpenClSource
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import INT
from clcuda.lang.passes.guards.proofs import launch_intervals

LARGE = 1 << 16  # threads; a smaller launch would not repay another compile


class Tuned(Executable):
    """`emit` gives the source for launches within some intervals, or with None, for any launch."""

    def __init__(
        self,
        entry: ir.Function,
        emit: Callable[[Intervals | None], OpenClSource],
        build: Callable[[OpenClSource], Executable],
    ) -> None:
        self._ints = {at: var for at, var in enumerate(entry.params) if var.type == INT}
        self._plain, build_once = build(emit(None)), cache(build)
        self.most_threads = self._plain.most_threads
        variables = self._ints.values()

        @lru_cache(256)
        def version(sizes: tuple[int, ...], grid: Triple, block: Triple) -> Executable:
            given = dict(launch_intervals((), grid, block))
            given |= {("grid-dim", axis): Interval(1, n) for axis, n in enumerate(grid)}
            given |= {var: Interval(-n, n) for var, n in zip(variables, sizes, strict=True)}
            return build_once(emit(given))

        self._version = version

    def best_block_size(self, shared_bytes: int) -> int:
        return self._plain.best_block_size(shared_bytes)

    def launch(self, arguments: Sequence[Any], geometry: Geometry, stream: Any) -> None:
        self._choose(arguments, geometry).launch(arguments, geometry, stream)

    def _choose(self, arguments: Sequence[Any], geometry: Geometry) -> Executable:
        grid, block, _ = geometry
        if prod(grid) * prod(block) < LARGE:
            return self._plain
        sizes = tuple([_ceiling(*struct.unpack_from("=i", arguments[at])) for at in self._ints])
        found = self._version(sizes, tuple(map(_ceiling, grid)), block)
        return found if prod(block) <= found.most_threads else self._plain


def _ceiling(size: int) -> int:
    """A power of two that is at least the magnitude of `size`, so that few sizes are told apart."""
    return 1 << (abs(size) - 1).bit_length()
