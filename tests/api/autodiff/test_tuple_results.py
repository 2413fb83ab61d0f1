"""Each number in a kernel's tuple is an output of the functions for PyTorch and JAX."""

import numpy as np
import pytest

import clcuda.api as cu


@cu.defkernel
def moments(x, doubled):
    doubled[:] = 2 * x
    return x.sum(), ((x * x).sum(), len(x))


@pytest.mark.slow
def test_pytorch():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    doubled, first, second, count = cu.torch_function(moments).apply(x, torch.zeros(2))
    assert (first.item(), second.item(), count.item()) == (4, 10, 2)
    (doubled[0] + 10 * first + second).backward()
    assert x.grad.tolist() == [14, 16]


@pytest.mark.slow
def test_jax():
    jax = pytest.importorskip("jax")

    def loss(x):
        doubled, first, second, count = cu.jax_function(moments)(x, np.zeros(2, np.float32))
        return doubled[0] + 10 * first + second + count

    value, gradient = jax.value_and_grad(loss)(np.float32([1, 3]))
    assert value == 54 and gradient.tolist() == [14, 16]
