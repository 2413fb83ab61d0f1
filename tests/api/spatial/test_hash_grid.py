import math
import pickle

import numpy as np
import pytest
from scipy.spatial import cKDTree

import clcuda.api as cu


@cu.defkernel
def visit(grid: cu.HashGrid, places, radii, visits):
    for i in cu.prange(len(places)):
        for j in grid.near(places[i], radii[i]):
            visits[i, j] += 1


def visits_of(grid, places, radii, kernel=visit):
    visits = np.zeros((len(places), len(grid)), np.int32)
    kernel(grid, places, np.broadcast_to(radii, len(places)).astype(places.dtype), visits)
    return visits


def brute_force(points, places, radii, period=math.inf):
    with np.errstate(invalid="ignore"):
        gaps = np.abs(places[:, None].astype(float) - points) % period
        squares = (np.minimum(gaps, period - gaps) ** 2).sum(axis=2)
    radii = np.reshape(radii, (-1, 1))
    return (squares <= radii**2) & (radii >= 0)


def on_a_lattice(shape, width, dtype):
    """Distances are exact, and many equal a radius."""
    return (np.random.default_rng(0).integers(-8 * width, 8 * width, shape) / 8).astype(dtype)


def check_against_brute_force(axes, dtype, period):
    radii = np.resize([0, 0.25, 0.5, 0.625, 1.25, 3, 100, math.inf, -1, math.nan], 240)
    for width, radius in [(1, 0.5), (4, 0.5), (4, 0.01), (4, 50), (9, 0.625)]:
        points = on_a_lattice((250, axes), width, dtype)
        points[5, 0], points[6] = math.nan, points[7]
        grid = cu.HashGrid(points, radius, period)
        expected = brute_force(points, points[:240], radii, np.array(period or math.inf))
        assert np.array_equal(visits_of(grid, points[:240], radii), expected)


@pytest.mark.slow
def test_each_neighbour_comes_once_at_any_radius(device):
    check_against_brute_force(3, np.float32, (2.5, math.inf, 0.75))


@pytest.mark.parametrize(("axes", "dtype", "period"), [(3, np.float32, None), (2, np.float64, 3)])
@pytest.mark.slow
def test_the_other_kinds_of_grid(axes, dtype, period):
    check_against_brute_force(axes, dtype, period)


@pytest.mark.parametrize("period", [None, 1.0])
@pytest.mark.slow
def test_it_agrees_with_ckdtree(period):
    axes, dtype = (2, np.float64) if period else (3, np.float32)
    points = np.random.default_rng(1).random((70_000, axes)).astype(dtype)
    radius, places = 0.02, points[:40]
    visits = visits_of(cu.HashGrid(points, radius, period), places, radius)
    expected = cKDTree(points, boxsize=period).query_ball_point(places, radius, return_sorted=True)
    assert [np.flatnonzero(row).tolist() for row in visits] == expected.tolist()
    assert visits.max() == 1


def test_rows_that_share_buckets_give_no_point_twice():
    """The box of each query has nearly as many cells as the table, so that its rows overlap."""
    points = on_a_lattice((256, 3), 1, np.float32) * np.float32([0.01, 1, 1])
    grid = cu.HashGrid(points, 0.25)
    assert np.array_equal(visits_of(grid, points, 0.6), brute_force(points, points, 0.6))


def test_points_that_are_far_away_or_not_finite():
    far = [1e30, 1e30, -1e30, 3e9, 3e9 + 256, math.inf, -math.inf, math.nan, 0, -0.0, 1e-40]
    points = np.float32([[x, 1, x] for x in far] + [[1, x, 1] for x in far])
    for radius in (1e-3, 400):
        expected = brute_force(points, points, radius)
        assert np.array_equal(visits_of(cu.HashGrid(points, 1.0), points, radius), expected)


@pytest.mark.slow
def test_a_point_just_below_a_periodic_face():
    points = np.array([[-1e-300, 0], [0, 3 - 4e-16], [1e-9, 3e6], [1.5, 1.5]])
    visits = visits_of(cu.HashGrid(points, 0.1, period=3), points, 1e-6)
    assert visits.tolist() == [[1, 1, 1, 0]] * 3 + [[0, 0, 0, 1]]


def test_update_takes_other_points_and_another_radius():
    places = on_a_lattice((20, 3), 1, np.float32)
    grid = cu.HashGrid(places[:0], 0.5)
    assert visits_of(grid, places, 1).shape == (20, 0)
    for points, radius in [(places[:1], None), (places[::-1], 0.25), (places + 1, None)]:
        grid.update(points := points.copy(), radius)
        expected = brute_force(points, places, 1)
        points += 5  # the grid has its own copy
        assert np.array_equal(visits_of(grid, places, 1), expected)
    assert grid.radius == 0.25
    assert np.array_equal(visits_of(pickle.loads(pickle.dumps(grid)), places, 1), expected)


@pytest.mark.slow
def test_update_allocates_nothing_and_stays_on_the_device(device, monkeypatch):
    points = cu.asblock(on_a_lattice((3000, 3), 4, np.float32), copy=True)
    grid = cu.HashGrid(points, 0.5, (2.5, math.inf, 0.75))
    before = cu.transfers()
    monkeypatch.setattr(cu.MemoryBlock, "__init__", None)
    grid.update(points)
    moved = cu.transfers() - before
    assert moved.uploads == moved.downloads == 0


@cu.defkernel
def pull(grid: cu.HashGrid, x: cu.Array[cu.double2, 1], forces: cu.Array[cu.double2, 1]):
    for i in cu.prange(grid):
        for j in grid.near(x[i]):
            gap = grid.offset(x[i], x[j])
            forces[i] += gap * (grid.radius**2 - gap @ gap) ** 2


@pytest.mark.slow
def test_forces_and_their_derivatives(device):
    x = np.random.default_rng(2).uniform(-3, 3, (40, 2))

    def forces(x):
        pull(cu.HashGrid(x, 0.9, period=3), x, out := np.zeros(x.shape))
        return out

    gaps = (x - x[:, None] + 1.5) % 3 - 1.5
    weights = np.maximum(0.81 - (gaps**2).sum(axis=2, keepdims=True), 0) ** 2
    assert np.allclose(forces(x), (gaps * weights).sum(axis=1))
    pull.__wrapped__(cu.HashGrid(x, 0.9, period=3), x, plain := np.zeros(x.shape))
    assert np.allclose(plain, forces(x))
    assert cu.gradcheck(forces, x)


@pytest.mark.slow
def test_in_plain_python_and_in_lisp():
    count = cu.defkernel("""
      (defkernel count (void ((grid auto) (x (array float3 1)) (counts (array int 1))))
        (pfor ((i (length grid)))
          (for-each (j (.near grid (aref x i)))
            (incf (aref counts i)))))""")
    points = on_a_lattice((30, 3), 1, np.float32)
    grid, expected = cu.HashGrid(points, 0.75), brute_force(points, points, 0.75)
    assert np.array_equal(visits_of(grid, points, 0.75, visit.__wrapped__), expected)
    count(grid, points, counts := np.zeros(30, np.int32))
    assert np.array_equal(counts, expected.sum(axis=1))


@pytest.mark.slow
def test_it_has_no_race():
    with cu.device("check"):
        check_against_brute_force(3, np.float32, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((5, 4)), 1), r"the shape \(n, 2\) or \(n, 3\)"),
        ((np.zeros((5, 2)), 0), "the radius must be from"),
        ((np.zeros((5, 2)), math.nan), "the radius must be from"),
        ((np.zeros((5, 2)), None), "needs a radius"),
        ((np.zeros((5, 2)), 1, 0), "the period must be a positive number"),
        ((np.zeros((5, 2)), 1, (1, 1, 1)), "or 2 of them"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cu.HashGrid(*arguments)


def test_a_point_with_too_few_coordinates():
    with pytest.raises(cu.KernelError, match="a coordinate for each axis"):
        visits_of(cu.HashGrid(np.zeros((1, 3), np.float32), 1), np.zeros((1, 2), np.float32), 1)


def test_an_update_can_be_captured():
    points = cu.asblock(on_a_lattice((50, 3), 4, np.float32), copy=True)
    grid = cu.HashGrid(points, 0.5)
    with cu.capture() as steps:
        grid.update(points)
    points[...] = 0
    steps.replay()
    assert list(grid.near((0, 0, 0))) == list(range(50))
