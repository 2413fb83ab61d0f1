"""A GPU's reductions give the bits that the CPU's do, in few launches."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch import coarsened
from tests.support.coalescing import coalescing
from tests.support.coarsening import coarsening, on_gpu_like_devices

F1, F2, F3 = (cu.Array[cu.float32, rank] for rank in (1, 2, 3))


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


def spread(x: F1, out: F1):
    total = least = x[0]
    for i in cu.prange(1, len(x)):
        total += x[i]
        least = min(least, x[i])
    out[0] = total - least


def test_a_start_that_is_read_from_an_array_takes_no_launch(standin):
    x, out = np.arange(2, 5002, dtype=np.float32), np.zeros(1, np.float32)
    cu.defkernel(spread)(x, out)
    assert (out[0], standin.work["launches"]) == (x[1:].sum(), 2)


def test_a_start_is_read_before_the_loop_changes_it(device):
    @cu.defkernel
    def drain(x: F1, same: F1) -> cu.float32:
        total = x[0]
        for i in cu.prange(len(same)):
            total += same[i]
            same[i] = 0
        return total

    x = np.full(100, 2, np.float32)
    assert drain(x, x) == 202


def test_an_empty_array_has_no_start(device):
    with pytest.raises(cu.KernelError, match="index 0 is out of bounds for x"):
        cu.defkernel(spread)(np.zeros(0, np.float32), np.zeros(1, np.float32))


def test_nvrtc_rounds_each_product_in_every_variant(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "1")

    @cu.defkernel
    def wedge(x: F1) -> cu.float32:
        total = cu.float32(0)
        for i in cu.prange(len(x) - 2):
            total += x[i] * x[i + 1] - x[i + 1] * x[i + 2]
        return total

    x, spaced = noise(2050), np.zeros(4100, np.float32)
    spaced[::2] = x
    with cu.device("cpu"):
        cu.defkernel(mean)(x[:-2] * x[1:-1] - x[1:-1] * x[2:], wanted := np.zeros(1, np.float32))
    monkeypatch.setattr(coarsened, "_MOST_VARIANTS", 1)
    with coarsening() as choices, cu.resident(cu.asblock(spaced)):
        assert wedge(x) == wedge(spaced[::2]) == 2048 * wanted[0]
    assert [runs.width for runs in choices] == [4, 1]


def test_a_sum_of_rows_that_teams_share_takes_two_launches(standin):
    @cu.defkernel
    def mean_square(a: F2, out: F1):
        total = cu.float32(1)
        for i in cu.prange(len(a)):
            row = cu.float32(0)
            for j in range(a.shape[1]):
                row += a[i, j]
            total += row * row
        out[0] = total / len(a)

    for rows in 4500, 4097:
        a, out = noise(rows, 24), np.ones(1, np.float32)
        with cu.device("cpu"):
            mean_square(a, wanted := out.copy())
        with coalescing(8):
            standin.reset_counts()
            mean_square(a, out)
        assert out[0] == wanted[0] == pytest.approx((1 + (a.sum(1, float) ** 2).sum()) / rows)
        assert (standin.work["launches"], standin.work["memsets"]) == (2, 0)
