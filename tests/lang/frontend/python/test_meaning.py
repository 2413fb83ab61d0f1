"""Kernels written in Python do what the same functions do as plain Python."""

import copy
import math

import numpy as np
import pytest

import clcuda.api as cu

Doubles, Longs = cu.Array[cu.float64, 1], cu.Array[cu.int64, 1]
Floats, Grid = cu.Array[cu.float32, 1], cu.Array[cu.float64, 2]
N, TAPS, THIRD = 7, (0.25, 0.5, 0.125), np.float32(1 / 3)


def agrees(kernel, *args, rtol=1e-13):
    plain = copy.deepcopy(args)
    expected, found = kernel.__wrapped__(*plain), kernel(*args)
    if expected is not None:
        np.testing.assert_allclose(found, expected, rtol=rtol)
    for mine, theirs in zip(args, plain, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=rtol)


def test_operators(device):
    @cu.defkernel
    def operators(a: Longs, b: Longs, out: Grid):
        for i in cu.prange(len(a)):
            p, q = int(a[i]), int(b[i])
            x = p * 0.1
            out[i, 0], out[i, 1], out[i, 2] = p / q, p // q, p % q
            out[i, 3], out[i, 4], out[i, 5] = x // 0.3, x % -0.3, p ** abs(q)
            out[i, 6] = q**-2 + 2**-1 + x**3
            out[i, 7] = -3 < p + 1 <= q * 2 != 4
            out[i, 8] = (1 << (i + 20)) + (p >> 1) + (p & q | ~p ^ 5)
            out[i, 9] = round(p / 2) + math.floor(x * 1e11) + math.ceil(x) + int(x * 7)
            out[i, 10] = 1 if p and not q % 2 else 2.5
            out[i, 11] = max(x, 0, q) - min(p, q)
            out[i, 12] = max(math.nan if p else 1.0, x)
            big = 100_000
            out[i, 14] = (big if p > 0 else 3) * big + -(big if q > 0 else 1) * big + (p > q) * 2
            out[i, 13] = min(x, math.nan) + (cu.uint32(3) - cu.int32(i))

    a, b = np.array([(p, q) for p in range(-7, 8, 2) for q in (-3, 2, 5)]).T.copy()
    agrees(operators, a, b, np.zeros((len(a), 15)))


def test_maths_and_captured_constants():
    scale = 1.5

    @cu.defkernel
    def maths(x: Doubles, out: Grid):
        for i in cu.prange(x.size):
            n, t, pi, nil = 2, x[i], 3, 0.1
            out[i, 0] = math.sin(t) + np.exp(t) + math.log(t, 2) + math.atan2(t, i) + math.sqrt(i)
            out[i, 1] = N * 10 + n + pi * math.pi + nil * scale + THIRD * t + TAPS[-1] + TAPS[i % 3]
            out[i, 2] = math.fmod(-i, 3) + math.pow(i, 2) + math.degrees(t) + math.fabs(-i)
            for k, tap in enumerate(TAPS):
                out[i, 3] += tap * k + len(TAPS) + out.ndim

    agrees(maths, np.linspace(0.5, 3, 9), np.zeros((9, 4)), rtol=1e-7)


def test_control_and_scope(device):
    @cu.defkernel
    def control(x: Longs, step: int) -> int:
        a, b = 0, 1
        total = low = 0
        for _ in range(80):
            a, b = b, a + b
        for i in range(len(x) - 1, -1, -2):
            if x[i] % 3 == 0:
                continue
            elif x[i] > 4:
                kind = 2
            else:
                kind = 3
            total += kind * i
        n = 9
        for i in range(n, -n, step):
            n += 1
            low = min(low, i)
        while True:
            last = n
            n //= 2
            if n < 2:
                break
        for value in x:
            total -= value
        k = 0
        k, x[k] = 2, 77
        x[0], x[1] = x[1], x[0]
        x[3] = a
        return total * 1000 + last + low

    for step in (-4, 3):
        agrees(control, np.arange(10), step, rtol=0)


def test_negative_indices_count_from_the_end(device):
    @cu.defkernel
    def wrapped(x: Doubles, where: Longs, out: Grid):
        n, m = out.shape
        for i in cu.prange(n):
            out[i, -1] = x[i - 1] + x[-2] + x[where[i]] + TAPS[i % 3 - 3]
            out[-i, 0] = x[n - 1 - i] + (x[i - 2] if i > 0 else 0.0)
            if i < 1 or i > 4:
                continue
            for j in range(1, m - 1):
                out[i, j] = x[j - i] + x[i - 1] + x[j - 2] + x[(i - 3) // 2] + x[i % -3]
            for j in range(2, -3, -1):
                out[i, 1] += x[j] * j + x[min(i, j)]

    agrees(wrapped, np.arange(6.0) ** 2, np.array([0, -1, 3, -6, 5, -2]), np.zeros((6, 5)))


def test_an_index_that_cannot_be_negative_costs_nothing():
    @cu.defkernel
    def stencil(x: Grid, y: Grid):
        n, m = x.shape
        for i in cu.prange(1, n - 1):
            for j in cu.prange(m):
                if j > 0:
                    y[i, j] = x[i - 1, j - 1] + x[n - 1 - i, (j - 2) % m]

    from clcuda.lang.ir import nodes as ir
    from clcuda.lang.ir import walk

    assert not any(isinstance(node, ir.Select) for node in walk.walk(stencil.program().entry))


def test_parallel_loops_and_reductions(device):
    @cu.defkernel
    def summary(x: Grid, out: Doubles, counts: Longs) -> float:
        total, product, bits = 1, 1.0, 0
        top = -math.inf
        for i in cu.prange(x.shape[0]):
            for j in cu.prange(1, x.shape[-1], 2):
                value = x[i, j]
                counts[int(value * 4)] += 1
                if value < 0.2:
                    continue
                total = total + value - 0.5
                product *= 1 + value / 100
                top = max(top, value)
                bits |= 1 << j
        out[0], out[1], out[2] = product, top, bits
        for i in cu.prange(x.shape[0] - 1, 0, -3):
            value = 0
            for j in cu.prange(i % 5):
                value += j
            x[i, 0] = value
        return total + sum(x[i, 0] * i for i in cu.prange(len(x)))

    x = np.random.default_rng(0).random((37, 12))
    agrees(summary, x, np.zeros(3), np.zeros(4, np.int64), rtol=1e-12)
    agrees(summary, x[:0], np.zeros(3), np.zeros(4, np.int64))


def test_a_python_number_takes_the_precision_of_what_it_meets():
    @cu.defkernel
    def drift(x: Floats, y: Doubles):
        single, wide, clock, h = 0.0, 0, 0.0, 0.1
        for i in range(len(x)):
            single += h * x[i]
            wide += h * y[i]
            clock += h
        y[0], y[1], y[2] = single, wide, clock

    x, y = np.full(1000, 2, np.float32), np.full(1000, 2.0)
    agrees(drift, x, y, rtol=0)


def test_generic_precision_and_recursion():
    @cu.defkernel
    def power(x: cu.real, n: cu.int32) -> cu.real:
        return 1 if n == 0 else x * power(x, n - 1)

    assert power(0.1, 3) == pytest.approx(0.001, rel=1e-15)
    assert power(np.float32(0.1), 1) == float(np.float32(0.1))


def test_faults_that_python_raises_are_kernel_errors():
    @cu.defkernel
    def faulty(n: int, step: int) -> int:
        assert n != 5, "not five"
        total = 0
        for i in range(0, 4, step):
            total += i**n
        return total

    assert faulty(2, 1) == 14
    for args, message in [((5, 1), "not five"), ((1, 0), "step"), ((-1, 1), "negative power")]:
        with pytest.raises(cu.KernelError, match=message) as caught:
            faulty(*args)
        assert caught.value.filename == __file__


def test_print(capfd):
    @cu.defkernel
    def report(n: int, x: float):
        print("100%", n, x, f"[{x:.2f}|{n:03d}|{n + 1}]")

    report.__wrapped__(7, 0.5)
    expected = capfd.readouterr().out
    report(7, 0.5)
    assert capfd.readouterr().out == expected


@pytest.mark.parametrize("where", ["cpu", "check"])
def test_a_pass_shares_its_own_element_if_others_update_it(where):
    @cu.defkernel
    def pairs(force: Doubles, table: Grid, counts: Longs):
        same = counts
        for i in cu.prange(len(force)):
            for j in range(i):
                force[i] += j
                force[j] -= i
                table[i, j] += 1
                table[j, i] += 2
                table[i, 0] += 4
            counts[i] += 1
            same[i // 2] += 2
            counts[0] += i > 3
            force[0] -= i > 5

    with cu.device(where):
        agrees(pairs, np.zeros(70), np.zeros((70, 70)), np.zeros(70, np.int64))


def test_a_constant_nan_wins_only_if_it_comes_first():
    @cu.defkernel
    def extremes(out: Doubles):
        out[0], out[1], out[2] = max(math.nan, 1.0), min(math.nan, 1), max(1.0, math.nan)

    agrees(extremes, np.zeros(3))


def test_a_float_cannot_be_added_to_an_integer_that_passes_share():
    @cu.defkernel
    def weigh(total: Longs, x: Doubles):
        for i in cu.prange(len(x)):
            total[0] += x[i]

    with pytest.raises(cu.CompileError, match="share this integer element"):
        weigh(np.zeros(1, np.int64), np.ones(3))
