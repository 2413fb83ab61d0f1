"""`cu.noise` in plain Python. Kernels get the same values from lang/prelude/noise.lisp."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

_WORD = 0xFFFFFFFF


def noise(*point: Any, seed: int = 0) -> Any:
    """Gradient noise at a point of 1 to 4 dimensions, given as numbers or as one vector.

    It is smooth, lies from -1 to 1, and is 0 wherever all the coordinates are whole.
    """
    coordinates = tuple(point[0]) if len(point) == 1 and np.ndim(point[0]) == 1 else point
    if not 1 <= len(coordinates) <= 4 or any(map(np.ndim, coordinates)):
        raise TypeError("noise takes 1 to 4 numbers, or one vector of as many")
    seed = operator.index(seed)
    value = math.nan
    if all(map(math.isfinite, coordinates)):
        start = _mix(_mix(seed + 0x9E3779B9) + (seed >> 32))
        value = 2 / len(coordinates) * _blend([float(x) for x in coordinates], start, [])
    floats = [x for x in coordinates if isinstance(x, np.floating)]
    return np.result_type(np.float32, *floats).type(value) if floats else value


def _mix(x: int) -> int:
    x &= _WORD
    x = (x ^ x >> 16) * 0x7FEB352D & _WORD
    x = (x ^ x >> 15) * 0x846CA68B & _WORD
    return x ^ x >> 16


def _blend(coordinates: list[float], hashed: int, offsets: list[float]) -> float:
    """Between the corners that agree on the axes so far, from which the point has `offsets`."""
    if not coordinates:
        return sum(((hashed >> 8 * n & 255) / 127.5 - 1) * x for n, x in enumerate(offsets))
    cell = math.floor(coordinates[0])
    x = coordinates[0] - cell
    low, high = (
        _blend(coordinates[1:], _mix(hashed + cell + side), [*offsets, x - side]) for side in (0, 1)
    )
    return low + x**3 * (10 + x * (6 * x - 15)) * (high - low)
