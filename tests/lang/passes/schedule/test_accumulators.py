"""A variable that only receives a parallel sum costs no launch, and any other keeps its value."""

import numpy as np

import clcuda.api as cu
from clcuda.lang.passes.schedule.planner import make_plan

Floats = cu.Array[cu.float64, 1]


@cu.defkernel
def plain(x: Floats) -> cu.float64:
    total = 0.0
    for i in cu.prange(len(x)):
        total += x[i]
    return total


@cu.defkernel
def others(x: Floats, out: Floats):
    running, started, twice, seen = 0.0, 5.0, 0.0, 0.0
    out[0] = seen
    for step in range(3):
        fresh = 0.0
        for i in cu.prange(len(x)):
            fresh += x[i] * step
        for i in cu.prange(len(x)):
            running += x[i]
        out[1] += fresh
    for i in cu.prange(len(x)):
        started += x[i]
    for i in cu.prange(len(x)):
        twice += x[i]
    for i in cu.prange(len(x)):
        twice += x[i]
    for i in cu.prange(len(x)):
        seen += x[i]
    out[2], out[3], out[4], out[5] = running, started, twice, seen


def test_a_plain_sum_is_one_step():
    assert len(make_plan(plain.program()).launches) == 1
    assert (plain(np.arange(5.0)), plain(np.zeros(0))) == (10, 0)


def test_other_accumulators_keep_their_values():
    x, out, wanted = np.arange(5.0), np.zeros(6), np.zeros(6)
    others(x, out)
    others.__wrapped__(x, wanted)
    assert out.tolist() == wanted.tolist() == [0, 30, 30, 15, 20, 10]


def test_a_starting_value_is_set_after_the_loop_unless_it_is_needed_before():
    @cu.defkernel
    def highest(x: Floats, floor: cu.float64) -> cu.float64:
        for i in cu.prange(len(x)):
            floor = max(floor, x[i])
        return floor

    @cu.defkernel
    def cleared(x: Floats) -> cu.float64:
        total = x[0]
        for i in cu.prange(len(x)):
            total += x[i]
            x[i] = 0
        return total

    assert (highest(np.arange(5.0), 9), highest(np.arange(5.0), 1)) == (9, 4)
    assert cleared(np.arange(1.0, 5.0)) == 11
    assert len(make_plan(highest.program()).launches) == 2
