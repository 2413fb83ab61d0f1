"""Additions give the same sums before and after a worker changes to a copy of its own."""

import numpy as np
import pytest

import clcuda.api as cu

Keys = cu.Array[cu.int32, 1]


@cu.defkernel(device="cpu")
def on_lanes(keys: Keys, x: cu.Array[cu.float3, 1], sums: cu.Array[cu.float3, 1]):
    for i in cu.prange(len(keys)):
        if keys[i] % 3:
            sums[keys[i]] -= x[i]
        sums[keys[i] // 2][1:] += x[i][:2]


@cu.defkernel(device="cpu")
def in_loops(keys: Keys, x: cu.Array[cu.int4, 1], sums: cu.Array[cu.int4, 1]):
    for i in cu.prange(len(keys)):
        for k in range(keys[i] % 5):
            sums[keys[i] - k] += k * x[i]


@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize(("count", "length"), [(3, 100_000), (30_000, 100_000), (30_000, 17)])
def test_vectors(count, length, step):
    random = np.random.default_rng(0)
    keys, x = random.integers(0, length, count, np.int32), random.integers(0, 9, (count, 4))
    keys[-1] = length - 1

    sums, wanted = np.ones((2, 2 * length, 3), np.float32)
    on_lanes(keys, np.float32(x[:, :3]), sums[::step][:length])
    np.subtract.at(wanted[::step], keys, x[:, :3] * (keys % 3 != 0)[:, None])
    np.add.at(wanted[::step, 1:], keys // 2, x[:, :2])
    np.testing.assert_array_equal(sums, wanted)

    sums, wanted = np.ones((2, 2 * length, 4), np.int32)
    in_loops(keys, np.int32(x), sums[::step][:length])
    for k in range(5):
        np.add.at(wanted[::step][:length], keys - k, k * x * (k < keys % 5)[:, None])
    np.testing.assert_array_equal(sums, wanted)
