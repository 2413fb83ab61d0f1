"""A kernel's source with its data, and what both halves use to write them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import clcuda.api as cu

F1, F2, F3, F4 = (cu.Array[cu.float32, rank] for rank in (1, 2, 3, 4))
D1, D2, D3 = (cu.Array[cu.float64, rank] for rank in (1, 2, 3))
I1, I2 = (cu.Array[cu.int32, rank] for rank in (1, 2))
L1, L2 = (cu.Array[cu.int64, rank] for rank in (1, 2))
B1, B2, B3 = (cu.Array[cu.uint8, rank] for rank in (1, 2, 3))


class Case(NamedTuple):
    """`data(n)` gives the arguments. Calling `function` again on them does the same work."""

    function: Callable
    data: Callable
    size: int
    small_size: int  # at which plain Python can run it

    def arguments(self, small=False):
        np.random.seed(0)
        return self.data(self.small_size if small else self.size)


def case(data, size, small_size):
    return lambda function: Case(function, data, size, small_size)


def cases_in(*modules):
    named = (item for module in modules for item in vars(module).items())
    return {name: value for name, value in named if isinstance(value, Case)}


def floats(*shape):
    return doubles(*shape).astype(np.float32)


def doubles(*shape):
    return np.random.random(shape)


def integers(limit, *shape, dtype=np.int32):
    return np.random.randint(0, limit, shape).astype(dtype)


def pixels(*shape):
    return integers(256, *shape, dtype=np.uint8)


def row_starts(rows, longest):
    """The offsets of `rows` rows of random lengths, as in a CSR matrix."""
    return np.cumsum(np.r_[0, np.random.randint(0, longest + 1, rows)]).astype(np.int32)


def assert_same(found, wanted):
    """Compares two lists of results. Fast maths may reorder a sum, so floats need only be near."""
    for ours, theirs in zip(found, wanted, strict=True):
        if theirs is None:
            continue
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = 1e-3 if theirs.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * np.abs(theirs).mean())
