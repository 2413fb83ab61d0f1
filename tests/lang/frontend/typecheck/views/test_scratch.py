"""Arrays that a kernel makes for itself."""

import tracemalloc

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch import plans
from tests.support.views import agree, numbers

Floats, Matrix = cu.Array[cu.float64, 1], cu.Array[cu.float64, 2]


@pytest.mark.slow
def test_each_pass_has_arrays_of_its_own(device):
    def distance(a, b):
        rows = np.zeros((2, len(b) + 1), dtype=np.int32)
        before, now = rows[0], rows[1]
        for j in range(len(before)):
            before[j] = j
        for i, letter in enumerate(a):
            now[0] = i + 1
            for j in range(len(b)):
                now[j + 1] = min(before[j + 1] + 1, now[j] + 1, before[j] + (letter != b[j]))
            before, now = now, before
        return before[-1]

    @cu.defkernel
    def distances(words: cu.Array[cu.uint8, 2], ends: cu.Array[cu.int64, 1], out: Matrix) -> float:
        for i, j in cu.prange(out.shape):
            if i == j:
                continue
            out[i, j] = distance(words[i, : ends[i]], words[j])
            out[i, j] += words[i, : ends[j]].copy().sum()
        total = 0.0
        for i in cu.prange(len(out)):
            ramp = np.full(i + 1, 0.5)
            ramp[::2] = np.ones_like(ramp[::2])
            total += ramp.sum() + np.zeros(100).sum()
        return total

    words = (numbers(45, 6) * 3).astype(np.uint8)
    agree(distances, words, np.arange(45) % 7, np.zeros((45, 45)), check=True)


def test_an_array_of_the_serial_code_is_shared_by_its_loops(device):
    @cu.defkernel
    def smooth(x: Floats, steps: int):
        for step in range(steps):
            spare = np.empty(len(x) + step)
            for i in cu.prange(len(x)):
                spare[i] = x[i - 1] + x[i]
            x[:] = spare[: len(x)] / 2

    @cu.defkernel
    def serial(x: Floats):
        order = np.empty_like(x)
        for i in range(len(x)):
            order[i] = x[(i * 7) % len(x)]
        x[0] = order[3] + order[-1]

    for _ in range(3):  # a launch that is repeated takes another path
        agree(smooth, numbers(100), 3)
        agree(serial, numbers(100))


def test_memory_does_not_grow_with_the_passes():
    @cu.defkernel
    def count(out: cu.Array[cu.int8, 1], size: int):
        for i in cu.prange(len(out)):
            work = np.empty(size, np.int8)
            work[i % size] = 1
            out[i] = work[i % size]

    out = np.zeros(2_000_000, np.int8)
    with cu.device("cpu"):
        count(out[:1], 1000)
        tracemalloc.start()
        count(out, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.all()
    assert 32_000 < peak < 1000 * len(out) / 7


def test_a_mapped_function_may_use_views_and_scratch(device):
    @cu.defkernel
    def spread(v: Floats) -> float:
        steps = v.copy()
        steps[1:] -= steps[:-1]
        return steps[1:].max()

    x = numbers(50, 6)
    np.testing.assert_allclose(cu.vmap(spread)(x), np.diff(x).max(axis=1))
    assert spread(x[0]) == pytest.approx(np.diff(x[0]).max())


def smoothed(x: cu.Array[cu.int64, 3], out: cu.Array[cu.int64, 3]):
    for i in cu.prange(x.shape[0]):
        for j in cu.prange(x.shape[1]):
            row = np.empty(x.shape[2], np.int64)
            for k in range(x.shape[2]):
                row[k] = x[i, j, k] * k
            for k in range(x.shape[2]):
                out[i, j, k] += row[k - 1] + row[k]


def test_the_cpu_lays_long_scratch_in_rows_and_short_scratch_side_by_side(monkeypatch):
    lanes, allocate = [], plans._Run.scratch
    monkeypatch.setattr(plans._Run, "scratch", lambda *x: lanes.append(x[3][-1]) or allocate(*x))
    kernel = cu.defkernel(smoothed)
    with cu.device("cpu") as device:
        many = 11 * device.compute_units
        for shape, wanted in [((many, 41, 5), 32), ((many, 41, 70), 1), ((3, 5, 70), 1)]:
            x, out = np.random.default_rng(0).integers(0, 99, (2, *shape))
            smoothed(x, once := np.zeros_like(out))
            expected = out + 3 * once
            for _ in range(3):  # later calls repeat a recorded one
                kernel(x, out)
            assert (out == expected).all() and lanes[-1] == wanted
    assert len(lanes) < 9
