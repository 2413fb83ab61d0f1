"""What a search of a `Tree` looks for, and how each kind meets a box or a triangle."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clcuda.api import Const
from clcuda.api.program.decorators import defkernel, defstruct
from clcuda.api.spatial.tree import greater, lesser

# Kahan's a * b - c * d. Its sign is exact, and so is a zero. Where a device's fma rounds twice, it
# still only changes sign when the products change places, which is all that watertight rays need.
_determinant = defkernel("""
  (defkernel determinant (auto ((a auto) (b auto) (c auto) (d auto)))
    (let ((product (* c d)))
      (return (+ (fma a b (- product)) (fma (- c) d product)))))""")


def _areas(a: Any, b: Any, c: Any) -> Any:
    """Seen along z, twice the signed area between the origin and the edge opposite each corner."""
    u = _determinant(b[0], c[1], b[1], c[0])
    v = _determinant(c[0], a[1], c[1], a[0])
    w = _determinant(a[0], b[1], a[1], b[0])
    return np.array([u, v, w], a.dtype)


def _at_once(meets: Any, dtype: Any) -> Any:
    """The distances for a probe that has no order among the boxes that it meets."""
    return np.where(meets, np.zeros_like(meets, dtype), math.inf)


@defstruct
class Box:
    low: Any
    high: Any

    @property
    def limit(self) -> Any:
        return 0

    def reach(self, low: Any, high: Any) -> Any:
        meets = (low <= self.high[:, None]) & (self.low[:, None] <= high)
        return _at_once(meets[0] & meets[1] & meets[2], low.dtype)


@defstruct
class Ray:
    """The points `origin + t * direction`, for `t` from `start` to `limit`.

    It meets triangles by the method of Woop, Benthin and Wald: their corners are sheared so that
    the ray runs along an axis. Triangles that share a corner then agree on where it is.
    """

    origin: Any
    direction: Any
    inverse: Any
    axis: Any  # the one along which it moves fastest
    start: Any
    limit: Any
    is_for_triangles: Const

    def is_valid(self) -> Any:
        is_finite = np.isfinite(self.origin).all() and np.isfinite(self.direction).all()
        return is_finite and (self.direction != 0).any() and self.start <= self.limit

    def _turned(self, v: Any) -> Any:
        """With the fastest axis last."""
        return np.where(self.axis == 2, v, np.where(self.axis == 0, np.roll(v, 2), np.roll(v, 1)))

    def reach(self, low: Any, high: Any) -> Any:
        origin, inverse = self.origin[:, None], self.inverse[:, None]
        with np.errstate(all="ignore"):
            ends = (low - origin) * inverse, (high - origin) * inverse  # NaN along a face
            enter = np.where(inverse < 0, ends[1], ends[0])
            leave = np.where(inverse < 0, ends[0], ends[1])
            near = greater(enter[0], greater(enter[1], greater(enter[2], self.start)))
            far = lesser(leave[0], lesser(leave[1], lesser(leave[2], self.limit)))
            if self.is_for_triangles:
                # The shear rounds a corner in proportion to its distance along the fastest axis.
                span = greater(self._fastest(leave), -self._fastest(enter))
                near = near - 8 * np.finfo(low.dtype).eps * span
            return np.where(near <= far, near, math.inf)

    def _fastest(self, rows: Any) -> Any:
        return np.where(self.axis == 2, rows[2], np.where(self.axis == 0, rows[0], rows[1]))

    def crossing(self, a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
        """Whether its line meets a triangle, the corners' weights there, and `t`."""
        a, b, c = self._sheared(a), self._sheared(b), self._sheared(c)
        areas = _areas(a, b, c)
        meets = ((areas >= 0).all() or (areas <= 0).all()) and (areas != 0).any()
        weights = areas / (areas.sum() if meets else 1)
        depth = weights[0] * a[2] + weights[1] * b[2] + weights[2] * c[2]
        t = depth / self._turned(self.direction)[2]
        return meets and math.isfinite(t), weights, t

    def _sheared(self, corner: Any) -> Any:
        x, y, z = self._turned(corner - self.origin)
        dx, dy, dz = self._turned(self.direction)
        return np.array([x - dx / dz * z, y - dy / dz * z, z])


def ray_from(origin: Any, direction: Any, t_min: Any, t_max: Any, for_triangles: Const) -> Ray:
    start, limit = np.array([t_min, t_max], origin.dtype)
    finite = np.minimum(limit, np.finfo(origin.dtype).max)
    axis = np.int32(np.abs(direction).argmax())
    with np.errstate(all="ignore"):
        return Ray(origin, direction, 1 / direction, axis, start, finite, for_triangles)


@defstruct
class Ball:
    centre: Any
    limit: Any  # the square of its radius

    def reach(self, low: Any, high: Any) -> Any:
        gap = greater(greater(low - self.centre[:, None], self.centre[:, None] - high), 0)
        return gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2]

    def nearest(self, a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
        """The square of a triangle's distance, and the weights of b and c at its nearest point.

        Each candidate is a point of the triangle, so none is too near, however thin that is.
        """
        ab, ac, ap = b - a, c - a, self.centre - a
        along_ab, along_ac = _fraction(ap, ab), _fraction(ap, ac)
        along_bc = _fraction(self.centre - b, c - b)
        square, u, v = _square(ap - along_ab * ab), along_ab, 0 * along_ab
        if _square(ap - along_ac * ac) < square:
            square, u, v = _square(ap - along_ac * ac), 0 * along_ac, along_ac
        if _square(self.centre - b - along_bc * (c - b)) < square:
            square, u, v = _square(self.centre - b - along_bc * (c - b)), 1 - along_bc, along_bc
        normal = np.cross(ab, ac)
        size = np.abs(normal).max()
        if size > 0:
            up = normal / size  # or else fourth powers of lengths would underflow
            s, t = np.cross(ap, ac) @ up / (normal @ up), np.cross(ab, ap) @ up / (normal @ up)
            above = _square(ap - s * ab - t * ac)
            is_within = s >= 0 and t >= 0 and s + t <= 1
            if is_within and above <= square * (1 + 8 * np.finfo(a.dtype).eps):
                square, u, v = above, s, t
        return square if math.isfinite((ab + ac).sum()) else math.nan, u, v


def _square(v: Any) -> Any:
    return (v * v).sum()


def _fraction(offset: Any, edge: Any) -> Any:
    """How far along an edge its nearest point to `offset` lies."""
    along, whole = (offset * edge).sum(), _square(edge)
    return 0 if along <= 0 else 1 if along >= whole else along / whole


@defstruct
class Upwards:
    """The half-line from a point along z."""

    point: Any

    @property
    def limit(self) -> Any:
        return 0

    def reach(self, low: Any, high: Any) -> Any:
        x, y, z = self.point
        meets = (low[0] <= x) & (x <= high[0]) & (low[1] <= y) & (y <= high[1]) & (z <= high[2])
        return _at_once(meets, low.dtype)

    def crossing(self, a: Any, b: Any, c: Any) -> Any:
        """1 if it passes through a triangle from behind, -1 if from in front, or else 0."""
        a, b, c = a - self.point, b - self.point, c - self.point
        areas = _areas(a, b, c)
        side = _side(areas[0], b, c)
        is_within = side == _side(areas[1], c, a) and side == _side(areas[2], a, b)
        height = side * (areas[0] * a[2] + areas[1] * b[2] + areas[2] * c[2])
        return np.int32(side if is_within and 0 < height < math.inf else 0)


def _side(area: Any, a: Any, b: Any) -> Any:
    """A point on the edge counts as a hair further along x, and far less along y.

    So of the triangles round an edge or a corner, just one takes the point.
    """
    lean = area if area != 0 else a[1] - b[1] if a[1] != b[1] else b[0] - a[0]
    return np.int32(lean > 0) - np.int32(lean < 0)
