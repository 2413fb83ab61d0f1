"""The stand-in driver is as strict as the tests that rely on it assume."""

import ctypes
import signal
import subprocess
import sys

import numpy as np
import pytest

from clcuda.api.backends.cuda import compiler
from clcuda.driver_api import CudaError, driver, ffi
from tests.support.standin import build_library, standin_environment

SOURCE = """
__constant__ int bias;
extern "C" __global__ void __launch_bounds__(128) run(int *out, char mode, double unused) {
    extern __shared__ int staged[];
    int me = threadIdx.x;
    if (mode == 0) out[me] += me + bias;
    if (mode == 1) out[me] = __shfl_down_sync(0xffffffff, me, 1);
    if (mode == 2) out[me] = __ballot_sync(1, true);
    if (mode == 3) { if (me < 16) __syncwarp(); __syncthreads(); }
    if (mode == 4) { if (me < 16) __syncthreads(); else { out[me] = 1; __syncthreads(); } }
    if (mode == 5) staged[me] = 1;
    if (mode == 6) out[me] = me < 32 ? me / bias : 7;
}
"""
ADD, SHUFFLE, OUTSIDE_MASK, ABSENT_LANE, SPLIT_BARRIER, OVERRUN, DIVIDE = range(7)


class Rig:
    def __init__(self):
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0))
        self.module = driver.cuModuleLoadData(compiler.cubin(SOURCE, "sm_90"))
        self.function = driver.cuModuleGetFunction(self.module, b"run")
        self.out = driver.cuMemAlloc(256)
        driver.cuMemsetD8(self.out, 0, 256)
        driver.cuCtxSynchronize()

    def launch(self, mode, stream=ffi.NULL, threads=64, out=None, shared=0):
        values = ("uintptr_t *", out or self.out), ("int8_t *", mode), ("double *", 0)
        cells = [ffi.new(*value) for value in values]
        parameters = ffi.new("void *[]", cells)
        driver.cuLaunchKernel(
            self.function, 1, 1, 1, threads, 1, 1, shared, stream, parameters, ffi.NULL
        )

    def read(self, stream=ffi.NULL):
        result = np.empty(64, np.int32)
        driver.cuMemcpyDtoHAsync(ffi.from_buffer(result), self.out, 256, stream)
        driver.cuStreamSynchronize(stream)
        return result.tolist()


@pytest.fixture
def rig(standin):
    return Rig()


def refuses(name):
    return pytest.raises(CudaError, match=name)


def test_a_kernel_runs_with_the_constants_of_its_module(rig):
    address, size = driver.cuModuleGetGlobal(rig.module, b"bias")
    driver.cuMemcpyHtoD(address, ffi.new("int *", 100), size)
    rig.launch(ADD)
    assert rig.read() == list(range(100, 164))
    other = Rig()
    other.launch(ADD)
    assert other.read() == list(range(64))


def test_parameters_are_laid_out_as_in_the_cubin(rig):
    layout = [driver.cuFuncGetParamInfo(rig.function, i) for i in range(3)]
    assert layout == [(0, 8), (8, 1), (16, 8)]


def test_a_missing_wait_gives_a_stale_result(rig):
    first, second = (driver.cuStreamCreate(0) for _ in range(2))
    event = driver.cuEventCreate(0)
    rig.launch(ADD, first)
    driver.cuEventRecord(event, first)
    assert rig.read(second) == [0] * 64
    driver.cuStreamWaitEvent(second, event, 0)
    assert rig.read(second) == list(range(64))


@pytest.mark.parametrize(("flags", "last"), [(0, 63), (1, 0)])
def test_the_default_stream_waits_for_blocking_streams_alone(rig, flags, last):
    rig.launch(ADD, driver.cuStreamCreate(flags))
    assert rig.read()[-1] == last


def test_a_graph_runs_only_when_launched(rig):
    stream = driver.cuStreamCreate(1)
    driver.cuStreamBeginCapture(stream, 0)
    rig.launch(ADD, stream)
    graph = driver.cuGraphInstantiateWithFlags(driver.cuStreamEndCapture(stream), 0)
    for _ in range(3):
        driver.cuGraphLaunch(graph, stream)
    assert rig.read(stream)[-1] == 3 * 63


def test_a_shuffle_from_a_lane_that_the_block_lacks_is_garbage(rig):
    rig.launch(SHUFFLE, threads=40)
    result = rig.read()
    assert result[:39] == [*range(1, 32), 31, *range(33, 40)]
    assert result[39] not in range(64)


def test_division_by_zero_does_not_trap(rig):
    rig.launch(DIVIDE)
    assert rig.read()[32:] == [7] * 32


@pytest.mark.parametrize("mode", [OUTSIDE_MASK, ABSENT_LANE, SPLIT_BARRIER, OVERRUN])
def test_a_fault_in_a_kernel_is_sticky(rig, mode):
    rig.launch(mode, shared=128)
    for call in (driver.cuCtxSynchronize, lambda: driver.cuMemAlloc(8)):
        with refuses("ILLEGAL|LAUNCH_FAILED"):
            call()


def test_a_kernel_cannot_reach_pageable_memory(rig, monkeypatch):
    monkeypatch.delenv("STANDIN_PTX", raising=False)  # PTX does not say what is a pointer
    host = np.zeros(64, np.int32)
    rig.launch(ADD, out=host.ctypes.data)
    with refuses("ILLEGAL_ADDRESS"):
        driver.cuCtxSynchronize()
    assert not host.any()


def test_launch_limits(rig):
    for wrong in ({"threads": 129}, {"threads": 0}, {"shared": 48 * 1024 + 1}):
        with refuses("INVALID_VALUE"):
            rig.launch(ADD, **wrong)


def test_calls_need_the_right_context(rig):
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(1))
    with refuses("INVALID_HANDLE"):
        rig.launch(ADD)
    driver.cuCtxSetCurrent(ffi.NULL)
    with refuses("INVALID_CONTEXT"):
        driver.cuMemAlloc(8)


def test_images_must_suit_the_driver_and_the_device(rig, standin):
    text = compiler.ptx(SOURCE, "sm_80").encode()
    standin.configure(driver_version=12000)
    with refuses("UNSUPPORTED_PTX_VERSION"):
        driver.cuModuleLoadData(text)
    with refuses("NO_BINARY_FOR_GPU"):
        driver.cuModuleLoadData(compiler.cubin(SOURCE, "sm_80"))
    standin.configure(driver_version=99000)
    assert driver.cuModuleGetFunction(driver.cuModuleLoadData(text), b"run")


def test_counts_capacity_and_injected_failures(rig, standin):
    standin.reset_counts()
    standin.configure(capacity=1000)
    standin.fail("cuMemAlloc", nth=2)
    kept = driver.cuMemAlloc(500)
    for name in ("UNKNOWN", "OUT_OF_MEMORY"):
        with refuses(name):
            driver.cuMemAlloc(500)
    rig.read()
    assert (standin.calls["cuMemAlloc"], standin.injected) == (3, 1)
    assert standin.copies == {"device_to_host": 1}
    assert standin.leaks() == {"device_memory": 2}
    driver.cuMemFree(kept)
    assert standin.leaks() == {"device_memory": 1}
    with refuses("INVALID_VALUE"):
        driver.cuMemFree(kept)


def test_another_stand_in_can_reach_device_memory(rig, tmp_path):
    source = tmp_path / "last.cpp"
    source.write_text("""
        #include "standin.h"
        extern "C" int last(void *p) {
            return standin_flush(0) ? -1 : ((int *)standin_translate(p, 256))[63];
        }""")
    library = ctypes.CDLL(str(build_library("liblast.so", [source])))
    rig.launch(ADD)
    assert library.last(ctypes.c_void_p(rig.out)) == 63


def test_the_host_cannot_read_device_memory():
    script = """if True:
        import ctypes, resource
        from clcuda.driver_api import driver
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        driver.cuInit(0)
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0))
        print(driver.cuDeviceGetCount(), flush=True)
        ctypes.string_at(driver.cuMemAlloc(8), 8)"""
    environment = standin_environment(device_count=3)
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (result.stdout, result.returncode) == (b"3\n", -signal.SIGSEGV)
