"""Counts that a worker keeps in a copy of its own are checked like any others."""

import numpy as np
import pytest

import clcuda.api as cu


def count(keys, counts, also=""):
    kernel = cu.defkernel(f"""
      (defkernel count-keys (void ((keys int*) (counts int*) (seen int*)))
        (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
          (atomic-add (pointer (aref counts (aref keys i))) 1)
          {also}))""")
    with cu.device("check"):
        kernel(keys, counts, np.zeros(1, np.int32), grid_dim=keys.size // 256, block_dim=256)


@pytest.fixture(params=[1 << 10, 1 << 18])
def keys(request):
    return np.random.default_rng(0).integers(0, 100, request.param, np.int32)


def test_the_counts_are_right(keys):
    count(keys, counts := np.ones(100, np.int32))
    np.testing.assert_array_equal(counts, 1 + np.bincount(keys, minlength=100))


def test_a_key_out_of_range_is_found(keys):
    keys[777] = 100
    with pytest.raises(cu.KernelError, match=r"100.*counts|counts.*100"):
        count(keys, np.zeros(100, np.int32))


@pytest.mark.parametrize(
    "read", ["(set (aref seen 0) (aref counts 3))", "(let ((n (aref counts 3))))"]
)
def test_a_read_of_the_counts_is_a_race(keys, read):
    with pytest.raises(cu.KernelError) as caught:
        count(keys, np.zeros(100, np.int32), f"(when (= i 900) {read})")
    assert caught.value.kind == "race"
