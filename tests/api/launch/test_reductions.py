"""`preduce`: every shape of range, any type and operation, accuracy and repeatability."""

import numpy as np
import pytest

import clcuda.api as cu

m = cu.module("""
(defkernel total (float ((x (array float 1))))
  (return (preduce + ((i (length x))) (aref x i))))

(defkernel tenths (float ((n int)))
  (return (preduce + ((i n)) (if (= 0 (logand i 1)) 0.1 0.3))))

(defkernel total-3 (long ((x (array long 3))))
  (return (preduce + ((i (array-dimension x 0)) (j (int (array-dimension x 1)))
                      (k (int (array-dimension x 2))))
            (aref x i j k))))

(defstruct best (value double) (at long))
(defkernel better (best ((a best) (b best)))
  (return (if (< (best-value b) (best-value a)) b a)))
(defkernel argmin (best ((x (array double 1))))
  (return (preduce better ((i (length x))) (best (aref x i) i))))

(defkernel centre (void ((x (array float 1))))
  (let ((mean (/ (total x) (float (length x)))))
    (pfor ((i (length x))) (decf (aref x i) mean))))

(defkernel largest (int ((x (array int 1))))
  (return (preduce max ((i (length x))) (aref x i))))
""")


def test_sums_of_every_awkward_length(device):
    for n in (0, 1, 31, 33, 255, 257, 2048, 2049, 5000):
        x = np.arange(1, n + 1, dtype=np.float32) % 97
        assert m.total(x) == x.sum(dtype=np.float64)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 70, 5), (900, 3, 3), (2, 9, 300), (2, 1, 4000), (4, 0, 4), (5, 700, 1)]
)
def test_a_range_of_three_axes(shape):
    x = np.random.default_rng(0).integers(-(2**40), 2**40, shape)
    assert m.total_3(x) == x.sum()


def test_a_hundred_million_float32_values_sum_accurately_and_repeatably():
    exact = 5e7 * (float(np.float32(0.1)) + float(np.float32(0.3)))
    assert m.tenths(10**8) == pytest.approx(exact, rel=2e-6)
    x = np.random.default_rng(1).standard_normal(10**6, np.float32)
    assert len({m.total(x) for _ in range(5)}) == 1


def test_devices_agree_to_the_bit(cuda_device):
    x = np.random.default_rng(2).standard_normal(7000, np.float32)
    found = m.total(x)
    with cu.device("cpu"):
        assert m.total(x) == found


def folded_rows(x: cu.Array[cu.float32, 2]) -> cu.float32:
    total = np.float32(0.25)
    for i in cu.prange(len(x)):
        row = np.float32(0)
        for j in range(x.shape[1]):
            row += x[i, j]
        total += row
    return total


def test_a_pass_of_one_thread_combines_in_the_order_of_a_block():
    kernel, x = cu.defkernel(folded_rows), np.random.default_rng(3).standard_normal((600_011, 9))
    with cu.device("cpu"):
        for n in (1, 31, 33, 255, 257, 2047, 2049, 9000, len(x)):
            rows = x[:n].astype(np.float32)
            assert kernel(rows) == kernel(rows, block_dim=32)  # which runs the loop as written


def test_a_struct_and_a_function_with_no_identity():
    x = 1 + np.random.default_rng(3).random(3001)
    assert m.argmin(x).item() == (x.min(), x.argmin())
    assert m.argmin(x[:1]).item() == (x[0], 0)


def test_idle_threads_contribute_nothing():
    assert m.largest(np.arange(-2100, -5, dtype=np.int32)) == -6


def test_a_later_loop_uses_the_value():
    x = np.array([1, 2, 6], np.float32)
    m.centre(x)
    assert x.tolist() == [-2, -1, 3]


def test_a_function_that_is_not_commutative_gets_its_values_in_order(device):
    def then(f, g):
        return cu.int2(f.x * g.x % 10007, (f.y * g.x + g.y) % 10007)

    @cu.defkernel
    def composed(maps: cu.Array[cu.int2, 2]) -> cu.int2:
        start = cu.int2(2, 3)
        return cu.preduce(then, (maps[i, j] for i, j in cu.prange(maps.shape)), start)

    for shape in (0, 3), (1, 1), (67, 63), *[(401, 700)] * (device == "cpu"):
        maps = np.random.default_rng(0).integers(1, 10007, (*shape, 2), np.int32)
        scale, shift = 2, 3
        for a, b in maps.reshape(-1, 2).tolist():
            scale, shift = scale * a % 10007, (shift * a + b) % 10007
        assert composed(maps).tolist() == [scale, shift]
