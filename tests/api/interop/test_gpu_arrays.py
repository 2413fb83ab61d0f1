"""DLPack and the CUDA array interface on a GPU, against plain driver calls."""

import gc
import weakref
from types import SimpleNamespace

import pytest

import clcuda.api as cu
from tests.support.runtime import (
    DlpackArray,
    InterfaceArray,
    add,
    assign,
    capsule_words,
    floats,
    kernels,
    queue_fill,
    read_floats,
    side_stream,
)

either_protocol = pytest.mark.parametrize("make", [InterfaceArray, DlpackArray])


@either_protocol
def test_a_foreign_array_is_used_in_place(cuda_device, make):
    array, before = make([1, 2]), cu.transfers()
    add(array)
    assert array.read() == [2, 3]
    assert not any(cu.transfers() - before)


def test_a_dlpack_producer_is_given_1_for_the_default_stream(cuda_device):
    array, stream = DlpackArray([1, 2]), cu.Stream()
    add(array)
    assert array.streams == [1]
    add(array, stream=stream)
    assert array.streams[-1] == stream.__cuda_stream__()[1]


def test_the_producers_stream_is_waited_for_and_then_waits(cuda_device):
    theirs = side_stream()
    array = InterfaceArray([0, 0], stream=theirs)
    queue_fill(array.address, 5, 2, theirs)
    add(array, stream=(ours := cu.Stream()))
    assert array.read(theirs) == [6, 6]
    ours.close()


def stream_pairs(test):
    """The other library's stream and the kernel's: the default one, or a non-blocking one."""
    pairs = [(False, True), (True, False), (True, True)]
    return pytest.mark.parametrize(("they_step_aside", "we_step_aside"), pairs)(test)


def add_between_their_work(target, address, they_step_aside, we_step_aside):
    theirs = side_stream() if they_step_aside else 0
    handle = side_stream()
    ours = SimpleNamespace(__cuda_stream__=lambda: (0, handle)) if we_step_aside else None
    for value in (5, 7):  # the second time, the kernel's stream was the last that clcuda saw
        queue_fill(address, value, 2, theirs)
        add(target, stream=ours)
        assert read_floats(address, 2, theirs) == [value + 1] * 2


@either_protocol
@stream_pairs
def test_an_adopted_array_is_ordered_on_any_streams(
    cuda_device, make, they_step_aside, we_step_aside
):
    array = make([0, 0])
    add_between_their_work(cu.asblock(array), array.address, they_step_aside, we_step_aside)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
@stream_pairs
def test_a_lent_block_is_ordered_on_any_streams(
    cuda_device, protocol, they_step_aside, we_step_aside
):
    block = cu.MemoryBlock("float", 2)
    if protocol == "dlpack":
        address = capsule_words(_capsule := block.__dlpack__())[0]
    else:
        address = block.__cuda_array_interface__["data"][0]
    add_between_their_work(block, address, they_step_aside, we_step_aside)


@pytest.mark.parametrize("version", [12040, 13000])
def test_sharing_waits_on_the_host_only_under_an_old_driver(standin, version):
    standin.restart(driver_version=version)
    with cu.device("cuda:0"):
        array = InterfaceArray([0, 0])
        block = cu.asblock(array)
        queue_fill(array.address, 5, 2, theirs := side_stream())
        cu.memcpy(copy := cu.DeviceMemory("float", 2), block)
        queue_fill(array.address, 9, 2, theirs)
        assert bool(standin.calls["cuCtxSynchronize"]) == (version == 12040)
        assert array.read(theirs) == [9, 9]
        assert read_floats(copy.address, 2) == [5, 5]


@either_protocol
def test_a_producer_that_names_no_stream_still_waits_for_the_kernel(cuda_device, make):
    add(array := make([1, 2]))
    assert array.read(side_stream()) == [2, 3]


def test_a_fill_on_one_stream_is_waited_for_by_a_consumer_on_another(cuda_device):
    block, a, b = cu.MemoryBlock("float", 4), cu.Stream(), side_stream()
    add(block, 7.0, stream=a)
    capsule = block.__dlpack__(stream=b)
    address, place = capsule_words(capsule)
    assert (place, block.__dlpack_device__()) == (2, (2, 0))
    assert read_floats(address, 4, b) == [7] * 4
    queue_fill(address, 1, 4, b)
    add(block, stream=a)
    assert read_floats(address, 4, b) == [2] * 4


def test_the_exported_interface_names_a_stream_that_follows_the_work(cuda_device):
    block, stream = cu.MemoryBlock("float", (2, 2)), cu.Stream()
    add(block, 7.0, n=4, stream=stream)
    interface = block.__cuda_array_interface__
    assert (interface["version"], interface["shape"], interface["typestr"]) == (3, (2, 2), "<f4")
    assert read_floats(interface["data"][0], 4, interface["stream"]) == [7] * 4


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_writes_pass_both_ways_while_gpu_memory_is_lent(cuda_device, protocol):
    block = cu.asblock(floats(4))
    if protocol == "dlpack":
        address = capsule_words(capsule := block.__dlpack__())[0]
        assert capsule
    else:
        address = block.__cuda_array_interface__["data"][0]
    assert list(block) == [0, 1, 2, 3]
    queue_fill(address, 9, 4)
    assert block[-1] == 9
    block[0] = 1
    assert read_floats(address, 4) == [1, 9, 9, 9]
    kernels.double_on_host(block, 4)
    assert read_floats(address, 4) == [2, 18, 18, 18]
    view = block.numpy()
    add(block)
    assert view[0] == 3
    for lost in (view, block[:2]):
        with pytest.raises(ValueError, match="read-only"):
            lost[0] = 0


def test_a_loan_outlives_its_block_and_ends_with_its_capsule(standin):
    block = cu.asblock(floats(4))
    capsule = block.__dlpack__()
    queue_fill(capsule_words(capsule)[0], 5, 4, side_stream())
    del capsule
    assert block.numpy().flags.writeable and block[0] == 5
    capsule = block.__dlpack__()
    block.free()
    assert standin.leaks()["device_memory"] == 1
    assert read_floats(capsule_words(capsule)[0], 4) == [5] * 4
    del capsule
    assert not standin.leaks()["device_memory"]


def test_exports_that_cannot_be_right_are_refused(cuda_device):
    block = cu.MemoryBlock("float", 4)
    with pytest.raises(BufferError, match="stream=0"):
        block.__dlpack__(stream=0)
    view = block.numpy()
    with pytest.raises(BufferError, match="shares this block's host memory"):
        block.__dlpack__()
    view[0] = 3
    capsule = block.__dlpack__(copy=True)
    assert read_floats(capsule_words(capsule)[0], 1) == [3]
    with pytest.raises(BufferError):
        cu.MemoryBlock("float4", 4).__dlpack__()
    with cu.device("cpu"):
        assert not hasattr(block, "__cuda_array_interface__")


def test_empty_arrays_and_structs_pass_both_ways(cuda_device):
    empty = cu.MemoryBlock("float", 0)
    assert empty.__cuda_array_interface__["data"] == (0, False)
    assert capsule_words(capsule := empty.__dlpack__())[0] == 0 and capsule
    add(SimpleNamespace(__cuda_array_interface__=empty.__cuda_array_interface__), n=0)
    padded = cu.MemoryBlock("curand-state-xorwow", 2)
    twin = cu.asblock(SimpleNamespace(__cuda_array_interface__=padded.__cuda_array_interface__))
    assert twin.dtype == padded.dtype


@either_protocol
def test_a_foreign_array_lives_until_the_kernel_has_run(standin, make):
    array = make([1, 2])
    alive = weakref.ref(array)
    add(array)
    del array
    gc.collect()
    assert alive()
    cu.synchronize()
    assert not alive()


def test_foreign_arrays_do_not_pile_up(standin):
    array = InterfaceArray([0])
    for _ in range(200):
        add(array)
    assert standin.live["events"] < 70 and array.read() == [200]


@either_protocol
def test_a_foreign_array_follows_kernels_as_a_block_or_to_the_cpu(standin, make):
    array = make([1, 2])
    kernels.double_on_host(array, 2)
    block = cu.asblock(array)
    with cu.device("cuda:1"):
        with pytest.raises(ValueError, match="argument x of add is on cuda:0"):
            add(array)
        add(block)
    assert array.read() == list(block) == list(cu.asblock(array, copy=True)) == [3, 5]


def test_a_strided_foreign_array(cuda_device):
    array, out = InterfaceArray(floats(), shape=(4,), strides=(8,)), floats(4)
    assign(out, array)
    assert out.tolist() == list(cu.asblock(array, copy=True)) == [0, 2, 4, 6]
    with cu.device("cpu"):
        assign(array, -out, 4)
    assert array.read() == [0, 1, -2, 3, -4, 5, -6, 7]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stream": 0}, "its stream is 0"),
        ({"mask": object()}, "masks"),
        ({"data": (0, False)}, "null"),
        ({"strides": (4, 4)}, "strides"),
        ({"data": (4096, True)}, "read-only"),
        ({"data": (4096, False)}, "on no GPU"),
        ({"typestr": "<f8"}, "float64"),
    ],
)
def test_a_bad_interface_is_refused_by_name(cuda_device, fields, words):
    with pytest.raises((TypeError, ValueError), match=f"argument x of add.*{words}"):
        add(InterfaceArray([1, 2], **fields))


def test_two_arrays_over_one_gpu_memory_stay_one_or_are_refused(cuda_device):
    array = InterfaceArray(floats(4))
    block = cu.asblock(array)
    assign(block, array)
    with cu.device("cpu"):
        assign(array, array)
        for source in (array, cu.asblock(array)):
            with pytest.raises(ValueError, match="argument from of assign overlaps argument to"):
                assign(block, source)
    alive = weakref.ref(array)
    del array, block, source
    gc.collect()
    cu.synchronize()
    assert not alive()
