"""The Lisp spelling of vectors and matrices."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.kernels import refusal

SOURCE = """
(defstruct frame (turn (matrix double 2 2)) (cell (vector long 2)))

(defkernel mix (void ((a (array (matrix real 3 3) 1)) (x real3*) (grid (array real 2))))
  (pfor ((i (length a)))
    (let* ((m (aref a i))
           (v (- (aref x i) 0.5))
           (cell (np.minimum (floor (* 4 (abs (aref v (slice 0 2))))) 1))
           (values (aref (np.linalg.eigh (np.matmul m (np.transpose m))) 0)))
      (set (aref m (mod i 3) 0) 2)
      (incf (aref m (slice nil nil) 1) (vector 1 0.1 (aref v 2)))
      (incf (aref grid cell) (np.sum (np.where (> v 0) values 0)))
      (set (aref a i) (+ m (np.eye 3) (np.max m :axis 0) (matrix-real-3-3 1))
           (aref x i) (normalize (dot m (sin v)))))))

(defkernel turned ((vector double 2) ((f frame)))
  (return (np.matmul (frame-turn f) (np.astype (frame-cell f) double))))"""


@pytest.mark.slow
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_lisp_has_the_same_functions(real, device):
    random = np.random.default_rng(0)
    a, x = random.random((9, 3, 3), real), random.random((9, 3), real)
    found, wanted = (a.copy(), x.copy(), np.zeros((2, 2), real)), (a, x, np.zeros((2, 2)))
    cu.module(SOURCE).mix(*found)
    for i, (m, v) in enumerate(zip(a, x - 0.5, strict=True)):
        cell = np.minimum(np.floor(4 * abs(v[:2])), 1).astype(int)
        wanted[2][tuple(cell)] += np.linalg.eigvalsh(m @ m.T)[v > 0].sum()
        m[i % 3, 0] = 2
        m[:, 1] += [1, 0.1, v[2]]
        x[i] = m @ np.sin(v) / np.linalg.norm(m @ np.sin(v))
        m += np.eye(3) + m.max(axis=0) + 1
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=100 * np.finfo(real).eps)


def test_a_struct_holds_matrices():
    assert cu.module(SOURCE).turned(([[0, -1], [1, 0]], (2, 3))).tolist() == [-3, 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(aref v -1)", "out of bounds"),
        ("(set v (vector 1 2))", "must be a float3"),
        ("(np.sum v :axis)", "each keyword takes one value"),
        ("(with-local-memory ((m (matrix float 13 12) 1)))", "144"),
        ("(pointer (aref v i))", "constant indices"),
    ],
)
def test_refusals(body, message):
    assert message in refusal(body).message
