"""Second derivatives of each kind of kernel, and where a careless one would be zero."""

import os
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE
from tests.lang.passes.autodiff.test_programs import CASES
from tests.support.derivatives import check_second_derivatives, samples

pytestmark = pytest.mark.slow

THOROUGH = "CLCUDA_TEST_PROGRAMS" in os.environ
ALL = [name for name in CASES if name != "atomic-indices"]  # which is refused
SOME = ["jumps", "in-place", "structs-and-locals", "shared-product", "atomics", "shuffles"]


@pytest.mark.parametrize("name", ALL if THOROUGH else SOME)
def test_programs(name):
    kernel = cu.load(Path(__file__).with_name("programs.lisp"))[name]
    run = kernel[2, 40]
    check_second_derivatives(lambda x, y: run(x, y, 50), *samples(2, 128))


def test_shared_memory_that_is_sized_at_launch(device):
    kernel = cu.defkernel("""
      (defkernel neighbours (void ((x double*)))
        (with-shared-memory ((part double *))
          (set (aref part thread-idx-x) (sin (aref x thread-idx-x)))
          (syncthreads)
          (set (aref x thread-idx-x)
               (* (aref part thread-idx-x) (aref part (- 3 thread-idx-x))))))""")
    check_second_derivatives(kernel[1, 4, None, 32], samples(4))


def storing(calls, definitions=""):
    stores = "".join(f"(set (aref y {n}) {call})" for n, call in enumerate(calls))
    return cu.module(f"""{definitions}
      (defkernel all (void ((x double*) (y double*) (table double*)))
        (let ((a (aref x 0)) (b (aref x 1))) {stores}))""").all


def curvatures(calls, x, definitions="", table_varies=False):
    """For each call, its second derivatives by `a` and `a`, and by `a` and `b`."""
    x, y, table = np.array(x, float), np.zeros(len(calls)), np.array([2.0])
    with cu.Tape(order=2) as tape:
        storing(calls, definitions)(x, y, table)
    wrt, tangents = [x, table][: 1 + table_varies], [[1, 0], [0]][: 1 + table_varies]
    return [tape.hvp([y], [row], tangents, wrt=wrt)[0].tolist() for row in np.eye(len(calls))]


def test_every_built_in():
    calls = ["(ldexp (* a a) 3)", "(/ a b)", "(* a (mod b a))"]
    for name, row in BUILTINS.items():
        if isinstance(row.derivative, tuple) and (DOUBLE,) * len(row.derivative) in row.signatures:
            operands = ["(+ a 1)" if name == "acosh" else "a", "b", "(* a b)"]
            calls.append(f"({name} {' '.join(operands[: len(row.derivative)])})")
    arrays = np.array([0.3, 0.8]), np.zeros(len(calls)), np.zeros(1)
    check_second_derivatives(storing(calls), *arrays)


def test_at_zeros_and_where_functions_saturate():
    expected = {
        "(sin (* a a))": [2, 0],
        "(* a b)": [0, 1],
        "(expt a 2)": [2, 0],
        "(expt (+ a 2) b)": [0, 0.5],
        "(exp (* a (exp b)))": [1, 1],
        "(/ 1 (+ 1 (exp (+ a 800))))": [0, 0],
        "(tanh (+ a 800))": [0, 0],
        "(let ((r (sqrt a))) (if (> a 1) r (* a a)))": [2, 0],
        "(max (sqrt (* a a)) (+ 1 (* a b)))": [0, 1],
    }
    found = curvatures(list(expected), [0, 0])
    assert dict(zip(expected, found, strict=True)) == expected


def test_the_square_of_a_length_is_not_flat_at_the_origin():
    ((found, _),) = curvatures(["(expt (sqrt (+ (* a a) (* b b))) 2)"], [0, 0])
    assert np.isnan(found) or found == 2


def test_tiles_where_a_tangent_is_zero():
    @cu.defkernel
    def waves(x, y):
        for i in cu.ptiles(len(x)):
            y[i] = np.sin(x[i] * x[i]) + np.where(x[i] > 0, np.sqrt(x[i]), 0.0)

    def total(x):
        waves(x, y := np.zeros(2))
        return cu.sum(y)

    expected = np.diag([2, 2 * np.cos(1) - 4 * np.sin(1) - 0.25])
    np.testing.assert_allclose(cu.hessian(total)(np.array([0.0, 1.0])), expected)


DECLARED = """
(defkernel d-stepped (double ((x double))) (return (stepped x)))
(defkernel stepped (double ((x double)))
  (declare (derivative d-stepped))
  (return (/ (fround (* 1d6 (exp x))) 1d6)))
(defkernel d-scaled (double ((table double*) (x double) (dx double)))
  (return (* (aref table 0) 2 x dx)))
(defkernel scaled (double ((table double*) (x double)))
  (declare (derivative d-scaled))
  (return (* (aref table 0) (fround (* x x)))))
"""


def test_declared_derivatives_hold_at_every_order():
    calls = ["(stepped a)", "(* b (stepped a) (stepped a))", "(* a (scaled table a))"]
    assert curvatures(calls, [0, 3], DECLARED)[:2] == [[1, 0], [12, 2]]
    assert curvatures(calls, [1, 3], DECLARED)[2] == [12, 0]
    with pytest.raises(cu.CompileError, match="reads memory that is being differentiated"):
        curvatures(calls, [1, 3], DECLARED, table_varies=True)


def test_a_rule_without_a_derivative_is_an_error():
    definitions = """
      (defkernel slope (double ((x double))) (return (tgamma x)))
      (defkernel f (double ((x double))) (declare (derivative slope)) (return x))"""
    with pytest.raises(cu.CompileError, match="tgamma has no derivative"):
        curvatures(["(f a)"], [1, 1], definitions)


def test_complex_functions():
    @cu.defkernel
    def mix(x: cu.Array[float, 1]):
        z = complex(x[0], x[1])
        w = np.exp(z) * np.sqrt(z) + np.log(z) / np.tanh(z)
        x[0], x[1] = w.real, abs(w)

    check_second_derivatives(mix, samples(2))


Mats = cu.Array[cu.Matrix[cu.float64, 2, 2], 1]
WEIGHTS = np.array([[1.0, 2.0], [-3.0, 0.5]])


@cu.defkernel
def without_vectors(a: Mats):
    m = a[0]
    rotation, _ = cu.polar(m)
    values = np.linalg.svd(m, compute_uv=False)
    a[0] = rotation * (values**3).sum() + np.exp(np.linalg.eigvalsh(m @ m.T)).sum()


@cu.defkernel
def with_vectors(a: Mats):
    u, s, vt = np.linalg.svd(a[0])
    w, v = np.linalg.eigh(a[0] + a[0].T)
    q, r = np.linalg.qr(a[0])
    a[0] = u @ np.diag(np.log(s)) @ vt + v @ np.diag(w**3) @ v.T + r @ q @ np.linalg.inv(a[0])


@pytest.mark.parametrize("kernel", [without_vectors, with_vectors])
def test_decompositions(kernel):
    check_second_derivatives(kernel, WEIGHTS[None].copy())


def test_values_that_repeat():
    """Finite differences of the plain kernel, since gradients are rough there too."""

    def energy(a, kernel=without_vectors):
        kernel(a := a.copy())
        return a[0, 0, 1]

    at, steps = np.eye(2)[None], 1e-4 * np.eye(4).reshape(4, 1, 2, 2)
    expected = [
        [
            energy(at + p + q) + energy(at - p - q) - energy(at + p - q) - energy(at - p + q)
            for p in steps
        ]
        for q in steps
    ]
    found = cu.hessian(energy)(at).reshape(4, 4)
    np.testing.assert_allclose(found, np.array(expected) / 4e-8, atol=1e-4)
    with pytest.raises(cu.KernelError, match="no derivative where their values repeat"):
        cu.hessian(energy)(at, with_vectors)


def test_a_determinant_where_the_matrix_is_singular():
    @cu.defkernel
    def determinant(a: cu.Array[cu.Matrix[cu.float64, 4, 4], 1]) -> float:
        return np.linalg.det(a[0])

    at, v = np.diag([1.0, 1, 2, 0])[None], samples(1, 4, 4)
    gradient = cu.grad(determinant)
    expected = (gradient(at + 1e-5 * v) - gradient(at - 1e-5 * v)) / 2e-5
    np.testing.assert_allclose(cu.hvp(determinant)(at, v), expected, atol=1e-5)
