"""What the checker's lowering means, seen by running it on the CPU and comparing with Python."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.batch import Batch


def _pairs(batch, expression, result, oracle, left, right):
    a, b = zip(*itertools.product(left[1], right[1]), strict=True)
    batch.add(expression, result, list(map(oracle, a, b)), [(left[0], a), (right[0], b)])


def _on_seven(batch, cases, result="int"):
    for expression, expected in cases.items():
        batch.add(expression, result, [expected], [("int", [7])])


def test_operands_are_evaluated_once_from_left_to_right():
    batch = Batch("""
      (defkernel bump (int ((p int*))) (incf (aref p 0)) (return (aref p 0)))
      (defkernel digits (int ((x int) (y int) (z int))) (return (+ (* 100 x) (* 10 y) z)))""")
    local = "(with-local-memory ((m int 3)) {})".format
    cases = {
        "(digits a (incf a) a)": 788,
        "(digits a (bump (pointer a)) (bump (pointer a)))": 789,
        "(+ (* a 10) (progn (set a 1) a) (let ((b a)) (set a 5) b))": 72,
        "(let ((x a) (y (incf a)) (z a)) (digits x y z))": 788,
        "(let ((x 1) (y 2)) (let ((x y) (y x)) (digits 0 x y)))": 21,
        "(progn (and (< a 0) (> (incf a) 0)) (or (> a 0) (> (incf a) 0)) a)": 7,
        "(if (and (> (incf a) 0) (> (incf a) 9) (> (incf a) 0)) 0 a)": 9,
        "(+ a (if (> a 0) (incf a) (decf a)) a)": 23,
        "(if (< 6 a (incf a) 9) a 0)": 8,
        local("(digits (aref m 0) (bump m) (aref m 0))"): 11,
        local("(set a 0) (set (aref m a) (incf a)) (digits (aref m 0) (aref m 1) a)"): 101,
        local("(set a 0) (incf (aref m (incf a)) 5) (digits (aref m 1) (aref m 2) a)"): 501,
        "(do ((x 0 y) (y 1 (+ x y)) (k 9)) ((> x 10) (+ x k)))": 22,
        "(do* ((x 0 y) (y 1 (+ x y))) ((> x 10) x))": 16,
        "(let ((n 0)) (dotimes (i a) (decf a) (incf n)) n)": 7,
        "(let ((n 0)) (while (> (decf a) 0) (when (oddp a) (continue)) (incf n a)) n)": 12,
        "(do ((i 0 (+ i 1))) (nil i) (when (= i a) (break)))": 7,
        "(case (incf a) ((1 2) 1) ((7 8) a) (t 0))": 8,
        "(cond ((> (incf a) 8) 1) ((> (incf a) 8) a) (t 3))": 9,
    }
    _on_seven(batch, cases)
    batch.check()


def test_rounding_division_and_mixed_signs():
    batch = Batch()
    dividends, divisors = ("int", [-9, -6, -2, 0, 2, 6, 10, 2**31 - 1]), ("int", [-4, -3, 1, 4])
    modes = {"floor": math.floor, "ceiling": math.ceil, "truncate": math.trunc, "round": round}
    for name, mode in modes.items():

        def oracle(a, b, mode=mode):
            return mode(Fraction(a) / Fraction(b))

        _pairs(batch, f"({name} a b)", "int", oracle, dividends, divisors)
        _pairs(
            batch, f"({name} a b)", "uint", oracle, ("uint", [0, 6, 2**32 - 1]), ("uint", [4, 5])
        )
        _pairs(batch, f"({name} a b)", "int", oracle, ("float", [-7.5, 2.5, 3]), ("float", [1, -2]))
    signed = ("int", [-(2**31), -1, 0, 5])
    for unsigned in (("uint", [0, 5, 2**32 - 1]), ("ulong", [0, 5, 2**64 - 1])):
        _pairs(batch, "(< a b)", "bool", lambda a, b: a < b, signed, unsigned)
        _pairs(batch, "(= b a)", "bool", lambda a, b: b == a, signed, unsigned)
        _pairs(batch, "(>= b a)", "bool", lambda a, b: b >= a, signed, unsigned)
    _pairs(batch, "(min a b)", "long", min, signed, ("uint", [0, 2**32 - 1]))
    _pairs(batch, "(expt a b)", "int", pow, ("int", [-3, 0, 1, 2]), ("int", [0, 1, 5, 19]))
    _pairs(batch, "(ash a b)", "int", lambda a, b: math.floor(a * 2**b), ("int", [-9, 9]), divisors)
    _pairs(batch, "(%true-divide a b)", "double", lambda a, b: a / b, dividends, divisors)
    reals = ("double", [1, -1, 7.5]), ("double", [0.1, -0.1, 2.5, -0.3])
    _pairs(batch, "(%floor-quotient a b)", "double", lambda a, b: a // b, *reals)
    batch.add("(signum a)", "float", [-1, -0.0, 1], [("float", [-3, -0.0, 0.5])])
    batch.add("(logcount a)", "int", [0, 2, 1], [("int", [-1, 5, -2])])
    batch.add("(clamp a 0 9)", "int", [0, 5, 9], [("int", [-1, 5, 12])])
    batch.add("(/= a 1 2)", "bool", [True, False, False], [("int", [0, 1, 2])])
    batch.check()


def test_literals_take_the_precision_of_their_surroundings():
    batch = Batch("(defkernel tenth (real ((x real))) (let ((k 0.1)) (return (* x k))))")
    single = float(np.float32(7) * np.float32(0.1))
    long_case = f"(case a {' '.join(f'({n} {n}.1)' for n in range(70))} (t 0.0))"
    cases = {
        "(* (double a) 0.1)": 7 * 0.1,
        "(* (float a) 0.1)": single,
        "(* (double a) (/ 1.0 3))": 7 * (1 / 3),
        "(* (double a) (if (> a 0) 0.1 2))": 7 * 0.1,
        "(* (double a) (float 0.1))": 7 * float(np.float32(0.1)),
        "(* 2 pi)": 2 * math.pi,
        "(tenth (double a))": 7 * 0.1,
        "(tenth (float a))": single,
        "(double3-y (/ (double3 1 0.1 a)))": 1 / 0.1,
        "(double3-z (cross (double3 1 2 3) (double3 a 5 6)))": 5 - 14,
        "(__divide 1 (double a))": 1 / 7,
        "(+ a 3000000000)": 3000000007,
        "1e300": 1e300,
        long_case: 7.1,
        long_case.replace("case a", "case (* a 9)"): 63.1,
    }
    _on_seven(batch, cases, "double")
    batch.check()


def test_structs_arrays_and_functions():
    batch = Batch("""
      (defstruct hit (at float3) (count uint8))
      (defkernel odd (bool ((n int))) (return (and (/= n 0) (even (- n 1)))))
      (defkernel even (bool ((n int))) (return (or (= n 0) (odd (- n 1)))))
      (defkernel second-of (int ((p int*))) (return (aref p 1)))
      (defkernel store (int ((p int*))) (set (aref p 0) 3))
      (defkernel abs (int ((n int))) (return 99))
      (defkernelmacro incf (place) `(set ,place (+ ,place 100)))""")
    cases = {
        "(let ((h (hit (float3 0) 255))) (set (float3-y (hit-at h)) a) (decf (hit-count h) 256)"
        " (+ (int (float3-y (hit-at h))) (hit-count h)))": 262,
        "(hit-count (make-hit :count 4 :at (float3 a)))": 4,
        "(int (odd a))": 1,
        "(with-local-memory ((m int 2 3)) (set (aref (aref m 1) 1) a)"
        " (+ (second-of (aref m 1)) (array-dimension m 1)))": 10,
        "(progn (store (pointer a)) a)": 3,
        "(progn (incf a) (+ a (abs a)))": 206,
        "(expt a (- a 8))": 0,
        "(let ((#:a 1) (a-b 2) (a_b 3) (int 4)) (+ a #:a a-b a_b (int int)))": 17,
    }
    _on_seven(batch, cases)
    batch.check()


def test_a_size_narrows_to_an_int_and_a_missing_return_is_caught():
    module = cu.module("""
      (defkernel scaled (void ((out (array int 1))))
        (dotimes (i (length out)) (set (aref out i) (* i 1000000000))))
      (defkernel positive (int ((n int))) (when (> n 0) (return n)))
      (defkernel use (void ((out int*) (n int))) (set (aref out 0) (positive n)))""")
    out = np.zeros(4, np.int32)
    module.scaled(out[:3], grid_dim=1, block_dim=1)
    assert out.tolist() == [0, 10**9, 2 * 10**9, 0]
    with pytest.raises(cu.KernelError, match="does not fit in an int"):
        module.scaled(out, grid_dim=1, block_dim=1)
    with pytest.raises(cu.KernelError, match="positive ended without returning"):
        module.use(out, 0, grid_dim=1, block_dim=1)
