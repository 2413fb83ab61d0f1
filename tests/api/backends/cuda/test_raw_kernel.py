"""Kernels written in CUDA C or PTX, shared memory sized at launch, and occupancy."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cuda import compiler
from tests.support.runtime import floats, kernels

SOURCE = """
extern "C" __global__ void reverse(const float *in, float *out, int n, double scale) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = float(scale) * tile[n - 1 - threadIdx.x];
}"""
PARAMETERS = ["const float*", "float *", "int", np.float64]


def launch(kernel, out, shared_bytes=16):
    kernel(floats(4), out, 4, 2.0, grid_dim=1, block_dim=4, shared_bytes=shared_bytes)


@pytest.mark.parametrize("form", ["cuda", "cubin", "ptx"])
def test_each_form_of_source_launches(cuda_device, form, request):
    if cuda_device == "standin":
        request.getfixturevalue("standin").configure(driver_version=99000)
    arch = cu.current_device().arch
    source = SOURCE if form == "cuda" else getattr(compiler, form)(SOURCE, arch)
    out, before = floats(4), cu.transfers()
    launch(cu.RawKernel(source, "reverse", PARAMETERS), out)
    assert out.tolist() == [6, 4, 2, 0]
    assert (cu.transfers() - before).downloads == 1


def test_a_raw_kernel_can_be_captured_and_have_much_shared_memory(cuda_device):
    kernel, out = cu.RawKernel(SOURCE, "reverse", PARAMETERS), cu.MemoryBlock("float", 4)
    with cu.capture() as steps:
        launch(kernel, out, shared_bytes=60_000)
    assert out[0] == 0
    steps.replay()
    assert out[0] == 6
    with pytest.raises(ValueError, match="shared_bytes is 1000000; the limit"):
        launch(kernel, out, shared_bytes=1_000_000)


def test_fixed_shared_arrays_count_against_the_gpus_limit(cuda_device):
    source = """extern "C" __global__ void hoard(float *x) {
      __shared__ volatile float tile[64];
      tile[threadIdx.x] = x[0];
      x[1] = tile[0];
    }"""
    kernel, most = (
        cu.RawKernel(source, "hoard", ["float*"]),
        cu.current_device().limits.shared_bytes,
    )
    with pytest.raises(ValueError, match=f"cannot have shared_bytes={most}"):
        kernel(floats(), grid_dim=1, block_dim=1, shared_bytes=most)


def test_mistakes_are_named(cuda_device):
    kernel = cu.RawKernel(SOURCE, "reverse", PARAMETERS)
    with pytest.raises(TypeError, match="argument 2 of reverse"):
        launch(kernel, np.zeros(4))
    with pytest.raises(TypeError, match="takes 4 arguments"):
        kernel(grid_dim=1, block_dim=1)
    with pytest.raises(TypeError, match=r"sizes \[8, 8, 4, 8\]"):
        launch(cu.RawKernel(SOURCE, "reverse", [*PARAMETERS[:3], "float"]), floats(4))
    with pytest.raises(ValueError, match="no kernel called revers;"):
        launch(cu.RawKernel(SOURCE, "revers", PARAMETERS), floats(4))
    with pytest.raises(TypeError, match="not a parameter type"):
        cu.RawKernel(SOURCE, "reverse", ["float**"])
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"), cu.device("cpu"):
        launch(kernel, floats(4))


def test_the_best_block_size_can_be_launched(cuda_device):
    size, x = kernels.add.best_block_size(), np.zeros(1024, np.float32)
    kernels.add(x, 1.0, 1024, grid_dim=1, block_dim=size)
    assert x.sum() == size and size % 32 == 0
    assert cu.RawKernel(SOURCE, "reverse", PARAMETERS).best_block_size(60_000) % 32 == 0


def test_a_cubin_from_a_compiler_ahead_of_the_driver_loads(standin):
    major, minor = compiler.toolchain().version
    standin.configure(driver_version=1000 * major + 10 * (minor - 1))
    out = floats(4)
    launch(cu.RawKernel(SOURCE, "reverse", PARAMETERS), out)
    assert out[0] == 6
    with pytest.raises(cu.CudaError, match="PTX"):
        launch(cu.RawKernel(compiler.ptx(SOURCE, "sm_90"), "reverse", PARAMETERS), out)
