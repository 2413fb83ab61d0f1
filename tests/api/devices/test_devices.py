"""The choice of a device, contexts, faults, forks and exits."""

import os
import threading

import pytest

import clcuda.api as cu
from clcuda.api.backends.cuda import toolchains
from clcuda.api.devices import registry
from clcuda.driver_api import driver, ffi
from tests.support.runtime import SOURCE, add, floats, lose_context, run_python
from tests.support.standin import standin_environment


def test_devices_nest_and_bad_names_are_refused(standin):
    with cu.device("cpu") as cpu:
        with cu.with_cuda(1) as second:
            assert cu.current_device() is second and second.name == "cuda:1"
        assert cu.current_device() is cpu
    assert registry.get_device("cuda") is cu.current_device()
    assert cu.gpu_count() == 2
    for name, words in [("tpu", 'use "cpu"'), ("cuda:-1", 'use "cpu"'), ("cuda:2", "offers 2 GPU")]:
        with pytest.raises(ValueError, match=words), cu.device(name):
            pass


@pytest.fixture
def choose_default(standin, monkeypatch):
    monkeypatch.delenv("CLCUDA_DEVICE")

    def choose(**settings):
        standin.restart(**settings)
        return registry._choose_default().name

    return choose


@pytest.mark.filterwarnings("error")
def test_the_default_is_the_gpu_if_there_is_one(choose_default, monkeypatch):
    assert choose_default() == "cuda:0"
    assert choose_default(device_count=0) == "cpu"
    monkeypatch.setenv("CLCUDA_DEVICE", "cuda:1")
    assert choose_default() == "cuda:1"
    monkeypatch.setenv("CLCUDA_DEVICE", "tpu")
    with pytest.raises(ValueError, match=r"CLCUDA_DEVICE.*'tpu'"):
        choose_default()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"driver_version": 11080}, "the driver is for CUDA 11"),
        ({"architecture": 35}, "no longer compiles for sm_35"),
        ({}, r"pip install \"\.\[cuda\]\""),
    ],
)
def test_a_gpu_that_cannot_be_used_gives_one_warning(choose_default, monkeypatch, settings, words):
    if not settings:
        monkeypatch.setattr(toolchains, "find", lambda: None)
    with pytest.warns(RuntimeWarning, match=words) as caught:
        assert choose_default(**settings) == registry._choose_default().name == "cpu"
    assert len(caught) == 1


def test_with_no_driver_the_cpu_is_chosen_and_asking_for_a_gpu_says_why():
    code = """
import ctypes, sys
try:
    ctypes.CDLL("libcuda.so.1")
    sys.exit(77)
except OSError:
    pass
print(cu.current_device().name, cu.gpu_count(), "cuda.bindings" in sys.modules)
with cu.device("cuda:0"):
    pass"""
    run = run_python(code, {k: v for k, v in os.environ.items() if k != "CLCUDA_DEVICE"})
    if run.returncode == 77:
        pytest.skip("this needs a machine with no NVIDIA driver")
    assert run.stdout.split() == ["cpu", "0", "False"]
    assert "no NVIDIA driver was found" in run.stderr


def test_a_second_thread_allocates(cuda_device):
    gpu, made = cu.current_device(), []

    def allocate():
        with cu.device(gpu):
            made.append(cu.DeviceMemory("float", 12345))

    thread = threading.Thread(target=allocate)
    thread.start()
    thread.join()
    add(made[0], n=2)
    out = floats(3)
    cu.memcpy(out, made[0], 3)
    assert out.tolist() == [1, 1, 0]


def test_other_code_may_change_the_context_and_finds_it_unchanged(cuda_device):
    block = cu.MemoryBlock("float", 4)
    add(block)
    driver.cuCtxSetCurrent(ffi.NULL)
    add(block)
    theirs = driver.cuCtxCreate(ffi.NULL, 0, 0)
    try:
        add(block, stream=cu.Stream())
        assert block[0] == 3
        assert driver.cuCtxGetCurrent() == theirs
    finally:
        driver.cuCtxDestroy(theirs)


def test_a_private_context_is_destroyed_and_its_blocks_live_on(standin):
    block, stream = cu.MemoryBlock("float", 4), cu.Stream()
    add(block)
    before = standin.live
    with cu.with_cuda(0, private=True) as private:
        add(block, stream=stream)
        assert standin.live["contexts"] == before["contexts"] + 1
    assert standin.live == before
    add(block, stream=stream)
    stream.synchronize()
    assert block[0] == 3
    with pytest.raises(cu.CudaError, match="closed"), cu.device(private):
        add(block)


def test_a_module_is_unloaded_once_dropped_and_after_its_work(standin):
    block = cu.MemoryBlock("float", 4)
    module = cu.module(SOURCE)
    module.add(block, 1.0, 4, grid_dim=1, block_dim=4)
    assert standin.live["modules"] == 1
    del module
    standin.leaks()
    assert (standin.live["modules"], block[0]) == (0, 1)


def test_a_failed_assert_is_a_kernel_error_and_the_context_is_lost(standin):
    on_both, only_on_gpu = cu.asblock(floats()), cu.MemoryBlock("float", 4)
    on_both.sync("host-to-device")
    add(only_on_gpu)
    cu.synchronize()
    lose_context()
    with pytest.raises(cu.KernelError, match="assertion failed in kernel insist") as caught:
        cu.synchronize()
    assert caught.value.kernel == "insist"
    for use in (only_on_gpu.numpy, lambda: add(floats())):
        with pytest.raises(cu.CudaError, match="context of cuda:0 is lost"):
            use()
    with cu.device("cuda:1"):
        add(on_both)
    assert on_both[7] == 8


def test_a_fault_that_a_finaliser_meets_is_raised_by_the_next_call(standin):
    stream = cu.Stream()
    lose_context(stream=stream)
    del stream
    with pytest.raises(cu.KernelError, match="assertion failed"):
        cu.synchronize()


def test_a_fork_gets_a_clear_error_and_the_exit_is_clean():
    code = f"""
import os, sys
add = cu.module({SOURCE!r}).add
block, stream = cu.MemoryBlock("float", 4), cu.Stream()
pinned, event = cu.HostMemory("float", 4, pinned=True), cu.Event().record(stream)
launch = lambda x: add(x, 1.0, 4, grid_dim=1, block_dim=4, stream=stream)
launch(block)
if not os.fork():
    for use in (block.numpy, cu.with_cuda(1).__enter__):
        try:
            use()
        except cu.CudaError as error:
            print("spawn" in str(error))
    with cu.device("cpu"):
        launch(array := np.zeros(4, "f4"))
    print(array[0])
    sys.exit()
print(os.wait()[1], block[0])
launch(block)
capsule, block.cycle = block.__dlpack__(), block"""
    run = run_python(code, standin_environment() | {"PYTHONWARNINGS": "ignore::DeprecationWarning"})
    assert (run.stdout.split(), run.stderr, run.returncode) == (
        ["True", "True", "1.0", "0", "1.0"],
        "",
        0,
    )


def test_a_fault_that_nothing_waited_for_is_reported_at_exit():
    run = run_python(f"cu.module({SOURCE!r}).insist(0)", standin_environment())
    assert "at exit: " in run.stderr and "assertion failed" in run.stderr and "insist" in run.stderr
