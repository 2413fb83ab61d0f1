"""A serial float32 sum of a view is about as accurate as NumPy's, however long it is."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coalescing import coalescing
from tests.support.coarsening import on_gpu_like_devices

F1, F2 = cu.Array[cu.float32, 1], cu.Array[cu.float32, 2]


def row_sums(x: F2, out: F1):
    for i in cu.prange(len(x)):
        out[i] = x[i, :].sum()


@cu.defkernel
def statistics(x: F2, ends: cu.Array[cu.int32, 1], out: F2):
    for i in cu.prange(len(out)):
        row = x[0, : ends[i]]
        out[i, 0] = row.sum()
        out[i, 1] = np.dot(row, row)
        out[i, 2] = row.var()
        out[i, 3] = x[:, : ends[i]].mean()


@pytest.mark.slow
def test_each_length_counts_each_term_once_and_does_not_drift(device):
    x = np.full((2, 140_000), 0.1, np.float32)
    x[:, ::2] = 0.7
    ends = np.array([2, 512, 513, 1024, 1025, 1280, 1281, 65536, 65537, 140_000], np.int32)
    out = np.zeros((len(ends), 4), np.float32)
    statistics(x, ends, out)
    rows = [x[0, :end].astype(float) for end in ends]
    np.testing.assert_allclose(out, [[r.sum(), r @ r, r.var(), r.mean()] for r in rows], rtol=2e-5)


@cu.defkernel
def on_one_thread(x: F2, h: cu.Array[cu.float16, 1], z: cu.Array[cu.complex64, 1], out: F1):
    if cu.thread_idx_x == 0:
        out[0] = x.sum()
        out[1] = np.sum(x.T)
        out[2] = h.mean()
        out[3] = np.dot(z, z).imag
        out[4] = np.linalg.norm(x[:, 0])


def test_millions_of_terms():
    x, out = np.full((1_000_000, 3), 0.1, np.float32), np.zeros(5, np.float32)
    h, z = np.full(3_000_000, 0.1, np.float16), np.full(3_000_000, 1 + 0.05j, np.complex64)
    with cu.device("cpu"):
        on_one_thread(x, h, z, out, grid_dim=1, block_dim=1)
    np.testing.assert_allclose(out, [3e5, 3e5, h[0], 3e5, 100], rtol=5e-6)


def test_one_kernel_serves_short_and_long_rows():
    kernel, out = cu.defkernel(row_sums), np.zeros(2, np.float32)
    with cu.device("cpu"):
        for length in 300, 3_000_000, 0:
            kernel(np.full((2, length), 0.1, np.float32), out)
            np.testing.assert_allclose(out, length / 10, rtol=5e-6)


@on_gpu_like_devices
@pytest.mark.parametrize("fast_math", [False, True])
def test_teams_share_the_blocks(device, fast_math):
    x = np.random.default_rng(0).integers(-9, 10, (5, 1300)).astype(np.float32)
    out = np.zeros(5, np.float32)
    with coalescing(32) as seen:
        cu.defkernel(fast_math=fast_math)(row_sums)(x, out)
    assert seen == {32, "spread" if fast_math else "ordered"}
    np.testing.assert_array_equal(out, x.sum(1))


@cu.defkernel
def squared_sums(x: F2) -> cu.float32:
    total = cu.float32(0)
    for i in cu.prange(len(x)):
        total += x[i].sum() ** 2
    return total


@pytest.mark.slow
def test_a_derivative_uses_the_accurate_sum():
    with cu.device("cpu"):
        gradient = cu.grad(squared_sums)(np.full((1, 200_000), 0.1, np.float32))
    np.testing.assert_allclose(gradient, 40_000, rtol=1e-5)


@pytest.mark.parametrize("prints", [False, True])
def test_tiles_that_run_on_one_thread(prints):
    @cu.defkernel
    def sums(x: F2, out: F1):
        for rows in cu.ptiles(len(x)):
            out[rows] = x[rows, :].sum(axis=1)
            if prints:  # which keeps it a plain loop
                print(len(x))

    out = np.zeros(2, np.float32)
    with cu.device("cpu" if prints else "check"):
        sums(np.full((2, 100_000), 0.1, np.float32), out)
    np.testing.assert_allclose(out, 10_000, rtol=5e-6)
