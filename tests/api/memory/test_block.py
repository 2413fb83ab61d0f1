"""Memory blocks as arrays, on every device."""

import copy
import pickle
import threading

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.arrays import address_of
from clcuda.api.memory.dtypes import dtype_of, type_of
from clcuda.lang.ir.types import NAMED
from tests.support.runtime import add, assign, floats, kernels


def test_every_named_type_has_a_dtype_of_its_size_and_back():
    for kind in NAMED.values():
        assert dtype_of(kind).itemsize == kind.size
        assert type_of(dtype_of(kind)) == kind
    assert type_of(np.dtype([("a", "u1"), ("b", "f8")], align=True)).offsets == (0, 8)
    with pytest.raises(TypeError, match="lacks CUDA's layout"):
        type_of([("a", "u1"), ("b", "f8")])
    with pytest.raises(TypeError, match="no type for the dtype datetime64"):
        type_of("datetime64[s]")


def test_address_of_agrees_with_numpy():
    for array in (floats(), floats()[3:], floats()[::-1], np.empty(0), np.ma.ones(2)):
        assert address_of(array) == array.ctypes.data


def test_element_types_and_shapes():
    assert cu.MemoryBlock("float", 3).dtype == np.float32
    assert cu.MemoryBlock("float64", 3).dtype == cu.MemoryBlock(np.float64, 3).dtype == np.float64
    block = cu.MemoryBlock("float4", (2, 3))
    assert (block.shape, block.size, block.nbytes, len(block)) == ((2, 3), 6, 96, 2)


@pytest.mark.parametrize(
    ("kind", "shape", "error", "words"),
    [
        ("flaot", 1, TypeError, "not an element type"),
        (None, 1, TypeError, "not an element type"),
        (object, 1, TypeError, "cannot hold"),
        (">f4", 1, TypeError, "cannot hold"),
        ("float", -1, ValueError, "negative"),
        ("float", 2.5, TypeError, "shape"),
        ("float", (2**40, 2**40), ValueError, "larger than any memory"),
    ],
)
def test_bad_blocks_are_refused(kind, shape, error, words):
    with pytest.raises(error, match=words):
        cu.MemoryBlock(kind, shape)


def test_a_new_block_holds_zeros_even_in_reused_memory(device):
    for _ in range(2):
        with cu.MemoryBlock("float", 8) as block:
            add(block, 3.0)
            assert list(block) == [3] * 8


def test_explicit_sync_works_and_never_overwrites_newer_data(device):
    block = cu.MemoryBlock("float", 2)
    block[0] = 5
    block.sync("host-to-device")
    add(block)
    block.sync("host-to-device")
    block.sync("device-to-host")
    block[1] = 9
    block.sync("device-to-host")
    add(block)
    assert list(block) == [7, 10]
    with pytest.raises(ValueError, match="host-to-device"):
        block.sync("up")


@pytest.mark.parametrize(
    "take",
    [
        lambda block: block.numpy(),
        lambda block: block.numpy().reshape(2, 4).ravel()[:6],
        lambda block: block[:6],
        lambda block: np.asarray(block),
        lambda block: np.asarray(memoryview(block.numpy())),
        lambda block: np.from_dlpack(block, device="cpu"),
    ],
)
def test_a_view_is_never_stale_and_its_writes_are_never_lost(device, take):
    block = cu.asblock(floats())
    add(block)
    view = take(block)
    add(block)
    assert view[3] == 5
    view[3] = 100
    add(block)
    assert view[3] == 101
    view[3] = 200
    del view
    add(block)
    assert block[3] == 201


def test_a_struct_element_is_a_live_view_too(device):
    block = cu.MemoryBlock([("x", "f4")], 2)
    element = block[1]
    block.sync("host-to-device")
    element["x"] = 4
    assert np.array(cu.asblock(block, copy=True))["x"].tolist() == [0, 4]
    assert block._host_is_shared()


def test_asblock_shares_an_array_that_its_owner_still_writes(device):
    array = floats()
    block, separate = cu.asblock(array), cu.asblock(array, copy=True)
    add(block)
    array[0] += 10
    add(block)
    assert array[0] == block[0] == 12
    assert separate[0] == 0
    assert cu.asblock(block) is block


def test_asblock_refuses_what_it_cannot_share(device):
    with pytest.raises(ValueError, match="copy=True"):
        cu.asblock(floats()[::2])
    assert list(cu.asblock(floats()[::-2], copy=True)) == [7, 5, 3, 1]
    with pytest.raises(TypeError, match="must be an array"):
        cu.asblock(3)
    frozen = cu.asblock(np.frombuffer(bytes(8), np.float32))
    with pytest.raises(ValueError, match="read-only"):
        add(frozen)
    with pytest.raises(ValueError, match="read-only"):
        frozen[0] = 1


def test_a_freed_block_is_refused_and_its_views_stay_valid(device):
    block = cu.asblock(floats())
    add(block)
    view = block.numpy()
    block.free()
    for use in (add, cu.MemoryBlock.numpy, cu.MemoryBlock.free, list, pickle.dumps):
        with pytest.raises(ValueError, match="freed"):
            use(block)
    assert view[7] == 8


def test_a_failed_assignment_keeps_the_contents(device):
    block = cu.MemoryBlock("float", 4)
    add(block)
    with pytest.raises(ValueError, match="broadcast"):
        block[:] = [1, 2]
    assert list(block) == [1] * 4


def test_empty_blocks_and_arrays_do_nothing(device):
    before = cu.transfers()
    block = cu.MemoryBlock("float", 0)
    add(block)
    assign(floats(0), block)
    assert block.numpy().shape == (0,)
    assert not any(cu.transfers() - before)


def test_blocks_pickle_and_copy_as_data(device):
    block = cu.asblock(floats())
    add(block)
    twins = [pickle.loads(pickle.dumps(block)), copy.copy(block), copy.deepcopy(block)]
    add(block)
    assert [twin[7] for twin in twins] == [8, 8, 8]
    with pytest.raises(ValueError, match="format 2"):
        cu.MemoryBlock.__new__(cu.MemoryBlock).__setstate__({"format": 2})


def test_a_block_knows_which_elements_have_been_written():
    block = cu.MemoryBlock("float", 4)
    assign(floats(4), block)
    assert block[0] == 0 and block._written is False
    block[1] = block[2:3] = 1
    assert block._written.tolist() == [False, True, True, False]
    add(block)
    assert block._written is True
    assert cu.asblock(floats())._written is True


def test_data_follows_a_kernel_that_is_pinned_to_the_cpu(device):
    block = cu.asblock(floats(3))
    add(block)
    kernels.double_on_host(block, 3)
    add(block)
    assert list(block) == [3, 5, 7]


def test_four_threads_work_on_their_own_blocks(device):
    chosen, totals = cu.current_device(), []

    def work():
        with cu.device(chosen):
            block = cu.MemoryBlock("float", 4)
            for _ in range(100):
                add(block)
            totals.append(block[3])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [100] * 4


def test_augmented_assignment_changes_the_block_itself():
    block = alias = cu.MemoryBlock("float", 2)
    block += np.array([3, 5])
    block -= 1
    block *= block
    block /= 2
    assert block is alias and list(alias) == [2, 8]


def test_a_mask_is_never_ignored():
    with pytest.raises(ValueError, match="masked elements"):
        cu.asblock(np.ma.array([1, 2], mask=[False, True]))
    assert list(cu.asblock(np.ma.array([1, 2], mask=False))) == [1, 2]
