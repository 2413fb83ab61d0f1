"""histogram against NumPy."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.samples import assert_equal, awkward, mostly_slow


def check(x, *args, **options):
    ours, theirs = (module.histogram(x, *args, **options) for module in (cu, np))
    for got, want in zip(ours, theirs, strict=True):
        assert_equal(got, want)


def test_equal_and_given_bins(device, rng):
    x = rng.normal(0, 1, (100, 200)).round(1).astype(np.float32)  # many lie on or by an edge
    check(x)
    check(x[::-1, ::3], 14, (-0.7, 0.7))
    check(x, 5000)
    check(awkward(rng, np.float32, 500), np.array([-np.inf, -9, 0, 0, 3, 3, np.inf], np.float32))
    check(x[:0])
    check(x[:1, :1])


@pytest.mark.parametrize("dtype", mostly_slow(["u1", "i4", "i8", "f2", "f8"], "i4"))
def test_other_types(rng, dtype):
    x = rng.integers(0, 120, 3000).astype(dtype)
    check(x, 17)
    check(x, [-5, 3, 4, 100])


def test_large_integers_are_compared_exactly():
    x = 2**60 + np.arange(10)
    check(x, x[[0, 1, 5, 8]])


@pytest.mark.slow
def test_weights_and_density(device, rng):
    x = rng.random(3000, np.float32)
    check(x, 7, density=True)
    check(x, 7, weights=rng.integers(-9, 9, 3000).astype(np.float32))


def test_bools_and_integer_weights(rng):
    x, weights = rng.random(100) < 0.3, rng.integers(-9, 9, 100)
    counts, edges = cu.histogram(x, 2, weights=weights)
    assert [*counts, *edges] == [weights[~x].sum(), weights[x].sum(), 0, 0.5, 1]


def test_blocks_give_blocks(rng):
    x = rng.random(100, np.float32)
    results = cu.histogram(cu.asblock(x, copy=True), cu.asblock(np.float32([0, 0.2, 1])))
    for got, want in zip(results, np.histogram(x, np.float32([0, 0.2, 1])), strict=True):
        assert isinstance(got, cu.MemoryBlock)
        assert_equal(got.numpy(), want)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.float32([0, np.nan]),), ValueError, "not finite"),
        ((np.ones(2, "f"), 0), ValueError, "must be positive"),
        ((np.ones(2, "f"), [1, 0]), ValueError, "must increase"),
        ((np.ones(2, "f"), [0, np.nan]), ValueError, "must be real numbers"),
        ((np.ones(2, "f"), "auto"), TypeError, "not the rule 'auto'"),
        ((np.ones(2, "F"),), TypeError, "real numbers, not complex64"),
        ((np.ones(2, "f"), 3, None, False, np.ones(3)), ValueError, r"weights .* shape \(3,\)"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        cu.histogram(*arguments)
