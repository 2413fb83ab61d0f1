"""Teams of threads that share a pass give what the loop as written does."""

import math
from itertools import pairwise

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coalescing import coalescing
from tests.support.coarsening import on_gpu_like_devices

pytestmark = on_gpu_like_devices

F1, F2 = cu.Array[cu.float32, 1], cu.Array[cu.float32, 2]
I1, I2 = cu.Array[cu.int32, 1], cu.Array[cu.int32, 2]


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def integers(high, *shape):
    return np.random.default_rng(1).integers(0, high, shape, np.int32)


def row_sums(a: F2, out: F1):
    for i in cu.prange(a.shape[0]):
        total = cu.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j]
        out[i] = total


def softmax(x: F2, out: F2):
    for i in cu.prange(len(x)):
        top = x[i, 0]
        for j in range(1, x.shape[1]):
            top = max(top, x[i, j])
        total = cu.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total


@pytest.mark.parametrize("width", [8, 256])
def test_a_sum_of_floats_keeps_its_order(device, width):
    a, out = floats(37, 301), np.zeros(37, np.float32)
    with coalescing(width) as seen:
        cu.defkernel(row_sums)(a, out)
    assert seen == {width, "ordered"}
    np.testing.assert_array_equal(out, np.cumsum(a, axis=1)[:, -1])


@pytest.mark.parametrize("width", [8, 32, 256])
def test_reductions_and_a_row_in_shared_memory(device, width):
    kernel, x = cu.defkernel(fast_math=True)(softmax), floats(11, 301)
    wanted = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    first, second = np.zeros_like(x), np.zeros_like(x)
    with coalescing(width) as seen:
        kernel(x, first)
        kernel(x, second)
    assert seen == {width, "spread", "rows"}
    np.testing.assert_allclose(first, wanted, rtol=1e-4)
    np.testing.assert_array_equal(first, second)


def test_a_parallel_sum_of_rows_has_the_bits_of_every_device(device):
    @cu.defkernel
    def total(a: F2, start: cu.float32) -> cu.float32:
        for i in cu.prange(len(a)):
            row = cu.float32(0)
            for j in range(a.shape[1]):
                row += a[i, j]
            if row < 0:
                continue
            start += row
        return start

    a = floats(2503, 21)
    with cu.device("cpu"):
        wanted = total(a, 3)
    with coalescing(8) as seen:
        assert total(a, 3) == wanted == pytest.approx(3 + a.sum(1).clip(0).sum())
    assert seen == {8, "ordered"}


def test_one_array_as_input_and_output(device):
    x = floats(11, 70)
    wanted = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    with coalescing(32) as seen:
        cu.defkernel(softmax)(x, x)
    assert {"ordered", "rows"} <= seen
    np.testing.assert_allclose(x, wanted, rtol=1e-4)


def test_one_array_twice_keeps_a_recurrence_in_order(device):
    @cu.defkernel
    def shift(a: I2, out: I2):
        for i in cu.prange(len(a)):
            for j in range(1, a.shape[1]):
                out[i, j] = a[i, j - 1] + 1

    a = integers(9, 19, 45)
    apart, wanted = np.zeros_like(a), a[:, :1] + np.arange(45)
    with coalescing(32):
        shift(a, apart)
        np.testing.assert_array_equal(apart[:, 1:], a[:, :-1] + 1)
        shift(a, a)
    np.testing.assert_array_equal(a, wanted)


def test_a_row_that_is_only_partly_stored_keeps_the_rest(device):
    @cu.defkernel
    def twice(a: I2, out: I2):
        for i in cu.prange(len(a)):
            for j in range(a.shape[1]):
                out[i, j] = a[i, j]
            for j in range(a.shape[1]):
                out[i, j] += out[i, j] + j

    a = integers(9, 13, 70)
    with coalescing(8) as seen:
        for columns in 70, 73:
            out = np.full((14, columns), -1, np.int32)
            wanted = out.copy()
            wanted[:13, :70] = 2 * a + np.arange(70)
            twice(a, out)
            np.testing.assert_array_equal(out, wanted)
    assert "rows" in seen


@pytest.mark.parametrize("width", [8, 256])
def test_a_search_finds_the_first_of_equal_values(device, width):
    @cu.defkernel
    def argmin(a: I2, out: I2):
        for i in cu.prange(len(a)):
            least, place, has_eight = 99, -1, False
            for j in range(a.shape[1]):
                has_eight |= a[i, j] == 8
                if a[i, j] < least:
                    least, place = a[i, j], j
            out[i, 0], out[i, 1] = place, has_eight

    a, out = integers(300, 21, 333), np.zeros((21, 2), np.int32)
    with coalescing(width) as seen:
        argmin(a, out)
    assert {width, "spread"} <= seen
    np.testing.assert_array_equal(out, np.c_[a.argmin(1), (a == 8).any(1)])


def test_passes_that_leave_early_and_rows_of_any_length(device):
    def run(starts: I1, values: I1, out: I1):
        for i in cu.prange(len(out)):
            if out[i] == 3:
                continue
            while True:
                total = 1
                for k in range(starts[i], starts[i + 1]):
                    if values[k] == 0:
                        continue
                    total += values[k]
                out[i] += total
                if out[i] > 100:
                    break

    starts = np.r_[0, np.cumsum(integers(40, 50) * integers(3, 51)[1:])].astype(np.int32)
    values, out = integers(5, starts[-1]), integers(6, 50)
    totals = [1 + values[a:b].sum() for a, b in pairwise(starts)]
    wanted = [
        x if x == 3 else x + ((100 - x) // n + 1) * n for x, n in zip(out, totals, strict=True)
    ]
    with coalescing(8) as seen:
        cu.defkernel(run)(starts, values, out)
    assert {8, "spread"} <= seen
    assert out.tolist() == wanted


def test_updates_of_a_row_keep_their_order_and_their_checks(device):
    @cu.defkernel
    def deposit(cells: I2, charge: F2, grids: F2):
        for c in cu.prange(len(grids)):
            for cell in range(grids.shape[1]):
                grids[c, cell] = 0
            for p in range(cells.shape[1]):
                grids[c, cells[c, p]] += charge[c, p]

    cells, charge = integers(20, 5, 203) - 10, floats(5, 203)
    grids, wanted = np.ones((5, 10), np.float32), np.zeros((5, 10), np.float32)
    np.add.at(wanted, (np.arange(5)[:, None], cells), charge)
    with coalescing(32) as seen:
        deposit(cells, charge, grids)
        np.testing.assert_array_equal(grids, wanted)
        cells[3, 100] = 10
        with pytest.raises(cu.KernelError) as caught:
            deposit(cells, charge, grids)
    assert {"ordered", "rows"} <= seen
    assert all(word in str(caught.value) for word in ("grids", "10", "axis 1"))


def test_a_histogram_of_each_row(device):
    @cu.defkernel
    def histograms(levels: I2, counts: I2):
        for i in cu.prange(len(levels)):
            for level in range(counts.shape[1]):
                counts[i, level] = 1
            for p in range(levels.shape[1]):
                counts[i, levels[i, p]] += p
                counts[i, 0] -= 1

    levels, counts = integers(20, 9, 1003) - 10, np.zeros((9, 10), np.int32)
    wanted = np.ones_like(counts)
    np.add.at(wanted, (np.arange(9)[:, None], levels), np.arange(1003))
    wanted[:, 0] -= 1003
    with coalescing(32) as seen:
        histograms(levels, counts)
        np.testing.assert_array_equal(counts, wanted)
        levels[3, 100] = 10
        with pytest.raises(cu.KernelError, match="counts"):
            histograms(levels, counts)
    assert seen == {32, "spread", "rows"}


@pytest.mark.parametrize("width", [8, 256])
def test_a_lane_that_fails_before_a_reduction(device, width):
    @cu.defkernel
    def gather(picks: I2, values: I1, out: I1):
        for i in cu.prange(len(picks)):
            total = 0
            for j in range(picks.shape[1]):
                assert picks[i, j] != 77, "a forbidden pick"
                total += values[picks[i, j]]
            for _ in range(total):
                out[i] += 1

    picks, values = integers(9, 13, 50), integers(3, 9)
    with coalescing(width) as seen:
        for bad, words in (9, "values"), (77, "a forbidden pick"):
            wrong = picks.copy()
            wrong[5, 19] = bad
            with pytest.raises(cu.KernelError, match=words):
                gather(wrong, values, np.zeros(13, np.int32))
        gather(picks, values, out := np.zeros(13, np.int32))
    assert ("spread" in seen) == (width == 8)  # a block could not tell that a thread has ended
    np.testing.assert_array_equal(out, values[picks].sum(1))


def test_values_of_every_kind_pass_between_lanes(device):
    @cu.defkernel
    def scan(
        z: cu.Array[cu.complex64, 2], h: cu.Array[cu.float16, 2], signs: cu.Array[np.bool_, 2]
    ):
        for i in cu.prange(len(z)):
            total, last, is_odd = cu.complex64(0), h[i, 0], False
            for j in range(z.shape[1]):
                total += z[i, j]
                is_odd = is_odd != signs[i, j]
                h[i, j], last = last, h[i, j]
            for j in range(z.shape[1]):
                z[i, j], signs[i, j] = total, is_odd
                h[i, j] += last

    z = floats(13, 90).view(np.complex64)
    h, signs = integers(99, 13, 45).astype(np.float16), integers(2, 13, 45) == 1
    wanted = (
        np.cumsum(z, 1)[:, -1:],
        np.c_[h[:, :1], h[:, :-1]] + h[:, -1:],
        signs.sum(1)[:, None] % 2,
    )
    with coalescing(8) as seen:
        scan(z, h, signs)
    assert seen == {8, "ordered", "spread", "rows"}
    for found, answer in zip((z, h, signs), wanted, strict=True):
        assert (found == answer).all()


def test_lisp_with_pointers_and_int_indices(device):
    module = cu.module("""
      (defkernel row-sums (void ((a int*) (out int*) (n int) (m int)))
        (pfor ((i n))
          (let ((total 0))
            (dotimes (j m) (incf total (aref a (+ (* i m) j))))
            (set (aref out i) total))))""")
    a, out = integers(9, 301, 77), np.zeros(301, np.int32)
    with coalescing(32) as seen:
        module.row_sums(a, out, 301, 77)
    assert seen == {32, "spread"}
    np.testing.assert_array_equal(out, a.sum(1))
