"""The shape of a launch, and its limits: CUDA's on every device, and a device's own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from clcuda.api.errors import Triple
from clcuda.lang.limits import BLOCK, BLOCK_THREADS, GRID, SHARED_BYTES

Dimensions = int | Sequence[int]

MAX_BLOCKS = GRID[0]


class Geometry(NamedTuple):
    grid: Triple
    block: Triple
    shared_bytes: int = 0


class Limits(NamedTuple):
    """The largest launch of a device. No device may exceed the defaults, which are CUDA's."""

    threads: int = BLOCK_THREADS  # of a block
    block: Triple = BLOCK
    grid: Triple = GRID
    shared_bytes: int = 227 * 1024  # of a block, in all; the most that any GPU offers
    fixed_shared_bytes: int = SHARED_BYTES  # the part of it whose size the kernel declares
    axis_threads: int = GRID[0] * BLOCK_THREADS  # along one axis of the whole grid

    @lru_cache(256)  # noqa: B019 (there are few limits, and they live for ever)
    def excess(self, shape: Geometry, fixed_shared_bytes: int) -> str | None:
        """What a launch needs beyond these limits, if anything."""
        shared = fixed_shared_bytes + shape.shared_bytes
        if shared > self.shared_bytes:
            return (
                f"{shared} bytes of shared memory, of which shared_bytes is "
                f"{shape.shared_bytes}; the limit is {self.shared_bytes}"
            )
        for what, needed, limit in (
            ("bytes of shared memory of fixed size", fixed_shared_bytes, self.fixed_shared_bytes),
            ("threads a block", prod(shape.block), self.threads),
            *zip([f"threads along {axis}" for axis in "xyz"], shape.block, self.block, strict=True),
            *zip([f"blocks along {axis}" for axis in "xyz"], shape.grid, self.grid, strict=True),
            ("threads along an axis", max(map(mul, shape.grid, shape.block)), self.axis_threads),
        ):
            if needed > limit:
                return f"{needed} {what}; the limit is {limit}"
        return None


ONE_THREAD = Geometry((1, 1, 1), (1, 1, 1))
WIDEST = Limits()


def geometry(grid_dim: Dimensions, block_dim: Dimensions, shared_bytes: int) -> Geometry:
    """The checked form of what a caller gave."""
    # As keys, 1.0 and True would pass for 1.
    if _is_plain(grid_dim) and _is_plain(block_dim) and type(shared_bytes) is int:
        return _remembered(grid_dim, block_dim, shared_bytes)
    return _checked(grid_dim, block_dim, shared_bytes)


def _is_plain(value: object) -> bool:
    return type(value) is int or (type(value) is tuple and {*map(type, value)} == {int})


def block_shape(block_dim: Dimensions) -> Triple:
    x, y, z = block = _triple("block_dim", block_dim, 1, WIDEST.block)
    if x * y * z > BLOCK_THREADS:
        raise ValueError(f"block_dim {block} has {x * y * z} threads; the limit is {BLOCK_THREADS}")
    return block


def _checked(grid_dim: Dimensions, block_dim: Dimensions, shared_bytes: int) -> Geometry:
    shared_bytes = _integer("shared_bytes", shared_bytes)
    if shared_bytes < 0:
        raise ValueError(f"shared_bytes is {shared_bytes}; it cannot be negative")
    grid = _triple("grid_dim", grid_dim, 0, WIDEST.grid)
    return Geometry(grid, block_shape(block_dim), shared_bytes)


_remembered = lru_cache(maxsize=256)(_checked)


def _triple(name: str, value: object, least: int, limits: Triple) -> Triple:
    extents = value if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{name} has {len(extents)} extents; it takes one, two or three")
    x, y, z = (*[_integer(name, extent) for extent in extents], 1, 1)[:3]
    for axis, extent, limit in zip("xyz", (x, y, z), limits, strict=True):
        if extent < least:
            raise ValueError(f"{name} is {extent} along {axis}; it must be at least {least}")
        if extent > limit:
            raise ValueError(f"{name} is {extent} along {axis}; the limit is {limit}")
    return x, y, z


def _integer(name: str, value: object) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"{name} takes integers, not the {type(value).__name__} {value!r}")
