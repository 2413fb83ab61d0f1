"""The forms of the language, with the values that Common Lisp or NumPy gives them."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.batch import Batch

OPERANDS = [("int", [7]), ("int", [3]), ("float", [7.5])]  # a, b and c


def check(table, definitions=""):
    batch = Batch(definitions)
    for expression, kind, expected in table:
        batch.add(expression, kind, [expected], OPERANDS)
    batch.check()


def test_where_cl_cuda_is_wrong(device):
    definitions = """
        (defkernel never (bool ((x int))) (when (> x 0) (return nil)) (return t))
        (defkernel store (void ((p int*) (x int))) (set (aref p 0) x))
        (defkernelmacro plus-one-hundred (x)
          (let ((tmp '#:tmp)) `(let ((,tmp 100)) (+ ,tmp ,x))))"""
    table = [
        ("(let ((a b) (b a)) (+ (* 10 a) b))", "int", 37),
        ("(let ((a (+ a 1))) a)", "int", 8),
        ("(do ((x 0 y) (y 1 (+ x y)) (i 0 (+ i 1))) ((= i a) x))", "int", 13),
        ("(do ((sum a) (i 0 (+ i 1))) ((= i b) sum) (incf sum))", "int", 10),
        ("(mod (- a) b)", "int", 2),
        ("(rem (- a) b)", "int", -1),
        ("(/ (- a) b)", "int", -2),
        ("(mod -7 3)", "int", 2),
        ("(/ (floor c) 2)", "int", 3),
        ("(with-local-memory ((v int 8)) (set (aref v 7) b) (aref v (floor c)))", "int", 3),
        ("(let ((a-b 1) (a_b 20) (*x* 300) (default a)) (+ a-b a_b *x* default))", "int", 328),
        ("(let ((tmp a)) (plus-one-hundred tmp))", "int", 107),
        ("(never a)", "bool", False),
        ("(let ((x 0)) (store (pointer x) a) x)", "int", 7),
        ("(+ a 3000000000)", "long", 3000000007),
    ]
    check(table, definitions)


@pytest.mark.parametrize(
    "body",
    ["(return 1.5)", "(return (aref p 1.0))", "(do () (1)) (return 0)"],
    ids=["return type", "index type", "loop test"],
)
def test_what_cl_cuda_leaves_unchecked(body):
    with pytest.raises(cu.CompileError):
        cu.module(
            f"(defkernel f (int ((p int*))) {body}) (defkernel k (void ((p int*))) (f p))"
        ).k.ptx("sm_90")


def test_arithmetic(device):
    nine = "(- (+ a 2))"
    table = [
        ("(- 10 3 2)", "int", 5),
        ("(/ 24 4 2)", "int", 3),
        ("(- a b 2)", "int", 2),
        ("(- a (- b 2))", "int", 6),
        ("(- (- a))", "int", 7),
        ("(- a -1)", "int", 8),
        ("(* a (/ a b))", "int", 14),
        ("(shl (+ a 1) (logand b 2))", "int", 32),
        ("(logand (logior a 8) (xor b 9))", "int", 10),
        ("(= (< a b) (< c 0.0))", "bool", True),
        *((f"({name} {nine} 4)", "int", value) for name, value in
          [("floor", -3), ("mod", 3), ("truncate", -2), ("rem", -1), ("ceiling", -2)]),
        ("(/ (+ c 0.5))", "float", 0.125),
        ("(+ a c)", "float", 14.5),
        ("(* c 0.1d0)", "double", 7.5 * 0.1),
        ("(+ 1e8 (+ -1e8 c))", "float", 8.0),
        ("(1+ (1- (1- a)))", "int", 6),
        ("(expt a b)", "int", 343),
        ("(double-to-int-rn (double c))", "int", 8),
        ("(- (uint b) (uint a))", "uint", 2**32 - 4),
        ("(< (- thread-idx-x 64) 0)", "bool", True),
        ("(/ (- block-idx-x block-dim-x) 2)", "int", -32),
        ("(long (- grid-dim-x block-dim-x))", "long", -63),
        ("(< (- a) (uint b))", "bool", True),
        ("(not (< c (- (/ c 0.0) (/ c 0.0))))", "bool", True),
    ]  # fmt: skip
    check(table)


def test_literals(device):
    table = [
        ("-2147483648", "int", -(2**31)),
        ("(/ -2147483648 a)", "int", -306783378),
        ("-9223372036854775808", "long", -(2**63)),
        ("18446744073709551615", "ulong", 2**64 - 1),
        ("(uint #xFFFFFFFF)", "uint", 2**32 - 1),
        ("(int8 -128)", "int8", -128),
        ("(half 0.1)", "half", 0.1),
        ("3.4028235e38", "float", np.finfo(np.float32).max),
        ("1e-45", "float", 1e-45),
        ("16777216.0", "float", 2**24),
        ("-0.0", "float", -0.0),
        ("4.9d-324", "double", 5e-324),
        ("(/ 1.0 0.0)", "float", np.inf),
        ("(/ -1d0 0d0)", "double", -np.inf),
        ("(- infinity)", "float", -np.inf),
        ("(double infinity)", "double", np.inf),
        ("(half (- infinity))", "half", -np.inf),
        ("nan", "float", np.nan),
        ("(double nan)", "double", np.nan),
        ("(aref (%table double nan 0 infinity (- infinity)) b)", "double", -np.inf),
        ("(/ 0.0 0.0)", "float", np.nan),
        ("(aref (%table float 1.0 2.5 -3.0 1e-3) b)", "float", 1e-3),
    ]
    check(table)


def test_control(device):
    definitions = """
        (defkernel root (int ((n int)))
          (dotimes (i 100) (dotimes (j 100) (when (= (* i j) n) (return (+ (* 100 i) j)))))
          (return -1))
        (defkernel bump (int ((p int*))) (incf (aref p 0)) (return (aref p 0)))
        (defkernel-symbol-macro twice-a (* 2 a))"""
    table = [
        ("(if (> a b) 1 2)", "int", 1),
        ("(if (if (> a b) (< c 0.0) t) 1 2)", "int", 2),
        ("(+ 1 (if (> a b) (if (> b a) 10 20) 30))", "int", 21),
        ("(cond ((< a 0) 1) ((< a 5) 2) ((< a 9) 3) (t 4))", "int", 3),
        ("(case a ((1 2) 10) ((6 7) 20) (otherwise 30))", "int", 20),
        ("(and (or (< a b) (> c 1.0)) (not (and (< a 9) (> b 5))))", "bool", True),
        ("(< 1 b a 9)", "bool", True),
        ("(/= a b 7)", "bool", False),
        ("(progn (when (> a b) (incf a 5)) (unless (> a b) (decf a)) a)", "int", 12),
        ("(let* ((x a) (y (* x 2))) (setf x 1 y (+ x y)) y)", "int", 15),
        ("(let ((n 0)) (while (< (* n n) a) (incf n)) n)", "int", 3),
        ("(let ((n 0)) (dotimes (i a) (decf a) (incf n)) n)", "int", 7),
        ("(do ((x 0 y) (y 1 (+ x y)) (n 0)) ((> x 20) n) (when (oddp x) (continue)) "
         "(let ((z x)) (incf n z)))", "int", 10),
        ("(root (* a b))", "int", 121),
        ("(+ a (progn (set a 100) a) a)", "int", 207),
        ("(- (bump (pointer a)) (* 10 (bump (pointer a))))", "int", -82),
        ("(progn (and (< a b) (> (bump (pointer a)) 0)) a)", "int", 7),
        ("(macrolet ((square (x) `(* ,x ,x))) (symbol-macrolet ((s (square b))) (+ s twice-a)))",
         "int", 23),
        ("(let ((half 1) (int 2) (time 3) (t0 4) (min b)) (+ half int time t0 (min min a)))",
         "int", 13),
    ]  # fmt: skip
    check(table, definitions)


def test_a_users_definitions_may_take_built_in_names(device):
    definitions = """
        (defkernel pow (int ((x int) (y int))) (return (- x y)))
        (defkernel exp (float ((x float))) (return (+ x 1.0)))
        (defkernel dot (int ((x int))) (return (* x x)))
        (defkernelmacro and (x y) `(+ ,x ,y))"""
    table = [("(pow a b)", "int", 4), ("(exp c)", "float", 8.5), ("(and (dot a) b)", "int", 52)]
    check(table, definitions)


def test_a_float_literal_does_not_widen(device):
    scale = cu.module("""
        (defkernel scale (void ((x float*) (signs int*)))
          (let* ((i thread-idx-x) (u (float (+ i 1))))
            (set (aref x i) (* (aref x i) 0.1))
            (set (aref signs i) (int (/ (abs u) u)))))""").scale
    x = np.random.default_rng(0).random(100, np.float32)
    expected, signs = x * np.float32(0.1), np.zeros(100, np.int32)
    scale(x, signs, grid_dim=1, block_dim=100)
    assert x.tobytes() == expected.tobytes()
    assert signs.tolist() == [1] * 100
    if device != "cpu":
        assert "f64" not in scale.ptx("sm_90")


def test_each_thread_leaves_loops_in_its_own_time(device):
    module = cu.module("""
        (defkernel steps (int ((n int)))
          (let ((count 0))
            (while t
              (when (= n 1) (return count))
              (incf count)
              (when (evenp n) (set n (/ n 2)) (continue))
              (when (> n 500) (break))
              (set n (+ (* 3 n) 1)))
            (return (- count))))
        (defkernel run (void ((out int*)))
          (let ((i (+ (* block-idx-x block-dim-x) thread-idx-x)))
            (dotimes (j 5)
              (when (= (mod i 7) j) (return))
              (incf (aref out i) (steps (+ i j 1))))))""")

    def steps(n, count=0):
        if n == 1 or (n % 2 and n > 500):
            return count if n == 1 else -count - 1
        return steps(3 * n + 1 if n % 2 else n // 2, count + 1)

    out = np.zeros(150, np.int32)
    module.run(out, grid_dim=3, block_dim=50)
    assert out.tolist() == [sum(steps(i + j + 1) for j in range(min(i % 7, 5))) for i in range(150)]


def test_recursion(device, recursion):
    definitions = """
        (defkernel fib (int ((n int))) (return (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))))
        (defkernel even (bool ((n int))) (return (or (= n 0) (odd (- n 1)))))
        (defkernel odd (bool ((n int))) (return (and (> n 0) (even (- n 1)))))
        (defkernel count-down (void ((n int) (p int*)))
          (when (> n 0) (incf (aref p 0) n) (count-down (- n 1) p)))"""
    batch, operands = Batch(definitions), [("int", range(8))]
    batch.add("(fib a)", "int", [0, 1, 1, 2, 3, 5, 8, 13], operands)
    batch.add("(even a)", "bool", [True, False], operands)
    sums = np.cumsum(range(8))
    batch.add("(let ((sum 0)) (count-down a (pointer sum)) sum)", "int", sums, operands)
    batch.check()


def test_a_kernel_may_call_itself(device, recursion):
    module = cu.module("""
        (defkernel fill (void ((out int*) (n int)))
          (when (> n 0) (set (aref out (- n 1)) n) (fill out (- n 1))))""")
    out = np.zeros(5, np.int32)
    module.fill(out, 4, grid_dim=1, block_dim=1)
    assert out.tolist() == [1, 2, 3, 4, 0]


def test_real_follows_the_arguments(device):
    module = cu.module("(defkernel third (void ((x real*))) (set (aref x 0) (* (aref x 0) 0.1)))")
    for kind in (np.float32, np.float64):
        x = np.array([3], kind)
        module.third(x, grid_dim=1, block_dim=1)
        assert x[0] == kind(3) * kind(0.1)


def test_division_by_zero_spoils_only_its_own_value(device):
    module = cu.module("""
        (defkernel divide (void ((x int*) (out int*)))
          (let ((i thread-idx-x)) (set (aref out i) (+ (/ 12 (aref x i)) (mod 12 (aref x i))))))""")
    out = np.zeros(3, np.int32)
    module.divide(np.array([5, 0, -5], np.int32), out, grid_dim=1, block_dim=3)
    assert out[::2].tolist() == [4, -5]
