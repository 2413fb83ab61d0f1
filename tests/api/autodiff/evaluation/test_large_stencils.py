"""Adjoints of stencils that are large enough for the CPU device to prefetch their rows."""

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.slow

# Whole weights and seeds make every sum exact.
SLANT = """
  (defkernel slant (void ((f (array real 2)) (out (array real 2))))
    (let ((x (+ (* block-dim-x block-idx-x) thread-idx-x))
          (y (+ (* block-dim-y block-idx-y) thread-idx-y)))
      (when (and (< 0 x (- (array-dimension f 1) 1)) (< 0 y (- (array-dimension f 0) 1)))
        (set (aref out y x)
             (+ (aref f y x) (* 2 (aref f y (- x 1))) (* 3 (aref f y (+ x 1)))
                (* 5 (aref f (- y 1) x)) (* 7 (aref f (+ y 1) x)))))))
  (defkernel flat (void ((f real*) (out real*) (n int)))
    (let* ((x (+ (* block-dim-x block-idx-x) thread-idx-x))
           (y (+ (* block-dim-y block-idx-y) thread-idx-y))
           (j (+ (* y n) x)))
      (set (aref out j)
           (+ (aref f j)
              (if (> x 0) (* 2 (aref f (- j 1))) 0)
              (if (< x (- n 1)) (* 3 (aref f (+ j 1))) 0)
              (if (> y 0) (* 5 (aref f (- j n))) 0)
              (if (< y (- n 1)) (* 7 (aref f (+ j n))) 0)))))"""


@pytest.fixture(scope="module")
def kernels():
    with cu.device("cpu"):
        yield cu.module(SLANT)


def transposed(seed):
    p = np.pad(seed, 1)
    return seed + 2 * p[1:-1, 2:] + 3 * p[1:-1, :-2] + 5 * p[2:, 1:-1] + 7 * p[:-2, 1:-1]


@pytest.mark.parametrize("launches", [1, 2], ids=["stored", "added-to"])
@pytest.mark.parametrize(
    ("name", "width", "dtype"),
    [("flat", 2048, "f4"), ("flat", 2064, "f8"), ("slant", 2051, "f4"), ("slant", 2050, "f8")],
)
def test_every_element_of_a_large_adjoint(kernels, name, width, dtype, launches):
    random, shape = np.random.default_rng(0), (width, width)
    f, *outs = (np.zeros(shape, dtype) for _ in range(1 + launches))
    grid = {"grid_dim": (-(-width // 16),) * 2, "block_dim": (16, 16)}
    with cu.Tape() as tape:
        for out in outs:
            kernels[name](f, out, *[width][: name == "flat"], **grid)
    for _ in range(2):  # the second gradient is given the memory of the first
        seeds = [random.integers(-9, 9, shape).astype(dtype) for _ in outs]
        total = sum(seeds)
        expected = transposed(total if name == "flat" else np.pad(total[1:-1, 1:-1], 1))
        assert np.array_equal(tape.vjp(outs, seeds, wrt=[f])[0], expected)
