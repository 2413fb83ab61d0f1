"""Warp's mesh and its tree of boxes, each from its default builder."""

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False})
_Points, _Floats = wp.array(dtype=wp.vec3), wp.array(dtype=float)


@wp.kernel
def cast(mesh: wp.uint64, origins: _Points, directions: _Points, out: _Floats):
    i = wp.tid()
    hit = wp.mesh_query_ray(mesh, origins[i], directions[i], 1e30)
    out[i] = wp.where(hit.result, hit.t, -1.0)


@wp.kernel
def distances(mesh: wp.uint64, points: _Points, out: _Floats):
    i = wp.tid()
    near = wp.mesh_query_point_no_sign(mesh, points[i], 1e6)
    out[i] = wp.length(wp.mesh_eval_position(mesh, near.face, near.u, near.v) - points[i])


@wp.kernel
def signed_distances(mesh: wp.uint64, points: _Points, out: _Floats):
    i = wp.tid()
    near = wp.mesh_query_point(mesh, points[i], 1e6)
    offset = wp.mesh_eval_position(mesh, near.face, near.u, near.v) - points[i]
    out[i] = near.sign * wp.length(offset)


@wp.kernel
def triangles_in(mesh: wp.uint64, points: _Points, reach: float, out: _Floats):
    i = wp.tid()
    count = float(0)
    j = int(0)  # noqa: RUF046, UP018
    query = wp.mesh_query_aabb(mesh, points[i] - wp.vec3(reach), points[i] + wp.vec3(reach))
    while wp.mesh_query_aabb_next(query, j):
        count += 1.0
    out[i] = count


@wp.kernel
def boxes_in(bvh: wp.uint64, points: _Points, reach: float, out: _Floats):
    i = wp.tid()
    count = float(0)
    j = int(0)  # noqa: RUF046, UP018
    query = wp.bvh_query_aabb(bvh, points[i] - wp.vec3(reach), points[i] + wp.vec3(reach))
    while wp.bvh_query_next(query, j):
        count += 1.0
    out[i] = count


def calls(vertices, triangles, rays, points, reach):
    def vectors(array):
        return wp.array(array, dtype=wp.vec3, device="cpu")

    def query(kernel, tree, *inputs):
        return lambda: wp.launch(kernel, len(out), [tree.id, *inputs, theirs], device="cpu")

    out = np.zeros(len(points), np.float32)
    theirs = wp.array(out, dtype=float, device="cpu", copy=False)
    surface = vectors(vertices), wp.array(triangles.ravel(), dtype=int, device="cpu")
    boxes = vectors(vertices[triangles].min(axis=1)), vectors(vertices[triangles].max(axis=1))
    mesh, bvh, points = wp.Mesh(*surface), wp.Bvh(*boxes), vectors(points)
    builds = {
        "Build a mesh": lambda: wp.Mesh(*surface),
        "Refit a mesh": mesh.refit,
        "Build a tree of boxes": lambda: wp.Bvh(*boxes),
        "Refit a tree of boxes": bvh.refit,
    }
    queries = {name: query(cast, mesh, *map(vectors, pair)) for name, pair in rays.items()}
    queries |= {
        "Closest points": query(distances, mesh, points),
        "Closest points, and inside": query(signed_distances, mesh, points),
        "Triangles in a box": query(triangles_in, mesh, points, reach),
        "Boxes in a box": query(boxes_in, bvh, points, reach),
    }
    return builds, queries, out
