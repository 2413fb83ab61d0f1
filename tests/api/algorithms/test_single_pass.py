"""The scan and the sort whose blocks wait for earlier ones, which only CUDA devices run."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.devices.interface import Feature

TILE = 3840


@pytest.mark.parametrize("tiles", [32, 33, pytest.param(1060, marks=pytest.mark.slow)])
def test_a_scan_of_many_tiles(cuda_device, rng, tiles):
    x = rng.integers(-(2**31), 2**31, tiles * TILE, np.int32)
    np.testing.assert_array_equal(cu.scan(x), x.cumsum())


def test_float_scans_are_accurate_and_keep_an_infinity_to_itself(cuda_device):
    x = np.full(40 * TILE + 7, 0.1, np.float32)
    exact = float(x[0]) * np.arange(len(x))
    x[-2] = exact[-1] = np.inf
    np.testing.assert_allclose(cu.scan(x, exclusive=True), exact, rtol=1e-6)


def test_a_sort_of_many_tiles(cuda_device, rng):
    keys = rng.integers(-(2**31), 2**31, 3 * 8192 + 5, np.int32)
    keys[:9000] = 2**31 - 1  # a whole tile has one digit, and the one that pads the last tile
    order = cu.sort_by_key(keys, np.arange(len(keys), dtype=np.int32))[1]
    np.testing.assert_array_equal(order, keys.argsort(kind="stable"))


def test_nothing_is_zeroed_or_waited_for(standin, rng):
    x = cu.asblock(rng.integers(0, 99, 9000, np.int32), copy=True)
    x.sync("host-to-device")
    for call, launches in (lambda: cu.scan(x), 2), (lambda: cu.sort_by_key(x, x), 6):
        cu.synchronize()
        standin.reset_counts()
        call()
        assert not standin.work["waits"]
        cu.synchronize()
        assert (standin.work["launches"], standin.work["memsets"]) == (launches, 0)


def test_a_capture_can_be_replayed_on_new_data(device, rng):
    block = cu.MemoryBlock(np.int32, 9000)
    with cu.capture() as recording:
        sums, (keys, _) = cu.scan(block), cu.sort_by_key(block, block)
    for _ in range(2):
        block[:] = x = rng.integers(-999, 999, 9000, np.int32)
        recording.replay()
        np.testing.assert_array_equal(sums.numpy(copy=True), x.cumsum())
        np.testing.assert_array_equal(keys.numpy(copy=True), np.sort(x))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n"), [("cpu", 5_000_000), ("check", 17_000)])
def test_blocks_that_overlap_and_threads_that_might_race(rng, monkeypatch, name, n):
    """The stand-in runs one block at a time, so there none ever waits or looks far back."""
    x = rng.integers(-(2**31), 2**31, n, np.int32)
    with cu.device(name) as device:
        monkeypatch.setattr(device, "features", frozenset(Feature))
        np.testing.assert_array_equal(cu.scan(x), x.cumsum())
        np.testing.assert_array_equal(cu.argsort(x), x.argsort(kind="stable"))
        floats = rng.standard_normal(n, np.float32)
        assert len({cu.scan(floats).tobytes() for _ in range(3)}) == 1
