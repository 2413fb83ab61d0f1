"""Loops over shapes, and over several arrays at once."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.views import agree, numbers

Floats, Matrix = cu.Array[cu.float64, 1], cu.Array[cu.float64, 2]
WEIGHTS = (0.5, 0.25, 2.0)


def test_zip_reversed_and_ndindex(device):
    @cu.defkernel
    def loops(x: Matrix, y: Floats, out: Matrix):
        for n in cu.prange(len(x)):
            s = 0.0
            for a, b, w in zip(x[n], reversed(y), WEIGHTS, strict=False):
                s = s * w + a * b
            for k, (a, m) in enumerate(zip(x[n, 1:], range(9, 0, -2), strict=False), 1):
                s = s / 2 + a * m + k
            for a, c in zip(x[n, :n], (n, 2, 3), strict=False):
                s = s / 2 + a * c
            for k in reversed(range(1, n, 3)):
                s = s / 2 + k
            for k in reversed((1, n)):
                s = s / 2 + k
            out[n, 0] = s
            for i, j in np.ndindex(3, n):
                if j == 1:
                    continue
                if i + j == 5:
                    break
                out[n, 1] = out[n, 1] / 2 + i * 10 + j
            for index in np.ndindex(x[:2].shape):
                out[n, 2] = out[n, 2] / 2 + x[index]
            for i, j in cu.prange((2, 2)):
                out[n, 3] += x[i, j]

    agree(loops, numbers(9, 4), numbers(6), np.zeros((9, 4)))


@pytest.mark.parametrize("shape", [(3, 0), (2, 3, 4)])
def test_a_parallel_loop_over_any_rank(device, shape):
    Any = cu.Array[cu.float64, len(shape)]

    @cu.defkernel
    def double(a: Any, out: Any) -> float:
        total = 0.0
        for index in cu.prange(a.shape):
            out[index] += 2 * a[index] + index[-1]
            total += index[0]
        return total + sum(out[index] for index in cu.prange(a.shape))

    agree(double, numbers(*shape), numbers(*shape))


def test_a_shape_unpacks_into_indices(device):
    @cu.defkernel
    def transpose(a: Matrix, out: Matrix) -> float:
        for i, j in cu.prange(a.shape):
            out[j, i] = a[i, j]
        return max(a[i, j] * j for i, j in cu.prange(a[1:].shape))

    agree(transpose, numbers(5, 40), np.zeros((40, 5)))
