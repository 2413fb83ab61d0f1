"""Derivatives through complex numbers, against differences, PyTorch and JAX."""

import cmath

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.slow

Numbers = cu.Array[cu.complex128, 1]
# On the axes, the formulas for the values treat zeros apart.
POINTS = np.array([0.3 + 0.4j, -1.5 + 2j, 0.5, 0.5j, 2 - 2j])


@cu.defkernel
def functions(z: Numbers, out: cu.Array[cu.complex128, 2]):
    for i in cu.prange(len(z)):
        w = z[i]
        out[0, i] = cmath.exp(w) + cmath.sqrt(w) * cmath.log(w) + 1 / w + w**w + w**3
        out[1, i] = cmath.sin(w) * cmath.cos(w) + cmath.tan(w) + abs(w) * cmath.phase(w)
        out[2, i] = cmath.asin(w) * cmath.atanh(w) + cmath.acos(w) + cmath.acosh(w + 1j)


@cu.defkernel
def mix(z: Numbers, c: complex, y: Numbers) -> complex:
    for i in cu.prange(len(z)):
        y[i % 2] += c * z[i] * z[i] + z[i].real
    return sum(abs(z[i]) * z[i] / c for i in cu.prange(len(z)))


def mixed(library, z, c):
    terms = c * z * z + z.real
    return library.stack([terms[::2].sum(), terms[1::2].sum()]), (abs(z) * z / c).sum()


def loss(y, total):
    return abs(y[0] * (1 + 2j) + y[1]) + (total * (3 - 1j)).imag


def test_each_function_matches_differences():
    def run(z):
        out = np.zeros((3, len(z)), complex)
        functions(z, out)
        return out

    assert cu.gradcheck(run, POINTS)


def test_arguments_and_results_are_followed(device):
    def total(z, c):
        return abs(mix(z, 2j * c - 1, np.zeros(2, complex)) / c + z[1].conjugate())

    assert cu.gradcheck(total, POINTS[:3], 0.5 - 1j, argnums=(0, 1))


def test_pytorchs_convention():
    torch = pytest.importorskip("torch")
    z, c = (torch.tensor(x, dtype=torch.complex128, requires_grad=True) for x in (POINTS, 0.5 - 1j))
    ours = cu.torch_function(mix).apply(z.conj(), c, torch.zeros(2, dtype=z.dtype))
    found, expected = (
        torch.autograd.grad(loss(*x), (z, c)) for x in (ours, mixed(torch, z.conj(), c))
    )
    torch.testing.assert_close(found, expected)


def test_jaxs_convention():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        z, c, function = jax.numpy.array(POINTS), jax.numpy.array(0.5 - 1j), cu.jax_function(mix)
        found = jax.grad(lambda z, c: loss(*function(z, c, 0 * z[:2])), (0, 1))(z, c)
        expected = jax.grad(lambda z, c: loss(*mixed(jax.numpy, z, c)), (0, 1))(z, c)
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected))
