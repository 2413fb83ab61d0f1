"""Tile loops that a block of threads runs give NumPy's answers, however their arrays lie."""

import math
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import clcuda.api as cu
from benchmarks.tile_kernels import layer_norm, product, softmax
from clcuda.api.launch import tile_loops
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, zero_fill
from clcuda.lang.ir.types import INT, UINT8, FixedArray
from clcuda.lang.passes.tiles.gpu import shared_memory, target
from clcuda.lang.passes.tiles.gpu.integers import THREAD
from tests.support.coarsening import on_gpu_like_devices
from tests.support.tile_blocks import BFLOAT16, agrees, fresh, laid_out, real, whole

slow = pytest.mark.slow
ON_CUDA = "standin", "gpu"


@on_gpu_like_devices
@pytest.mark.parametrize(
    ("dtype", "sizes", "layouts"),
    [
        (BFLOAT16, (130, 136, 168), ("aligned", "aligned", "aligned")),
        (np.float16, (35, 70, 101), ("transposed aligned", "transposed aligned", "misaligned")),
        (np.float32, (70, 33, 45), ("strided", "misaligned", "transposed aligned")),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                (BFLOAT16, (67, 129, 75), ("misaligned", "transposed strided", "strided")),
                (np.float16, (1, 5, 3), ("aligned", "transposed misaligned", "aligned")),
                (
                    np.float16,
                    (144, 48, 32),
                    ("aligned", "transposed aligned", "transposed aligned"),
                ),
                (np.float32, (132, 140, 50), ("aligned", "transposed aligned", "aligned")),
                (np.float32, (3, 200, 0), ("aligned", "aligned", "aligned")),
                (np.float64, (65, 66, 67), ("transposed aligned", "aligned", "aligned")),
            ]
        ),
    ],
)
def test_products(device, built_ins, dtype, sizes, layouts):
    m, n, k = sizes
    a, b, c = map(laid_out, (whole(x, dtype) for x in ((m, k), (k, n), (m, n))), layouts)
    fresh(product)(a, b, c)
    np.testing.assert_array_equal(c, (a.astype(float) @ b.astype(float)).astype(dtype))
    assert np.isnan(c.base.astype(float)).sum() == c.base.size - c.size
    uses_tensor_cores = any(name.startswith("%mma") for name in built_ins)
    assert uses_tensor_cores == (device in ON_CUDA and a.itemsize == 2)
    if device in ON_CUDA and layouts[0] == "aligned":
        assert "%copy-async" in built_ins or not k


def test_floats_are_rounded_to_tf32_only_when_asked(cuda_device, built_ins):
    a, b, c = (
        np.full((40, 24), 1 + 2**-10 + 2**-12, np.float32),
        np.eye(24, 20, dtype="f"),
        real(40, 20),
    )
    a *= 2.0 ** whole(a.shape, int)
    fresh(product)(a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    fresh(product, tf32=True)(a, b, c)
    np.testing.assert_array_equal(c, (a @ b).astype(np.float16))  # which has as many digits


def test_a_gpu_without_tensor_cores_multiplies_halves(standin, built_ins):
    standin.restart(architecture=75)
    with cu.device("cuda:0"):
        agrees(product, *(whole(x, np.float16) for x in ((20, 40), (40, 24), (20, 24))))
    assert "fma" in built_ins and "%copy-async" not in built_ins


@on_gpu_like_devices
@pytest.mark.parametrize(
    ("shape", "how"),
    [
        ((5, 1024), "aligned"),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ((37, 101), "misaligned"), ((70, 3), "transposed aligned"), ((2, 20000), "aligned"),
                ((2, 70001), "strided"),
            ]
        ),
    ],
)  # fmt: skip
def test_rows_are_reduced(device, built_ins, shape, how):
    x, out = laid_out(real(*shape), how), laid_out(real(*shape), how)
    agrees(softmax, x, out)
    agrees(layer_norm, x, real(shape[1]), real(shape[1]), out, tolerance=1e-4)
    assert ("shfl-xor" in built_ins) <= (device != "opencl")


def attention(q, k, v, out):
    for h in cu.prange(len(q)):
        for i in cu.ptiles(q.shape[1]):
            total = np.zeros_like(out[h, i], dtype=np.float32)
            most = np.full((len(total), 1), -np.inf, np.float32)
            weight = np.zeros_like(most)
            for j in cu.tiles(i.stop):
                scores = q[h, i] @ k[h, j].T * np.float32(1 / math.sqrt(q.shape[2]))
                seen = np.arange(i.start, i.stop)[:, None] >= np.arange(j.start, j.stop)
                scores = np.where(seen, scores, -np.inf)
                higher = np.maximum(most, scores.max(axis=1, keepdims=True))
                p, fade = np.exp(scores - higher), np.exp(most - higher)
                weight = weight * fade + p.sum(axis=1, keepdims=True)
                total = total * fade + p.astype(v.dtype) @ v[h, j]
                most = higher
            out[h, i] = total / weight


@on_gpu_like_devices
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (BFLOAT16, (2, 200, 32)),
        pytest.param(np.float16, (1, 70, 21), marks=slow),
        pytest.param(np.float32, (2, 150, 24), marks=slow),
    ],
)
def test_flash_attention(device, built_ins, dtype, shape):
    q, k, v, out = real(4, *shape, dtype=dtype)
    agrees(attention, q, k, v, out, tolerance=1e-5 if dtype == np.float32 else 2e-2)


def gradients(kernel, *inputs, out):
    seed = real(*out.shape).astype(out.dtype)
    with cu.Tape() as tape:
        fresh(kernel)(*inputs, out)
    found = tape.vjp([out], [seed], wrt=[*inputs])
    return [np.asarray(x, float) for x in found], [x.astype(float) for x in (*inputs, seed)]


def softmax_gradient(scores, seed):
    p = np.exp(scores - scores.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    return p, p * (seed - (p * seed).sum(-1, keepdims=True))


@slow
@on_gpu_like_devices
@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16, np.float32])
def test_gradients_of_a_product(device, built_ins, dtype):
    given = whole((70, 45), dtype), laid_out(whole((45, 133), dtype), "transposed aligned")
    found, (a, b, seed) = gradients(product, *given, out=np.zeros((70, 133), dtype))
    for gradient, wanted in zip(found, (seed @ b.T, a.T @ seed), strict=True):
        np.testing.assert_allclose(gradient, wanted, 1e-5 if dtype == np.float32 else 1e-2, 1e-4)
    assert ("fma" in built_ins) == (device not in ON_CUDA or dtype == np.float32)


@slow
@on_gpu_like_devices
def test_gradients_of_rows(device, built_ins):
    [found], (x, seed) = gradients(softmax, real(37, 101), out=real(37, 101))
    np.testing.assert_allclose(found, softmax_gradient(x, seed)[1], atol=1e-5)
    given = real(37, 104), real(104), real(104) + 1
    found, (x, weight, _, seed) = gradients(layer_norm, *given, out=real(37, 104))
    spread = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    scaled, inner = (x - x.mean(1, keepdims=True)) / spread, seed * weight
    inner = inner - inner.mean(1, keepdims=True) - scaled * (inner * scaled).mean(1, keepdims=True)
    for gradient, wanted in zip(
        found, (inner / spread, (seed * scaled).sum(0), seed.sum(0)), strict=True
    ):
        np.testing.assert_allclose(gradient, wanted, atol=1e-4)


@slow
@on_gpu_like_devices
@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_gradients_of_flash_attention(device, built_ins, dtype):
    *given, out = (x.copy() for x in real(4, 2, 100, 24, dtype=dtype))
    found, (q, k, v, seed) = gradients(attention, *given, out=out)
    scores = np.where(np.tri(100), q @ k.mT / math.sqrt(24), -np.inf)
    p, inner = softmax_gradient(scores, seed @ v.mT)
    wanted = inner @ k / math.sqrt(24), inner.mT @ q / math.sqrt(24), p.mT @ seed
    np.testing.assert_allclose(found, wanted, atol=1e-4 if dtype == np.float32 else 6e-2)


def transposed(x, out):
    for i, j in cu.ptiles(x.shape):
        out[j, i] = x[i, j].T


def column_sums(x, out):
    for i, j in cu.ptiles(x.shape):
        out[0, j] += x[i, j].sum(axis=0)


def running_sums(x, out):
    for i in cu.ptiles(len(x), 8):
        out[: x.shape[1], i] = (np.cumsum(x[i, :], axis=1) + np.cumsum(x[i, ::-1], axis=0)).T


def scalars(x, out):
    for i in cu.ptiles(len(x), 16):
        part = x[i, :] * 2
        if part.max() > 5 and part[0, 1] > -3:
            out[1:, i] = (part[:, 1:] - part[:, :-1]).T + part.sum()


def symmetric(x, out):
    for i in cu.ptiles(len(x), 32):
        square = x[i, :] @ x[i, :].T
        square[1:, :] += 1
        out[0, i] = (square * square.T).min(axis=1) + (x[i, :] > 0).any(axis=1)


def in_place(x, out):
    for i in cu.ptiles(len(x)):
        x[i, :] -= x[i, :].max(axis=1, keepdims=True)
        out[:, i] = x[i, ::-1].T


OPERATIONS = [transposed, column_sums, running_sums, scalars, symmetric, in_place]


@on_gpu_like_devices
@pytest.mark.parametrize(
    "kernel", [*OPERATIONS[:2], *(pytest.param(x, marks=slow) for x in OPERATIONS[2:])]
)
def test_other_operations(device, built_ins, kernel):
    agrees(kernel, whole((75, 48), np.float32), whole((48, 75), np.float32))


@contextmanager
def race_detector(*hardware):
    """Threads may load shared memory that is past a tile's edge, so here that starts as zeros."""
    lower = target.lower

    def cleared(*args):
        block = lower(*args)
        start = ir.Var("start", FixedArray(UINT8, ()), "shared")
        clear = ir.If(op("=", THREAD, 0), zero_fill(start, (block.shared_bytes,)))
        body = ir.Let(start, None), clear, ir.Eval(op("syncthreads")), *block.body
        return block._replace(body=body)

    blocks = target.Blocks(target.Hardware(*hardware))
    with (
        cu.device("check"),
        mock.patch.object(tile_loops, "target_of", lambda device: blocks),
        mock.patch.object(target, "lower", cleared),
    ):
        yield


@slow
@pytest.mark.parametrize("shared_bytes", [48 * 1024, 2048])
@pytest.mark.parametrize("kernel", OPERATIONS)
def test_barriers_leave_no_race(kernel, shared_bytes):
    """With little shared memory, tiles go to global memory and products take smaller steps."""
    with race_detector(64, shared_bytes, 0, shared_bytes > 2048, False):
        agrees(kernel, whole((43, 20), np.float32), whole((20, 43), np.float32))


@slow
def test_the_race_detector_sees_a_missing_barrier():
    with (
        race_detector(64, 48 * 1024, 0, False, False),
        mock.patch.object(shared_memory, "BARRIER", ir.Eval(ir.Const(INT, 0))),
        pytest.raises(cu.KernelError, match="race"),
    ):
        agrees(symmetric, whole((43, 20), np.float32), whole((20, 43), np.float32))
