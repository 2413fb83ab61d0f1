"""A device that has only what the interface requires runs the whole product."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.arrays import address_of
from clcuda.api.devices import registry
from clcuda.api.devices.backends import BACKENDS, Entry
from clcuda.cudax import cublas
from clcuda.tools.cli import main
from tests.support.runtime import DlpackArray, InterfaceArray, add, assign, floats, kernels

SQUARES = """
(defkernel square (void ((x (array float 1)) (y (array float 1))))
  (pfor ((i (length x))) (set (aref y i) (* (aref x i) (aref x i)))))
(defkernel hoard (void ((x float*)))
  (with-shared-memory ((tile float 10000))
    (set (aref tile 0) 1.0)
    (set (aref x 0) (aref tile 0))))
"""


@pytest.fixture
def handles(monkeypatch):
    monkeypatch.setitem(BACKENDS, "handles", Entry("tests.support.handle_device", ("handles:N",)))
    with cu.device("handles") as device:
        yield device
    registry._forget("handles")


def test_one_row_of_the_table_makes_it_known(handles, capsys):
    assert handles.name == "handles:0" and registry.get_device("handles:0") is handles
    with pytest.raises(ValueError, match=r"'handles:2'.*\"handles:N\""), cu.device("handles:2"):
        pass
    assert main(["info"]) == 0
    assert "a device for tests" in capsys.readouterr().out


def test_a_block_is_copied_once_each_way(handles):
    block, before = cu.asblock(floats(), copy=True), cu.transfers()
    for _ in range(5):
        add(block)
    assert list(block) == list(floats() + 5)
    assert (cu.transfers() - before)[:3] == (1, 1, 0)


def test_views_keep_their_offsets_and_their_overlap(handles):
    x, expected = floats(12), floats(12)
    assign(x[1:7], x[:6])
    assign(x[::-2], x[6:])
    expected[1:7] = expected[0]
    for i in range(6):
        expected[11 - 2 * i] = expected[6 + i]
    assert x.tolist() == expected.tolist()
    with cu.resident(x):
        add(x[4:])
        add(x[:0])
    assert x.tolist() == [*expected[:4], *expected[4:] + 1]


def test_lists_of_arrays_and_globals(handles):
    rows = [floats() + 1, cu.asblock(floats() + 3, copy=True)]
    kernels.amplify(rows, 2)
    assert (rows[0][0], rows[1][0]) == (2, 6)


def test_streams_events_and_replays(handles):
    block, array = cu.MemoryBlock("float", 8), floats()
    with cu.capture() as steps:
        add(block)
        assign(array, block)
    with cu.Stream() as stream, cu.Timer(stream) as timer:
        add(block, stream=stream)
        event = cu.Event().record(stream)
        assert not event.done and not stream.done
        with cu.device("cpu"):
            stream.wait(event)
        assert event.done
        for count in (2, 3):
            steps.replay(stream)
            assert array.tolist() == [count] * 8
    assert timer.seconds > 0


def test_copies_between_any_two_devices(handles, cuda_device):
    names = ["cpu", "check", "handles:0", "handles:1", "cuda:0"]
    block, count = cu.asblock(np.zeros(8, np.float32), copy=True), 0
    for first in names:
        for second in names:
            with cu.device(first):
                source = cu.DeviceMemory("float", 8)
                cu.memcpy(source, floats() + count)
                add(block)
            with cu.device(second):
                target, result = cu.DeviceMemory("float", 8), np.empty(8, np.float32)
                cu.memcpy(target, source)
                add(target)
                add(block)
            cu.memcpy(result, target)
            assert result.tolist() == (floats() + count + 1).tolist()
            count += 2
    assert list(block) == [count] * 8


@pytest.mark.parametrize("kind", [InterfaceArray, DlpackArray])
def test_another_librarys_gpu_array_is_copied_here_and_back(handles, cuda_device, kind):
    array = kind([1, 2, 3])
    with cu.device(handles):
        add(array)
    assert array.read() == [2, 3, 4]


def test_other_libraries_get_host_memory_and_no_address(handles):
    block = cu.MemoryBlock("float", 8)
    add(block)
    assert not hasattr(block, "__cuda_array_interface__")
    assert np.from_dlpack(block).tolist() == [1] * 8
    assert cublas.dot(block, floats()) == 28
    with pytest.raises(ValueError, match="handles:0 has no address"):
        _ = cu.DeviceMemory("float", 8).address
    with pytest.raises(cu.CudaError, match="needs an NVIDIA GPU"), cublas.library.session():
        pass
    with pytest.raises(ValueError, match="needs an NVIDIA GPU, not handles:0"):
        cu.RawKernel("", "k", [])(grid_dim=1, block_dim=1)


def test_library_kernels_and_derivatives(handles):
    square, x = cu.module(SQUARES).square, floats(300)

    def loss(x):
        square(x, y := np.zeros_like(x))
        return cu.sum(y)

    assert cu.scan(x).tolist() == np.cumsum(x).tolist()
    assert cu.grad(loss)(x).tolist() == (2 * x).tolist()


def test_its_own_limits_are_checked(handles):
    x = floats()
    with pytest.raises(ValueError, match=r"add needs 512 threads a block; .* 256 on handles:0"):
        kernels.add(x, 1.0, 8, grid_dim=1, block_dim=(256, 2))
    with pytest.raises(ValueError, match="hoard needs 40000 bytes of shared memory"):
        cu.module(SQUARES).hoard(x, grid_dim=1, block_dim=1)
    assert x.tolist() == floats().tolist()


@pytest.mark.parametrize("name", ["cpu", "handles:0", "cuda:0"])
def test_an_allocation_moves_bytes(handles, cuda_device, name):
    device, data = registry.get_device(name), np.arange(16, dtype=np.uint8)
    first, second, stream = device.allocate(16), device.allocate(16), device.stream()
    first.upload(address_of(data), 16, stream)
    first.zero(4, stream)
    first.upload(address_of(data), 2, stream, offset=8)
    second.copy_from(first, 16, device.default_stream)
    second.download(address_of(data), 10, offset=2)
    assert data[:11].tolist() == [0, 0, 4, 5, 6, 7, 0, 1, 10, 11, 10]
