"""Views beside complex numbers, vectors and captured arrays, against the plain function."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.python_source import defined
from tests.support.views import agree, numbers

GAINS = np.array([[1.0, -2, 0], [4, 1, -1]])


def test_the_parts_of_a_complex_array_are_views(device):
    @cu.defkernel
    def run(z, x, total):
        for i in cu.prange(len(z)):
            z[i, 0].real[...] = 7
            z.imag[i, 0, 1] = 8
            z[i, 1].real[1:] += z[i, 1].imag[:-1]
            before, same, also = z[i, 2].imag, np.real(x[i]), x[i].conj()
            z[i, 2] *= 2j
            x[i] += 1
            z[i, 3] = before + same + also
            doubled = z[i, 3] * 2
            part = doubled.imag
            part[0] = 9
            z[i, 4] = doubled + np.full_like(z[i, 4], 3) + np.full(z.shape[2], 2j)
            total.imag[0] += x[i, 0]
            total.real[1:] -= x[i, 1:]
        z.real[:, 5] = z.imag[:, 5, ::-1]

    agree(run, numbers(40, 6, 3) * (1 - 2j), numbers(40, 3), np.zeros(3, complex), check=True)


def test_a_part_has_a_derivative():
    @cu.defkernel
    def run(x: cu.Array[float, 1], z: cu.Array[complex, 1]) -> float:
        z.imag[:] = 3 * x
        return (z * z).real.sum()

    assert cu.grad(run)(np.array([1.0, 2]), np.ones(2, complex)).tolist() == [-18, -36]


def test_the_conjugate_method_of_a_real_vector_is_no_copy(tmp_path):
    text = """
        @cu.defkernel
        def run(x: float) -> float:
            v = np.array([x, x])
            w = v.conj()
            v[0] = 9
            return w[0]"""
    with pytest.raises(cu.CompileError, match="would also change w"):
        defined(tmp_path, text)["run"](1.0)


@pytest.mark.parametrize(
    "header", ["_, y in enumerate(v)", "y in reversed(v)", "y, _ in zip(v, v)"]
)
def test_a_vector_that_changes_under_a_loop_is_refused(tmp_path, header):
    text = f"""
        @cu.defkernel
        def run(x: float) -> float:
            v = np.array([x, x, x])
            for {header}:
                v[1] += 1
                x += y
            return x"""
    with pytest.raises(cu.CompileError, match="would also change"):
        defined(tmp_path, text)["run"](1.0)


def test_a_view_broadcasts_into_a_matrix():
    @cu.defkernel
    def run(m: cu.Array[cu.Matrix[cu.float64, 2, 3], 1], x):
        for i in cu.prange(len(m)):
            m[i] = x[i]
            m[i] -= x[i, ::-1]

    agree(run, numbers(9, 2, 3), numbers(9, 3))


def test_methods_of_a_captured_array_and_mixed_bounds():
    @cu.defkernel
    def run(x):
        for i in cu.prange(len(x)):
            x[i] = np.clip(x[i], 0.2, GAINS.max(axis=0) / 2) + GAINS[1].sum()
            x[i] += np.clip(GAINS[0], -1, x[i]) + np.clip(4.5, 0, x[i])

    agree(run, numbers(9, 3))
    GAINS[1, 1] += 1
    agree(run, numbers(9, 3))
