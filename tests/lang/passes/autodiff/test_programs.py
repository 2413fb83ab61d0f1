"""Each kind of kernel, in both modes, against finite differences.

With CLCUDA_TEST_PROGRAMS set, every one runs on every device.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE
from tests.support.derivatives import check_derivatives, samples

pytestmark = pytest.mark.slow

THOROUGH = "CLCUDA_TEST_PROGRAMS" in os.environ
CASES = [
    "jumps",
    "in-place",
    "structs-and-locals",
    "swapped-pointers",
    "shared-product",
    "return-between-barriers",
    "atomics",
    "atomic-indices",
    "shuffles",
    "collectives",
    "grid-stride",
    "passive-helpers",
]


@cache
def programs():
    return cu.load(Path(__file__).with_name("programs.lisp"))


def check_case(name):
    kernel = programs()[name]
    x, y = samples(2, 128)
    check_derivatives(lambda x, y: kernel(x, y, 50, grid_dim=2, block_dim=40), x, y)


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name):
    check_case(name)


@pytest.mark.parametrize("name", CASES if THOROUGH else ["return-between-barriers"])
def test_on_cuda(cuda_device, name):
    check_case(name)


def test_every_built_in_with_partial_derivatives():
    calls = []
    for name, row in BUILTINS.items():
        if isinstance(row.derivative, tuple) and (DOUBLE,) * len(row.derivative) in row.signatures:
            operands = ["(+ a 1)" if name == "acosh" else "a", "b", "(* a b)"]
            calls.append(f"({name} {' '.join(operands[: len(row.derivative)])})")
    calls += ["(ldexp a 3)", "(/ a b)", "(abs (- a))", "(copysign a (- b))", "(mod b a)"]
    stores = "".join(f"(set (aref y {n}) {call})" for n, call in enumerate(calls))
    kernel = cu.module(
        "(defkernel all (void ((x double*) (y double*)))"
        f"  (let ((a (aref x 0)) (b (aref x 1))) {stores}))"
    ).all
    assert len(calls) > 35
    check_derivatives(kernel, np.array([0.3, 0.8]), np.zeros(len(calls)))


def test_an_untaken_branch_leaks_no_nan():
    kernel = cu.defkernel("""
      (defkernel guarded (void ((x double*) (y double*)))
        (let* ((v (aref x thread-idx-x)) (root (sqrt v)) (early (* v (log v))))
          (set (aref y thread-idx-x)
               (+ (if (> v 0) early 0) (if (> v 0) (/ 1 v) v)
                  (max root 1) (if (= v 0) 0 (sqrt (max v 0)))))))""")
    x, y = np.array([-1.0, 0.0, 4.0]), np.zeros(3)
    with cu.Tape() as tape:
        kernel(x, y, grid_dim=1, block_dim=3)
    expected = [1, 1, np.log(4) + 1 - 1 / 16 + 0.5]
    np.testing.assert_allclose(tape.vjp([y], [1], wrt=[x])[0], expected)
    np.testing.assert_allclose(tape.jvp([x], [1], of=[y])[0], expected)


@pytest.mark.parametrize(
    ("formula", "point", "gradient"),
    [
        ("(/ 1 (+ 1 (exp a)))", [800, 0], [0, 0]),
        ("(+ b (/ 1 (+ 1 (* b (exp a)))))", [800, 2], [0, 1]),
        ("(let ((c (cosh a))) (/ b (* c c)))", [800, 2], [0, 0]),
        ("(exp (- (/ (exp a) b)))", [800, 2], [0, 0]),
        ("(expt (sqrt (+ (* a a) (* b b))) 2)", [0, 0], [0, 0]),
        ("(let ((r (hypot a b))) (+ a (* r r)))", [0, 0], [1, 0]),
        ("(* b (* a a))", [0.25, 1.5e308], [0.75e308, 0.0625]),
    ],
)
def test_extreme_values_on_the_way_leave_a_finite_derivative(device, formula, point, gradient):
    kernel = cu.defkernel(
        "(defkernel f (double ((x double*)))"
        f"  (let ((a (aref x 0)) (b (aref x 1))) (return {formula})))"
    )
    x = np.array(point, np.float64)
    with cu.Tape() as tape:
        y = kernel(x)
    assert tape.vjp([y], [1], wrt=[x])[0].tolist() == gradient
    assert [tape.jvp([x], [unit], of=[y])[0] for unit in np.eye(2)] == gradient


def test_shared_memory_sized_at_launch_and_a_grid_of_three_axes():
    kernel = cu.defkernel("""
      (defkernel turn (void ((x double*) (y double*)))
        (with-shared-memory ((part double *))
          (let* ((own (+ thread-idx-x (* 3 thread-idx-y)))
                 (block (+ block-idx-x (* grid-dim-x (+ block-idx-y (* grid-dim-y block-idx-z)))))
                 (i (+ own (* 6 block))))
            (set (aref part own) (* (aref x i) (+ 1 block-idx-y)))
            (syncthreads)
            (set (aref y i) (* (aref part own) (aref part (mod (+ own 1) 6)))))))""")
    launch = {"grid_dim": (2, 3, 2), "block_dim": (3, 2), "shared_bytes": 48}
    # So small a limit has the grid differentiated in several parts.
    check_derivatives(lambda x, y: kernel(x, y, **launch), *samples(2, 72), limit=500)


def test_threads_that_store_one_value_share_its_adjoint():
    kernel = cu.defkernel("""
      (defkernel same (void ((x double*) (y double*) (width int)))
        (set (aref y (+ (* width thread-idx-y) thread-idx-x))
             (sin (aref x (+ (* width thread-idx-y) thread-idx-x)))))""")
    for width in (8, 5, 0):  # rows that are apart, that overlap, and that coincide
        check_derivatives(
            lambda x, y, width=width: kernel(x, y, width, grid_dim=1, block_dim=(8, 4)),
            *samples(2, 32),
        )


def test_a_slot_won_by_an_atomic_is_remembered(device):
    kernel = cu.defkernel("""
      (defkernel gather (void ((x double*) (y double*) (count int*)))
        (let ((v (aref x (+ (* 64 block-idx-x) thread-idx-x))))
          (when (> v 1) (set (aref y (atomic-add (pointer (aref count 0)) 1)) (* v v)))))""")
    x, y = samples(256), np.zeros(256)
    with cu.Tape() as tape:
        kernel(x, y, np.zeros(1, np.int32), grid_dim=4, block_dim=64)
    (dx,) = tape.vjp([y], [y.copy()], wrt=[x])
    np.testing.assert_allclose(dx, np.where(x > 1, 2 * x**3, 0))


def test_pfor_and_preduce():
    kernel = cu.defkernel("""
      (defkernel relax (void ((u (array double 2)) (v (array double 2))))
        (dotimes (pass 2)
          (let ((size (sqrt (preduce + ((i (length u)) (j (array-dimension u 1)))
                              (* (aref u i j) (aref u i j)))))
                (top (preduce max ((i (length v))) (aref v i 0))))
            (pfor ((i (length u)) (j (array-dimension u 1)))
              (set (aref u i j) (/ (* top (aref u i j) (aref v i j)) size))))))""")
    check_derivatives(lambda u, v: kernel(u, v.T), samples(70, 33), samples(33, 70, seed=2))


def test_a_declared_derivative_is_used_in_both_modes():
    module = cu.module("""
      (defkernel pass-through (double ((v double))) (return 1d0))
      (defkernel rounded (double ((v double)))
        (declare (derivative pass-through))
        (return (fround v)))
      (defkernel d-mix (double2 ((a double2) (k int) (b double) (da double2) (db double)))
        (return (double2 (* k (double2-y da)) (+ (* 10 (double2-x da)) (* b db)))))
      (defkernel mix (double2 ((a double2) (k int) (b double)))
        (declare (derivative d-mix))
        (return (* a (lgamma b))))
      (defkernel use (void ((x double*) (y double*)))
        (let ((m (mix (double2 (aref x 0) (aref x 1)) 7 (aref x 2))))
          (set (aref y 0) (double2-x m))
          (set (aref y 1) (double2-y m))
          (set (aref y 2) (* 3 (rounded (aref x 0))))))""")
    assert cu.value_and_grad(module.rounded)(1.2) == (1, 1)
    x, y = np.array([1.2, 2.0, 3.0]), np.zeros(3)
    with cu.Tape() as tape:
        module.use(x, y)
    np.testing.assert_allclose(y, [1.2 * np.log(2), 2 * np.log(2), 3])
    expected = np.array([[0, 7, 0], [10, 0, 3], [3, 0, 0]])
    np.testing.assert_array_equal([tape.vjp([y], [e], wrt=[x])[0] for e in np.eye(3)], expected)
    np.testing.assert_array_equal([tape.jvp([x], [e], of=[y])[0] for e in np.eye(3)], expected.T)


HELPERS = """\
(defkernel power (float ((v float) (k int))) (return (if (= k 0) 1.0 (* v (power v (- k 1))))))
(defkernel two (float ((a float) (b float))) (return a))
(defkernel misdeclared (float ((v float) (k int))) (declare (derivative two)) (return v))
(defkernel peek (float ((v float) (p float*))) (declare (derivative d-peek)) (return (aref p 0)))
(defkernel d-peek (float ((v float) (p float*))) (return 0.0))
(defkernel bad (void ((x float*) (y float*)))
"""


@pytest.mark.parametrize(
    ("statement", "message", "line"),
    [
        ("(atomic-exch (pointer (aref y 0)) (aref x 0))", "atomic-exch", 7),
        ("(atomic-store y (aref x 0))", "atomic-store has no derivative", 7),
        ("(set (aref y 0) (atomic-load x))", "atomic-load", 7),
        ("(set (aref y 1) (atomic-add (pointer (aref y 0)) (aref x 0)))", "order of threads", 7),
        ("(set (aref y 0) (lgamma (aref x 0)))", "lgamma has no derivative", 7),
        ("(set (aref y 0) (+ (aref x 0) (int-as-float (float-as-int (aref x 1)))))", "as-int", 7),
        ("(set (aref y 0) (power (aref x 0) 3))", "recursive function power", 7),
        ("(set (aref y 0) (peek (aref x 0) x))", "does not cover", 7),
        ("(set (aref y 0) (misdeclared (aref x 0) 1))", "cannot be the derivative", 2),
        ("(set (aref y 0) (aref x 0)) (threadfence) (set (aref y 1) (aref y 0))", "fences", 7),
    ],
)
def test_what_has_no_rule_is_refused_at_its_line(tmp_path, statement, message, line):
    (path := tmp_path / "bad.lisp").write_text(f"{HELPERS}{statement})")
    x, y = np.array([2, 3], np.float32), np.zeros(2, np.float32)
    with cu.Tape() as tape:
        cu.load(path).bad(x, y, grid_dim=1, block_dim=2)
    for differentiate in (lambda: tape.vjp([y], [1], wrt=[x]), lambda: tape.jvp([x], [1], of=[y])):
        with pytest.raises(cu.CompileError, match=message) as caught:
            differentiate()
        assert (caught.value.filename, caught.value.line) == (str(path), line)


@pytest.mark.parametrize("name", CASES if THOROUGH else ["return-between-barriers", "atomics"])
def test_derived_kernels_run_clean_on_the_check_device(name):
    with cu.device("check"):
        check_case(name)


def test_the_python_spelling():
    @cu.defkernel
    def cube_slope(v: cu.real) -> cu.real:
        return 3 * v * v

    @cu.defkernel(derivative=cube_slope)
    def cube(v: cu.real) -> cu.real:
        return v * v * v

    @cu.defkernel
    def settle(x: cu.Array[cu.real, 1], y: cu.Array[cu.real, 1]):
        for i in cu.prange(len(x)):
            v = x[i]
            while v < 3:
                v = v * max(x[i - 1], 1.1) + abs(y[i])
                if v > 2.5:
                    break
            y[i] += cube(v)

    check_derivatives(settle, *samples(2, 20))
