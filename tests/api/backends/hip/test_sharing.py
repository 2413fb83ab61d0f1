"""DLPack on ROCm, whose device type is 10 and whose default stream is 0."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support import gpu_libraries
from tests.support.runtime import add, capsule_words, floats

pytestmark = pytest.mark.hip
ROCM = 10


class Guest:
    """Another library's array, in the memory of a block that it has borrowed."""

    def __init__(self, values):
        self.block, self.streams = cu.asblock(values, copy=True), []
        self.capsule, self.place = self.block.__dlpack__(stream=0), self.block.__dlpack_device__()
        self.address = capsule_words(self.capsule)[0]

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = np.empty(len(self.block), np.float32).__dlpack__()
        capsule_words(capsule)[:] = capsule_words(self.capsule)
        return capsule


def test_a_block_is_exported_as_rocm_memory(hip):
    with cu.device("hip:1"):
        guest = Guest(floats())
        assert guest.place == (ROCM, 1) and capsule_words(guest.capsule)[1] == ROCM | 1 << 32
        for stream in (1, 2):
            with pytest.raises(BufferError, match="the default stream is 0"):
                guest.block.__dlpack__(stream=stream)
    asked = cu.asblock(floats(), copy=True).__dlpack__(dl_device=(ROCM, 1))
    assert capsule_words(asked)[1] == ROCM | 1 << 32


def test_an_array_is_used_in_place_and_told_of_our_stream(hip):
    guest = Guest(floats())
    hip.driver.reset_counts()
    add(guest, n=8)
    with cu.Stream() as stream:
        add(guest, n=8, stream=stream)
        assert guest.streams == [0, 0, stream.__cuda_stream__()[1]]
    assert not hip.driver.copies
    assert np.array_equal(guest.block, floats() + 2)


def test_an_array_is_not_taken_for_one_on_nvidias_gpu_of_the_same_number(hip):
    guest = Guest(floats())
    with cu.device("cuda:0"), pytest.raises(ValueError, match="is on hip:0, but"):
        add(guest, n=8)
    with cu.device("cpu"):
        add(guest, n=8)
    with cu.device("cuda:0"):
        add(adopted := cu.asblock(guest))
        assert np.array_equal(adopted, floats() + 2)


@pytest.fixture
def rocm_torch(hip, monkeypatch):
    torch = pytest.importorskip("torch")
    library = gpu_libraries.pytorch(monkeypatch, ROCM)
    monkeypatch.setattr(torch.version, "hip", "6.3")
    return library


def test_pytorchs_tensors_repeat_quickly_on_the_default_stream_only(hip, rocm_torch):
    guest = Guest(floats())
    tensor = rocm_torch.over(guest.address, 8)
    for _ in range(5):
        add(tensor)
    assert rocm_torch.asked == 1
    with cu.Stream() as stream:
        rocm_torch.current = stream.__cuda_stream__()[1]
        add(tensor, stream=stream)
        add(tensor, stream=stream)
    assert rocm_torch.asked > 2
    assert np.array_equal(guest.block, floats() + 7)


def test_a_wrapped_kernel_runs_where_its_tensors_are(hip, rocm_torch, monkeypatch):
    import torch

    from clcuda.api.autodiff.frameworks.pytorch import running

    @cu.defkernel
    def squares(x: cu.Array[cu.float32, 1], y: cu.Array[cu.float32, 1]):
        for i in cu.prange(len(x)):
            y[i] = x[i] * x[i]

    given, made = Guest(floats()), Guest(floats())
    x, y = (rocm_torch.over(guest.address, 8) for guest in (given, made))
    function = cu.torch_function(squares, outputs={"y": lambda x: x})
    monkeypatch.setattr(running.Bound, "allocated", lambda self, tensors: [y])
    monkeypatch.setattr(torch.Tensor, "device", torch.device("cuda:0"), raising=False)
    with cu.device("cpu"):
        function.apply(x)
    assert np.array_equal(made.block, floats() ** 2)
