"""Gradient noise: the same everywhere, smooth, bounded and differentiable."""

import numpy as np
import pytest

import clcuda.api as cu


@cu.defkernel
def sample(p: cu.Array[cu.real, 2], seed: int, out: cu.Array[cu.real, 2]):
    for i in cu.prange(len(p)):
        x, y, z, w = p[i, 0], p[i, 1], p[i, 2], p[i, 3]
        out[0, i] = cu.noise(x, seed=seed)
        out[1, i] = cu.noise(x, y, seed=seed)
        out[2, i] = cu.noise(np.array([x, y, z]), seed=seed)
        out[3, i] = cu.noise(x, y, z, w, seed=seed)


def sampled(points, seed=0, function=sample):
    function(points, seed, out := np.zeros((4, len(points)), points.dtype))
    return out


def points(count):
    return np.random.default_rng(0).uniform(-1000, 1000, (count, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_device_gives_what_plain_python_does(device, dtype):
    at = np.vstack([points(50), [[-5e9, 0.5, 3e9, 0.25], [np.inf, 0, 0, 0]]]).astype(dtype)
    expected = sampled(at, -(2**40), sample.__wrapped__)
    np.testing.assert_allclose(sampled(at, -(2**40)), expected, atol=16 * np.finfo(dtype).eps)


def test_it_is_bounded_centred_and_zero_on_the_lattice():
    at = points(20_000)
    values, others = sampled(at), sampled(at, seed=1)
    assert np.abs(values).max() <= 1 and np.abs(values.mean(axis=1)).max() < 0.03
    assert values.std(axis=1).min() > 0.05
    assert all(abs(np.corrcoef(a, b)[0, 1]) < 0.08 for a, b in zip(values, others, strict=True))
    assert not sampled(at.round()).any()


@pytest.mark.slow
def test_its_derivative_holds_across_the_faces_of_cells():
    at = points(4)
    at[[0, 1, 2, 3], [0, 1, 2, 3]] = [0, -3, 7, 1]
    assert cu.gradcheck(sampled, at)


def test_the_lisp_spelling():
    kernel = cu.defkernel("(defkernel k (float ((p float2))) (return (noise p :seed 3)))")
    assert kernel((0.25, 1.5)) == pytest.approx(cu.noise(0.25, 1.5, seed=3), abs=1e-6)
