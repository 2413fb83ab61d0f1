"""Warp's hash grid, as its own examples use it."""

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False})
_SIDE = 128  # cells of its table, along each axis


@wp.kernel
def count_near(
    grid: wp.uint64,
    points: wp.array(dtype=wp.vec3),
    radius: float,
    by_cell: bool,
    counts: wp.array(dtype=int),
):
    i = wp.tid()
    if by_cell:
        i = wp.hash_grid_point_id(grid, i)
    point = points[i]
    count = int(0)  # noqa: RUF046, UP018
    for j in wp.hash_grid_query(grid, point, radius):
        if wp.length_sq(points[j] - point) <= radius * radius:
            count += 1
    counts[i] = count


def search(points, radius):
    """Functions that build it, and that query it in two orders; and the counts that they give."""
    counts = np.zeros(len(points), np.int32)
    theirs = wp.array(points, dtype=wp.vec3, device="cpu")
    out = wp.array(counts, dtype=int, device="cpu", copy=False)
    grid = wp.HashGrid(_SIDE, _SIDE, _SIDE, device="cpu")

    def query(by_cell):
        wp.launch(count_near, len(points), [grid.id, theirs, radius, by_cell, out], device="cpu")

    grid.build(theirs, radius)
    query(True)
    return lambda: grid.build(theirs, radius), lambda: query(True), lambda: query(False), counts
