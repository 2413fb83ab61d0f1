"""The choices that the cost model makes by itself, and their results at awkward sizes."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coalescing import coalescing
from tests.support.coarsening import on_gpu_like_devices

pytestmark = on_gpu_like_devices

I1, I2, I3 = (cu.Array[cu.int32, rank] for rank in (1, 2, 3))


def integers(high, *shape):
    return np.random.default_rng(1).integers(0, high, shape, np.int32)


def test_inner_loops_become_axes(device):
    @cu.defkernel
    def scale(a: I3, gains: I1, out: I3):
        for y in cu.prange(1, a.shape[0]):
            gain = gains[y]
            for x in range(a.shape[1] - 1, 0, -1):
                for c in range(a.shape[2]):
                    out[y, x, c] = a[y - 1, x, c] * gain + c

    with coalescing() as seen:
        for shape in (19, 45, 3), (19, 1, 3), (9, 11, 37):
            a, gains, out = integers(9, *shape), integers(5, 19), np.zeros(shape, np.int32)
            wanted = out.copy()
            wanted[1:, 1:] = a[:-1, 1:] * gains[1 : len(a), None, None] + np.arange(shape[2])
            scale(a, gains, out)
            np.testing.assert_array_equal(out, wanted)
        with pytest.raises(cu.KernelError, match="out"):
            scale(a, gains, out[:, :, :-1].copy())
    assert "axes" in seen


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_transpose_goes_through_a_tile(device, dtype):
    @cu.defkernel
    def transpose(a: cu.Array[dtype, 3], b: cu.Array[dtype, 3], out: cu.Array[dtype, 3]):
        for k in cu.prange(a.shape[0]):
            for i in cu.prange(a.shape[1]):
                for j in range(a.shape[2]):
                    if i == j:
                        continue
                    out[k, j, i] = a[k, i, j] + b[k, j, i]

    a, b = integers(99, 2, 45, 70).astype(dtype), integers(9, 2, 70, 45).astype(dtype)
    out = np.zeros_like(b)
    with coalescing() as seen:
        transpose(a, b, out)
        np.testing.assert_array_equal(out, (a.swapaxes(1, 2) + b) * (1 - np.eye(70, 45)))
        with pytest.raises(cu.KernelError, match="out"):
            transpose(a, b, out[:, :-1].copy())
    assert seen == {"tiles"}


def test_the_strides_of_the_arguments_decide(device):
    @cu.defkernel
    def copy(a: I2, out: I2):
        for i in cu.prange(a.shape[0]):
            for j in cu.prange(a.shape[1]):
                out[i, j] = a[i, j]

    a = np.asfortranarray(integers(99, 45, 70))
    for order, step in ("C", "tiles"), ("F", "axes"):
        with coalescing() as seen:
            copy(a, out := np.zeros_like(a, order=order))
        assert seen == {step}
        np.testing.assert_array_equal(out, a)


def test_histograms_are_made_in_shared_memory(device):
    @cu.defkernel
    def count(x: I1, counts: I1, least: cu.Array[cu.float32, 2]):
        for i in cu.prange(len(x)):
            if x[i] == 7:
                continue
            counts[x[i]] += 2
            counts[x[i] // 2] -= 1
            least[i % 2, x[i]] = min(least[i % 2, x[i]], cu.float32(i))

    x, counts = integers(20, 50_001) - 10, np.arange(11, dtype=np.int32)
    least, kept = np.full((2, 11), 9, np.float32), np.flatnonzero(x != 7)
    wanted_counts, wanted_least = counts.copy(), least.copy()
    np.add.at(wanted_counts, x[kept], 2)
    np.add.at(wanted_counts, x[kept] // 2, -1)
    np.minimum.at(wanted_least, (kept % 2, x[kept]), kept)
    with coalescing() as seen:
        count(x, counts, least)
        np.testing.assert_array_equal(counts, wanted_counts)
        np.testing.assert_array_equal(least, wanted_least)
        x[777] = 11
        with pytest.raises(cu.KernelError, match="counts"):
            count(x, counts, least)
    assert seen == {"copies"}


def test_updates_of_one_element_are_combined_first(device):
    @cu.defkernel
    def rows(a: I2, sums: I1, tops: I1):
        for i in cu.prange(a.shape[0]):
            for j in cu.prange(a.shape[1]):
                sums[i] -= a[i, j]
                if i < len(tops):
                    tops[i] = max(tops[i], a[i, j])

    a, sums, tops = integers(9999, 37, 2051), np.ones(37, np.int32), np.zeros(30, np.int32)
    with coalescing(32) as seen:
        rows(a, sums, tops)
    assert {"totals", "spread"} <= seen
    np.testing.assert_array_equal(sums, 1 - a.sum(1))
    np.testing.assert_array_equal(tops, a[:30].max(1))


def test_sums_of_columns(device):
    @cu.defkernel
    def columns(a: I2, sums: I1):
        for i in cu.prange(a.shape[0]):
            for j in range(a.shape[1]):
                sums[j] += a[i, j]

    a, sums = integers(9, 1001, 203), np.ones(203, np.int32)
    with coalescing() as seen:
        columns(a, sums)
    assert seen & {"totals", "copies"}
    np.testing.assert_array_equal(sums, 1 + a.sum(0))


def test_passes_that_use_the_result_of_an_atomic_stay_as_written(device):
    @cu.defkernel
    def append(a: I2, length: I1, out: I1):
        for i in cu.prange(a.shape[0]):
            for j in range(a.shape[1]):
                out[cu.atomic_add(length[0], 1)] = a[i, j]

    a, out = integers(99, 19, 45), np.zeros(19 * 45, np.int32)
    with coalescing() as seen:
        append(a, np.zeros(1, np.int32), out)
    assert not seen
    np.testing.assert_array_equal(np.sort(out), np.sort(a, axis=None))
