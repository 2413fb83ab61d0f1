"""A mesh of triangles that kernels can cast rays at and measure distances to.

A search only chooses a triangle. Its answer is then worked out again from that triangle's corners,
so a derivative reaches the vertices without passing through the search.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from clcuda.api import Array, Vector
from clcuda.api.geometry import normalize
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.program.decorators import defkernel, defstruct
from clcuda.api.spatial.probes import Ball, Box, Upwards, ray_from
from clcuda.api.spatial.rows import checked_rows, float_type, new_points
from clcuda.api.spatial.tree import BLOCK, MOST_SHAPES, Ints, Tree, greater, lesser
from clcuda.lang.frontend.python.resolution import prange

_Triangles: TypeAlias = Array[Vector[np.int32, 3], 1]


@defstruct
class Hit:
    """Where a ray met a mesh. `u` and `v` are the weights of the second and third corners."""

    found: Any
    t: Any
    triangle: Any
    u: Any
    v: Any
    point: Any
    normal: Any


@defstruct
class Closest:
    """The point of a mesh that is nearest to `query`."""

    found: Any
    distance: Any
    triangle: Any
    u: Any
    v: Any
    point: Any
    normal: Any
    mesh: Any
    query: Any

    @property
    def inside(self) -> Any:
        """It takes a search of its own, so only a kernel that reads it pays for that."""
        return self.mesh.contains(self.query)


@defstruct
class _Surface:
    points: Any
    triangles: _Triangles

    def corners(self, j: Any) -> tuple[Any, Any, Any]:
        a, b, c = self.triangles[j]
        return self.points.rows[a], self.points.rows[b], self.points.rows[c]

    def box(self, j: Any) -> tuple[Any, Any]:
        a, b, c = self.corners(j)
        low = lesser(a, lesser(b, lesser(c, math.inf)))
        return low, greater(a, greater(b, greater(c, -math.inf)))


@defstruct
class Mesh:
    """`Mesh(vertices, triangles)` copies arrays of shapes (n, 3) and (m, 3), and builds a tree."""

    triangles: _Triangles
    _surface: _Surface  # its triangles are in the order of the tree's slots
    _tree: Tree

    def __init__(self, vertices: Any, triangles: Any) -> None:
        vertices = checked_rows(vertices, "vertices", (3,), "iuf", 2**31 - 1)
        triangles = checked_rows(triangles, "triangles", (3,), "iu", MOST_SHAPES)
        points = new_points(len(vertices), float_type(vertices))
        _copy_vertices(vertices, points.rows)
        self.triangles = _indices(triangles, len(vertices))
        self._tree = Tree(_Surface(points, self.triangles), len(self), points.rows.dtype)
        self._surface = _Surface(points, MemoryBlock(np.int32, triangles.shape))
        _gather_triangles(self.triangles, self._tree.order, self._surface.triangles)
        self._tree.refit(self._surface)

    def update(self, vertices: Any) -> None:
        """Copies new positions of the vertices, and refits the tree to them."""
        vertices = checked_rows(vertices, "vertices", (3,), "iuf", 2**31 - 1)
        if len(vertices) != len(self.vertices):
            raise ValueError(f"the mesh has {len(self.vertices)} vertices, not {len(vertices)}")
        _copy_vertices(vertices, self.vertices)
        self._tree.refit(self._surface)

    def __len__(self) -> int:
        return len(self.triangles)

    def __repr__(self) -> str:
        return f"<Mesh of {len(self)} triangles, {self.vertices.dtype}>"

    @property
    def vertices(self) -> Any:
        return self._surface.points.rows

    def corners(self, triangle: Any) -> tuple[Any, Any, Any]:
        return _Surface(self._surface.points, self.triangles).corners(triangle)

    def _vector(self, v: Any) -> Any:
        x, y, z = v
        return np.array([x, y, z], self._tree.dtype)

    def ray(self, origin: Any, direction: Any, t_min: Any = 0.0, t_max: Any = math.inf) -> Hit:
        """The first point `origin + t * direction` on the mesh, with `t` between the two limits."""
        ray = ray_from(self._vector(origin), self._vector(direction), t_min, t_max, True)
        best = triangle = np.int32(-1)
        if ray.is_valid():
            for slot in self._tree.slots(ray):
                meets, _, at = ray.crossing(*self._surface.corners(slot))
                if meets and ray.start <= at <= ray.limit:
                    best, ray.limit = slot, at
        t, u, v = np.array([math.inf, 0, 0], self._tree.dtype)
        point, normal = np.zeros_like(ray.origin), np.zeros_like(ray.origin)
        if best >= 0:
            triangle, (a, b, c) = self._tree.order[best], self._surface.corners(best)
            _, weights, t = ray.crossing(a, b, c)
            u, v = weights[1], weights[2]
            point, normal = a + u * (b - a) + v * (c - a), _normal(a, b, c)
        return Hit(triangle >= 0, t, triangle, u, v, point, normal)

    def blocks(self, origin: Any, direction: Any, t_min: Any = 0.0, t_max: Any = math.inf) -> Any:
        """Whether `ray` would find anything. It stops at the first triangle that it meets."""
        ray = ray_from(self._vector(origin), self._vector(direction), t_min, t_max, True)
        if ray.is_valid():
            for slot in self._tree.slots(ray):
                meets, _, at = ray.crossing(*self._surface.corners(slot))
                if meets and ray.start <= at <= ray.limit:
                    return True
        return False

    def closest(self, point: Any, within: Any = math.inf) -> Closest:
        """The nearest point of the mesh, if any is no further than `within`."""
        query = self._vector(point)
        radius, distance, u, v = np.array([within, math.inf, 0, 0], query.dtype)
        ball = Ball(query, np.minimum(radius * radius, np.finfo(query.dtype).max))
        best = triangle = np.int32(-1)
        if np.isnan(query).any():
            distance = query.sum()
        elif np.isfinite(query).all() and radius >= 0:
            for slot in self._tree.slots(ball):
                square, _, _ = ball.nearest(*self._surface.corners(slot))
                if square <= ball.limit:
                    best, ball.limit = slot, square
        nearest, normal = np.zeros_like(query), np.zeros_like(query)
        if best >= 0:
            triangle, (a, b, c) = self._tree.order[best], self._surface.corners(best)
            square, u, v = ball.nearest(a, b, c)
            distance = np.sqrt(square)
            nearest, normal = a + u * (b - a) + v * (c - a), _normal(a, b, c)
        return Closest(triangle >= 0, distance, triangle, u, v, nearest, normal, self, query)

    def winding(self, point: Any) -> Any:
        """How many times a closed mesh wraps round a point: 1 inside, if it faces outwards."""
        upwards, count = Upwards(self._vector(point)), np.int32(0)
        for slot in self._tree.slots(upwards):
            count += upwards.crossing(*self._surface.corners(slot))
        return count

    def contains(self, point: Any) -> Any:
        """Whether a point is inside a closed mesh, whichever way each of its triangles faces."""
        return self.winding(point) & 1 == 1

    def overlapping(self, low: Any, high: Any) -> Iterator[Any]:
        """The triangles whose bounding boxes touch a box."""
        (x0, y0, z0), (x1, y1, z1) = low, high
        box = Box(np.array([x0, y0, z0]), np.array([x1, y1, z1]))
        if (box.low <= box.high).all():
            for slot in self._tree.touching(self._surface, box):
                if np.isfinite(np.stack(self._surface.corners(slot))).all():
                    yield self._tree.order[slot]


def _normal(a: Any, b: Any, c: Any) -> Any:
    across = np.cross(b - a, c - a)
    size = np.abs(across).max()
    return normalize(across / (size if size > 0 else 1))


def _indices(triangles: Any, count: int) -> MemoryBlock:
    given, indices = triangles, MemoryBlock(np.int32, triangles.shape)
    if isinstance(given, np.ndarray) and given.itemsize == 8:  # which some devices cannot read
        triangles = np.where((given >= 0) & (given < count), given, count).astype(np.int32)
    if (bad := _copy_indices(triangles, count, indices)) < len(indices):
        raise ValueError(f"triangle {bad} names a vertex that is not among the {count} given")
    return indices


@defkernel(block_dim=BLOCK)
def _copy_indices(given: Any, count: np.int32, out: _Triangles) -> np.int32:
    """The first triangle with an index out of range, or else their number."""
    bad = np.int32(len(out))
    for j in prange(len(out)):
        corners = np.array([given[j, 0], given[j, 1], given[j, 2]])
        out[j] = corners.astype(np.int32)
        if (corners < 0).any() or (corners >= count).any():
            bad = min(bad, np.int32(j))
    return bad


@defkernel
def _gather_triangles(triangles: _Triangles, order: Ints, out: _Triangles) -> None:
    for slot in prange(len(out)):
        out[slot] = triangles[order[slot]]


@defkernel(block_dim=BLOCK)
def _copy_vertices(given: Any, out: Any) -> None:
    for i in prange(len(out)):
        out[i, 0], out[i, 1], out[i, 2] = given[i, 0], given[i, 1], given[i, 2]
