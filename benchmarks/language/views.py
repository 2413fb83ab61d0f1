"""Kernels with views, beside the same loops written with plain indices, on the CPU."""

import math
from typing import TypeAlias

import numpy as np

import clcuda.api as cu

Matrix: TypeAlias = cu.Array[cu.float32, 2]


@cu.defkernel
def softmax(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        out[i] = np.exp(x[i] - x[i].max())
        out[i] /= out[i].sum()


@cu.defkernel
def softmax_by_index(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        top, total = -math.inf, 0.0
        for j in range(x.shape[1]):
            top = np.maximum(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - top)
        for j in range(x.shape[1]):
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total


@cu.defkernel
def differences(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        row, result = x[i, 1:], out[i, 1:]
        for j in range(len(row) - 1):
            result[j] = row[j + 1] - row[j]


@cu.defkernel
def differences_by_index(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        for j in range(x.shape[1] - 2):
            out[i, j + 1] = x[i, j + 2] - x[i, j + 1]


@cu.defkernel
def distances(x: Matrix, out: Matrix):
    for i, j in cu.prange((len(x), 16)):
        apart = x[i] - x[j]
        out[i, j] = (apart * apart).sum()


@cu.defkernel
def distances_by_index(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        for j in cu.prange(16):
            total = 0.0
            for k in range(x.shape[1]):
                apart = x[i, k] - x[j, k]
                total += apart * apart
            out[i, j] = total


@cu.defkernel
def stencil(x: Matrix, out: Matrix):
    out[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]


@cu.defkernel
def stencil_by_index(x: Matrix, out: Matrix):
    for i in cu.prange(1, x.shape[0] - 1):
        for j in cu.prange(1, x.shape[1] - 1):
            out[i, j] = x[i + 1, j] + x[i - 1, j] + x[i, j + 1] + x[i, j - 1]


@cu.defkernel
def windows(x: Matrix, out: Matrix):
    for i, j in cu.prange((len(x), x.shape[1] - 4)):
        out[i, j] = x[i, j : j + 5].sum()


@cu.defkernel
def windows_by_index(x: Matrix, out: Matrix):
    for i in cu.prange(len(x)):
        for j in cu.prange(x.shape[1] - 4):
            total = 0.0
            for k in range(5):
                total += x[i, j + k]
            out[i, j] = total


PAIRS = [
    (softmax, softmax_by_index),
    (differences, differences_by_index),
    (distances, distances_by_index),
    (stencil, stencil_by_index),
    (windows, windows_by_index),
]


def cases():
    x = np.random.default_rng(0).random((4000, 200), np.float32)
    return [(pair, [x], np.zeros_like(x)) for pair in PAIRS]
