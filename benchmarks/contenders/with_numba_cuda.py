"""The loops of `gpu_loops` for numba-cuda: a thread for each pass, with x along the last axis."""

import numpy as np
from numba import cuda


@cuda.jit
def saxpy(x, y, out):
    i = cuda.grid(1)
    if i < len(x):
        out[i] = np.float32(2) * x[i] + y[i]


@cuda.jit
def stencil(a, out):
    j, i = cuda.grid(2)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


@cuda.jit
def stencil_3d(a, out):
    k, j, i = cuda.grid(3)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1 and 0 < k < a.shape[2] - 1:
        around = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
        out[i, j, k] = around + a[i, j, k - 1] + a[i, j, k + 1]


@cuda.jit
def scale_rows(a, out):
    j, i = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        out[i, j] = np.float32(2) * a[i, j]


@cuda.jit
def transpose(a, out):
    j, i = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        out[j, i] = a[i, j]


@cuda.jit
def row_sums(a, out):
    i = cuda.grid(1)
    if i < a.shape[0]:
        row = np.float32(0)
        for j in range(a.shape[1]):
            row += a[i, j]
        out[i] = row


@cuda.jit
def add_to_rows(a, out):
    j, i = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        cuda.atomic.add(out, i, a[i, j])


@cuda.jit
def histogram(x, out):
    i = cuda.grid(1)
    if i < len(x):
        cuda.atomic.add(out, int(x[i]) + 128, 1)


# Each with the number of its grid's axes.
KERNELS = {
    "saxpy": (saxpy, 1),
    "stencil": (stencil, 2),
    "stencil_3d": (stencil_3d, 3),
    "scale_rows": (scale_rows, 2),
    "transpose": (transpose, 2),
    "row_sums": (row_sums, 1),
    "add_to_rows": (add_to_rows, 2),
    "histogram": (histogram, 1),
}
