"""The seven kernels that the speed targets refer to, at small sizes."""

import numpy as np
import pytest
from scipy.special import ndtr

import clcuda.api as cu
from benchmarks.places import MAIN_KERNELS


@pytest.fixture
def kernels(device):
    return cu.load(MAIN_KERNELS)


def uniform(low, high, *shape):
    return np.random.default_rng([int(high), *shape]).uniform(low, high, shape).astype(np.float32)


def test_saxpy(kernels):
    x, y, out = uniform(0, 1, 1000), uniform(0, 2, 1000), np.zeros(1000, np.float32)
    kernels.saxpy(x, y, out, 1000, grid_dim=4, block_dim=256)
    np.testing.assert_allclose(out, 2.5 * x + y, rtol=1e-6)


def test_diffusion(kernels):
    field, out = uniform(0, 1, 48, 48), np.zeros((48, 48), np.float32)
    kernels.diffusion(field, out, 48, grid_dim=(3, 3), block_dim=(16, 16))
    wide = np.pad(field, 1, "edge")
    around = wide[1:-1, :-2] + wide[1:-1, 2:] + wide[:-2, 1:-1] + wide[2:, 1:-1]
    np.testing.assert_allclose(out, 0.2 * (field + around), rtol=1e-6)


def test_black_scholes(kernels):
    spot, strike, years = uniform(5, 30, 700), uniform(1, 100, 700), uniform(0.25, 10, 700)
    out = np.zeros(700, np.float32)
    kernels.black_scholes(spot, strike, years, out, 700, grid_dim=3, block_dim=256)
    spread = 0.3 * np.sqrt(years.astype(float))
    d1 = (np.log(spot / strike) + 0.065 * years) / spread
    expected = spot * ndtr(d1) - strike * np.exp(-0.02 * years) * ndtr(d1 - spread)
    np.testing.assert_allclose(out, expected, atol=5e-5)


def test_mandelbrot(kernels):
    out, expected = np.zeros((64, 64), np.int32), np.zeros((64, 64), np.int32)
    kernels.mandelbrot(out, 64, 40, grid_dim=(4, 4), block_dim=(16, 16))
    axis = np.arange(64) * 3 / 64
    c = (axis - 2) + 1j * (axis - 1.5)[:, None]
    z = np.zeros_like(c)
    for _ in range(40):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    assert (out != expected).sum() <= 4  # rounding moves a point on the very edge


def test_nbody(kernels):
    bodies, out = uniform(0, 1, 256, 4), np.ones((256, 4), np.float32)
    kernels.nbody(bodies, out, 256, grid_dim=1, block_dim=256)
    gaps = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    strength = bodies[:, 3] * ((gaps**2).sum(axis=2) + 0.01) ** -1.5
    np.testing.assert_allclose(out[:, :3], (gaps * strength[..., None]).sum(axis=1), atol=2e-3)
    assert not out[:, 3].any()


def test_tiled_matmul(kernels):
    a, b, out = uniform(0, 1, 48, 48), uniform(0, 2, 48, 48), np.zeros((48, 48), np.float32)
    kernels.tiled_matmul(a, b, out, 48, grid_dim=(3, 3), block_dim=(16, 16))
    np.testing.assert_allclose(out, a.astype(float) @ b, rtol=1e-5)


def test_block_sum(kernels):
    x, out = uniform(0, 1, 5, 256), np.zeros(5, np.float32)
    kernels.block_sum(x, out, grid_dim=5, block_dim=256)
    np.testing.assert_allclose(out, x.sum(axis=1, dtype=float), rtol=1e-6)
