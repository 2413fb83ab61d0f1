"""Plain parallel loops on a GPU, as shares of the rate at which it copies memory."""

import numpy as np

import clcuda.api as cu

Floats, Rows = cu.Array[cu.float32, 1], cu.Array[cu.float32, 2]


@cu.defkernel
def saxpy(x: Floats, y: Floats, out: Floats):
    for i in cu.prange(len(x)):
        out[i] = 2 * x[i] + y[i]


@cu.defkernel
def stencil(a: Rows, out: Rows):
    for i in cu.prange(1, a.shape[0] - 1):
        for j in cu.prange(1, a.shape[1] - 1):
            out[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


@cu.defkernel
def stencil_3d(a: cu.Array[cu.float32, 3], out: cu.Array[cu.float32, 3]):
    for i in cu.prange(1, a.shape[0] - 1):
        for j in cu.prange(1, a.shape[1] - 1):
            for k in cu.prange(1, a.shape[2] - 1):
                around = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                out[i, j, k] = around + a[i, j, k - 1] + a[i, j, k + 1]


@cu.defkernel
def scale_rows(a: Rows, out: Rows):
    for i in cu.prange(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = 2 * a[i, j]


@cu.defkernel
def transpose(a: Rows, out: Rows):
    for i in cu.prange(a.shape[0]):
        for j in cu.prange(a.shape[1]):
            out[j, i] = a[i, j]


@cu.defkernel
def total(x: Floats, out: Floats):
    out[0] = sum(x[i] for i in cu.prange(len(x)))


@cu.defkernel
def row_sums(a: Rows, out: Floats):
    for i in cu.prange(a.shape[0]):
        row = cu.float32(0)
        for j in range(a.shape[1]):
            row += a[i, j]
        out[i] = row


@cu.defkernel
def add_to_rows(a: Rows, out: Floats):
    for i in cu.prange(a.shape[0]):
        for j in cu.prange(a.shape[1]):
            out[i] += a[i, j]


@cu.defkernel
def histogram(x: Floats, out: cu.Array[cu.int32, 1]):
    for i in cu.prange(len(x)):
        out[int(x[i]) + 128] += 1


def _around(a):
    around = sum(np.roll(a, step, axis) for axis in range(a.ndim) for step in (-1, 1))
    return np.pad(around[(slice(1, -1),) * a.ndim], 1)


def _counts(x):
    return np.bincount(x.astype(np.int16) + 128, minlength=256).astype(np.int32)


# Each kernel with the ranks of its inputs, and NumPy's answer.
LOOPS = {
    "saxpy": (saxpy, [1, 1], lambda x, y: 2 * x + y),
    "stencil": (stencil, [2], _around),
    "stencil_3d": (stencil_3d, [3], _around),
    "scale_rows": (scale_rows, [2], lambda a: 2 * a),
    "transpose": (transpose, [2], np.transpose),
    "total": (total, [1], lambda x: x.sum(dtype=float, keepdims=True).astype(np.float32)),
    "row_sums": (row_sums, [2], lambda a: a.sum(1)),
    "add_to_rows": (add_to_rows, [2], lambda a: a.sum(1)),
    "histogram": (histogram, [1], _counts),
}


def case(name, length):
    """The kernel, inputs of about `length` elements, and the answer for an output of zeros.

    They are whole numbers, so that sums in any order agree.
    """
    kernel, ranks, answer = LOOPS[name]
    random = np.random.default_rng(0)
    shapes = [(round(length ** (1 / rank)),) * rank for rank in ranks]
    inputs = [random.integers(-127, 128, shape, np.int8).astype(np.float32) for shape in shapes]
    return kernel, inputs, answer(*inputs)
