"""`cu.Mesh` and `cu.Bvh` beside Warp's, and rays beside Embree's, on a million triangles."""

import os

import numpy as np

import clcuda.api as cu
from benchmarks.report import Table, Target
from benchmarks.space import compare

_TRIANGLES, _QUERIES = 1_000_000, 100_000
_Points = cu.Array[cu.float3, 1]
_RAYS = "Rays from a camera", "Rays at random"
_ALONE = "clcuda, one core"


def _knot(count):
    """A closed tube with bumps, round a trefoil knot."""
    columns = round((count / 16) ** 0.5)
    along, around = np.meshgrid(
        *(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (8 * columns, columns)),
        indexing="ij",
    )
    ring = 2 + np.cos(3 * along)
    middle = np.stack([ring * np.cos(2 * along), ring * np.sin(2 * along), np.sin(3 * along)], -1)
    ahead = np.roll(middle, -1, 0) - middle
    side = np.cross(ahead, [0, 0, 1])
    side, up = (
        x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (side, np.cross(ahead, side))
    )
    radius = (0.5 + 0.05 * np.sin(60 * along) * np.sin(6 * around))[..., None]
    vertices = middle + radius * (np.cos(around)[..., None] * side + np.sin(around)[..., None] * up)
    a = np.arange(along.size, dtype=np.int32).reshape(along.shape)
    b, c, d = np.roll(a, -1, 1), np.roll(a, -1, 0), np.roll(a, -1, (0, 1))
    return np.float32(vertices.reshape(-1, 3)), np.stack([a, b, c, c, b, d], -1).reshape(-1, 3)


def workload():
    """The mesh, the two sets of rays, points near the surface, and boxes round those."""
    random, (vertices, triangles) = np.random.default_rng(0), _knot(_TRIANGLES)
    shape = _QUERIES, 3
    across, down = np.linspace(-0.4, 0.4, 400), np.linspace(-0.4, 0.4, _QUERIES // 400)
    camera = np.tile([0, 0, 9], (_QUERIES, 1)), np.stack(np.meshgrid(across, down, -1), -1)
    scattered = random.uniform(vertices.min(0), vertices.max(0), shape), random.normal(size=shape)
    rays = [[np.float32(x).reshape(shape) for x in pair] for pair in (camera, scattered)]
    points = np.float32(random.choice(vertices, _QUERIES) + random.normal(0, 0.02, shape))
    return vertices, triangles, dict(zip(_RAYS, rays, strict=True)), points, np.float32(0.02)


def answered(builds, queries, out):
    """What `compare` wants of a tool. Each query leaves its answer in `out`."""
    answers = {}
    for name, call in (builds | queries).items():
        call()
        answers[name] = out.copy()
    return builds | queries, {name: answers[name] for name in queries}


@cu.defkernel
def cast(mesh: cu.Mesh, origins: _Points, directions: _Points, out):
    for i in cu.prange(len(out)):
        hit = mesh.ray(origins[i], directions[i])
        out[i] = hit.t if hit.found else -1


@cu.defkernel
def distances(mesh: cu.Mesh, points: _Points, is_signed: cu.Const, out):
    for i in cu.prange(len(out)):
        near = mesh.closest(points[i])
        out[i] = near.distance
        if is_signed and near.inside:
            out[i] = -near.distance


@cu.defkernel
def overlaps(tree, points: _Points, reach: cu.float32, out):
    for i in cu.prange(len(out)):
        out[i] = sum(1 for _ in tree.overlapping(points[i] - reach, points[i] + reach))


def _ours(only_rays=False):
    cu.device("cpu").__enter__()
    vertices, triangles, rays, points, reach = workload()
    mesh, out = cu.Mesh(vertices, triangles), np.zeros(_QUERIES, np.float32)
    queries = {name: lambda pair=pair: cast(mesh, *pair, out) for name, pair in rays.items()}
    if only_rays:
        return answered({}, queries, out)
    boxes = vertices[triangles].min(axis=1), vertices[triangles].max(axis=1)
    bvh = cu.Bvh(*boxes)
    builds = {
        "Build a mesh": lambda: cu.Mesh(vertices, triangles),
        "Refit a mesh": lambda: mesh.update(vertices),
        "Build a tree of boxes": lambda: cu.Bvh(*boxes),
        "Refit a tree of boxes": lambda: bvh.update(*boxes),
    }
    queries |= {
        "Closest points": lambda: distances(mesh, points, False, out),
        "Closest points, and inside": lambda: distances(mesh, points, True, out),
        "Triangles in a box": lambda: overlaps(mesh, points, reach, out),
        "Boxes in a box": lambda: overlaps(bvh, points, reach, out),
    }
    return answered(builds, queries, out)


def _ours_alone():
    os.environ["CLCUDA_NUM_THREADS"] = "1"
    return _ours(only_rays=True)


def _warp():
    from benchmarks.space.with_warp_meshes import calls

    return answered(*calls(*workload()))


def _embree():
    from embreex import mesh_construction, rtcore_scene

    vertices, triangles, rays, *_ = workload()
    scene, out = rtcore_scene.EmbreeScene(), np.zeros(_QUERIES, np.float32)
    mesh_construction.TriangleMesh(scene, vertices, triangles)

    def run(origins, directions):
        t = scene.run(origins, directions, query="DISTANCE")
        out[:] = np.where(t < 1e30, t, -1)

    return answered({}, {name: lambda pair=pair: run(*pair) for name, pair in rays.items()}, out)


def measure(options, report):
    tools = {"clcuda": _ours, _ALONE: _ours_alone, "Warp": _warp, "Embree": _embree}
    best, answers = compare(tools, (), options, report)
    for label, given in answers.items():
        for name, answer in given.items():
            # A ray that grazes an edge may go either way, and the peers' can slip through one.
            differ = (~np.isclose(answer, answers["clcuda"][name], 1e-4, 1e-5)).mean()
            if differ > 1e-3:
                report.faults.append(f"{name}: {differ:.2%} of {label}'s answers differ from ours.")
    report.tables.append(table := Table(["A million triangles, ms", *best]))
    for name, ours in best["clcuda"].items():
        table.announce([name, *(times.get(name) for times in best.values())])
        ratio = best["Warp"][name] / ours if "Warp" in best else None
        report.targets.append(Target(f"{name}: Warp's time over ours", ratio, least=2))
    for name in _RAYS:
        ratio = best[_ALONE][name] / best["Embree"][name] if "Embree" in best else None
        report.targets.append(Target(f"{name}: our time over Embree's, one core", ratio, most=3))
