"""The host's side of the HIP device, on the stand-in runtime."""

import threading

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cuda import backend as cuda_backend
from clcuda.api.devices import registry
from clcuda.driver_api import hip as runtime
from clcuda.tools.cli import main
from tests.support.runtime import add, floats, kernels

pytestmark = pytest.mark.hip


@pytest.fixture
def no_nvidia(monkeypatch):
    monkeypatch.setattr(cuda_backend, "_survey", lambda obstacles: (0, ""))


def test_a_device_describes_itself(hip):
    device = cu.current_device()
    assert registry.get_device("hip") is device
    assert (device.name, device.arch) == ("hip:0", "gfx90a:sramecc+:xnack-")
    assert (device.limits.shared_bytes, device.compute_units) == (65536, 2)
    assert kernels.add.best_block_size() == 1024
    with pytest.raises(ValueError, match=r"hip:2.*offers 2"), cu.device("hip:2"):
        pass


def test_streams_are_ordered_and_nothing_leaks(hip):
    x = cu.asblock(floats(), copy=True)
    with cu.Stream() as first, cu.Stream() as second, cu.Timer() as timer:
        for _ in range(3):
            add(x, 1.0, stream=first)
            add(x, 2.0, stream=second)
    assert np.array_equal(x, floats() + 9) and timer.seconds > 0
    del x, timer
    assert not hip.driver.leaks()


def test_a_capture_is_one_graph(hip):
    rows = [cu.asblock(floats() + 1, copy=True) for _ in range(2)]
    with cu.capture() as steps:
        add(rows[0])
        kernels.amplify(rows, 2)  # which has a constant, and a table of addresses
    steps.replay()
    steps.replay()
    assert [row[0] for row in rows] == [10, 4]
    assert hip.driver.calls["cuGraphLaunch"] == 2


def test_a_block_follows_kernels_between_gpus_of_both_makers(hip):
    x, stream = cu.asblock(floats(), copy=True), cu.Stream()
    for name in ("hip:0", "hip:1", "cuda:0", "hip:1"):
        with cu.device(name):
            add(x, stream=stream)
    assert np.array_equal(x, floats() + 4)
    assert hip.driver.copies["peer"] == 1


def test_other_code_keeps_its_current_gpu_and_sees_no_error_of_ours(hip):
    x = cu.asblock(floats(), copy=True)
    for theirs, ours in ((0, "hip:1"), (1, "hip:0")):
        runtime.function("hipSetDevice")(theirs)
        with cu.device(ours), cu.Stream() as stream:
            for _ in range(3):
                add(x, stream=stream)
            assert not stream.done  # which HIP reports as an error
        assert runtime.function("hipGetDevice")() == theirs
    assert runtime.unchecked("hipGetLastError")() == 0
    assert x[0] == 6


def test_a_new_thread_can_use_the_second_gpu(hip):
    x = cu.asblock(floats(), copy=True)

    def work():
        with cu.device("hip:1"):
            add(x), add(x), add(x)

    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert x[0] == 3


def test_words_with_the_top_bit_set_reach_the_gpu(hip):
    device, words = cu.current_device(), np.array([0xFFFFFFFE, 5], np.uint32)
    memory, found = device.allocate(8), np.empty_like(words)
    memory.put(words.tobytes(), device.default_stream)
    memory.download(found.ctypes.data, 8)
    assert found.tolist() == words.tolist()


def test_limits_and_failures_name_their_cause(hip):
    x = cu.MemoryBlock("float", 8)
    with pytest.raises(ValueError, match="4294967296 threads along an axis"):
        kernels.add(x, 1.0, 8, grid_dim=1 << 22, block_dim=1024)
    with pytest.raises(ValueError, match="the limit is 65536"):
        kernels.add(x, 1.0, 8, grid_dim=1, block_dim=8, shared_bytes=65537)
    with pytest.raises(cu.CudaError, match=r"hipMalloc.*hip:0 has no room"):
        cu.current_device().allocate(5 << 30)
    with pytest.raises(cu.KernelError, match="index 8"):
        add(x, n=9)
        cu.synchronize()
    add(y := floats())
    assert y[1] == 2


def test_nvidias_own_features_are_refused_or_run_elsewhere(hip):
    from clcuda.cudax import cublas

    raw = cu.RawKernel('extern "C" __global__ void nothing() {}', "nothing", [])
    with pytest.raises(ValueError, match="needs an NVIDIA GPU, not hip:0"):
        raw(grid_dim=1, block_dim=1)
    add(x := cu.asblock(floats(), copy=True))
    assert not hasattr(x, "__cuda_array_interface__")
    assert cublas.dot(x, x) == 204


def test_the_default_is_cuda_then_hip_then_the_cpu(hip, request, monkeypatch):
    def default():
        registry.reconfigure()
        return registry._choose_default().name

    monkeypatch.delenv("CLCUDA_DEVICE")
    assert default() == "cuda:0"
    request.getfixturevalue("no_nvidia")
    assert default() == "hip:0"
    hip.restart("gfx9999")
    with pytest.warns(RuntimeWarning, match="does not know gfx9999"):
        assert default() == "cpu"


def test_the_best_gpu_may_be_amds(hip, no_nvidia):
    assert registry.get_device("gpu") is cu.current_device()


def test_info_lists_it(hip, capsys):
    assert main(["info"]) == 0
    (row,) = [x for x in capsys.readouterr().out.splitlines() if x.startswith("hip:1")]
    assert row.endswith("gfx90a:sramecc+:xnack-, 4.0 GiB; lacks recursion, forward progress")


def test_the_demo_runs(hip, capsys, monkeypatch):
    monkeypatch.setattr("clcuda.tools.demo._LENGTH", 1 << 12)
    monkeypatch.setattr("clcuda.tools.demo._REPEATS", 1)
    assert main(["demo", "--device", "hip:1"]) == 0
    assert capsys.readouterr().out.count("matches NumPy") == 3
