"""The stand-in's counters, on kernels whose counts can be worked out by hand."""

import numpy as np
import pytest

import clcuda.api as cu

# Each body is run by one block of 64 threads, which is two warps.
CASES = {
    "y[i] = x[i];": {"requests": 4, "sectors": 16, "least_sectors": 16, "read_bytes": 256},
    "y[i] = x[i + 1];": {"sectors": 18, "least_sectors": 16, "read_bytes": 288},
    "y[8 * i] = x[0];": {"sectors": 66, "least_sectors": 10, "written_bytes": 2048},
    "((float4 *)y)[i] = ((float4 *)x)[i];": {"requests": 4, "sectors": 64, "read_bytes": 1024},
    "if (i % 32 < 8) y[i] = 1;": {"requests": 2, "sectors": 2, "written_bytes": 64},
    # A quarter of the lanes write in each pass, and lanes of different passes never join.
    "LOOP (int k = 0; k < n; ++k) if (i % 32 / 8 == k % 4) y[64 * k + i] = 1;": {
        "requests": 16, "sectors": 16,
    },
    # Lanes that leave a loop early wait for the rest.
    "LOOP (int k = 0; k < i % n; ++k) y[64 + 8 * k] = k; y[i] = 1;": {
        "requests": 16, "sectors": 22,
    },
    # The second pass over 2 KiB finds it in the cache. That over 512 KiB does not.
    "PASSES(64 * n)": {"read_bytes": 2048},
    "PASSES(131072)": {"read_bytes": 2 * 524288},
    "s[i] = 1; __syncthreads(); y[i] = s[n];": {
        "shared_requests": 4, "bank_conflicts": 0, "barriers": 1,
    },
    "s[2 * i] = 1; __syncthreads(); y[i] = s[32 * i];": {"bank_conflicts": 2 * (1 + 31)},
    "s[33 * i] = 1; __syncthreads(); y[i] = ((double *)s)[i];": {"bank_conflicts": 0},
    "atomicAdd(y, 1); if (i < n) atomicAdd(s + i, 1);": {
        "global_atomics": 64, "shared_atomics": 8, "written_bytes": 64,
    },
}  # fmt: skip
SOURCE = """
#define LOOP _Pragma("unroll 1") for
#define PASSES(size) LOOP (int k = i; k < 2 * size; k += 64) s[i] += x[k % (size)]; y[i] = s[i];
""" + "".join(
    f"""extern "C" __global__ void case{number}(const float *x, float *y, int n) {{
        __shared__ __align__(16) float s[2112];
        int i = threadIdx.x;
        {body}
    }}\n"""
    for number, body in enumerate(CASES)
)


@pytest.fixture
def counting(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "count")
    return standin


def test_accesses_are_counted_by_warp(counting):
    x, y = (cu.DeviceMemory(np.float32, 131072) for _ in range(2))
    for number, (body, wanted) in enumerate(CASES.items()):
        kernel = cu.RawKernel(SOURCE, f"case{number}", ["const float*", "float*", "int"])
        counting.reset_counts()
        kernel(x, y, 8, grid_dim=1, block_dim=64)
        cu.synchronize()
        assert {name: counting.work[name] for name in wanted} == wanted, body


def test_launches_memsets_and_waits_are_counted(counting):
    kernel = cu.RawKernel(SOURCE, "case0", ["const float*", "float*", "int"])
    x, y = (cu.DeviceMemory(np.float32, 64) for _ in range(2))
    kernel(x, y, 8, grid_dim=1, block_dim=64)
    cu.synchronize()
    once = counting.work["instructions"]
    counting.reset_counts()
    for blocks in 1, 2:
        kernel(x, cu.MemoryBlock(np.float32, 100), 8, grid_dim=blocks, block_dim=64)
    cu.synchronize()
    cu.synchronize()  # finds nothing to wait for
    wanted = {"launches": 2, "warps": 6, "memsets": 2, "memset_bytes": 800, "waits": 1}
    assert {name: counting.work[name] for name in wanted} == wanted
    assert counting.work["instructions"] == 3 * once >= 3 * 64 * 2
