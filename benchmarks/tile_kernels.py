"""A product, softmax and layer norm on tiles, with their inputs and NumPy's answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import clcuda.api as cu


@cu.defkernel
def product(a, b, c):
    for i, j in cu.ptiles(c.shape):
        total = np.zeros_like(c[i, j], dtype=np.float32)
        for k in cu.tiles(a.shape[1]):
            total += a[i, k] @ b[k, j]
        c[i, j] = total


@cu.defkernel
def softmax(x, out):
    for rows in cu.ptiles(len(x)):
        e = np.exp(x[rows, :] - x[rows, :].max(axis=1, keepdims=True))
        out[rows, :] = e / e.sum(axis=1, keepdims=True)


@cu.defkernel
def layer_norm(x, weight, bias, out):
    for rows in cu.ptiles(len(x)):
        centred = x[rows] - x[rows].mean(axis=1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
        out[rows] = centred / spread * weight + bias


class Case(NamedTuple):
    """The kernel takes the `inputs`, and then an array like the `answer`."""

    kernel: Callable
    inputs: list
    answer: np.ndarray

    def check(self, found):
        """Raises AssertionError unless `found` is the answer, but for its type's rounding."""
        tolerance = 1e-2 if self.answer.itemsize == 2 else 1e-4
        found, wanted = (np.asarray(x, np.float32) for x in (found, self.answer))
        np.testing.assert_allclose(found, wanted, tolerance, tolerance * abs(wanted).mean())


def product_case(rows, columns, depth, dtype):
    if dtype == "bfloat16":
        from ml_dtypes import bfloat16 as dtype
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(x).astype(dtype) for x in ((rows, depth), (depth, columns)))
    return Case(product, [a, b], (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype))


def rows_case(name, rows, width):
    random = np.random.default_rng(0)
    x, weight, bias = (random.standard_normal(x, np.float32) for x in ((rows, width), width, width))
    if name == "softmax":
        e = np.exp(x - x.max(1, keepdims=True))
        return Case(softmax, [x], e / e.sum(1, keepdims=True))
    scaled = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return Case(layer_norm, [x, weight, bias], scaled * weight + bias)
