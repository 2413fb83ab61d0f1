"""Linear algebra against NumPy's, on ordinary, singular, nearly equal and extreme matrices."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.python_source import defined

RANDOM = np.random.default_rng(11)


def kernel_of(folder, call, dtype, shape, results):
    """`call` on each of an array of matrices `a`, with an array for each of its results."""
    types = [
        f"cu.{('Vector', 'Matrix')[len(x) - 1]}[np.{dtype}, {str(list(x))[1:-1]}]"
        for x in (shape, *results)
    ]
    parameters = ", ".join(f"x{n}: cu.Array[{type_}, 1]" for n, type_ in enumerate(types))
    stores = ", ".join(f"x{n + 1}[i]" for n in range(len(results))) + f" = {call}"
    kernel = defined(
        folder,
        f"""
        @cu.defkernel
        def kernel({parameters}):
            for i in cu.prange(len(x0)):
                a = x0[i]
                {stores}""",
    )["kernel"]

    def run(matrices):
        outs = [np.zeros((len(matrices), *x), dtype) for x in results]
        kernel(matrices, *outs)
        return outs

    return run


def awkward(dtype, shape, symmetric=False):
    """Matrices with chosen singular values, in random and in plain orientations."""
    eps, size, count = np.finfo(dtype).eps, min(shape), 8
    spectra = [
        np.ones(size), np.zeros(size), np.arange(size), np.arange(size) == 0, np.arange(size) > 0,
        *(1 + gap * np.arange(size) for gap in (eps, 30 * eps, eps**0.5, 1e-2)),
        1e-3 ** np.arange(size), RANDOM.normal(size=size), (-1.0) ** np.arange(size),
    ]  # fmt: skip
    found = [
        np.ones(shape),
        *RANDOM.normal(size=(30, *shape)),
        *RANDOM.integers(-1, 2, (60, *shape)),
    ]
    for values in spectra:
        middle = np.eye(*shape) * np.resize(values, shape[1])
        left, right = (np.linalg.qr(RANDOM.normal(size=(count, n, n)))[0] for n in shape)
        found += [middle, *(left @ middle @ (left.mT if symmetric else right))]
    found = np.array(found)
    found = (found + found.mT) / 2 if symmetric else found
    huge = float(np.finfo(dtype).max) ** 0.9
    return np.concatenate([found, found[::7] * huge, found[::7] / huge]).astype(dtype)


def assert_near(found, wanted, matrices=None, roundings=24):
    """To a few roundings of the largest entry of each matrix."""
    eps = np.finfo(found.dtype).eps
    scale = 1.0 if matrices is None else np.abs(matrices).max((1, 2)).astype(float)
    errors = np.abs(found.astype(float) - wanted).reshape(len(found), -1).max(1)
    assert (errors <= roundings * eps * scale).all(), (
        errors / eps / np.maximum(scale, 1e-300)
    ).max()


def assert_orthogonal(q):
    assert_near(q.mT @ q, np.eye(q.shape[-1]))


SHAPES = [
    ("float32", (3, 3)),
    *(
        pytest.param("float64", shape, marks=pytest.mark.slow)
        for shape in [(1, 1), (2, 2), (3, 3), (4, 2), (2, 3), (5, 5)]
    ),
]


@pytest.mark.parametrize(("dtype", "shape"), SHAPES)
def test_svd_and_qr(dtype, shape, tmp_path):
    a, (m, n), k = awkward(dtype, shape), shape, min(shape)
    u, s, vt = kernel_of(tmp_path, "np.linalg.svd(a)", dtype, shape, [(m, m), (k,), (n, n)])(a)
    assert_near(s, np.linalg.svdvals(a.astype(float)), a, 200)  # NumPy's own error
    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    assert_orthogonal(u)
    assert_orthogonal(vt)
    assert_near(u[..., :k] * s[:, None] @ vt[:, :k], a, a)
    q, r = kernel_of(tmp_path, "np.linalg.qr(a)", dtype, shape, [(m, k), (k, n)])(a)
    assert_orthogonal(q)
    assert_near(q @ r, a, a)
    assert (np.triu(r) == r).all()
    np.testing.assert_allclose(r[1:31], np.linalg.qr(a[1:31])[1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "size"), [("float32", 3), ("float64", 4)])
def test_eigh_reads_the_lower_triangle(dtype, size, tmp_path):
    a = awkward(dtype, shape := (size, size), symmetric=True)
    w, v = kernel_of(tmp_path, "np.linalg.eigh(a)", dtype, shape, [(size,), shape])(np.tril(a))
    assert_near(w, np.linalg.eigvalsh(a.astype(float)), a, 200)
    assert (np.diff(w) >= 0).all()
    assert_orthogonal(v)
    assert_near(v * w[:, None] @ v.mT, a, a)


@pytest.mark.slow
def test_polar_can_refuse_to_reflect(device, tmp_path):
    a = awkward("float64", (3, 3))
    r, s = kernel_of(tmp_path, "cu.polar(a, rotation=True)", "float64", (3, 3), [(3, 3)] * 2)(a)
    assert_orthogonal(r)
    assert_near(r @ s, a, a)
    assert (s == s.mT).all() and (np.linalg.det(r) > 0).all()
    for found, matrix in zip(r[1:31], a[1:31], strict=True):
        np.testing.assert_allclose(found, cu.polar(matrix, rotation=True)[0], atol=1e-11)


def test_a_nan_gives_nans(tmp_path):
    run = kernel_of(tmp_path, "np.linalg.svdvals(a)", "float64", (2, 2), [(2,)])
    assert np.isnan(run(np.array([[[1, np.nan], [0, 1]]]))[0]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [("np.linalg.inv(a)", "singular"), ("np.linalg.cholesky(a)", "not positive definite")],
)
def test_what_numpy_raises_fails_the_launch(call, message, tmp_path):
    run = kernel_of(tmp_path, call, "float64", (2, 2), [(2, 2)])
    with pytest.raises(cu.KernelError, match=message):
        run(np.array([[[49.0, 49], [49, 49]]]))


WEIGHTS = np.arange(1.0, 10).reshape(3, 3) ** 0.5
TURN = np.linalg.qr(WEIGHTS)[0]
GENERAL = [RANDOM.normal(size=(3, 3))]
REPEATED = [np.eye(3), TURN, TURN @ np.diag([2, 2, 0.5]), np.eye(3) + 1e-9 * WEIGHTS, *GENERAL]
ENERGIES = {
    "corotated": (
        "U, s, Vt = np.linalg.svd(a); e = ((a - U @ Vt) ** 2 + W * (U @ Vt)).sum() + s.prod()",
        REPEATED,
    ),
    "logarithm": (
        "U, s, Vt = np.linalg.svd(a); e = (W * (U @ np.diag(np.log(s)) @ Vt)).sum()",
        REPEATED,
    ),
    "rebuilt": (
        "U, s, Vt = np.linalg.svd(a[:2], False); e = (W[:2] * (U * s @ Vt)).sum()",
        [*REPEATED, np.zeros((3, 3)), np.ones((3, 3))],
    ),
    "exponential": (
        "w, V = np.linalg.eigh(a + a.T); e = (W * (V * np.exp(w) @ V.T)).sum()",
        [*REPEATED, np.zeros((3, 3))],
    ),
    "polar": ("R, S = cu.polar(a); e = (W * (R + S @ S)).sum()", REPEATED),
    "qr": ("Q, R = np.linalg.qr(a); e = (W * (Q * np.sign(np.diag(R)) + R * R)).sum()", REPEATED),
    "elimination": (
        "e = (W * (np.linalg.inv(a) + np.linalg.cholesky(a @ a.T))).sum() + np.linalg.det(a)",
        REPEATED,
    ),
    "singular": (
        "e = np.linalg.det(np.vstack((np.column_stack((a, W[0])), [1, 1, 1, 1])))",
        [np.ones((3, 3)), *GENERAL],
    ),
}


@pytest.mark.parametrize(
    "name",
    [x if x == "logarithm" else pytest.param(x, marks=pytest.mark.slow) for x in ENERGIES],
)
def test_gradients_are_right_where_values_repeat(name, tmp_path):
    formula, matrices = ENERGIES[name]
    energy = defined(
        tmp_path,
        f"""
        W = np.array({WEIGHTS.tolist()})
        @cu.defkernel
        def energy(x: cu.Array[Mat, 1]) -> float:
            total = 0.0
            for i in cu.prange(len(x)):
                a = x[i]
                {formula}
                total += e
            return total""",
    )["energy"]
    value, gradient = cu.value_and_grad(energy)(x := np.array(matrices))
    assert value == pytest.approx(energy.__wrapped__(x), 1e-13)
    steps = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(energy.__wrapped__(x + h) - energy.__wrapped__(x - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, 2e-6, 2e-6)
