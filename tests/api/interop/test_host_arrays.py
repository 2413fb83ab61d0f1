"""Other libraries' arrays in host memory, PyTorch's and JAX's among them."""

import array
import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import SOURCE, add, assign, floats, run_python


class OnlyDlpack:
    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


class OnlyArray:
    def __init__(self, give):
        self.give = give

    def __array__(self, dtype=None, copy=None):
        return self.give()


def test_each_protocol_is_written_in_place(device):
    plain, data = array.array("f", [1, 2]), floats()
    add(plain)
    add(OnlyArray(lambda: data), n=8)
    assign(OnlyDlpack(data[::-4]), plain, 2)
    add(OnlyDlpack(data[:0]), n=0)
    assert data.tolist() == [1, 2, 3, 3, 5, 6, 7, 2]


def test_what_is_read_only_or_a_copy_is_refused_as_an_output(device):
    frozen, out = np.frombuffer(floats().tobytes(), np.float32), floats() * 0
    for value in (memoryview(frozen), OnlyDlpack(frozen), OnlyArray(floats)):
        assign(out, value)
        assert out[7] == 7
        with pytest.raises(ValueError, match="argument x of add is read-only"):
            add(value, n=8)


def test_a_block_is_exported_with_no_copy():
    block = cu.asblock(floats())
    assert np.shares_memory(np.from_dlpack(block), np.asarray(block))
    assert not np.shares_memory(np.from_dlpack(block, copy=True), np.array(block))
    exported = memoryview(block) if sys.version_info >= (3, 12) else block.__buffer__(0)
    assert np.shares_memory(exported, block.numpy())
    # From Python 3.12 NumPy reads the block's buffer, and so words the refusal itself.
    with pytest.raises(ValueError, match=r"without a copy|Unable to avoid copy"):
        np.array(block, np.float64, copy=False)


INNER = np.dtype([("wide", "f8"), ("narrow", "i4")], align=True)


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype({"names": ["first", "last"], "formats": ["f4", "i4"], "itemsize": 16}),
        np.dtype([("first", "i1"), ("inner", INNER), ("last", "i1")], align=True),
        np.dtype([("first", "i8"), ("inner", INNER), ("last", "i8")]),
    ],
)
def test_padded_structs_reach_numpy_with_their_layout(dtype):
    block = cu.MemoryBlock(dtype, 2)
    block.numpy()["last"] = 7, 8
    assert np.asarray(block).dtype == dtype
    assert np.asarray(block)["last"].tolist() == np.array(block)["last"].tolist() == [7, 8]
    assert block.__buffer__(0).nbytes == block.nbytes
    with pytest.raises(BufferError, match="padding"):
        block.__buffer__(4)


def test_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(8.0)
    add(tensor[2:])
    assign(tensor[::4], torch.tensor([-1.0]).expand(2))
    add(torch.empty(0))
    assert tensor.tolist() == [-1, 1, 3, 4, -1, 6, 7, 8]
    block = cu.asblock(tensor)
    tensor[0] = 10
    with cu.resident(block):
        add(block)
    assert tensor[0] == 11
    block = cu.asblock(floats())
    with cu.device("cpu"):
        shared = torch.from_dlpack(block)
    shared *= 2
    add(block)
    block.free()
    assert shared[7] == 15
    for value, words in [
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2).to(torch.float8_e5m2), "no type for"),
        (torch.ones(1, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (torch.ones(2, device="meta"), "cannot be shared"),
    ]:
        with pytest.raises(TypeError, match=f"argument x of add.*{words}"):
            add(value)


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_jax_arrays_are_inputs_only():
    # In a process of its own: JAX starts threads that make every later fork warn.
    code = f"""
import jax, jax.numpy as jnp
m, x, out = cu.module({SOURCE!r}), jnp.arange(4.0) * 2, cu.MemoryBlock("float", 4)
m.assign(out, x, 4)
print(jax.dlpack.from_dlpack(out).sum())
print(cu.asblock(x).numpy().ctypes.data == x.unsafe_buffer_pointer())
for target in (x, cu.asblock(x)):
    try:
        m.assign(target, out, 4)
    except ValueError as error:
        print("read-only" in str(error))"""
    run = run_python(code, os.environ | {"JAX_PLATFORMS": "cpu", "CLCUDA_DEVICE": "cpu"})
    assert run.stdout.split() == ["12.0", "True", "True", "True"], run.stderr
