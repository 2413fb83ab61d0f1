"""Kernels as functions of PyTorch and of JAX."""

from functools import cache, partial

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.derivatives import samples

pytestmark = pytest.mark.slow

SOURCE = """
(defkernel blend (void ((x real*) (w real*) (y real*) (a real) (n int)))
  (let ((i thread-idx-x))
    (when (< i n) (incf (aref y i) (* a (sin (aref x i)) (aref w (mod (+ i 1) n)))))))
(defkernel energy (real ((x (array real 1)) (signs (array int 1))))
  (pfor ((i (length x))) (set (aref signs i) (if (> (aref x i) 1) 1 -1)))
  (return (preduce + ((i (length x))) (* (aref x i) (aref x i) (aref signs i)))))
(defkernel cubes (real ((x (array real 1))))
  (return (preduce + ((i (length x))) (* (aref x i) (aref x i) (aref x i)))))
(defkernel bump (void ((x real*))) (incf (aref x 0) 1))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def test_torch():
    torch = pytest.importorskip("torch")
    blend = cu.torch_function(kernels().blend, grid_dim=1, block_dim=32)
    energy = cu.torch_function(kernels().energy)
    assert issubclass(blend, torch.autograd.Function)
    x, w, y, a = (torch.tensor(v, requires_grad=True) for v in (*samples(3, 4), np.float64(1.5)))
    before = y.detach().clone()
    torch.testing.assert_close(blend.apply(x, w, y, a, 4), y + a * x.sin() * w.roll(-1))
    assert torch.equal(y, before)
    assert torch.autograd.gradcheck(blend.apply, (x, w, y, a, 4), check_forward_ad=True)
    assert torch.autograd.gradcheck(lambda x: blend.apply(x, x, x, 2.0, 4).sum(), (x,))
    signs = torch.zeros(4, dtype=torch.int32)
    assert torch.autograd.gradcheck(lambda x: energy.apply(x, signs)[1], (x,))


def test_jax():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy
    blend = cu.jax_function(kernels().blend, grid_dim=1, block_dim=32)
    energy = cu.jax_function(kernels().energy)

    def ours(x, w, a, n):
        return energy(blend(x, w, x, a, n), jnp.zeros(4, jnp.int32))[1]

    def theirs(x, w, a, n):
        y = x + a * jnp.sin(x) * jnp.roll(w, -1)
        return jnp.sum(y * y * jnp.where(y > 1, 1, -1))

    args = (
        jnp.asarray(samples(3, 4, low=0), jnp.float32),
        jnp.asarray(samples(4), jnp.float32),
        1.5,
        4,
    )
    found, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1, 2)), (0, None, None, None)))(*args)
        for f in (ours, theirs)
    )
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-5)
    one = args[0][0], *args[1:]
    np.testing.assert_allclose(jax.grad(ours)(*one), jax.grad(theirs)(*one), rtol=2e-5)


def test_torch_has_second_derivatives_in_each_order_of_modes():
    torch = pytest.importorskip("torch")
    dual, cubes = torch.autograd.forward_ad, cu.torch_function(kernels().cubes).apply
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.functional.hessian(cubes, x).tolist() == [[6, 0], [0, 12]]
    with dual.dual_level():
        moved = dual.make_dual(x, torch.ones_like(x))
        (gradient,) = torch.autograd.grad(cubes(moved), moved)
        assert dual.unpack_dual(gradient).tangent.tolist() == [6, 12]
        tangent = dual.unpack_dual(cubes(moved)).tangent
    assert torch.autograd.grad(tangent + x.sum(), x)[0].tolist() == [7, 13]


def replayed(b):
    with cu.capture() as recording:
        kernels().bump(b)
    return recording.replay


@pytest.mark.parametrize(
    "writer",
    [
        lambda b: partial(kernels().bump, b),
        lambda b: kernels().bump.bind(b[1:]),
        lambda b: kernels().bump.bind(cu.asblock(b)),
        lambda b: partial(cu.memcpy, b, np.ones(2, np.float32)),
        replayed,
    ],
)
def test_torch_learns_that_a_saved_tensor_was_written(device, writer):
    torch = pytest.importorskip("torch")
    a, b = torch.ones(2, requires_grad=True), torch.ones(2)
    write = writer(b)
    for _ in range(4):  # later launches take quicker paths
        loss = (a * b).sum()
        kernels().cubes(b)
        loss.backward(retain_graph=True)
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_tape_refuses_what_another_library_may_have_computed(library):
    xp, cubes = pytest.importorskip(library), kernels().cubes
    x, target = xp.asarray([1.0, 2.0]), xp.asarray([3.0, 4.0])

    def gradient(rest):
        with cu.Tape() as tape:
            loss = cubes(rest()) + cubes(x)
        return tape.vjp([loss], [1], wrt=[x])[0].tolist()

    with pytest.raises(RuntimeError, match=r"cu\.constant"):
        gradient(lambda: 2 * x)
    for rest in (lambda: cu.constant(2 * x), lambda: target, lambda: xp.zeros(2)):
        assert gradient(rest) == [3, 12]
