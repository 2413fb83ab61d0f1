"""The loops of `gpu_loops` and the library's calls, as each tool's users would write them.

A loop takes its inputs and then its output. Every library call takes the same three arrays.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from benchmarks.sections import gpu_loops


class Tool(NamedTuple):
    version: str
    upload: Callable
    loops: dict
    library: dict


def upload(array):
    memory = cu.DeviceMemory(array.dtype, array.shape)
    cu.memcpy(memory, array)
    return memory


def ours():
    library = {
        "sum": lambda keys, values, keep: cu.sum(values),
        "scan": lambda keys, values, keep: cu.scan(values, dtype=np.int32),
        "sort": lambda keys, values, keep: cu.sort(keys),
        "sort_by_key": lambda keys, values, keep: cu.sort_by_key(keys, values)[1],
        "compact": lambda keys, values, keep: cu.compact(values, keep),
    }
    return Tool("", upload, {name: row[0] for name, row in gpu_loops.LOOPS.items()}, library)


def _with_arrays(xp, int32):
    """The loops in whole-array operations, which CuPy and PyTorch spell alike."""

    def saxpy(x, y, out):
        xp.add(2 * x, y, out=out)

    def stencil(a, out):
        inner = (slice(1, -1),) * a.ndim
        ends = slice(None, -2), slice(2, None)
        shifted = [a[(*inner[:k], end, *inner[k + 1 :])] for k in range(a.ndim) for end in ends]
        xp.add(sum(shifted[1:-1], shifted[0]), shifted[-1], out=out[inner])

    def transpose(a, out):
        out[...] = a.T

    def total(x, out):
        out[0] = x.sum()

    def add_to_rows(a, out):
        out += a.sum(1)

    def histogram(x, out):
        out += int32(xp.bincount(int32(x) + 128, minlength=256))

    loops = {
        each.__name__: each for each in (saxpy, stencil, transpose, total, add_to_rows, histogram)
    }
    return loops | {
        "stencil_3d": stencil,
        "scale_rows": lambda a, out: xp.multiply(a, 2, out=out),
        "row_sums": lambda a, out: xp.sum(a, 1, out=out),
    }


def with_cupy():
    """Its sum and scan are CUB's. Its sort is Thrust's, which is CUB's too."""
    import cupy

    cupy.arange(1).get()
    loops = _with_arrays(cupy, lambda x: x.astype(np.int32))
    library = {
        "sum": lambda keys, values, keep: values.sum().item(),
        "scan": lambda keys, values, keep: values.cumsum(dtype=np.int32),
        "sort": lambda keys, values, keep: cupy.sort(keys),
        "sort_by_key": lambda keys, values, keep: (keys[order := keys.argsort()], values[order])[1],
        "compact": lambda keys, values, keep: values[keep],
    }
    return Tool(cupy.__version__, cupy.asarray, loops, library)


def with_pytorch(device="cuda"):
    import torch

    torch.zeros(1, device=device)
    loops = _with_arrays(torch, torch.Tensor.int)
    loops["saxpy"] = lambda x, y, out: torch.add(y, x, alpha=2, out=out)
    library = {
        "sum": lambda keys, values, keep: values.sum().item(),
        "scan": lambda keys, values, keep: values.cumsum(0, dtype=torch.int32),
        "sort": lambda keys, values, keep: keys.sort().values,
        "sort_by_key": lambda keys, values, keep: values[keys.sort(stable=True).indices],
        "compact": lambda keys, values, keep: values[keep],
    }
    return Tool(torch.__version__, partial(torch.tensor, device=device), loops, library)


def with_triton(device="cuda"):
    from benchmarks.contenders import with_triton

    def run(name, *arrays):
        launch = with_triton.launch_for(name, arrays[0].shape)
        launch.kernel[launch.grid](*arrays, launch.size)

    names = [name for name in gpu_loops.LOOPS if with_triton.launch_for(name, (16,))]
    loops = {name: partial(run, name) for name in names}
    return Tool(with_triton.triton.__version__, with_pytorch(device).upload, loops, {})


def with_numba():
    import numba_cuda
    from numba import cuda

    from benchmarks.contenders import with_numba_cuda

    cuda.to_device(np.zeros(1))

    def run(kernel, rank, *arrays):
        block = [(256,), (32, 8), (32, 4, 2)][rank - 1]
        sizes = zip(arrays[0].shape[:rank][::-1], block, strict=True)
        kernel[tuple(math.ceil(size / step) for size, step in sizes), block](*arrays)

    add = cuda.reduce(lambda a, b: a + b)
    loops = {name: partial(run, *row) for name, row in with_numba_cuda.KERNELS.items()}
    loops["total"] = lambda x, out: add(x, res=out)
    library = {"sum": lambda keys, values, keep: add(values)}
    return Tool(numba_cuda.__version__, cuda.to_device, loops, library)


PEERS = {
    "CuPy": with_cupy,
    "PyTorch": with_pytorch,
    "Triton": with_triton,
    "numba-cuda": with_numba,
}
