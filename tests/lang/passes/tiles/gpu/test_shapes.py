"""Tiles of awkward sizes, ranks and types, and parts of arrays that start anywhere."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coarsening import on_gpu_like_devices
from tests.support.tile_blocks import BFLOAT16, agrees, whole

pytestmark = [pytest.mark.slow, on_gpu_like_devices, pytest.mark.usefixtures("built_ins")]
HALF, FLOAT = np.float16, np.float32


def odd_sizes(a, b, c):
    for i, j in cu.ptiles(c.shape, (24, 40)):
        total = np.zeros_like(c[i, j], dtype=np.float32)
        for k in cu.tiles(a.shape[1], 20):
            total += a[i, k] @ b[k, j]
        c[i, j] = total


def whole_axes(a, b, c):
    for i in cu.ptiles(len(c), 20):
        c[i, :] = a[i, :] @ b


def in_memory(a, b, c):
    for i, j in cu.ptiles(c.shape, (32, 32)):
        for k in cu.tiles(a.shape[1], 32):
            c[i, j] += a[i, k] @ b[k, j]


def shifted(a, b, c):
    for i, j in cu.ptiles(c.shape, (32, 64)):
        total = np.zeros_like(c[i, j], dtype=np.float32)
        for k in cu.tiles(a.shape[1] - 11, 16):
            total += a[i, k.start + 8 : k.stop + 8] @ b[k.start + 11 : k.stop + 11, j]
        c[i, j] = total


def backwards(a, b, c):
    for i, j in cu.ptiles(c.shape, (16, 16)):
        total = np.zeros_like(c[i, j], dtype=np.float32)
        for step in range(a.shape[1] // 16 - 1, -1, -1):
            total += a[i, 16 * step : 16 * step + 16] @ b[16 * step : 16 * step + 16, j]
            if total.max() > 40:
                break
        c[i, j] = total


def chained(a, b, c):
    for i in cu.ptiles(len(c), 32):
        inner = np.sign(a[i, :] @ b).astype(a.dtype)
        c[i, :] = np.sign(inner @ inner.T).astype(a.dtype).T @ inner


@pytest.mark.parametrize(
    ("kernel", "dtype", "sizes"),
    [
        (odd_sizes, HALF, (50, 88, 72)),
        (odd_sizes, FLOAT, (50, 88, 72)),
        (whole_axes, BFLOAT16, (30, 300, 200)),
        (whole_axes, FLOAT, (30, 3, 1000)),
        (in_memory, HALF, (40, 40, 72)),
        (shifted, HALF, (40, 72, 64)),
        (backwards, HALF, (20, 24, 80)),
        (chained, HALF, (45, 40, 24)),
    ],
)
def test_products(device, kernel, dtype, sizes):
    m, n, k = sizes
    agrees(kernel, whole((m, k), dtype), whole((k, n), dtype), whole((m, n), FLOAT))


def cubes(x, out):
    for i, j in cu.ptiles(x.shape[:2], (3, 5)):
        part = x[i, j, :] - x[i, j, :].min(axis=(0, 2), keepdims=True)
        out[i, j, :] = part * part.sum(axis=1, keepdims=True) % 7


def gathered(x, out):
    for i in cu.ptiles(len(x), 4):
        for j in range(x.shape[1]):
            best = x[i, j, :].argmax(axis=1)
            out[i, j, :] = np.where(np.arange(x.shape[2]) == best[:, None], x[i, j, ::-1], 0)


def flat(x, out):
    for h, j in cu.prange(x.shape[:2]):
        for k in cu.ptiles(x.shape[2] - 1):
            out[h, j, k] = x[h, j, k.start + 1 : k.stop + 1] - x[h, j, k]


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [(cubes, np.int32), (cubes, np.float64), (gathered, FLOAT), (flat, np.int8), (flat, HALF)],
)
def test_other_ranks_and_types(device, kernel, dtype):
    agrees(kernel, whole((7, 9, 48), dtype), np.zeros((7, 9, 48), dtype))


def test_a_product_whose_operands_do_not_fit_is_reported(device):
    a, b, c = whole((32, 72), HALF), whole((40, 40), HALF), whole((32, 40), FLOAT)
    with pytest.raises(cu.KernelError, match=r"shape|length|match"):
        cu.defkernel(odd_sizes)(a, b, c)
        cu.synchronize()
