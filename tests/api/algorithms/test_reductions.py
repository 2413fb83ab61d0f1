"""sum, min, max, argmin and argmax against NumPy."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.samples import TYPES, as_numpy_knows, assert_equal, awkward, mostly_slow

NAMES = ["sum", "min", "max", "argmin", "argmax"]
SHAPES = [(1,), (31,), (4500,), (3, 2049), (2100, 3), (65, 33), (2, 70, 5), (4200, 1, 1), (130, 40)]


def check(name, x, *axis, **options):
    want = getattr(np, name)(as_numpy_knows(x), *axis, **options)
    assert_equal(getattr(cu, name)(x, *axis, **options), want)


def test_every_shape_and_axis(device, rng):
    for shape in SHAPES:
        x = awkward(rng, np.float32, shape, nans=0.0005)
        for axis in None, *range(-x.ndim, 0):
            check("argmax", x, axis)
            check("sum", x.view(np.int32), axis)


@pytest.mark.parametrize("dtype", mostly_slow(TYPES, "int8", "complex64"))
def test_every_type(rng, dtype):
    x = awkward(rng, dtype, (12, 70))
    check("argmin", x, 1)
    check("max", x, 0)
    if dtype.kind != "V":
        assert cu.max(x, 0).dtype == dtype


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "float16", "complex64"])
def test_narrow_and_complex_types_on_every_device(device, rng, dtype):
    check("min", awkward(rng, dtype, (9, 40)), 1)


@pytest.mark.parametrize("name", mostly_slow(NAMES, "sum", "argmin"))
def test_options_and_layouts(rng, name):
    x = rng.integers(-9, 9, (4, 6, 5, 14), np.int32)[::-1, :, :, ::2].transpose(1, 0, 2, 3)
    several = [(0, 2), (-1, 0), (1, 2), (0, 1, 3), (0, 1, 2, 3), ()] * ("arg" not in name)
    for axis in None, 1, np.int8(-1), *several:
        check(name, x, axis)
        check(name, x, axis, keepdims=True)
    check(name, np.array(7, np.int32))
    check(name, x[:0], 1)
    block = getattr(cu, name)(cu.asblock(x, copy=True), axis=2)
    assert isinstance(block, cu.MemoryBlock)
    assert_equal(block.numpy(), getattr(np, name)(x, 2))


def test_nothing_sums_to_zero_and_has_no_extreme(device):
    x = np.ones((3, 0), np.int32)
    check("sum", x)
    check("sum", x, 1)
    for name in NAMES[1:]:
        with pytest.raises(ValueError, match=r"shape \(3, 0\), and no elements"):
            getattr(cu, name)(x, 1)


@pytest.mark.slow
def test_complex_sums_along_an_axis(rng):
    x = rng.integers(-9, 9, (70, 80)).astype(np.float32).view(np.complex64)
    for axis in None, 0, 1:
        check("sum", x, axis)


def test_long_columns_stay_accurate():
    x = np.full((1_000_000, 3), 0.1, np.float32)
    assert cu.sum(x, 0) == pytest.approx(1e6 * float(x[0, 0]), rel=2e-6)


@pytest.mark.slow
def test_derivatives(rng):
    x = rng.random((40, 70))
    for axis in 0, 1:
        gradient = cu.grad(lambda x, axis=axis: cu.max(cu.sum(x, axis)))(x)
        sums = x.sum(axis, keepdims=True)
        assert_equal(gradient, (sums == sums.max()) * np.ones_like(x))
        gradient = cu.grad(lambda x, axis=axis: cu.sum(cu.min(x, axis)))(x)
        assert_equal(gradient, (x == x.min(axis, keepdims=True)) * 1.0)
    assert cu.grad(lambda x: cu.sum(cu.scan(x)))(x[0, :3]).tolist() == [3, 2, 1]


def test_in_a_kernel_min_and_max_still_compare_numbers():
    @cu.defkernel
    def clamped(x: cu.float32) -> cu.float32:
        for _ in cu.prange(1):
            pass
        return cu.min(cu.max(x, 0), 1)

    assert [clamped(x) for x in (-1, 0.5, 2)] == [0, 0.5, 1]
    assert not {"min", "max"} & set(cu.__all__)  # `import *` must not hide Python's own


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cu.sum(np.ones(2), 1), np.exceptions.AxisError, "axis 1 is out of bounds"),
        (lambda: cu.min(np.ones((2, 2)), (0, -2)), ValueError, "repeated axis"),
        (lambda: cu.argmin(np.ones((2, 2)), (0, 1)), TypeError, "integer"),
        (lambda: cu.max(np.array(["a"])), TypeError, "given to max must hold bools or numbers"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
