"""Awkward arrays for the library's tests, and an exact comparison with NumPy's answers."""

import ml_dtypes
import numpy as np
import pytest

TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
TYPES = [*map(np.dtype, TYPES.split()), *map(np.dtype, [ml_dtypes.bfloat16, "c8", "c16"])]


def mostly_slow(values, *quick):
    """Each case compiles kernels of its own, so all but the `quick` ones are marked slow."""
    slow = pytest.mark.slow
    return [pytest.param(x, marks=() if str(x) in quick else slow, id=str(x)) for x in values]


def awkward(rng, dtype, shape, nans=0.01):
    """Many ties, the type's extremes, both zeros, and this share of NaNs of either sign."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        parts = awkward(rng, f"f{dtype.itemsize // 2}", (*np.atleast_1d(shape), 2), nans)
        return parts.view(dtype)[..., 0]
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.append(rng.integers(least, most, 30, dtype), np.array([least, most, 0], dtype))
        return rng.choice(pool, shape)
    values = rng.choice([*rng.normal(0, 50, 30), 0.0, -0.0, np.inf, -np.inf], shape)
    is_nan = rng.random(shape) < nans
    return np.where(is_nan, rng.choice([np.nan, -np.nan], shape), values).astype(dtype)


def as_numpy_knows(x):
    """NumPy's own functions mishandle the NaNs of bfloat16, which float32 holds exactly."""
    return x.astype(np.float32) if x.dtype.kind == "V" else x


def assert_equal(got, want):
    """NaNs equal each other, as the two zeros do."""
    assert isinstance(got, np.ndarray) == isinstance(want, np.ndarray)
    got, want = as_numpy_knows(got), as_numpy_knows(want)
    for part in np.real, np.imag:
        np.testing.assert_array_equal(part(got), part(want), strict=True)
