"""`cu.tiles` and `cu.ptiles` as plain Python runs them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from clcuda.lang.limits import TILE_SIZE


def tiles(shape: Any, size: Any = None) -> Iterator[Any]:
    """Slices that cover `range(shape)` in order; for a shape, tuples of slices.

    `size` is the most that a slice holds: one number, or one for each axis. Where it is None, a
    kernel has the device choose.
    """
    if not isinstance(shape, Iterable):
        step = TILE_SIZE if size is None else operator.index(size)
        if step <= 0:
            raise ValueError("the size of a tile must be positive")
        return (slice(start, min(start + step, shape)) for start in range(0, shape, step))
    shape = tuple(shape)
    sizes = tuple(size) if isinstance(size, Iterable) else (size,) * len(shape)
    if len(sizes) != len(shape):
        raise ValueError(f"these tiles have {len(shape)} axes, but {len(sizes)} sizes are given")
    return product(*map(tiles, shape, sizes))


def ptiles(shape: Any, size: Any = None) -> Iterator[Any]:
    """Like `tiles`, but in a kernel the passes of the loop run in parallel."""
    return tiles(shape, size)
