"""sort, argsort and unique against NumPy."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.samples import TYPES, as_numpy_knows, assert_equal, awkward, mostly_slow


def check(x, axis=-1):
    order = np.argsort(as_numpy_knows(x), axis, kind="stable")
    assert_equal(cu.argsort(x, axis), order)
    assert cu.sort(x, axis).tobytes() == np.take_along_axis(x, order, axis).tobytes()


def check_unique(x):
    want = np.unique(as_numpy_knows(x), True, True, True)
    for got, wanted in zip(cu.unique(x, True, True, True), want, strict=True):
        assert_equal(got, wanted)


@pytest.mark.parametrize("dtype", mostly_slow(TYPES, "int8", "complex64"))
def test_every_type(rng, dtype):
    x = awkward(rng, dtype, 400, nans=0.2)
    order = np.argsort(as_numpy_knows(x), kind="stable")
    assert_equal(cu.argsort(x), order)
    assert_equal(cu.argsort(x[:100]), order[order < 100])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_narrow_and_complex_types_on_every_device(device, rng, dtype):
    x = awkward(rng, dtype, 300, nans=0.2)
    assert_equal(cu.sort(x), np.sort(x, kind="stable"))


@pytest.mark.slow
def test_along_an_axis(device, rng):
    x = awkward(rng, np.float32, (2, 130, 3))
    for axis in None, 1, -1:
        check(x, axis)


def test_many_lines_strides_and_nothing(rng):
    x = awkward(rng, np.float32, (300, 260))[::-1, ::2]
    check(x, 0)
    check(x, 1)
    for empty in x[:0], x[:, :0]:
        check(empty)
        check(empty, None)
        check_unique(empty)


def test_unique(device, rng):
    x = awkward(rng, np.float32, (50, 90))
    check_unique(x)
    assert_equal(cu.unique(x[:1, :1]), x[0, :1])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int64", "complex64"])
def test_unique_of_other_types(rng, dtype):
    check_unique(awkward(rng, dtype, 500, nans=0.1))


def test_blocks_give_blocks(rng):
    x = awkward(rng, np.float32, 200)
    block = cu.asblock(x, copy=True)
    results = [cu.sort(block), *cu.unique(block, return_counts=True)]
    for got, want in zip(results, [np.sort(x), *np.unique(x, return_counts=True)], strict=True):
        assert isinstance(got, cu.MemoryBlock)
        assert_equal(got.numpy(), want)


def test_bad_arguments():
    with pytest.raises(np.exceptions.AxisError):
        cu.sort(np.ones(3), 1)
    with pytest.raises(TypeError, match="given to unique must hold bools or numbers"):
        cu.unique(np.array(["a"]))
    with pytest.raises(ValueError, match="the limit is 4294967295"):
        cu.argsort(np.broadcast_to(np.int8(0), 2**32))
