"""For tests of the tile loops that a block of threads runs."""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.tiles.gpu import target
from tests.support.coarsening import coarsening

BFLOAT16 = ml_dtypes.bfloat16


@pytest.fixture
def built_ins(request):
    """The names of those that the lowering writes. It must have been used."""
    names, lower = set(), target.lower

    def noted(*args):
        block = lower(*args)
        names.update(node.name for node in walk(block.body) if isinstance(node, ir.Op))
        return block

    if "device" in request.fixturenames:
        request.getfixturevalue("device")
    with coarsening(), mock.patch.object(target, "lower", noted):
        yield names
    assert names


def fresh(kernel, **options):
    """So that it is lowered again."""
    return cu.defkernel(**options)(getattr(kernel, "__wrapped__", kernel))


def whole(shape, dtype):
    """Small integers, whose products and sums are exact."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def real(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def laid_out(array, how):
    """The same values among NaNs, which spoil any result that a stray load reaches."""
    if how.startswith("transposed "):
        return laid_out(array.T, how.removeprefix("transposed ")).T
    rows, columns = array.shape
    first, step = {"aligned": (0, 1), "misaligned": (1, 1), "strided": (0, 2)}[how]
    around = np.full((rows + 2, -(-(step * columns + 9) // 8) * 8), np.nan, array.dtype)
    view = around[1:-1, first::step][:, :columns]
    view[...] = array
    return view


def agrees(kernel, *arrays, tolerance=1e-5, **options):
    """Runs the kernel, and its Python on copies."""
    wanted = [x.astype(np.float32) if x.itemsize == 2 else x.copy() for x in arrays]
    getattr(kernel, "__wrapped__", kernel)(*wanted)
    fresh(kernel, **options)(*arrays)
    for found, answer in zip(arrays, wanted, strict=True):
        np.testing.assert_allclose(found.astype(answer.dtype), answer, tolerance, tolerance)
