"""Plain parallel loops on a GPU, as shares of the rate at which it copies memory."""

import math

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
def histogram(x: Floats, out: cu.Array[cu.int32, 1]):
    for i in cu.prange(len(x)):
        out[int(x[i]) + 128] += 1


def _around(a):
    inner = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return np.pad(inner, 1)


def cases(length):
    """Each kernel with its inputs and the answer. Sums of these whole numbers are exact."""
    side = math.isqrt(length)
    a = np.random.default_rng(0).integers(-128, 128, (side, side), np.int8).astype(np.float32)
    x, signs = a.ravel(), np.sign(a.ravel())
    yield saxpy, [x, signs], 2 * x + signs
    yield stencil, [a], _around(a)
    yield transpose, [a], a.T
    yield total, [signs], signs.sum(dtype=float, keepdims=True).astype(np.float32)
    yield row_sums, [a], a.sum(1)
    yield histogram, [x], np.bincount(x.astype(np.int16) + 128, minlength=256).astype(np.int32)
