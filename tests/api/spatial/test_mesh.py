"""`cu.Mesh`, against brute force in float64 by other formulas."""

import pickle

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import clcuda.api as cu
from tests.support.slow_devices import not_on_the_stand_in_or_webgpu, on_each_device

RANDOM = np.random.default_rng(19)
CUBE = np.array(list(np.ndindex(2, 2, 2)), np.float32)
CUBE_FACES = np.array([
    [0, 1, 3], [0, 3, 2], [4, 6, 7], [4, 7, 5], [0, 4, 5], [0, 5, 1],
    [2, 3, 7], [2, 7, 6], [0, 2, 6], [0, 6, 4], [1, 5, 7], [1, 7, 3],
])  # fmt: skip


@cu.defkernel
def cast(mesh: cu.Mesh, origins, directions, limits, out):
    for i in cu.prange(len(out)):
        hit = mesh.ray(origins[i], directions[i], limits[0], limits[1])
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = hit.t, hit.triangle, hit.u, hit.v
        out[i, 4:7], out[i, 7:10], out[i, 10] = hit.point, hit.normal, hit.found
        out[i, 11] = mesh.blocks(origins[i], directions[i], t_min=limits[0], t_max=limits[1])


@cu.defkernel
def approach(mesh: cu.Mesh, points, within, out):
    for i in cu.prange(len(out)):
        near = mesh.closest(points[i], within)
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = near.distance, near.triangle, near.u, near.v
        out[i, 4:7], out[i, 7:10], out[i, 10] = near.point, near.normal, near.found
        out[i, 11] = near.inside


@cu.defkernel
def survey(mesh, low, high, counts, windings):
    for i in cu.prange(len(low)):
        windings[i] = mesh.winding(low[i])
        for j in mesh.overlapping(low[i], high[i]):
            counts[i, j] += 1


def rays(mesh, origins, directions, limits=(0, np.inf), kernel=cast):
    dtype = mesh.vertices.dtype
    origins, directions = np.array(np.broadcast_arrays(origins, directions), dtype)
    out = np.zeros((len(origins), 12), dtype)
    kernel(mesh, origins, directions, np.array(limits, dtype), out)
    assert (out[:, 10] == out[:, 11]).all()
    assert (out[:, 10] == (out[:, 1] >= 0)).all()
    return out


def nearest(mesh, points, within=np.inf, kernel=approach):
    out = np.zeros((len(points), 12), mesh.vertices.dtype)
    kernel(mesh, np.array(points, out.dtype), within, out)
    assert (out[:, 10] == (out[:, 1] >= 0)).all()
    return out


def dot(a, b):
    return (a * b).sum(axis=-1)


@np.errstate(all="ignore")
def every_t(corners, origins, directions):
    """Möller and Trumbore's, for each ray and each triangle."""
    a, b, c = corners.astype(float).transpose(1, 0, 2)
    offset, directions = origins[:, None] - a, directions[:, None].astype(float)
    p, q = np.cross(directions, c - a), np.cross(offset, b - a)
    u, v, t = np.array([dot(offset, p), dot(directions, q), dot(c - a, q)]) / dot(b - a, p)
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1), t, np.nan)


@np.errstate(all="ignore")
def every_distance(corners, points):
    a, b, c = corners.astype(float).transpose(1, 0, 2)
    normal, points = np.cross(b - a, c - a), points[:, None]
    found, is_over = [], dot(normal, normal) > 0
    for start, end in (a, b), (b, c), (c, a):
        edge, offset = end - start, points - start
        along = np.nan_to_num(dot(offset, edge) / dot(edge, edge)).clip(0, 1)
        found.append(np.linalg.norm(offset - along[..., None] * edge, axis=-1))
        is_over = is_over & (dot(np.cross(edge, offset), normal) >= 0)
    height = abs(dot(points - a, normal)) / np.linalg.norm(normal, axis=-1)
    return np.where(is_over, height, np.min(found, axis=0))


def soup(count, dtype=np.float32):
    """Triangles of many sizes, among them points, lines and repeats."""
    sizes = 10 ** RANDOM.uniform(-2, -0.3, (count, 1, 1))
    corners = RANDOM.uniform(-1, 1, (count, 1, 3)) + sizes * RANDOM.normal(size=(count, 3, 3))
    triangles = np.arange(3 * count).reshape(-1, 3)
    triangles[5::20, 1] = triangles[5::20, 0]
    triangles[6::20] = triangles[6::20, :1]
    triangles[7::20] = triangles[0]
    return corners.reshape(-1, 3).astype(dtype), triangles


def ball(count):
    """A convex mesh whose triangles face either way, with the planes of its faces."""
    points = RANDOM.normal(size=(count, 3))
    points = np.float32(points / np.linalg.norm(points, axis=1, keepdims=True))
    hull = ConvexHull(points)
    return points, hull.simplices, hull.equations


def assert_as_brute_force(mesh, vertices, triangles, count=300, plain=False):
    corners, dtype = vertices[triangles], vertices.dtype
    close = {"rtol": 0, "atol": 300 * np.finfo(dtype).eps}
    points = RANDOM.uniform(-1.5, 1.5, (count, 3)).astype(dtype)
    directions = (corners[RANDOM.integers(0, len(corners), count)].mean(axis=1) - points).astype(
        dtype
    )
    directions += RANDOM.normal(0, 0.02, (count, 3))
    directions[::7, :2] = 0
    every = every_t(corners, points, directions)
    for low, high in (0, np.inf), (-0.5, 0.9):
        hits = rays(mesh, points, directions, (low, high), cast.__wrapped__ if plain else cast)
        wanted = np.where((every >= low) & (every <= high), every, np.inf).min(axis=1)
        np.testing.assert_allclose(hits[:, 0], wanted, **close | {"rtol": 10 * close["atol"]})
        found = hits[:, 10] == 1
        reached = points[found] + hits[found, :1] * directions[found]
        np.testing.assert_allclose(assert_on_triangles(hits[found], corners), reached, **close)
    distances = every_distance(corners, points).min(axis=1)
    for within in np.inf, 0.2:
        near = nearest(mesh, points, within, approach.__wrapped__ if plain else approach)
        np.testing.assert_allclose(
            near[:, 0], np.where(distances <= within, distances, np.inf), **close
        )
        found = near[:, 10] == 1
        offsets = assert_on_triangles(near[found], corners) - points[found]
        np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), distances[found], **close)
    high = points + RANDOM.uniform(-0.05, 1, points.shape).astype(dtype)
    counts, windings = np.zeros((count, len(corners)), np.int32), np.zeros(count, np.int32)
    (survey.__wrapped__ if plain else survey)(mesh, points, high, counts, windings)
    shared = np.maximum(points[:, None], corners.min(1)) <= np.minimum(
        high[:, None], corners.max(1)
    )
    assert (counts == shared.all(axis=2)).all()
    above = every_t(corners, points, np.array([[0, 0, 1]])) > 0
    facing = np.sign(np.cross(*np.diff(corners.astype(float), axis=1).transpose(1, 0, 2))[:, 2])
    assert (windings == above @ facing).all()


def assert_on_triangles(rows, corners):
    a, b, c = corners[rows[:, 1].astype(int)].astype(float).transpose(1, 0, 2)
    u, v, point, normal = rows[:, 2:3], rows[:, 3:4], rows[:, 4:7], rows[:, 7:10]
    assert ((u >= 0) & (v >= 0) & (u + v <= 1 + 1e-6)).all()
    np.testing.assert_allclose(point, (1 - u - v) * a + u * b + v * c, atol=1e-5)
    across = np.cross(b - a, c - a)
    size = np.linalg.norm(across, axis=1, keepdims=True)
    np.testing.assert_allclose(normal * size, across, atol=1e-6)
    return point


@on_each_device
def test_queries_after_a_build_and_after_a_refit(device):
    for count in 1, 9, 700:
        vertices, triangles = soup(count)
        mesh = cu.Mesh(vertices, triangles)
        assert len(mesh) == count
        assert_as_brute_force(mesh, vertices, triangles)
    moved = soup(count)[0]
    mesh.update(cu.asblock(moved, copy=True))
    assert_as_brute_force(mesh, moved, triangles)


@pytest.mark.slow
def test_float64():
    vertices, triangles = soup(700, np.float64)
    assert_as_brute_force(cu.Mesh(vertices, triangles), vertices, triangles)


@pytest.mark.slow
def test_the_check_device_finds_nothing():
    vertices, triangles = soup(100)
    with cu.device("check"):
        assert_as_brute_force(cu.Mesh(vertices, triangles), vertices, triangles, 40)


def test_plain_python_a_pickle_and_a_changed_argument():
    vertices, triangles = soup(60)
    given = vertices.copy()
    mesh = cu.Mesh(given, triangles)
    given[:] = 0
    assert_as_brute_force(pickle.loads(pickle.dumps(mesh)), vertices, triangles, 15, plain=True)


@on_each_device
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1000)])
def test_no_ray_slips_between_triangles(device, scale, shift):
    for vertices, triangles in ball(2000)[:2], (2 * CUBE - 1, CUBE_FACES):
        vertices = np.float32(vertices * scale + shift)
        mesh, a, b = cu.Mesh(vertices, triangles), *vertices[triangles[:, :2].T]
        along = RANDOM.random((4000 // len(a) + 1, len(a), 1))
        targets = np.concatenate([vertices, *(a + along * (b - a))])
        for origin in np.float32([[0, 0, 0], [0.3, -0.2, 0.1]]) * scale + shift:
            t = rays(mesh, origin[None], targets - origin)[:, 0]
            np.testing.assert_allclose(t, 1, 1e-3)


@on_each_device
def test_inside_where_the_test_runs_through_edges_and_corners(device):
    vertices, triangles, planes = ball(300)
    points = np.concatenate([vertices, vertices[triangles[:, :2]].mean(axis=1)] * 2)
    points[:, 2] = RANDOM.uniform(-1.2, 1.2, len(points))
    heights = (points @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    inside = nearest(cu.Mesh(vertices, triangles), points)[:, 11]
    assert (inside == (heights < 0))[abs(heights) > 1e-6].all()
    grid = np.array(list(np.ndindex(9, 9, 9))) / 4 - 0.5
    out = nearest(cu.Mesh(CUBE, CUBE_FACES), grid)
    assert (out[:, 11] == (abs(grid - 0.5) < 0.5).all(axis=1))[out[:, 0] > 0].all()


@on_each_device
def test_rays_along_faces_and_limits_that_are_met_exactly(device):
    mesh = cu.Mesh(CUBE, CUBE_FACES)
    origins = [[0, 0, -1], [1, 0.5, -1], [0.5, 0.5, -1], [1.001, 0.5, -1], [0.5, 0.5, 0]]
    for zero in 0.0, -0.0:
        assert rays(mesh, origins, [zero, zero, 2])[:, 0].tolist() == [0.5, 0.5, 0.5, np.inf, 0]
    assert rays(mesh, origins[2:3], [0, 0, 1], (2, 2))[0, 0] == 2
    assert rays(mesh, origins[2:3], [0, 0, 1], (-np.inf, 1))[0, 0] == 1
    assert nearest(mesh, origins[2:3], 1.0)[0, 0] == 1
    assert nearest(mesh, origins[2:3], -1.0)[0, 0] == np.inf


@on_each_device
def test_what_is_not_finite_and_what_is_not_there(device):
    spoilt = np.float32([[np.nan, 0, 0], [0, np.inf, 0], [0, 0, -np.inf], [np.inf, -np.inf, 0]])
    vertices, triangles = soup(200)
    extra = np.column_stack([RANDOM.integers(0, 600, (60, 2)), RANDOM.integers(600, 604, 60)])
    extra = RANDOM.permuted(extra, axis=1)
    mesh = cu.Mesh(np.concatenate([vertices, spoilt]), np.concatenate([triangles, extra]))
    assert_as_brute_force(mesh, vertices, triangles)
    assert (rays(mesh, spoilt, [1, 1, 1])[:, 0] == np.inf).all()
    assert (rays(mesh, [0, 0, 0], [*spoilt, [0, 0, 0]])[:, 0] == np.inf).all()
    assert (rays(mesh, vertices, [1, 1, 1], (0, np.nan))[:, 0] == np.inf).all()
    np.testing.assert_equal(nearest(mesh, spoilt)[:, 0], [np.nan, np.inf, np.inf, np.inf])
    for empty in cu.Mesh(vertices, triangles[:0]), cu.Mesh(vertices[:0], []):
        assert (rays(empty, vertices, [1, 1, 1])[:, :2] == [np.inf, -1]).all()
        assert (nearest(empty, vertices)[:, [0, 1, 11]] == [np.inf, -1, 0]).all()


@pytest.mark.slow
def test_no_tree_is_too_deep(monkeypatch):
    """Each key parts from the rest at another bit, and most are equal."""
    places = np.concatenate(
        [np.kron(0.5 ** np.arange(21)[:, None], np.eye(3)), np.zeros((9000, 3))]
    )
    vertices = np.float32(places[:, None] + 0.4 * np.array([[1, 0, -1], [-1, 1, 0], [0, -1, 1]]))
    vertices, triangles = vertices.reshape(-1, 3), np.arange(vertices.size // 3).reshape(-1, 3)
    mesh = cu.Mesh(vertices, triangles)
    assert_as_brute_force(mesh, vertices, triangles, 30)
    assert len(mesh._tree._levels) > 7
    monkeypatch.setattr("clcuda.api.spatial.tree._DEPTH", 6)  # the real one takes 10**7 triangles
    shallow = cu.Mesh(vertices, triangles)
    monkeypatch.undo()
    assert len(shallow._tree._levels) <= 6
    assert_as_brute_force(shallow, vertices, triangles, 30)


@pytest.mark.parametrize(
    ("vertices", "triangles", "error", "message"),
    [
        (
            CUBE[:, :2],
            CUBE_FACES,
            ValueError,
            r"vertices must have the shape \(n, 3\), not \(8, 2\)",
        ),
        (CUBE, CUBE_FACES.ravel(), ValueError, "triangles must have the shape"),
        (CUBE + 0j, CUBE_FACES, TypeError, "vertices must hold real numbers, not complex64"),
        (CUBE, CUBE_FACES * 1.0, TypeError, "triangles must hold integers"),
        (CUBE, [[0, 1, 2], [0, 1, 8]], ValueError, "triangle 1 names a vertex .* the 8 given"),
        (CUBE, np.int32([[0, -1, 2]]), ValueError, "triangle 0 names a vertex"),
        (CUBE, [[0, 1, 2**32 + 2]], ValueError, "triangle 0 names a vertex"),
    ],
)
def test_bad_input(vertices, triangles, error, message):
    with pytest.raises(error, match=message):
        cu.Mesh(vertices, triangles)


def test_a_refused_update_changes_nothing():
    mesh = cu.Mesh(CUBE, CUBE_FACES)
    with pytest.raises(ValueError, match="the mesh has 8 vertices, not 7"):
        mesh.update(2 * CUBE[1:])
    assert (np.asarray(mesh.vertices) == CUBE).all()


@pytest.mark.slow
def test_lisp():
    m = cu.module("""
      (defkernel depth (float ((mesh auto) (from float3)))
        (let ((total (.t (.ray mesh from (float3 0 0 1) :t_max 9))))
          (for-each (j (.overlapping mesh (float3 1) (float3 2)))
            (incf total 10))
          (return total)))""")
    assert m.depth(cu.Mesh(CUBE, CUBE_FACES), (0.5, 0.25, -2)) == 62


@cu.defkernel
def misfit(mesh, points: cu.Array[cu.Vector[cu.real, 3], 1]):
    total = points[0].x * 0
    for i in cu.prange(len(points)):
        hit, near = mesh.ray(points[i], -points[i]), mesh.closest(points[i])
        total += hit.t + hit.u * hit.normal.x + hit.point.y + near.distance**3 + near.point.z
    return total


@pytest.mark.slow
@not_on_the_stand_in_or_webgpu
def test_derivatives_reach_vertices_and_queries(device):
    vertices, triangles, _ = ball(12)
    vertices, points = vertices.astype(float), RANDOM.normal(size=(20, 3))
    kept = cu.Mesh(2 * vertices, triangles)

    def refitted(vertices, points):
        kept.update(vertices)
        return misfit(kept, points)

    def built(vertices, points):
        return misfit(cu.Mesh(vertices, triangles), points)

    assert cu.gradcheck(built, vertices, points, argnums=(0, 1))
    wanted = cu.grad(built)(vertices, points)
    np.testing.assert_allclose(cu.grad(refitted)(vertices, points), wanted, atol=1e-9)
    with cu.Tape() as tape:
        loss = misfit(kept, points)
    np.testing.assert_allclose(tape.vjp([loss], [1], wrt=[kept.vertices])[0], wanted, atol=1e-9)
