"""Kernels that were written for numba.cuda, with only the import and the decorator changed."""

import numpy as np
import pytest

import clcuda.api as cuda

Floats, Ints = cuda.Array[cuda.float32, 1], cuda.Array[cuda.int32, 1]


def test_a_grid_stride_loop_with_shared_memory_and_atomics(device):
    @cuda.defkernel
    def histogram(x: Floats, counts: cuda.Array[cuda.int32, 2], top: Floats):
        bins = cuda.shared.array(shape=8, dtype=cuda.int32)
        own = cuda.local.array((2,), cuda.float32)
        if cuda.threadIdx.x < 8:
            bins[cuda.threadIdx.x] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
            own[1] = x[i]
            cuda.atomic.max(top, 0, own[1])
            if x[i] == x[i]:
                cuda.atomic.add(bins, int(x[i]) % 8, 1)
        cuda.syncthreads()
        if cuda.threadIdx.x < 8:
            cuda.atomic.add(counts, (cuda.gridDim.x - 3, cuda.threadIdx.x), bins[cuda.threadIdx.x])

    x = np.arange(1000, dtype=np.float32)
    x[500] = np.nan
    counts, top = np.zeros((2, 8), np.int32), np.zeros(1, np.float32)
    histogram[4, 32](x, counts, top)
    assert counts.tolist() == [[0] * 8, [125] * 4 + [124] + [125] * 3]
    assert top[0] == 999


def test_warp_operations_and_dynamic_shared_memory(device):
    @cuda.defkernel
    def lanes(out: cuda.Array[cuda.int64, 2], flag: Ints):
        t = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        spare = cuda.shared.array(0, cuda.int32)
        spare[t] = t * t
        out[0, t] = cuda.shfl_xor_sync(0xFFFFFFFF, t, 1) + cuda.warpsize * cuda.laneid
        out[1, t] = cuda.ballot_sync(0xFFFF if t < 16 else 0xFFFF0000, t % 16 == 1)
        out[2, t] = cuda.all_sync(-1, t < 31) + 2 * cuda.any_sync(-1, t == 31)
        out[3, t] = cuda.syncthreads_count(t < 5) + 100 * cuda.syncthreads_and(t < 32)
        out[4, t] = cuda.selp(t % 2, spare[31 - t], -1)
        out[5, t] = cuda.atomic.compare_and_swap(flag, 7, 9) == 7

    out, flag, t = np.zeros((6, 32), np.int64), np.array([7], np.int32), np.arange(32)
    lanes[1, 32, 0, 128](out, flag)
    expected = [(t ^ 1) + 32 * t, np.where(t < 16, 2, 2 << 16), 2 + 0 * t, 105 + 0 * t]
    assert (out[:5] == [*expected, np.where(t % 2, (31 - t) ** 2, -1)]).all()
    assert (out[5].sum(), flag[0]) == (1, 9)


def test_mistakes_are_named():
    with pytest.raises(cuda.CompileError, match=r"threadIdx has no w(.|\n)*it has x, y, z"):

        @cuda.defkernel
        def axis(x: Ints):
            x[cuda.threadIdx.w] = 1

    with pytest.raises(cuda.CompileError, match=r"cuda.atomic.add takes \(array, idx, val\)"):

        @cuda.defkernel
        def count(x: Ints):
            cuda.atomic.add(x[0], 1)

    with pytest.raises(TypeError, match=r"\[grid, block\]"):
        cuda.defkernel("(defkernel nothing (void ()))")[4]
