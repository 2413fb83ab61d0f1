"""What is said of a Python kernel after it has compiled is said in Python's terms."""

import math

import numpy as np
import pytest

import clcuda.api as cu


@cu.defkernel
def reverse(x: cu.Array[cu.int32, 1]):
    tile = cu.shared_array(64, cu.int32)
    tile[cu.thread_idx_x] = x[cu.thread_idx_x]
    x[cu.thread_idx_x] = tile[63 - cu.thread_idx_x]


@cu.defkernel
def square(x: cu.Array[cu.int32, 1]):
    for i in cu.prange(len(x)):
        x[i] = x[i] * x[i]


@cu.defkernel
def move(x: cu.Array[cu.Vector[cu.float64, 3], 1], by: cu.float32, times: cu.uint8):
    for i in cu.prange(len(x)):
        x[i] += by * times


def test_a_race():
    with cu.device("check"), pytest.raises(cu.KernelError) as caught:
        reverse(np.arange(64, dtype=np.int32), grid_dim=1, block_dim=64)
    assert "put cu.syncthreads() between" in str(caught.value)
    assert 'give defkernel allow_races=["tile"]' in str(caught.value)


def test_an_overflow():
    with cu.device("check"), pytest.raises(cu.KernelError) as caught:
        square(np.array([70_000], np.int32))
    assert "70000 * 70000 does not fit int32" in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((np.zeros((2, 2, 3)), 1.0, 1), "is an Array[Vector[float64, 3], 1], but"),
        ((np.zeros((2, 3)), "1", 1), "takes a number (float32)"),
        ((np.zeros((2, 3)), 1.0, 256), "out of range for uint8"),
        ((np.zeros((2, 6))[:, ::2], 1.0, 1), "of each Vector[float64, 3] side by side"),
    ],
)
def test_a_wrong_argument(arguments, text):
    with pytest.raises((TypeError, ValueError)) as caught:
        move(*arguments)
    assert text in str(caught.value)


def test_a_missing_derivative():
    @cu.defkernel
    def total(x: cu.Array[cu.float64, 1]) -> float:
        return sum(math.lgamma(x[i]) for i in cu.prange(len(x)))

    with pytest.raises(cu.CompileError, match=r"with @cu.defkernel\(derivative=f\)"):
        cu.grad(total)(np.ones(2))
