"""A bounding volume hierarchy: a tree that finds which of many boxes a box or a ray meets."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from clcuda.api import Const
from clcuda.api.program.decorators import defkernel, defstruct
from clcuda.api.spatial.probes import Box, ray_from
from clcuda.api.spatial.rows import checked_rows, float_type, new_points
from clcuda.api.spatial.tree import BLOCK, MOST_SHAPES, Tree
from clcuda.lang.frontend.python.resolution import prange


@defstruct
class _Boxes:
    """In the order of the tree's slots. A flat box has a z of zero, and an empty one is NaN."""

    lower: Any
    upper: Any

    def box(self, j: Any) -> tuple[Any, Any]:
        return self.lower.rows[j], self.upper.rows[j]


@defstruct
class Bvh:
    """`Bvh(lower, upper)` copies the corners of boxes, as arrays of shape (n, 2) or (n, 3)."""

    dimensions: Const
    _boxes: _Boxes
    _tree: Tree

    def __init__(self, lower: Any, upper: Any) -> None:
        lower, upper = _checked(lower, upper)
        (count, self.dimensions), dtype = lower.shape, float_type(lower, upper)
        self._boxes = _Boxes(new_points(count, dtype), new_points(count, dtype))
        _copy_boxes(lower, upper, self.dimensions, None, self._boxes)
        self._tree = Tree(self._boxes, count, dtype)
        self.update(lower, upper)

    def update(self, lower: Any, upper: Any) -> None:
        """Copies new corners for the same boxes, and refits the tree to them."""
        lower, upper = _checked(lower, upper)
        if (shape := tuple(lower.shape)) != (wanted := (len(self), self.dimensions)):
            raise ValueError(f"the tree was built for corners of shape {wanted}, not {shape}")
        _copy_boxes(lower, upper, self.dimensions, self._tree.order, self._boxes)
        self._tree.refit(self._boxes)

    def __len__(self) -> int:
        return len(self._tree.order)

    def __repr__(self) -> str:
        return f"<Bvh of {len(self)} boxes in {self.dimensions} dimensions>"

    def _vector(self, v: Any) -> Any:
        if self.dimensions == 2:
            x, y = v
            return np.array([x, y, 0])
        x, y, z = v
        return np.array([x, y, z])

    def overlapping(self, low: Any, high: Any) -> Iterator[Any]:
        """The number of each box that has a point in common with this one."""
        box = Box(self._vector(low), self._vector(high))
        if (box.low <= box.high).all():
            for slot in self._tree.touching(self._boxes, box):
                yield self._tree.order[slot]

    def along(
        self, origin: Any, direction: Any, t_min: Any = 0.0, t_max: Any = math.inf
    ) -> Iterator[Any]:
        """The number of each box that holds `origin + t * direction` for a `t` in the limits."""
        start, step = self._vector(origin), self._vector(direction)
        dtype = self._tree.dtype
        ray = ray_from(start.astype(dtype), step.astype(dtype), t_min, t_max, False)
        if ray.is_valid():
            for slot in self._tree.touching(self._boxes, ray):
                yield self._tree.order[slot]


def _checked(lower: Any, upper: Any) -> tuple[Any, Any]:
    lower = checked_rows(lower, "lower", (2, 3), "iuf", MOST_SHAPES)
    upper = checked_rows(upper, "upper", (2, 3), "iuf", MOST_SHAPES)
    if (low := tuple(lower.shape)) != (high := tuple(upper.shape)):
        raise ValueError(f"lower has the shape {low}, but upper has {high}")
    return lower, upper


@defkernel(block_dim=BLOCK)
def _copy_boxes(lower: Any, upper: Any, dimensions: Const, order: Any, boxes: _Boxes) -> None:
    for slot in prange(len(lower)):
        j = slot if order is None else order[slot]
        low = np.array([lower[j, 0], lower[j, 1], lower[j, 2] if dimensions == 3 else 0])
        high = np.array([upper[j, 0], upper[j, 1], upper[j, 2] if dimensions == 3 else 0])
        boxes.lower.rows[slot] = np.where((low <= high).all(), low, math.nan)
        boxes.upper.rows[slot] = np.where((low <= high).all(), high, math.nan)
