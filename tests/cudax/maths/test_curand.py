"""Random fills: their distributions, their repeatability, and their agreement across devices."""

import numpy as np
import pytest
import scipy.stats

import clcuda.api as cu
from clcuda.cudax import curand
from tests.standin.cudax.fixtures import require
from tests.support.numbers import REAL, assert_close


def check_distributions():
    for dtype in REAL:
        generator = curand.Generator(7)
        first, second = (generator.uniform(np.empty(20_001, dtype)) for _ in range(2))
        assert first.min() > 0 and first.max() <= 1
        assert scipy.stats.kstest(first, "uniform").pvalue > 1e-3
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
        normal = generator.normal(cu.MemoryBlock(dtype, (3, 6667)), 5, 2).numpy()
        assert scipy.stats.kstest(normal.ravel(), scipy.stats.norm(5, 2).cdf).pvalue > 1e-3
        assert normal[-1, -1] != 0
        assert (curand.Generator(7).uniform(np.empty_like(first)) == first).all()
        assert (curand.Generator(8).uniform(np.empty_like(first)) != first).any()


def test_distributions(maths_device):
    check_distributions()


def test_numpy_serves_where_curand_is_absent(monkeypatch):
    monkeypatch.setattr(curand, "_has_host_generator", lambda: False)
    with cu.device("cpu"):
        check_distributions()


def test_a_series_may_move_between_devices(maths_device):
    require(curand.library)
    here, on_host = curand.Generator(3), curand.Generator(3)
    for dtype in REAL:
        for size in (0, 1, 8, 1001):
            got, want = np.zeros((2, 2, size), dtype)
            here.uniform(got[0]), here.normal(got[1])
            with cu.device("cpu"):
                on_host.uniform(want[0]), on_host.normal(want[1])
            assert_close(got, want, dtype)


def test_a_fill_keeps_to_its_part_of_an_array(maths_device):
    whole = np.zeros(8, np.float32)
    with cu.resident(whole):
        curand.Generator(1).normal(whole[1:3])
        curand.Generator(1).normal(whole[4:7])
    assert list(whole != 0) == [0, 1, 1, 0, 1, 1, 1, 0]


def test_bad_arguments():
    generator, x = curand.Generator(), np.zeros(4, np.float32)
    for error, message, call in [
        (ValueError, "seed must be", lambda: curand.Generator(-1)),
        (TypeError, "not int64", lambda: generator.uniform(np.arange(3))),
        (ValueError, "contiguous", lambda: generator.uniform(x[::2])),
        (ValueError, "stddev must be", lambda: generator.normal(x, 0, -1)),
    ]:
        with pytest.raises(error, match=message):
            call()
