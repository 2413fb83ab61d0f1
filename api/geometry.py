"""Functions of vectors that NumPy lacks. A kernel has code of its own for each.

A quaternion is a vector (x, y, z, w), as in SciPy. A rigid transform is a matrix of 4 by 4.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def normalize(direction: Any) -> Any:
    """The vector of length one in this direction. A zero vector stays zero."""
    return np.asanyarray(direction) / (np.linalg.norm(direction) or 1.0)


def lerp(a: Any, b: Any, t: Any) -> Any:
    """`a` where `t` is 0, `b` where it is 1, and a straight line through those elsewhere."""
    return (1 - t) * a + t * b


def smoothstep(low: Any, high: Any, x: Any) -> Any:
    """0 up to `low`, 1 from `high` on, and a cubic with level ends between them."""
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def polar(a: Any, rotation: bool = False) -> tuple[Any, Any]:
    """An orthogonal R and a symmetric S whose product is `a`.

    S has no negative eigenvalue, unless `rotation` asks that R never be a reflection.
    """
    u, _, vt = np.linalg.svd(a)
    if rotation:
        u[:, -1] *= np.sign(np.linalg.det(u @ vt))
    return u @ vt, (u @ vt).T @ a


def quat_from_axis_angle(axis: Any, angle: Any) -> Any:
    """The rotation by `angle` radians about `axis`, by the right-hand rule."""
    return np.append(normalize(axis) * np.sin(angle / 2), np.cos(angle / 2))


def quat_from_matrix(rotation: Any) -> Any:
    """The unit quaternion of a rotation matrix, with a `w` that is not negative."""
    m = np.asarray(rotation)
    turn, trace = (m - m.T)[[2, 0, 1], [1, 2, 0]], np.trace(m)
    square = m + m.T + (1 - trace) * np.eye(3, dtype=m.dtype)
    outer = np.vstack([np.column_stack([square, turn]), np.append(turn, 1 + trace)])
    best = outer[outer.diagonal().argmax()]
    return normalize(-best if best[3] < 0 else best)


def quat_to_matrix(q: Any) -> Any:
    """The rotation matrix of a unit quaternion."""
    return np.column_stack([quat_rotate(q, v) for v in np.eye(3, dtype=np.asarray(q).dtype)])


def quat_multiply(p: Any, q: Any) -> Any:
    """The rotation by `q` and then by `p`."""
    p, q = np.asarray(p), np.asarray(q)
    imaginary = p[3] * q[:3] + q[3] * p[:3] + np.cross(p[:3], q[:3])
    return np.append(imaginary, p[3] * q[3] - p[:3] @ q[:3])


def quat_inverse(q: Any) -> Any:
    """The rotation that undoes `q`."""
    return np.append(np.negative(q[:3]), q[3]) / np.dot(q, q)


def quat_rotate(q: Any, v: Any) -> Any:
    """`v`, rotated by a unit quaternion."""
    once = 2 * np.cross(q[:3], v)
    return v + q[3] * once + np.cross(q[:3], once)


def quat_slerp(p: Any, q: Any, t: Any) -> Any:
    """The rotation that is `t` of the shorter way from one unit quaternion to another."""
    p, q = np.asarray(p), np.asarray(q)
    turns = np.arccos(np.minimum(abs(p @ q), 1)) / np.pi
    first, second = (1 - t) * np.sinc((1 - t) * turns), t * np.sinc(t * turns)
    return normalize(first * p + (-second if p @ q < 0 else second) * q)


def rigid_transform(q: Any, translation: Any) -> Any:
    """The matrix that rotates by a unit quaternion and then translates."""
    return _homogeneous(quat_to_matrix(q), translation)


def rigid_inverse(transform: Any) -> Any:
    """The rigid transform that undoes this one."""
    back = transform[:3, :3].T
    return _homogeneous(back, -back @ transform[:3, 3])


def transform_point(transform: Any, v: Any) -> Any:
    """The position `v`, rotated and translated."""
    return transform_vector(transform, v) + transform[:3, 3]


def transform_vector(transform: Any, v: Any) -> Any:
    """The direction `v`, which a translation does not change."""
    return transform[:3, :3] @ v


def _homogeneous(rotation: Any, translation: Any) -> Any:
    top = np.column_stack([rotation, translation])
    return np.vstack([top, np.array([0, 0, 0, 1], top.dtype)])
