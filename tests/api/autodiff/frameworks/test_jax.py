"""Kernels under JAX's transformations, against the same functions written in JAX."""

import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch.launcher import Launcher
from tests.support.derivatives import samples

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.slow

SOURCE = """
(defkernel wave (void ((x (array real 1)) (y (array real 1)) (a real)))
  (let ((i (+ thread-idx-x (* block-idx-x block-dim-x))) (n (length x)))
    (when (< i n) (set (aref y i) (* (aref x i) (sin (* a (aref x (mod (+ i 1) n)))))))))
(defkernel energy (real ((x (array real 1))))
  (return (preduce + ((i (length x))) (expt (aref x i) 3))))
(defkernel shift (void ((x real*) (y real*) (by int))) (set (aref y 0) (* 3 (aref x by))))
(defkernel tiny (float ((x float*))) (return (* (aref x 0) 1e-40)))
"""


@cache
def kernels():
    return cu.module(SOURCE)


def wave(x, a):
    grid = {"grid_dim": lambda x, a: -(-x.shape[0] // 2), "block_dim": 2}
    return cu.jax_function(kernels().wave, outputs={"y": lambda x, a: x}, **grid)(x, a)


def ours(x, a):
    return cu.jax_function(kernels().energy)(wave(x, a))


def theirs(x, a):
    return ((x * jnp.sin(a * jnp.roll(x, -1))) ** 3).sum()


X, A = samples(5), 0.8
ROWS = samples(3, 5, seed=2)
BOTH = (0, 1)
TRANSFORMS = {
    "value": lambda f: f(X, A),
    "jvp": lambda f: jax.jvp(f, (X, A), (ROWS[0], 2.0)),
    "grad": lambda f: jax.jit(jax.grad(f, BOTH))(X, A),
    "hessian": lambda f: jax.hessian(f, BOTH)(X, A),
    "reverse twice": lambda f: jax.jit(jax.jacrev(jax.jacrev(f, BOTH), BOTH))(X, A),
    "forward twice": lambda f: jax.jacfwd(jax.jacfwd(f))(X, A),
    "reverse of forward": lambda f: jax.jacrev(jax.jacfwd(f))(X, A),
    "third": lambda f: jax.grad(jax.grad(jax.grad(partial(f, X))))(A),
    "grad of vmap": lambda f: jax.grad(lambda x, a: jax.vmap(f, (1, None))(x, a).sum(), BOTH)(
        ROWS.T, A
    ),
    "nested vmap": lambda f: jax.vmap(jax.vmap(jax.grad(f), (0, None)), (None, 0))(ROWS, X[:2]),
    "empty vmap": lambda f: jax.vmap(f, (0, None))(ROWS[:0], A),
    "scan": lambda f: jax.grad(
        lambda a: jax.lax.scan(lambda a, x: (jax.checkpoint(f)(x, a) / 9, a), a, ROWS)[0]
    )(A),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(name):
    with jax.enable_x64():
        found, expected = map(jax.tree.leaves, map(TRANSFORMS[name], (ours, theirs)))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10, atol=1e-12, strict=True)


def test_a_linear_kernel_can_be_transposed():
    shift = cu.jax_function(kernels().shift, outputs={"y": lambda x, by: (1, x.dtype)})
    (found,) = jax.linear_transpose(lambda x: shift(x, 1), jnp.zeros(3))(jnp.ones(1))
    assert found.tolist() == [0, 3, 0]
    assert jax.vmap(shift, (None, 0))(jnp.arange(3.0), jnp.array([2, 1])).tolist() == [[6], [3]]


def test_vmap_is_one_launch(monkeypatch):
    started, start = [], Launcher.start
    monkeypatch.setattr(Launcher, "start", lambda *args: started.append(1) or start(*args))
    jax.vmap(wave)(jnp.ones((50, 5)), jnp.ones(50)).block_until_ready()
    assert len(started) == 1


def test_errors_reach_the_caller(device):
    shift = jax.jit(cu.jax_function(kernels().shift))
    for _ in range(2):
        with pytest.raises(Exception, match=r"(?s)KernelError.*out of bounds.*aref x by"):
            shift(jnp.ones(3), jnp.ones(1), 3).block_until_ready()
    assert shift(jnp.ones(3), jnp.ones(1), 2).tolist() == [3]


def test_denormals_are_kept():
    assert np.asarray(cu.jax_function(kernels().tiny)(jnp.ones(1))) == np.float32(1e-40) > 0


def run_python(text):
    start = "import jax, jax.numpy as jnp\nfrom tests.api.autodiff.frameworks.test_jax import *\n"
    done = subprocess.run([sys.executable, "-c", start + text], capture_output=True, timeout=170)
    assert (done.returncode, done.stderr) == (0, b""), done.stderr.decode()


def test_shards_and_an_exit_with_work_queued():
    run_python("""
jax.config.update("jax_num_cpu_devices", 3)
mesh, P = jax.sharding.Mesh(jax.devices(), "i"), jax.sharding.PartitionSpec
def gradient(f):
    each = lambda x, a: jax.lax.psum(f(x[0], a), "i")
    total = jax.shard_map(each, mesh=mesh, in_specs=(P("i"), P()), out_specs=P())
    return jax.jit(jax.grad(total, 1))(jnp.asarray(ROWS), A)
np.testing.assert_allclose(gradient(ours), gradient(theirs), rtol=1e-5)
slow = jax.jit(lambda m: ours(jnp.linalg.matrix_power(m, 9)[0], A))
for _ in range(20):
    slow(jnp.eye(300))
""")


def test_each_call_keeps_the_values_that_it_captured():
    scale = 1.0

    @cu.defkernel
    def square(x, y):
        for i in cu.prange(len(x)):
            y[i] = scale * x[i] * x[i]

    def loss(x):
        nonlocal scale
        total = 0
        for scale in 2.0, 3.0:  # noqa: B007
            total += cu.jax_function(square, outputs={"y": lambda x: x})(x).sum()
        return total

    value, gradient = jax.jit(jax.value_and_grad(loss))(jnp.arange(3.0))
    assert (float(value), gradient.tolist()) == (25, [0, 10, 20])


def test_a_struct_by_value():
    @cu.defstruct
    class Line:
        slope: cu.float32
        shift: cu.float2

    @cu.defkernel
    def apply(x, line):
        for i in cu.prange(len(x)):
            x[i] = line.slope * x[i] + line.shift.y

    f, line = cu.jax_function(apply), Line(slope=2, shift=cu.float2(0, 1))
    assert f(jnp.ones(2), line).tolist() == [3, 3]
    gradients = jax.vmap(jax.grad(lambda x: f(x, line).sum()))(jnp.ones((2, 1)))
    assert gradients.tolist() == [[2], [2]]


def test_a_derivative_is_refused_after_a_global_changed():
    module = cu.module("""(defglobal rate 2.0)
      (defkernel total (float ((x (array float 1))))
        (return (preduce + ((i (length x))) (* rate (aref x i)))))""")
    total, x = cu.jax_function(module.total), jax.numpy.ones(2)
    _, pullback = jax.vjp(total, x)
    module.globals["rate"] = 3.0
    with pytest.raises(RuntimeError, match="a global has changed"):
        pullback(1.0)
    assert jax.grad(total)(x).tolist() == [3, 3]
