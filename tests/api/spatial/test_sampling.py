import math

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import clcuda.api as cu


@cu.defkernel
def look(grid, points, out):
    for i in cu.prange(len(points)):
        out[i] = cu.sample(grid, points[i])


def sampled(grid, points, kernel=look):
    kernel(grid, points, out := np.zeros(len(points), points.dtype))
    return out


def case(shape, dtype):
    random = np.random.default_rng(0)
    dense = (random.random(shape) * (np.arange(shape[-1]) % 48 < 20)).astype(dtype)
    points = random.uniform(-2, np.add(shape, 2), (500, len(shape))).astype(dtype)
    points[:20] = points[:20].round()
    return dense, points, map_coordinates(dense, points.T, order=1, mode="nearest")


@pytest.mark.slow
def test_a_sparse_grid_is_sampled_as_scipy_samples_an_array(device):
    dense, points, expected = case((9, 11, 70), np.float32)
    assert np.allclose(sampled(cu.SparseGrid.from_dense(dense), points), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(9, 11, 70), (1, 30), (7, 2)])
def test_an_array(shape):
    dense, points, expected = case(shape, np.float64)
    assert np.allclose(sampled(dense, points), expected)
    assert np.allclose(sampled(dense, points, look.__wrapped__), expected)


def test_points_that_are_not_finite():
    dense = np.array([[1.0, 2], [3, 4]])
    points = np.array([[math.inf, 0], [-math.inf, 1e300], [math.nan, 0]])
    assert np.array_equal(sampled(dense, points), [3, 2, math.nan], equal_nan=True)


@pytest.mark.slow
def test_vectors_bytes_and_lisp():
    m = cu.module("(defkernel at (auto ((f const) (a auto) (p float2))) (return (funcall f a p)))")

    @cu.defkernel
    def blend(a: cu.Array[cu.float2, 2]):
        return cu.sample(a, (0.25, 1))

    assert blend(np.arange(8, dtype=np.float32).reshape(2, 2, 2)).tolist() == [3, 4]
    assert m.at(cu.sample, np.uint8([[255, 1], [0, 0]]), (0, 0.5)) == 128


@pytest.mark.slow
@pytest.mark.parametrize("make", [np.asarray, cu.SparseGrid.from_dense])
def test_derivatives_to_values_and_to_points(make):
    random = np.random.default_rng(1)
    dense, points = random.random((3, 3, 18)), random.uniform(0, (2, 2, 17), (6, 3))
    assert cu.gradcheck(lambda a, p: sampled(make(a), p), dense, points, argnums=(0, 1))


def test_a_point_needs_a_coordinate_for_each_axis():
    with pytest.raises(cu.KernelError, match="a coordinate for each"):
        sampled(np.zeros((2, 2)), np.zeros((1, 3)))
