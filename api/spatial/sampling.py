"""Values between the cells of a grid."""

from __future__ import annotations

from typing import Any

import numpy as np


def sample(grid: Any, point: Any) -> Any:
    """An array or a sparse grid, interpolated linearly along each of a point's 2 or 3 axes.

    `grid[i, j, k]` is the value at (i, j, k). Beyond the grid, the value is that at its edge.
    """
    if len(point) != len(grid.shape) or not 2 <= len(grid.shape) <= 3:
        raise ValueError("sample takes a grid of 2 or 3 axes, and a coordinate for each")
    rows, columns = _span(point[0], grid.shape[0]), _span(point[1], grid.shape[1])
    if len(grid.shape) == 2:
        return _mix(rows, lambda i: _mix(columns, lambda j: grid[i, j]))
    layers = _span(point[2], grid.shape[2])
    return _mix(rows, lambda i: _mix(columns, lambda j: _mix(layers, lambda k: grid[i, j, k])))


def _span(x: Any, length: Any) -> Any:
    """The indices on either side of `x`, and how far it is towards the second. A NaN stays one."""
    whole = np.floor(np.fmin(np.fmax(x, 0), max(length - 2, 0)))
    low = min(np.int32(whole), np.int32(length - 1))
    return low, min(low + 1, np.int32(length - 1)), np.clip(x - whole, 0, 1)


def _mix(span: Any, value_at: Any) -> Any:
    low, high, share = span
    return (1 - share) * value_at(low) + share * value_at(high)
