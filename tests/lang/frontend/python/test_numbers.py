"""In the Python spelling a number is NumPy's or Python's, or there is an error."""

import math

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import DOUBLE, LONG
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.parallelize import parallelized
from clcuda.lang.passes.schedule.plan import Serial
from clcuda.lang.passes.schedule.planner import make_plan

Doubles, Floats = cu.Array[cu.float64, 1], cu.Array[cu.float32, 1]
Longs, Ints, Words = cu.Array[cu.int64, 1], cu.Array[cu.int32, 1], cu.Array[cu.uint32, 1]
Bytes, Halves = cu.Array[cu.uint8, 1], cu.Array[cu.uint16, 1]
WEIGHTS, HUGE = (0.1, 0.7, 0.2), 10**30


def operations_on(type_, kernel):
    nodes = walk(kernel.program().entry)
    return [x.name for x in nodes if isinstance(x, ir.Op) and x.args and x.args[0].type == type_]


def fails(kernel, *args, match):
    with pytest.raises(cu.KernelError, match=match) as caught:
        kernel(*args)
    assert caught.value.filename == __file__


def test_a_count_passes_two_billion():
    @cu.defkernel
    def count() -> int:
        return sum(1 for i in cu.prange(2_200_000_000))

    assert count() == 2_200_000_000


def test_integers_are_summed_in_64_bits(device):
    @cu.defkernel
    def sums(a: cu.Array[cu.int16, 1], b: Words, out: Longs) -> float:
        total = 0
        for i in cu.prange(len(b)):
            total += b[i]
        out[0], out[1] = total, sum(b[i] for i in cu.prange(len(b)))
        return sum(a[i] for i in cu.prange(len(a))) / len(a)

    out = np.zeros(2, np.int64)
    assert sums(np.full(100_000, 30_000, np.int16), np.full(5, 2**32 - 1, np.uint32), out) == 30_000
    assert out.tolist() == [5 * (2**32 - 1)] * 2


def test_a_sum_in_lisp_is_exact_or_fails():
    module = cu.module("""
        (defkernel wide (long ((x (array int 1)))) (return (preduce + ((i 3)) (aref x i))))
        (defkernel narrow (int ((x (array int 1)))) (return (preduce + ((i 3)) (aref x i))))""")
    large = np.full(3, 2**30, np.int32)
    assert (module.wide(large), module.narrow(large // 2)) == (3 * 2**30, 3 * 2**29)
    with pytest.raises(cu.KernelError, match="does not fit in an int"):
        module.narrow(large)


def test_a_nan_wins_a_reduction(device):
    @cu.defkernel
    def extremes(x: Floats, out: Floats):
        low, high = math.inf, -math.inf
        for i in cu.prange(len(x)):
            low = min(x[i], low)
            high = max(high, x[i])
        out[0], out[1] = low, high
        out[2] = max(abs(x[i]) for i in cu.prange(len(x)))
        out[3] = min(x[i] for i in cu.prange(len(x)))

    out = np.zeros(4, np.float32)
    for nans in ([], [0], [377], [999], slice(None)):
        x = np.linspace(-5, 3, 1000, dtype=np.float32)
        x[nans] = np.nan
        extremes(x, out)
        np.testing.assert_array_equal(out, [x.min(), x.max(), abs(x).max(), x.min()])


def test_the_extreme_of_nothing_is_an_error(device):
    @cu.defkernel
    def greatest(x: Ints) -> int:
        return max(x[i] for i in cu.prange(len(x)))

    assert greatest(np.array([-3, -2], np.int32)) == -2
    fails(greatest, np.zeros(0, np.int32), match="empty")


def test_integer_division_by_zero_is_an_error(device):
    @cu.defkernel
    def divide(b: Ints, way: int) -> int:
        for i in cu.prange(len(b)):
            if way == 0:
                b[i] = 7 // b[i]
            elif way == 1:
                b[i] = 7 % b[i]
            elif way == 2:
                b[0] //= b[i] if i == 0 else 1 // 0
            else:
                b[i] = 7 // b[i] if b[i] else -1
        return b[0] * 100 + b[1]

    for way in range(3):
        fails(divide, np.array([2, 0], np.int32), way, match="integer division by zero")
    assert divide(np.array([-2, 0], np.int32), 3) == -401


def test_a_float_that_no_integer_holds_is_an_error(device):
    @cu.defkernel
    def convert(x: Doubles, small: Bytes, way: int) -> int:
        if way == 0:
            return int(x[0])
        if way == 1:
            return math.floor(x[0])
        if way == 2:
            return cu.int32(cu.float32(x[0]))
        small[0] = x[0]
        return small[0]

    ranges = [(-(2.0**63), 2.0**63 - 1024)] * 2 + [(-(2.0**31), 2.0**31 - 128), (-0.99, 255.99)]
    small = np.zeros(1, np.uint8)
    for way, (least, most) in enumerate(ranges):
        for fine in (least, most):
            assert convert(np.array([fine]), small, way) == int(fine)
        for bad in (math.nan, -math.inf, least * 1.011, math.ceil(most * (1 + 2e-7))):
            fails(convert, np.array([float(bad)]), small, way, match="cannot convert NaN")


def test_a_test_that_is_sure_to_hold_costs_nothing():
    @cu.defkernel
    def safe(x: Longs, y: Longs, b: Bytes, k: int):
        for i in cu.prange(len(x)):
            x[i] = y[(i + 1) % len(x)] // 3 + 9 // (i + 1) + i % (b[i] + 1) + int(2.5) + i ** b[i]
            if k:
                x[i] //= k
            d = b[i] - 4
            if d != 0:
                x[i] %= d

    assert not contains(safe.program().entry, ir.Assert)


def test_a_test_that_the_host_can_make_costs_no_launch():
    @cu.defkernel
    def halves(x: Longs, k: int):
        for i in cu.prange(len(x) // k):
            x[i] = i

    assert not any(isinstance(step, Serial) for step in make_plan(halves.program()).steps)
    fails(halves, np.zeros(4, np.int64), 0, match="integer division by zero")


def test_a_function_that_divides_can_combine_a_reduction(device):
    @cu.defkernel
    def gcd(a: int, b: int) -> int:
        while b:
            a, b = b, a % b
        return a

    @cu.defkernel
    def common(x: Longs) -> int:
        return cu.preduce(gcd, (x[i] for i in cu.prange(len(x))), 0)

    assert common(np.arange(2, 700) * 91) == 91


def test_thread_indices_are_int64(device):
    @cu.defkernel
    def twice(n: cu.int32) -> cu.int32:
        return 2 * n

    @cu.defkernel(block_dim=256)
    def powers(out: cu.Array[cu.int64, 2], scale: cu.int32):
        t = cu.thread_idx_x
        i = cu.block_idx_x * cu.block_dim_x + t
        out[0, i], out[1, i], out[2, i] = i * i, t * scale, t**4 + (cu.lane_id() << 40)
        out[3, i] = twice(i) + twice(t // scale if scale else 0)

    out, i = np.zeros((4, 51_200), np.int64), np.arange(51_200)
    powers(out, 2**30, grid_dim=200)
    t = i % 256
    np.testing.assert_array_equal(out, [i * i, t * 2**30, t**4 + (t % 32 << 40), 2 * i])


def test_the_bits_of_a_thread_index_are_counted_in_32():
    @cu.defkernel(block_dim=8)
    def bits(b: Bytes, out: cu.Array[cu.int64, 2]):
        t = cu.thread_idx_x
        out[0, t], out[1, t], out[2, t] = cu.clz(t), cu.clz(b[0] + t), cu.clz(int(t))
        out[3, t], out[4, t] = cu.brev(t * 2) >> 28, cu.popc(-1 - t)

    out = np.zeros((5, 8), np.int64)
    bits(np.array([255], np.uint8), out, grid_dim=1)
    assert out[:, 3].tolist() == [30, 23, 62, 6, 30]


def test_what_fits_32_bits_is_worked_out_in_them():
    @cu.defkernel
    def tiles(a: Bytes, out: cu.Pointer[cu.int32]):
        t, row = cu.thread_idx_x, cu.block_idx_y * cu.block_dim_y + cu.thread_idx_y
        if t < 100:
            j = t // 7 * 33 + t % 7
            out[j + row] = max(a[t] * 3 - a[j], 0) >> 2

    @cu.defkernel
    def guarded(out: cu.Pointer[cu.int32], n: cu.int32):
        i = cu.block_idx_x * cu.block_dim_x + cu.thread_idx_x
        half = cu.block_dim_x // 2
        while half > 0 and i < n:
            half //= 2
        if i < n:
            out[i] = i // 100 + i % 100

    assert operations_on(LONG, tiles) == []
    assert operations_on(LONG, guarded) == ["+", "*", "<", "<"]


def test_a_variable_that_starts_small_may_grow(device):
    @cu.defkernel(block_dim=4)
    def grow(out: Longs):
        a = cu.thread_idx_x
        b = a + 1
        for _ in range(5):
            b = a
            a *= 1000
        out[cu.thread_idx_x] = b

    out = np.zeros(4, np.int64)
    grow(out, grid_dim=1)
    assert out.tolist() == [t * 1000**4 for t in range(4)]


def test_constants_are_exact(device):
    @cu.defkernel
    def scaled(x: float, n: cu.uint64, out: Doubles):
        one = 1 << 64
        out[0], out[1], out[2], out[3] = x * 10**100, x / (1 << 64), n / one, x / -HUGE
        out[4], out[5] = (3**70 + 1) % 1000, (10**40 // 10**22) & 0xFFFF
        out[6], out[7] = n < 2**64, n == one - 1
        out[8], out[9] = 10**30 + 1 > 10**30, (2**60 + 1) / 3 - max(2**70, 5) * 2**-80

    out, expected = np.zeros(10), np.zeros(10)
    scaled(1.5, 2**64 - 1, out)
    scaled.__wrapped__(1.5, 2**64 - 1, expected)
    assert out.tolist() == expected.tolist()


def test_a_variable_has_its_type_whatever_its_first_value():
    @cu.defkernel
    def powers(x: Ints, out: Longs) -> float:
        k = 0
        if x[0]:
            k = 12
        large, small = 10 ** (30 - k) + 1, 2 ** (k - 2)
        out[0], out[1] = large, small & 1024
        scaled = x[0] * 2**-70 * (1 << 71)
        scaled += 0.5
        return scaled

    out = np.zeros(2, np.int64)
    assert powers(np.array([3], np.int32), out) == 6.5
    assert out.tolist() == [10**18 + 1, 1024]


def test_what_64_bits_cannot_hold_is_refused():
    @cu.defkernel
    def product(n: int) -> int:
        return n * 10**30

    @cu.defkernel
    def tower() -> float:
        return 9**9**9

    for kernel, message in ((product, "does not fit in 64 bits"), (tower, "too large")):
        with pytest.raises(cu.CompileError, match=message):
            kernel.program()


def test_shifts_and_complements_are_numpys(device):
    @cu.defkernel
    def bits(a: Ints, count: Longs, u: Words, b: Bytes, h: Halves, out: Longs):
        out[0], out[1], out[2] = a[0] << count[0], u[0] << count[1], a[0] << a[1]
        for k in range(4, 5):
            out[3] = u[0] << k | u[0] >> (32 - k)
        held = count[0]
        out[4], out[5], out[6] = a[0] << held, -a[0] >> a[1], u[0] << b[0]
        out[7], out[8], out[9], out[10] = ~b[0], ~(b[0] & 6), ~int(b[0]), ~(h[0] >> 1)
        out[11], out[12] = cu.int32(1) << cu.int64(40), u[0] << int(count[1])

    types = np.int32, np.int64, np.uint32, np.uint8, np.uint16
    args = list(map(np.array, ([1, 40], [40, 8], [0xF000_0001], [5], [6]), types))
    out, expected = np.zeros(13, np.int64), np.zeros(13, np.int64)
    bits(*args, out)
    bits.__wrapped__(*args, expected)
    assert out.tolist() == expected.tolist()
    assert (out[0], out[7]) == (2**40, 250)


def test_arithmetic_that_numpy_would_wrap_early_or_refuse_is_exact(device):
    @cu.defkernel
    def exact(h: Halves, u: Words, a: cu.int32, count: cu.int64, out: Longs):
        square = h[0] * h[0]
        out[0], out[1], out[2], out[3] = square, h[0] << 30, max(h[0], 1) * -h[0], h[0] ** 3
        out[4], out[5], out[6] = u[0] * -1, u[0] // -2, a << count
        found = -1
        if a == 0:
            found = u[0]
        out[7] = found

    out, h = np.zeros(8, np.int64), 65535
    exact(np.array([h], np.uint16), np.array([7], np.uint32), 1, 40, out)
    assert out.tolist() == [h * h, h << 30, -h * h, h**3, -7, -4, 2**40, -1]


def test_a_float32_does_not_round_the_integer_that_it_is_compared_with():
    @cu.defkernel
    def below(x: Floats, n: Ints, flag: bool) -> bool:
        assert not flag and not x[0] < 0
        return x[0] < n[0]

    assert below(np.array([2**24], np.float32), np.array([2**24 + 1], np.int32), False)


def test_a_loop_that_divides_is_still_parallelized():
    pytest.importorskip("islpy")

    @cu.defkernel(parallelize=True)
    def shares(x: Doubles, n: Longs):
        for i in range(len(x)):
            n[i] = int(x[i]) // n[i]

    assert contains(parallelized(shares.program()).entry, ir.Pfor)


def test_a_tuple_of_floats_takes_the_precision_of_what_it_meets(device):
    @cu.defkernel
    def smooth(a: Floats, out: Floats):
        for i in cu.prange(len(out)):
            s = 0.0
            for q in range(3):
                s += WEIGHTS[q] * a[i + q]
                w = WEIGHTS[2 - q]
                s += w * a[i]
            for weight in WEIGHTS:
                s -= a[i] * weight
            out[i] = s

    @cu.defkernel
    def wide(q: int, x: float) -> float:
        return WEIGHTS[q] * x

    a, out = np.arange(9, dtype=np.float32), np.zeros(7, np.float32)
    smooth(a, out)
    np.testing.assert_allclose(out, np.correlate(a, WEIGHTS), rtol=1e-6)
    assert operations_on(DOUBLE, smooth) == []
    assert wide(1, 3.0) == 0.7 * 3.0
