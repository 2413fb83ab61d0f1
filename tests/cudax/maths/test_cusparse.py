"""Sparse products against dense ones."""

import numpy as np
import pytest
import scipy.sparse

import clcuda.api as cu
from clcuda.cudax.cusparse import CsrMatrix
from tests.support.numbers import DTYPES, assert_close, sample


@pytest.mark.parametrize("dtype", DTYPES)
def test_products(maths_device, dtype):
    for rows, columns, share in [
        (7, 5, 0.4),
        (1, 6, 1),
        (6, 1, 1),
        (3, 4, 0),
        (0, 3, 1),
        (3, 0, 1),
    ]:
        dense = sample(dtype, rows, columns)
        dense[(dense.real + 1) / 2 >= share] = 0
        matrix = CsrMatrix.from_scipy(scipy.sparse.coo_array(dense))
        for rest in ((), (1,), (3,), (0,)):
            x, y = sample(dtype, columns, *rest), sample(dtype, rows, *rest)
            want = dense @ x
            assert_close(matrix @ np.asfortranarray(x), want, dtype)
            assert_close(matrix @ cu.asblock(x, copy=True), want, dtype)
            assert_close(matrix.matmul(x, y.copy(), alpha=2, beta=-3), 2 * want - 3 * y, dtype)
            assert_close(matrix.matmul(x, np.full_like(y, np.nan)), want, dtype)


def test_more_dense_columns_than_one_call_takes(maths_device):
    dense = np.float32([[1, 2], [0, 3], [4, 0]])
    x = np.arange(2 * 1_048_567, dtype=np.float32).reshape(2, -1) % 1001
    matrix, out = CsrMatrix.from_scipy(scipy.sparse.csr_array(dense)), np.ones_like(dense @ x)
    assert np.array_equal(matrix.matmul(x, out, beta=2), dense @ x + 2)


def test_values_may_change_but_the_structure_is_a_copy(maths_device):
    indices, values = np.array([2, 0, 1], np.int32), cu.asblock([1.0, 2.0, 3.0])
    matrix = CsrMatrix([0, 2, 3], indices, values, (2, 3))
    x = np.array([1.0, 10.0, 100.0])
    assert list(matrix @ x) == [102, 30]
    indices[:], values[0] = 10**9, 5
    assert list(matrix @ x) == [502, 30] and matrix.values is values


def test_repeated_entries_from_scipy_are_added():
    repeated = scipy.sparse.csr_array(([1.0, 2.0], [0, 0], [0, 2]), (1, 1))
    assert list(CsrMatrix.from_scipy(repeated).values) == [3] and repeated.nnz == 2


@pytest.mark.parametrize(
    ("offsets", "indices", "message"),
    [
        ([0, 3], [0, 1, 2], "2 rows need 3 offsets"),
        ([1, 2, 3], [0, 1, 2], "from 0 to 3"),
        ([0, 4, 3], [0, 1, 2], "not fall"),
        ([0, 1, 3], [0, 1], "but 2 indices"),
        ([0, 1, 3], [0, 1, 3], "holds 3, but the matrix has 3 columns"),
        ([0, 1, 3], [0, -1, 2], "holds -1"),
        ([0, 0, 3], [1, 0, 1], "row 1 has column 1 twice"),
        ([0, 1, 3], [0.0, 1.0, 2.0], "must hold integers"),
    ],
)
def test_a_broken_structure_is_refused(offsets, indices, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CsrMatrix(offsets, indices, np.ones(3), (2, 3))


def test_bad_operands(maths_device):
    matrix, x = CsrMatrix([0, 1, 2], [1, 0], np.ones(2), (2, 2)), np.ones(2)
    for error, message, call in [
        (ValueError, "needs 2 to equal 3", lambda: matrix @ np.ones(3)),
        (TypeError, "must hold float64, not float32", lambda: matrix @ np.ones(2, np.float32)),
        (ValueError, "overlaps x", lambda: matrix.matmul(x, x)),
        (ValueError, "overlaps the matrix", lambda: matrix.matmul(x, matrix.values)),
    ]:
        with pytest.raises(error, match=message):
            call()
