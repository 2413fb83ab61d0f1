"""At repeated values, a gradient through `svd` or `eigh` is right, or the launch fails."""

import numpy as np
import pytest

import clcuda.api as cu

Vecs, Mats = cu.Array[cu.Vector[cu.float64, 2], 1], cu.Array[cu.Matrix[cu.float64, 2, 2], 1]
WEIGHTS = np.array([[1.0, 2.0], [-3.0, 0.5]])


def assert_gradient(function, plain, matrix):
    steps = np.eye(4).reshape(4, 1, 2, 2) * 1e-6
    slopes = [(plain(matrix + step) - plain(matrix - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(cu.grad(function)(matrix[None]).ravel(), slopes, atol=1e-5)


@cu.defkernel
def by_svd(a: Mats, left: Mats, values: Vecs, right: Mats):
    for i in cu.prange(len(a)):
        left[i], values[i], right[i] = np.linalg.svd(a[i])


@cu.defkernel
def by_eigh(a: Mats, left: Mats, values: Vecs, right: Mats):
    for i in cu.prange(len(a)):
        w, q = np.linalg.eigh(a[i])
        left[i], values[i], right[i] = q * 2, w, q.T


@cu.defkernel
def joined(left: Mats, values: Vecs, right: Mats) -> float:
    return (WEIGHTS * (left[0] @ np.diag(values[0] ** 3) @ right[0])).sum()


@pytest.mark.parametrize("split", [by_svd, by_eigh])
def test_stored_vectors_have_a_gradient_only_where_values_differ(split):
    def energy(a, split=split, joined=joined):
        factors = np.zeros((1, 2, 2)), np.zeros((1, 2)), np.zeros((1, 2, 2))
        split(a, *factors)
        return joined(*factors)

    def plain(a):
        return energy(a, split.__wrapped__, joined.__wrapped__)

    assert_gradient(energy, plain, np.array([[2.0, 0.3], [0.1, 1.0]]))
    with pytest.raises(cu.KernelError, match="no derivative where their values repeat"):
        cu.grad(energy)(np.eye(2)[None])


@cu.defkernel
def together(a: Mats) -> float:
    u, s, vt = np.linalg.svd(a[0])
    if np.linalg.det(u) * np.linalg.det(vt) < 0:
        u[:, 1] *= -1
        s[1] *= -1
    again = np.linalg.svdvals(a[0])
    w, q = np.linalg.eigh(a[0])
    total = (np.exp(w) * (WEIGHTS[0] @ q) ** 2).sum()
    return total + (WEIGHTS * (u @ np.diag(s**3 + np.log(again)) @ vt)).sum()


def test_factors_that_are_put_together_have_a_gradient_at_the_identity():
    assert_gradient(together, together.__wrapped__, np.eye(2))
