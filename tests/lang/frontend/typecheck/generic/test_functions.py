"""Plain functions, tuples and constants in kernels, with the plain function as the oracle."""

import colorsys
import math

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.plain_python import agree

RANDOM = np.random.default_rng(0)


def scaled(x, by=2.0, *, plus=0):
    return x * by + plus


def split(x):
    whole = math.floor(x)
    return whole, x - whole


def first_above(values, limit):
    for j in range(len(values)):
        if values[j] > limit:
            return j, values[j]
    return -1, 0.0


def halved(n):
    n = n / 2
    return n


def total(*values):
    result = 0
    for value in values:
        result += value
    return result


def pick(x, mode, weight=None):
    if weight is None:
        weight = 1.0
    if mode == "square":
        return weight * x * x
    if mode in ("abs", "magnitude"):
        return abs(x)
    return x.no_such_attribute, {"nor this": 1}


def twice(f, x):
    return f(f(x))


def adder(amount):
    return lambda x: x + amount


def gcd(a, b):
    if b == 0:
        return a
    return gcd(b, a % b)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def power(x, n: cu.Const):
    return 1 if n == 0 else x * power(x, n - 1)


def row_sum(a, i):
    return sum(a[i, j] for j in cu.prange(a.shape[1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_functions(device, recursion, dtype):
    @cu.defkernel
    def kernel(x, table, out):
        for i in cu.prange(len(x)):
            out[i, 0] = scaled(x[i]) + scaled(x[i], plus=i, by=0.1)
            out[i, 1], out[i, 2] = split(x[i])
            found = first_above(x, x[i])
            out[i, 3], out[i, 4] = found[0], found[-1]
            out[i, 5] = halved(i) + total(x[i], 1, 0.5) + total(*split(x[i]))
            out[i, 6] = pick(x[i], "square") + pick(x[i], "square", 3) + pick(x[i], "abs")
            out[i, 7] = twice(math.tanh, x[i]) + twice(lambda v: v * x[0], x[i]) + twice(scaled, 1)
            out[i, 8] = twice(adder(x[i]), 1.0) + twice(np.sin, x[i])
            out[i, 9] = gcd(i * 6, 20) + power(x[i], 3)
            out[i, 10] = colorsys.rgb_to_hsv(abs(x[i]), 0.5, 0.25)[0]
            out[i, 11] = row_sum(table, i)

    x = RANDOM.normal(size=37).astype(dtype)
    agree(kernel, x, RANDOM.random((37, 5)).astype(dtype), np.zeros((37, 12), dtype))


def test_a_python_number_stays_weak_through_calls():
    @cu.defkernel
    def kernel(x, by):
        return scaled(x[0], scaled(by, 0.1))

    x = np.float32([1 / 3])
    assert kernel(x, 0.7) == float(kernel.__wrapped__(x, 0.7)) != float(x[0]) * (0.7 * 0.1)
    assert kernel(x, np.float64(0.7)) == kernel.__wrapped__(x, np.float64(0.7))


def test_tuples_and_nested_functions(device):
    @cu.defkernel
    def kernel(a: cu.Array[cu.float64, 2], out: cu.Array[cu.float64, 1]):
        rows, columns = shape = a.shape

        def at(index, shift=columns):
            return a[index] + shift

        for i in cu.prange(rows):
            best = (-math.inf, (0, 0))
            for j in range(shape[1]):
                if a[i, j] > best[0]:
                    best = a[i, j], (i, j)
            value, (r, c) = best
            pair = (1, 2) if value > 0.9 else (3, 4)
            for k in range(3):
                pair = pair[1], pair[0] + k
            weights = (0.5, value, 2.0)
            out[i] = at((r, c)) + pair[0] + weights[i % 3] + len(shape + pair) + (pair == (4, 5))
            out[i] += sum(weights[1:]) + max(a[i, j] for j in range(columns) if j != c)

    agree(kernel, RANDOM.random((19, 7)), np.zeros(19))


def test_a_kernel_returns_a_tuple(device):
    @cu.defkernel
    def moments(x):
        low, count = math.inf, 0
        for i in cu.prange(len(x)):
            low = min(low, x[i])
            count += x[i] > 0
        return low, (count, len(x))

    assert moments(np.array([3.0, -2.0, 5.0])) == (-2.0, (2, 3))


def test_mutual_recursion():
    @cu.defkernel
    def kernel(n: int):
        return is_even(n)

    assert [kernel(n) for n in range(4)] == [True, False, True, False]


def push(v, by):
    v += by
    v[0] = 7


def test_a_function_changes_the_callers_vector(device):
    @cu.defkernel
    def kernel(x: cu.Array[cu.Vector[cu.float64, 3], 1]):
        for i in cu.prange(len(x)):
            own = np.ones(3)
            push(own, 1.0)
            push(x[i], own)

    agree(kernel, RANDOM.random((9, 3)))


def deposit(counts, k):
    counts[k % len(counts)] += 1


def shift(y, i):
    y[i] = y[i - 1] + 1


def test_the_race_analysis_sees_through_calls(device):
    @cu.defkernel
    def histogram(keys, counts):
        for i in cu.prange(len(keys)):
            deposit(counts, keys[i])

    @cu.defkernel
    def dependent(y):
        for i in cu.prange(1, len(y)):
            shift(y, i)

    keys, counts = RANDOM.integers(0, 50, 5000), np.zeros(3, np.int32)
    histogram(keys, counts)
    assert counts.tolist() == np.bincount(keys % 3).tolist()
    with pytest.raises(cu.CompileError, match="one pass of a parallel loop writes"):
        dependent(np.zeros(9))


def test_lisp_and_python_call_one_another(device):
    m = cu.module("""
        (defkernel mix (auto ((a auto) (b auto) (by auto 0.5) (mode const "linear")))
          (if (= mode "linear") (return (+ a (* by (- b a)))) (return (no-such-function a))))
        (defkernel extremes (auto ((a auto) (b auto)))
          (when (< a b) (return (tuple a b)))
          (return (tuple b a)))
        (defkernel apply (void ((f const) (x (array auto 1)) (out auto)))
          (pfor ((i (length x)))
            (destructuring-bind (low high) (extremes (aref x i) 0.1)
              (set (aref out i)
                   (+ (funcall f low) (funcall (lambda (v) (mix v high :by 0.25)) 1.0))))))
        (defkernel run (void ((x (array double 1)) (out (array double 1)))) (apply #'sin x out))""")

    @cu.defkernel
    def kernel(x):
        return m.mix(x[0], x[1], by=0.1)

    x, out = RANDOM.normal(size=11), np.zeros(11)
    rest = 1 + 0.25 * (np.maximum(x, 0.1) - 1)
    m.run(x, out)
    np.testing.assert_allclose(out, np.sin(np.minimum(x, 0.1)) + rest, rtol=1e-14)
    m.apply(scaled, x, out=out)
    np.testing.assert_allclose(out, 2 * np.minimum(x, 0.1) + rest, rtol=1e-14)
    assert kernel(x) == pytest.approx(x[0] + 0.1 * (x[1] - x[0]), rel=1e-14)


def test_generator_expressions(device):
    @cu.defkernel
    def kernel(x):
        total, n = 0.0, 3
        for value in (x[j] * n for j in range(3)):
            n = 5
            total += value
        return total, sum(np.arange(3) * value for value in x if value > 0)[2]

    agree(kernel, RANDOM.normal(size=9))
