"""A range whose ends lie 2**63 or more apart has the passes that Python gives it."""

import numpy as np
import pytest

import clcuda.api as cu

Longs = cu.Array[cu.int64, 1]
LEAST, MOST = -(2**63), 2**63 - 1


def stepped(start: int, stop: int, out: Longs):
    for _ in cu.prange(start, stop, 3):
        out[0] += 1


def backwards(start: int, stop: int, out: Longs):
    for _ in cu.prange(stop, start, -2):
        out[0] += 1


def nested(start: int, stop: int, out: Longs):
    for i in cu.prange(2):
        for _ in cu.prange(start, stop):
            out[i] += 1


def serial(start: int, stop: int, out: Longs):
    for _ in range(start, stop, 3):
        out[0] += 1


def with_scratch(start: int, stop: int, out: Longs):
    for _ in cu.prange(start, stop):
        ones = np.ones(len(out), np.int64)
        out[0] += ones.sum()


def meeting(start: int, stop: int, out: Longs):
    for i in cu.prange(start, stop):
        out[i % len(out)] = 2 * out[i % len(out)] + 1


def summed(start: int, stop: int, out: Longs):
    out[0] = sum(1 for _ in cu.prange(start, stop))


@pytest.mark.parametrize(
    "function", [stepped, backwards, nested, serial, with_scratch, meeting, summed]
)
def test_an_empty_range_between_sentinels_has_no_pass(function):
    kernel = cu.defkernel(function)
    for ends in (MOST, LEAST + 5), (MOST - 5, LEAST), (MOST - 12, MOST - 5), (-3, 4):
        found, wanted = np.zeros((2, 2), np.int64)
        kernel(*ends, found)
        function(*ends, wanted)
        assert found.tolist() == wanted.tolist(), ends
