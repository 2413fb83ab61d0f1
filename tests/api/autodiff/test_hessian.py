"""Second derivatives on the tape."""

import math
from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize, rosen_hess

import clcuda.api as cu
from clcuda.api.autodiff.sequences import derivatives
from clcuda.api.devices.host import array_of
from tests.support.derivatives import check_second_derivatives, samples

SOURCE = """
(defkernel rosenbrock (real ((x (array real 1))))
  (return (preduce + ((i (- (length x) 1)))
            (let ((gap (- (aref x (+ i 1)) (* (aref x i) (aref x i)))) (off (- 1 (aref x i))))
              (+ (* 100 gap gap) (* off off))))))
(defkernel step (void ((a real) (x (array real 1)) (y (array real 1))))
  (pfor ((i (length x))) (set (aref y i) (* (aref y i) (sin (* a (aref x i)))))))
(defkernel claim (void ((x real*) (y real*) (next int*)))
  (set (aref y (atomic-add next 1)) (* (aref x 0) (aref x 0))))
(defkernel enlist (void ((order (array int 1)) (next int*)))
  (pfor ((i (length order))) (set (aref order (atomic-add next 1)) i)))
(defkernel cubes (void ((x (array real 1)) (order (array int 1)) (y (array real 1))))
  (pfor ((i (length x))) (set (aref y i) (expt (aref x (aref order i)) 3))))
(defkernel first (void ((y (array real 1)) (out (array real 1)))) (set (aref out 0) (aref y 0)))
(defkernel fill (void ((a real) (y (array real 1)))) (pfor ((i (length y))) (set (aref y i) a)))
(defkernel misfit (real ((y (array real 1)) (target real)))
  (let ((gap (- (preduce + ((i (length y))) (aref y i)) target))) (return (* gap gap))))
(defkernel total (real ((y (array real 1)))) (return (preduce + ((i (length y))) (aref y i))))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def test_rosenbrock(device):
    x, v = samples(2, 5)
    np.testing.assert_allclose(cu.hessian(kernels().rosenbrock)(x), rosen_hess(x), rtol=1e-12)
    found = cu.hvp(kernels().rosenbrock)(cu.asblock(x, copy=True), cu.asblock(v, copy=True))
    np.testing.assert_allclose(found.numpy(), rosen_hess(x) @ v, rtol=1e-12)


def test_scipy_takes_the_products():
    f = kernels().rosenbrock
    best = minimize(
        cu.value_and_grad(f), np.zeros(3), jac=True, hessp=cu.hvp(f), method="trust-ncg"
    )
    np.testing.assert_allclose(best.x, 1, rtol=1e-4)


@pytest.mark.slow
def test_views_of_one_array_that_are_overwritten_in_turn():
    def run(u):
        for row in 0, 1, 2, 0:
            kernels().step(1.5, u[row, ::-1], u[(row + 1) % 3])
        kernels().step(0.5, u[:, 0], u[:, 1])

    check_second_derivatives(run, samples(3, 4))


@pytest.mark.slow
def test_the_hosts_arithmetic():
    def loss(p):
        u = p[2:].copy()
        kernels().step(np.exp(p[0]) / p[1], p[:2], u)
        return np.hypot(kernels().rosenbrock(u), p[0]) ** 0.5 - abs(-p[1]) * np.square(p[0])

    x, gradient = samples(4), cu.grad(loss)
    expected = [(gradient(x + step) - gradient(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(cu.hessian(loss)(x), expected, rtol=1e-6, atol=1e-7)
    assert cu.hessian(lambda a, b: a * a * b)(2.0, 3.0) == 6


def recorded(run, **options):
    x, y = samples(2, 3)
    with cu.Tape(**options) as tape:
        run(x, y)
    return lambda: tape.hvp([y], [1], [1], wrt=[x])


def test_an_order_that_atomics_chose_is_refused_unless_it_is_summed_away():
    (x, y), order = samples(2, 5), np.zeros(5, np.int32)
    with cu.Tape(order=2) as tape:
        kernels().enlist(order, np.zeros(1, np.int32))
        kernels().cubes(x, order, y)
        loss = kernels().total(y)
    for part in y, y[:1]:
        with pytest.raises(cu.CompileError, match="enlist acts on the results of atomics"):
            tape.hvp([part], [1], [1], wrt=[x])
    np.testing.assert_allclose(tape.hvp([loss], [1], [1], wrt=[x])[0], 6 * x)


def start_and_reorder(step, session, views, scalars, start=derivatives._start):
    start(step, session, views, scalars)
    if step.launcher.name == "enlist":  # as if its threads had run the other way round
        order = array_of(max(views.values(), key=lambda x: x.shape), np.dtype(np.int32))
        order[:] = order[::-1].copy()


@pytest.mark.parametrize("form", ["result", "array", "arithmetic", "argument"])
def test_a_number_that_depends_on_that_order_is_refused(monkeypatch, form):
    x, order, y = samples(1, 5)[0], np.zeros(5, np.int32), np.zeros(5)
    with cu.device("cpu"):
        with cu.Tape(order=2) as tape:
            kernels().enlist(order, np.zeros(1, np.int32))
            kernels().cubes(x, order, y)
            whole, part = kernels().total(y), kernels().total(y[:2])
            if form == "array":
                kernels().first(y, part := np.zeros(1))
            elif form == "arithmetic":
                whole, part = whole + 1, 2 * part
            elif form == "argument":
                kernels().fill(whole, whole := np.zeros(2))
                kernels().fill(part, part := np.zeros(2))
        tape.hvp([part], [1], [1], wrt=[x])
        monkeypatch.setattr(derivatives, "_start", start_and_reorder)
        np.testing.assert_allclose(tape.hvp([whole], [1 / np.size(whole)], [1], wrt=[x])[0], 6 * x)
        with pytest.raises(RuntimeError, match="depends on the order of the atomics in enlist"):
            tape.hvp([part], [1], [1], wrt=[x])


@pytest.mark.parametrize("dtype", [pytest.param(np.float32, marks=pytest.mark.slow), np.float64])
def test_a_sum_in_that_order_may_cancel(monkeypatch, dtype):
    monkeypatch.setattr(derivatives, "_start", start_and_reorder)
    x = np.random.default_rng(0).normal(size=1001)
    x[-1] = -np.cbrt((x[:-1] ** 3).sum())
    x, v = x.astype(dtype), np.eye(1, len(x), 1000, dtype)[0]

    def summed(x, *target):
        order, y = np.zeros(len(x), np.int32), np.zeros(len(x), dtype)
        kernels().enlist(order, np.zeros(1, np.int32))
        kernels().cubes(x, order, y)
        return kernels().misfit(y, *target) if target else kernels().total(y)

    with cu.device("cpu"):
        np.testing.assert_allclose(cu.hvp(summed)(x, v), 6 * x * v, 1e-6)
        for target in summed(x), summed(x[::-1].copy()):  # one run or the other is at the minimum
            for loss in summed, lambda x, target: (summed(x) - target) ** 2:
                found = cu.hvp(loss)(x, v, target)
                np.testing.assert_allclose(found, 18 * x**2 * x[-1] ** 2, 1e-4)


@cu.defkernel
def of_lengths(x: cu.Array[cu.float64, 1]) -> float:
    r, z = math.hypot(x[1], 2 * x[2]), complex(x[3], x[4])
    return abs(x[0]) ** 2 + 3 * r * r + math.cos(abs(z)) + math.hypot(x[5], 0.0) ** 2 + r**3


def test_a_smooth_function_of_a_length_is_curved_at_zero(device):
    x, curvatures = np.zeros(6), np.array([2, 6, 24, -1, -1, 2])
    np.testing.assert_allclose(cu.hessian(of_lengths)(x), np.diag(curvatures), atol=1e-14)
    v = samples(1, 6)[0]
    np.testing.assert_allclose(cu.hvp(of_lengths)(x, v), curvatures * v)


@pytest.mark.slow
def test_lengths_on_the_host_and_in_tiles():
    @cu.defkernel
    def magnitudes(x: cu.Array[cu.float64, 1], y: cu.Array[cu.float64, 1]):
        for part in cu.ptiles(len(x)):
            y[part] = np.abs(x[part]) ** 2 + np.hypot(x[part], 0.5) ** 2

    def loss(x):
        magnitudes(x, y := np.zeros(2))
        return kernels().total(y) + abs(x[0]) ** 2 + np.hypot(x[0], x[1]) ** 2

    assert cu.hessian(loss)(np.zeros(2)).tolist() == [[8, 0], [0, 6]]
    assert cu.grad(lambda x: abs(x[0]))(np.zeros(1)) == 0


def test_refusals():
    def once(x, y):
        kernels().step(1.0, x, y)

    def changed_between(x, y):
        kernels().step(1.0, other, spare)
        spare[:] = 0
        kernels().step(1.0, other, spare)
        once(x, y)

    other, spare, counter = np.ones(3), np.ones(3), np.zeros(1, np.int32)
    with pytest.raises(RuntimeError, match=r"Tape\(order=2\)"):
        recorded(once)()
    with pytest.raises(RuntimeError, match="cannot repeat the launches"):
        recorded(changed_between, order=2)()
    with pytest.raises(cu.CompileError, match="acts on the results of atomics"):
        recorded(lambda x, y: kernels().claim(x, y, counter), order=2)()
    with pytest.raises(RuntimeError, match=r"use cu\.hvp"):
        cu.grad(cu.grad(kernels().rosenbrock))(other)
    with pytest.raises(ValueError, match="order 1 or 2"):
        cu.Tape(order=3)
