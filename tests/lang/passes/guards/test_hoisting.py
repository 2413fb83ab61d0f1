"""A loop whose ends are loaded is checked once, and still fails at its first bad index."""

import numpy as np
import pytest

import clcuda.api as cu


def row_sums(
    x: cu.Pointer[cu.float32],
    ends: cu.Array[cu.int32, 1],
    shift: cu.int32,
    most: cu.float32,
    out: cu.Array[cu.float32, 1],
):
    for i in cu.prange(len(out)):
        for k in range(ends[i], ends[i + 1]):
            if x[k + shift] > most:
                break
            out[i] += x[k + shift]


def test_a_python_index_may_count_from_the_end(device):
    @cu.defkernel
    def spans(x: cu.Array[cu.int32, 1], ends: cu.Array[cu.int32, 2], out: cu.Array[cu.int64, 1]):
        for i in cu.prange(len(out)):
            for k in range(ends[i, 0], ends[i, 1]):
                out[i] += x[k]

    x, ends = np.arange(40, dtype=np.int32), np.int32([[3, 40], [-5, 9], [-40, -2]])
    spans(x, ends, out := np.zeros(3, np.int64))
    assert out.tolist() == [x[np.arange(*each)].sum() for each in ends]


def test_rows_within_and_beyond_their_array(device):
    kernel, x = cu.defkernel(row_sums), np.arange(40, dtype=np.float32)

    def sums(ends, shift=0, most=99):
        kernel(x, np.int32(ends), shift, most, out := np.zeros(len(ends) - 1, np.float32))
        return out.tolist()

    assert sums([0, 0, 17, 40, 3]) == [0, sum(range(17)), sum(range(17, 40)), 0]
    assert sums([-3, 37], shift=3) == [sum(range(40))]
    assert sums([30, 500], most=32) == [30 + 31 + 32]
    for ends, shift, index in ([20, 41], 0, 40), ([0, 9], -1, -1), ([1, 3], 40, 41):
        with pytest.raises(cu.KernelError, match=f"index {index} "):
            sums(ends, shift)
