"""What the programs with meshes share: a few shapes, a camera, and a quick way to draw a scene.

A shape is a pair of vertices and triangles. Up is along z.
"""

import numpy as np

import clcuda.api as cu

Points = cu.Array[cu.float3, 1]
SUN = np.float32([-0.45, -0.4, 0.8]) / np.float32(1.00125)
FLOOR = 60 * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]), [[0, 1, 2], [0, 2, 3]]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sheet(points, is_closed=False):
    """The surface through a grid of points. A closed one joins its opposite sides."""
    a = np.arange(points.size // 3).reshape(points.shape[:2])
    b, c, d = np.roll(a, -1, 1), np.roll(a, -1, 0), np.roll(a, -1, (0, 1))
    squares = np.stack([a, b, c, c, b, d], -1)
    return points.reshape(-1, 3), (squares if is_closed else squares[:-1, :-1]).reshape(-1, 3)


def tube(curve, radius, sides):
    """A tube round a closed curve that is nowhere vertical."""
    ahead = np.roll(curve, -1, 0) - np.roll(curve, 1, 0)
    side = unit(np.cross(ahead, [0, 0, 1]))
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None, None]
    rings = curve + radius * (np.cos(angles) * side + np.sin(angles) * unit(np.cross(side, ahead)))
    return sheet(rings, is_closed=True)


def sphere(splits, radius=1.0, centre=0.0):
    """An octahedron whose triangles are cut into four, `splits` times over."""
    corners = np.array([np.diag(2.0 * np.array(signs) - 1) for signs in np.ndindex(2, 2, 2)])
    corners = np.where(np.linalg.det(corners)[:, None, None] > 0, corners, corners[:, ::-1])
    for _ in range(splits):
        six = np.concatenate([corners, unit(corners + np.roll(corners, -1, 1))], axis=1)
        corners = six[:, [[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]].reshape(-1, 3, 3)
    vertices, triangles = np.unique(corners.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    return radius * vertices + centre, triangles.reshape(-1, 3)


def joined(*parts):
    """From pairs of a shape and its colour, or a colour for each vertex: one of each array."""
    starts = np.cumsum([0, *(len(shape[0]) for shape, _ in parts)])
    vertices = np.concatenate([shape[0] for shape, _ in parts])
    triangles = [np.add(shape[1], start) for (shape, _), start in zip(parts, starts, strict=False)]
    colours = [np.ones((len(shape[0]), 1)) * colour for shape, colour in parts]
    return np.float32(vertices), np.int32(np.vstack(triangles)), np.float32(np.vstack(colours))


def smooth_normals(vertices, triangles):
    a, b, c = vertices[triangles.T]
    sums = np.zeros_like(vertices)
    np.add.at(sums, triangles, np.cross(b - a, c - a)[:, None])
    return unit(sums)


def camera(eye, target, width, view=0.7):
    """Its rows: the eye, the way to the top left corner, and steps of a pixel right and down."""
    ahead = unit(np.subtract(target, eye))
    right = unit(np.cross(ahead, [0, 0, 1]))
    down = np.cross(ahead, right)
    corner = ahead - view / 2 * (right + 0.75 * down)
    return np.float32([eye, corner, view / width * right, view / width * down])


def blend(mesh, hit, values):
    """What is given at the vertices, at the point that a ray hit."""
    a, b, c = mesh.triangles[hit.triangle]
    return (1 - hit.u - hit.v) * values[a] + hit.u * values[b] + hit.v * values[c]


@cu.defkernel
def _shade(mesh, normals: Points, colours: Points, lens: Points, out: cu.Array[cu.float3, 2]):
    for y, x in cu.prange(out.shape):
        direction = lens[1] + cu.float32(x) * lens[2] + cu.float32(y) * lens[3]
        hit = mesh.ray(lens[0], direction)
        out[y, x] = cu.float3(0.9)
        if hit.found:
            normal = cu.normalize(blend(mesh, hit, normals))
            normal = normal if hit.normal @ direction < 0 else -normal
            is_lit = not mesh.blocks(hit.point + 0.01 * normal, SUN)
            light = 0.3 + 0.12 * normal.z + (0.7 * max(normal @ SUN, 0) if is_lit else 0)
            out[y, x] = light * blend(mesh, hit, colours)


def photograph(mesh, colours, eye, target, width):
    """A frame of 4 by 3, lit by the sun, from four rays for each pixel."""
    normals = smooth_normals(mesh.vertices.numpy(copy=True), mesh.triangles.numpy(copy=True))
    height = width * 3 // 4
    out = np.zeros((2 * height, 2 * width, 3), np.float32)
    _shade(mesh, normals, colours, camera(eye, target, 2 * width), out)
    return out.reshape(height, 2, width, 2, 3).mean(axis=(1, 3)) ** (1 / 2.2)
