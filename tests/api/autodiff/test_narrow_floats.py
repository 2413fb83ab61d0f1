"""Derivatives of half and bfloat16 arrays, which are added up as float32."""

import ml_dtypes
import numpy as np
import pytest

import clcuda.api as cu

NARROW = {"half": np.float16, "bfloat16": ml_dtypes.bfloat16}


def layer(narrow):
    return cu.defkernel(f"""
      (defkernel layer (void ((w (array {narrow} 1)) (x (array {narrow} 1)) (y (array {narrow} 1))))
        (pfor ((i (length y)))
          (let ((sum ({narrow} 0)))
            (dotimes (k 2) (incf sum (* (aref w k) (aref x (+ i k)))))
            (set (aref y i) sum))))""")


@pytest.mark.parametrize("narrow", NARROW)
def test_many_small_terms_all_count(device, narrow):
    dtype, n = NARROW[narrow], 20_000  # a sum of ones in 16 bits would stop at 256 or 2,048
    w, x, y = np.array([0.5, 2], dtype), np.ones(2 * n + 2, dtype)[::2], cu.MemoryBlock(dtype, n)
    with cu.Tape() as tape:
        layer(narrow)(w, x, y)
    by_w, by_x = tape.vjp([y], [cu.asblock(np.ones(n, dtype))], wrt=[w, x])
    assert by_w.dtype == by_x.dtype == dtype
    assert by_w.tolist() == [float(dtype(n))] * 2
    assert by_x.tolist() == [0.5, *[2.5] * (n - 1), 2]
    (rate,) = tape.jvp([w], [[1, 0.25]], of=[y])
    assert rate.dtype == dtype and set(rate.numpy().tolist()) == {1.25}


def test_a_derivative_that_half_cannot_hold_passes_through_it():
    m = cu.module("""
      (defkernel scale (void ((x half*) (y half*) (n int) (by float)))
        (pfor ((i n)) (set (aref y i) (half (* by (aref x i))))))""")

    def loss(x):
        y = np.zeros(3, np.float16)
        m.scale(x, y, 3, 2.0**20)
        m.scale(y, y, 3, 2.0**-30)
        return cu.sum(y)

    assert cu.grad(loss)(np.full(3, 2.0**-10, np.float16)).tolist() == [2.0**-10] * 3


def test_structs():
    m = cu.module("""
      (defstruct pair (a half) (b half))
      (defstruct mixed (a half) (b float))
      (defkernel of-pairs (float ((p pair*)))
        (return (* (pair-a (aref p 1)) (pair-b (aref p 1)))))
      (defkernel of-mixed (float ((p mixed*))) (return (* 2 (mixed-a (aref p 1)))))""")
    found = cu.grad(m.of_pairs)(np.array([(1, 2), (3, 4)], m.dtype("pair")))
    assert found.tolist() == [(0, 0), (4, 3)]
    with pytest.raises(cu.CompileError, match="half beside fields of other sizes"):
        cu.grad(m.of_mixed)(np.ones(2, m.dtype("mixed")))


def test_pytorch():
    torch = pytest.importorskip("torch")
    w = torch.tensor([0.5, 2], dtype=torch.bfloat16, requires_grad=True)
    x = torch.ones(1025, dtype=torch.bfloat16)
    cu.torch_function(layer("bfloat16")).apply(w, x, x[1:]).sum().backward()
    assert w.grad.tolist() == [1024, 1024]


def test_jax():
    jax = pytest.importorskip("jax")
    x, function = jax.numpy.ones(1025, "bfloat16"), cu.jax_function(layer("bfloat16"))
    assert jax.grad(lambda w: function(w, x, x[1:]).sum())(x[:2]).tolist() == [1024, 1024]
