"""A GPU's reductions give the bits that the CPU's do, in few launches."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coarsening import coarsening, on_gpu_like_devices

F1, F3 = cu.Array[cu.float32, 1], cu.Array[cu.float32, 3]


def noise(*shape):
    """Of many magnitudes, so that any other order of adding would round differently."""
    random = np.random.default_rng(shape)
    return (random.standard_normal(shape) * 2 ** random.uniform(0, 12, shape)).astype(np.float32)


def mean(x: F1, out: F1):
    out[0] = sum(x[i] for i in cu.prange(len(x))) / len(x)


def statistics(a: F3, out: F3) -> float:
    total, least, count = cu.float32(0), cu.float32(np.inf), 0
    for i in cu.prange(a.shape[0]):
        for j in cu.prange(a.shape[1]):
            for k in cu.prange(a.shape[2] - 1):
                out[i, j, k] = a[i, j, k + 1]
                total += a[i, j, k]
                least = min(least, a[i, j, k])
                count += a[i, j, k] > 0
    return float(total) + least + count


def on_both(kernel, given, out):
    found = []
    for device in "cpu", cu.current_device():
        with (
            cu.device(device),
            cu.resident(cu.asblock(given.base if given.base is not None else given)),
        ):
            found.append((kernel(given, own := out.copy()), own.tobytes()))
    assert found[0] == found[1]
    return found[0][0], own


@on_gpu_like_devices
def test_any_length_offset_and_stride_gives_the_cpu_s_bits(device):
    kernel, x = cu.defkernel(mean), noise(9000)
    with coarsening() as choices:
        for view in x[:1], x[:33], x[:2047], x[:2050], x[:8999], x[1:4100], x[::-2]:
            _, out = on_both(kernel, view, np.zeros(1, np.float32))
            assert out[0] == pytest.approx(view.mean(dtype=float), abs=1e-3)
    assert [runs.width for runs in choices] == [1, 4, 4, 4, 4, 4, 1]


@on_gpu_like_devices
def test_several_results_over_several_axes(device):
    kernel = cu.defkernel(statistics)
    with coarsening() as choices:
        for shape in (2, 21, 300), (3, 70, 6):
            a = noise(*shape)
            result, out = on_both(kernel, a, np.zeros_like(a))
            inner = a[..., :-1].astype(float)
            assert result == pytest.approx(inner.sum() + inner.min() + (inner > 0).sum(), abs=1)
            np.testing.assert_array_equal(out[..., :-1], a[..., 1:])
    assert [runs.width for runs in choices] == [4, 1]


def test_a_long_sum_and_its_use_take_two_launches_and_no_memset(standin):
    kernel, x = cu.defkernel(mean), cu.asblock(np.full(2**25 + 2**15, 3, np.float32), copy=True)
    out = cu.asblock(np.ones(1, np.float32), copy=True)
    standin.reset_counts()
    kernel(x, out)
    assert out[0] == 3
    assert (standin.work["launches"], standin.work["memsets"]) == (2, 0)
