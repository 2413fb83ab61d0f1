"""A range whose ends lie 2**63 or more apart has the passes that Python gives it."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir.printer import show
from clcuda.lang.ir.types import FLOAT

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


def counted(start: int, stop: int, step: int, out: Longs):
    for i in cu.prange(start, stop, step):
        out[(i // step - start // step) % 16] = i
    for n, i in enumerate(reversed(range(start, stop, step))):
        out[16 + n] = i
    for i in cu.prange(stop, 5, -0x4000_0000_0000_0000):
        out[32] += i % 7
    for i in cu.prange(start, stop, 0x2000_0000_0000_0000):
        out[33] += i % 7


def test_stepped_ranges_reach_the_limits(device):
    kernel = cu.defkernel(counted)
    for bounds in [
        (MOST - 10, MOST, 3), (LEAST + 10, LEAST, -4), (LEAST, MOST, 2**61),
        (MOST, LEAST, 2), (LEAST, MOST, -2), (1, 9, MOST), (MOST, -5, LEAST), (-7, 8, 2),
        (MOST, LEAST, -(2**61)), (2**31 - 9, 2**31 - 1, 3),
    ]:  # fmt: skip
        found, wanted = np.zeros((2, 34), np.int64)
        kernel(*bounds, found)
        counted(*bounds, wanted)
        assert found.tolist() == wanted.tolist(), bounds


def by_any_step(start: int, stop: int, step: int) -> int:
    count = 0
    for _ in range(start, stop, step):
        count += 1
    return count


def until_five(start: int, stop: int, step: int) -> int:
    count = 0
    for _ in range(start, stop, step):
        count += 1
        if count == 5:
            break
    return count


def test_a_serial_counter_never_wraps():
    plain, early = map(cu.defkernel, (by_any_step, until_five))
    for bounds in (
        (MOST - 3, MOST, 1),
        (0, 9, MOST),
        (MOST, MOST - 1, 3),
        (7, -7, -3),
    ):
        assert plain(*bounds) == len(range(*bounds))
    assert early(7, MOST, 1000) == 5
    for kernel in plain, early:
        for bounds in (MOST - 10, MOST, 3), (LEAST + 10, LEAST, -4), (0, MOST, 2**62), (1, 9, MOST):
            with pytest.raises(cu.KernelError, match="within one step of the limit of an int64"):
                kernel(*bounds)


def of_int32(start: cu.int32, stop: cu.int32, step: cu.int32, out: Longs):
    for i in range(start, stop, 3):
        out[0] += i
    for i in range(start, stop, step):
        out[1] += i
    for i in cu.prange(start, stop, step):
        out[2] += i


def test_ranges_of_int32_reach_its_limits_and_need_no_test(device):
    kernel, most = cu.defkernel(of_int32), 2**31 - 1
    for bounds in (most - 10, most, 7), (10 - most, -most - 1, -7), (most, -most, -most):
        found, wanted = np.zeros((2, 3), np.int64)
        kernel(*bounds, found)
        of_int32(*bounds, wanted)
        assert found.tolist() == wanted.tolist(), bounds
    assert "within one step" not in show(kernel._program(FLOAT))


def test_a_range_too_long_to_count_is_an_error():
    @cu.defkernel
    def numbered(start: int, out: Longs):
        for i, n in zip(range(start, MOST), range(len(out)), strict=False):
            out[n] = i

    numbered(0, out := np.zeros(2, np.int64))
    assert out.tolist() == [0, 1]
    with pytest.raises(cu.KernelError, match=r"2\*\*63 passes or more"):
        numbered(-1, out)
