"""grad, gradcheck and sparse Jacobians."""

import re
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, sparse

import clcuda.api as cu
from clcuda.api.autodiff.evaluation.evaluator import Evaluator
from tests.support.derivatives import samples

SOURCE = """
(defkernel rosenbrock (real ((x (array real 1)) (a real)))
  (return (preduce + ((i (- (length x) 1)))
            (let ((bend (- (aref x (+ i 1)) (* (aref x i) (aref x i)))) (off (- 1 (aref x i))))
              (+ (* a bend bend) (* off off))))))
(defkernel wrong-slope (double ((v double))) (return v))
(defkernel squared (double ((v double))) (declare (derivative wrong-slope)) (return (* v v)))
(defkernel misled (double ((x double*))) (return (squared (aref x 1))))
(defkernel stencil (void ((u (array real 2)) (r (array real 2))))
  (let ((n (length u)))
    (pfor ((i n) (j n))
      (set (aref r i j) (+ (* (aref u i j) (aref u i j))
                           (if (> i 0) (aref u (- i 1) j) 0)
                           (if (< i (- n 1)) (* 2 (aref u (+ i 1) j)) 0)
                           (if (> j 0) (* 3 (aref u i (- j 1))) 0)
                           (if (< j (- n 1)) (* 4 (aref u i (+ j 1))) 0))))))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def rosenbrock(x, a=100.0):
    return kernels().rosenbrock(x, a)


def test_scipy_minimises_with_the_gradient():
    start = samples(6)
    np.testing.assert_allclose(cu.grad(rosenbrock)(start), optimize.rosen_der(start))
    found = optimize.minimize(cu.value_and_grad(rosenbrock), start, jac=True, method="L-BFGS-B")
    np.testing.assert_allclose(found.x, 1, atol=1e-3)


def test_elements_copies_and_numbers_are_followed():
    def loss(x, weight):
        first, second = x[:2]
        return weight * rosenbrock(x[2:].copy(), first * second) + x[-1] ** 2

    assert cu.gradcheck(loss, samples(6), 0.5, argnums=(0, 1))
    x = samples(6)
    narrow = cu.grad(lambda x: rosenbrock(x.astype(np.float32)))(x)
    np.testing.assert_allclose(narrow, optimize.rosen_der(x), rtol=1e-4)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: rosenbrock(x * 2),
        lambda x: rosenbrock(x) + x.sum(),
        lambda x: rosenbrock(x) + x.dot(x),
        lambda x: rosenbrock(x) + np.linalg.norm(x),
        lambda x: rosenbrock(x[[2, 1, 0]]),
        lambda x: rosenbrock(np.concatenate([x, x])),
        lambda x: rosenbrock(x) + float(x[0]),
        lambda x: rosenbrock(x).value,
    ],
)
def test_host_arithmetic_that_would_lose_the_gradient_is_refused(use):
    with pytest.raises(TypeError, match=r"lost|lose|did not follow"):
        cu.grad(use)(samples(3))


def test_gradcheck_finds_a_wrong_derivative():
    assert cu.gradcheck(rosenbrock, samples(100))
    with pytest.raises(AssertionError, match=r"along element \[1\] of argument 0"):
        cu.gradcheck(kernels().misled, samples(2))


def residual(u):
    result = np.zeros_like(u)
    kernels().stencil(u, result)
    return result


def true_jacobian(u):
    n, diagonals, product = len(u), sparse.diags_array, sparse.kron
    down, across = (
        diagonals(pair, offsets=[-1, 1], shape=(n, n)) for pair in ([1.0, 2.0], [3.0, 4.0])
    )
    whole = product(down, sparse.eye_array(n)) + product(sparse.eye_array(n), across)
    (whole := sparse.csr_array(whole + diagonals(2 * u.ravel()))).eliminate_zeros()
    return whole


def test_a_five_point_stencil_takes_at_most_eight_passes(monkeypatch):
    u, passes, run = samples(512, 512), [], Evaluator.run
    monkeypatch.setattr(Evaluator, "run", lambda *args: passes.append(1) or run(*args))
    expected = true_jacobian(u)
    found = cu.jacobian(residual, u, expected != 0)
    assert abs(found - expected).max() < 1e-14
    assert len(passes) <= 8


def test_a_pattern_that_lacks_entries_is_refused():
    with pytest.raises(ValueError, match="lacks entries"):
        cu.jacobian(residual, samples(5, 5), np.eye(25))
    with pytest.raises(ValueError, match=r"shape \(5, 5\), and the Jacobian \(25, 25\)"):
        cu.jacobian(residual, samples(5, 5), np.eye(5))


def test_transfers_do_not_grow_with_the_matrix(standin):
    counts = []
    for n in (3, 3, 24):
        expected = true_jacobian(u := samples(n, n))
        standin.reset_counts()
        assert abs(cu.jacobian(residual, u, expected) - expected).max() < 1e-14
        counts.append(standin.copies.total())
    assert 0 < counts[2] <= counts[1]


def test_the_example_sharpens_its_picture(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    picture = tmp_path / "recovered.png"
    options = ["--size=32", "--steps=4", "--iterations=30", f"--picture={picture}"]
    monkeypatch.setattr("sys.argv", ["example", *options])
    runpy.run_path(Path(__file__).parents[3] / "examples/inverse_diffusion.py")["main"]()
    before, after = re.search(r"(\S+) observed, (\S+) recovered", capsys.readouterr().out).groups()
    assert float(after) < float(before) / 2
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_lifted_kernel_follows_numbers_in_and_out():
    times = cu.elementwise(
        cu.defkernel("(defkernel times (double ((a double) (b double))) (return (* a b)))")
    )
    assert cu.value_and_grad(lambda a: a + times(a, a))(3.0) == (12, 7)


@pytest.mark.parametrize(
    ("part", "weights"),
    [
        (lambda x: x, np.ones((2, 3))),
        (lambda x: x.T, np.ones((2, 3))),
        (lambda x: x[::-1, ::2], np.array([[1, 0, 1]] * 2)),
        (lambda x: x[1, 2, ...], np.array([[0, 0, 0], [0, 0, 1]])),
        (lambda x: np.broadcast_to(x[0], (4, 3)), np.array([[4] * 3, [0] * 3])),
    ],
)
def test_astype_follows_views_of_any_layout(device, part, weights):
    gradient = cu.grad(lambda x: cu.sum(part(x).astype(np.float32).reshape(-1)))(samples(2, 3))
    np.testing.assert_array_equal(gradient, weights)
