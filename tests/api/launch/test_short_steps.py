"""Time loops whose short steps run as one launch, against their plain Python functions."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api import prange
from clcuda.api.launch import plans

Longs, Doubles = cu.Array[cu.int64, 1], cu.Array[cu.float64, 1]


@pytest.fixture(autouse=True)
def endings(monkeypatch):
    """For each try at one launch, whether that took the loop to its end."""
    found, run = [], plans._Run._run_short_steps
    monkeypatch.setattr(plans, "_STEPS_WORTH_JOINING", 1)
    monkeypatch.setattr(
        plans._Run, "_run_short_steps", lambda *x: found.append(run(*x)) or found[-1]
    )
    with cu.device("cpu"):
        yield found


def agree(function, *arguments):
    plain = [np.copy(x) if np.ndim(x) else x for x in arguments]
    assert cu.defkernel(function)(*arguments) == function(*plain)
    assert all(map(np.array_equal, arguments, plain))


def uneven(x: Longs, peak: int) -> int:
    skipped, time, is_odd = 0, 0.0, False
    for step in range(100):
        is_odd = not is_odd
        if step % 7 == 3:
            skipped += 1
            continue
        time += 0.5
        half = step * 0.5
        for i in prange(peak if step == 40 else step):
            if is_odd and i == 2:
                continue
            x[i] += int(time + half) + x[-1]
        x[-1] = x[0] % 5
    return skipped + int(time)


@pytest.mark.parametrize(("peak", "ends"), [(50, True), (3000, True), (40000, False)])
def test_the_host_takes_over_after_a_long_step(endings, peak, ends):
    agree(uneven, np.arange(peak + 101), peak)
    assert endings[0] == (peak == 50) and endings[-1] == ends


def settle(u: Doubles, v: Doubles) -> int:
    steps = 0
    while True:
        change = 0.0
        for i in prange(1, len(u) - 1):
            v[i] = (u[i - 1] + u[i + 1]) / 2
            change = max(change, abs(v[i] - u[i]))
        for i in prange(1, len(u) - 1):
            u[i] = v[i]
        steps += 1
        if change < 1e-3:
            break
    return steps


def test_a_loop_may_end_on_a_maximum(endings):
    agree(settle, np.arange(12.0) ** 2, np.zeros(12))
    assert endings == [True]


def test_a_sum_of_floats_keeps_its_order(endings):
    @cu.defkernel
    def totals(x: Doubles, out: Doubles):
        for step in range(len(out)):
            out[step] = sum(x[i] for i in prange(len(x)))

    totals(np.random.default_rng(0).random(999), out := np.zeros(40))
    assert endings and not any(endings) and len(set(out)) == 1


def test_a_fault_names_its_index():
    @cu.defkernel
    def growing(x: Longs):
        for step in range(99):
            for i in prange(step):
                x[i] += 1

    with pytest.raises(cu.KernelError, match="index 50 is out of bounds"):
        growing((x := np.zeros(60, np.int64))[:50])
    assert not x[50:].any()
