"""CuPy, PyTorch and JAX on a real GPU: their arrays, their streams and their derivatives."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import add, assign, floats

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("device", ["gpu"], indirect=True)]
_CYCLES = 50_000_000  # some tens of milliseconds, in which a missing wait shows
SOURCE = """
(defkernel slow-add (void ((x float*) (passes int)))
  (let ((waste (aref x 1)))
    (dotimes (i passes) (set waste (sin waste)))
    (incf (aref x 0) (if (> waste 2.0) 0.0 1.0))))
(defkernel wave (void ((x (array double 1)) (y (array double 1)) (a double)))
  (pfor ((i (length x))) (set (aref y i) (* a (sin (aref x i)) (aref x (mod (+ i 1) (length x)))))))
(defkernel energy (real ((x (array real 1))))
  (return (preduce + ((i (length x))) (* (aref x i) (aref x i) (aref x i)))))
"""
kernels = cu.module(SOURCE)


@pytest.fixture
def cupy(device):
    cupy = pytest.importorskip("cupy")
    try:
        cupy.arange(1).get()
    except RuntimeError as error:
        pytest.skip(f"CuPy sees no GPU: {error}")
    return cupy


@pytest.fixture
def torch(device):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return torch


@pytest.fixture
def jax(device):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX sees no GPU")
    return jax


def test_cupy(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.arange(4, dtype=np.float32)
        add(array)
        assert array.tolist() == [1, 2, 3, 4]
        for share in (cupy.from_dlpack, cupy.asarray):
            block = cu.asblock(floats(4))
            add(block, stream=cu.Stream())
            shared = share(block)
            shared *= 2
            assert list(block) == [2, 4, 6, 8]


def test_library_kernels_take_cupy_arrays(cupy):
    keys = cupy.random.default_rng(0).integers(-999, 999, 100_003, dtype=np.int32)
    assert cu.sum(keys) == keys.sum().item()
    assert (cupy.from_dlpack(cu.scan(keys)) == keys.cumsum()).all()
    _, order = cu.sort_by_key(keys, cupy.arange(len(keys)))
    assert (cupy.from_dlpack(order) == keys.argsort()).all()


def test_pytorch(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.arange(4.0, device="cuda")
        add(tensor)
        assert tensor.tolist() == [1, 2, 3, 4]
        block = cu.asblock(floats(4))
        shared = torch.from_dlpack(block).mul_(2)
        add(block)
        assert shared.tolist() == list(block) == [1, 3, 5, 7]


@pytest.mark.parametrize("we_step_aside", [False, True])
@pytest.mark.parametrize("they_step_aside", [False, True])
@pytest.mark.parametrize("sharing", ["bare", "adopted", "lent"])
def test_slow_work_is_waited_for_both_ways(torch, sharing, they_step_aside, we_step_aside):
    if sharing == "lent":
        tensor = torch.from_dlpack(target := cu.MemoryBlock("float", 2))
    else:
        tensor = torch.zeros(2, device="cuda")
        target = tensor if sharing == "bare" else cu.asblock(tensor)
    ours = torch.cuda.Stream() if we_step_aside else None
    theirs = torch.cuda.Stream() if they_step_aside else torch.cuda.default_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(theirs):
        for value in (5, 7, 9):  # the first pass loads code, which waits for everything
            torch.cuda._sleep(_CYCLES)
            tensor.fill_(value)
            kernels.slow_add(target, 200_000, stream=ours)
            assert tensor.clone()[0].item() == value + 1


def test_pytorch_differentiates_gpu_tensors(torch):
    wave, energy = cu.torch_function(kernels.wave), cu.torch_function(kernels.energy)
    x = torch.linspace(0.1, 2, 10_007, dtype=torch.float64, device="cuda", requires_grad=True)
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        ours = energy.apply(wave.apply(x, torch.zeros_like(x), 1.5))
        theirs = ((1.5 * x.sin() * x.roll(-1)) ** 3).sum()
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y, x)[0] for y in (ours, theirs)))


def test_pytorch_captures_a_gradient(torch):
    energy = cu.torch_function(kernels.energy).apply
    x = torch.linspace(0.1, 2, 10_007, dtype=torch.float64, device="cuda", requires_grad=True)
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        torch.autograd.grad(energy(x), x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        (gradient,) = torch.autograd.grad(energy(x), x)
    x.detach().cos_()
    graph.replay()
    torch.testing.assert_close(gradient, 3 * x.detach() ** 2)


def test_jax_arrays_are_read_in_place(jax):
    source, out = jax.numpy.arange(4.0) * 3, cu.MemoryBlock("float", 4)
    before = cu.transfers()
    assign(out, source)
    assert not any(cu.transfers() - before)
    assert jax.numpy.from_dlpack(out).tolist() == [0, 3, 6, 9]
    with pytest.raises(ValueError, match="read-only"):
        add(source)


def test_jax_differentiates_under_jit(jax):
    energy = cu.jax_function(kernels.energy)
    x = jax.numpy.linspace(0.1, 2, 10_007)
    value, gradient = jax.jit(jax.value_and_grad(lambda x: energy(2 * x)))(x)
    np.testing.assert_allclose(value, (8 * np.asarray(x, float) ** 3).sum(), rtol=1e-5)
    np.testing.assert_allclose(gradient, 24 * x**2, rtol=1e-5)
