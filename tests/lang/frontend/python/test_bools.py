"""A bool counts as 0 or 1 wherever Python and NumPy agree that it does."""

import numpy as np
import pytest

import clcuda.api as cu


def test_bools_in_arithmetic_and_shifts(device):
    @cu.defkernel
    def mixed(x: cu.Array[cu.int32, 1], out: cu.Array[cu.float64, 2]):
        for i in cu.prange(len(x)):
            big = x[i] > 2
            out[i, 0] = big << 40 | (x[i] & 1 == 1) << 1 | big
            out[i, 1] = x[i] >> big
            out[i, 2] = big / 4 + big // 1 + big % 2 + 3**big + big**2
            out[i, 3] = (i > 0) + (i < 4) + (i == 2) * (i > 1) - (i > 3)
            out[i, 4] = max(big, 0.5) + (x[i] ^ big)
            out[i, 5] = -(i > 2) & 12
            out[i, 6] = big == x[i] % 2

    x = np.arange(-1, 6, dtype=np.int32)
    found, expected = np.zeros((2, 7, 7))
    mixed(x, found)
    mixed.__wrapped__(x, expected)
    assert (found == expected).all()


def test_the_sum_of_two_of_numpys_bools_is_refused():
    @cu.defkernel
    def both(x: cu.Array[cu.int32, 1]) -> int:
        return (x[0] > 0) + (x[1] > 0)

    with pytest.raises(cu.CompileError, match=r"\+ has no form for .*bool"):
        both(np.ones(2, np.int32))
