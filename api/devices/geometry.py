"""The shape of a launch, held to CUDA's limits on every device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clcuda.api.errors import Triple

Dimensions = int | Sequence[int]

MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024
MAX_FIXED_SHARED_BYTES = 48 * 1024
MAX_SHARED_BYTES = 227 * 1024  # the most that any GPU offers; each GPU applies its own limit too
_LIMITS = {"grid_dim": (MAX_BLOCKS, 65535, 65535), "block_dim": (1024, 1024, 64)}


class Geometry(NamedTuple):
    grid: Triple
    block: Triple
    shared_bytes: int = 0


ONE_THREAD = Geometry((1, 1, 1), (1, 1, 1))


def geometry(grid_dim: Dimensions, block_dim: Dimensions, shared_bytes: int) -> Geometry:
    """The checked form of what a caller gave."""
    # As keys, 1.0 and True would pass for 1.
    if _is_plain(grid_dim) and _is_plain(block_dim) and type(shared_bytes) is int:
        return _remembered(grid_dim, block_dim, shared_bytes)
    return _checked(grid_dim, block_dim, shared_bytes)


def _is_plain(value: object) -> bool:
    return type(value) is int or (type(value) is tuple and {*map(type, value)} == {int})


def block_shape(block_dim: Dimensions) -> Triple:
    x, y, z = block = _triple("block_dim", block_dim, least=1)
    if x * y * z > MAX_THREADS:
        raise ValueError(f"block_dim {block} has {x * y * z} threads; the limit is {MAX_THREADS}")
    return block


def _checked(grid_dim: Dimensions, block_dim: Dimensions, shared_bytes: int) -> Geometry:
    shared_bytes = _integer("shared_bytes", shared_bytes)
    if shared_bytes < 0:
        raise ValueError(f"shared_bytes is {shared_bytes}; it cannot be negative")
    return Geometry(_triple("grid_dim", grid_dim, least=0), block_shape(block_dim), shared_bytes)


_remembered = lru_cache(maxsize=256)(_checked)


def _triple(name: str, value: object, least: int) -> Triple:
    extents = value if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{name} has {len(extents)} extents; it takes one, two or three")
    x, y, z = (*[_integer(name, extent) for extent in extents], 1, 1)[:3]
    for axis, extent, limit in zip("xyz", (x, y, z), _LIMITS[name], strict=True):
        if extent < least:
            raise ValueError(f"{name} is {extent} along {axis}; it must be at least {least}")
        if extent > limit:
            raise ValueError(f"{name} is {extent} along {axis}; the limit is {limit}")
    return x, y, z


def _integer(name: str, value: object) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"{name} takes integers, not the {type(value).__name__} {value!r}")
