"""Which copies are made, as the driver counts them, and that the results are right anyway."""

import random

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import add, assign, floats, kernels


def copies(standin):
    return standin.copies["host_to_device"], standin.copies["device_to_host"]


def test_a_thousand_steps_make_one_upload_and_one_download(standin):
    before = cu.transfers()
    block = cu.asblock(floats())
    for _ in range(1000):
        add(block)
    assert block.numpy().tolist() == list(range(1000, 1008))
    assert copies(standin) == (1, 1)
    assert cu.transfers() - before == (1, 1, 0, 32, 32, 0)


def test_a_host_loop_over_a_result_makes_one_download_and_spoils_nothing(standin):
    block = cu.MemoryBlock("float", 100)
    add(block)
    assert sum(block[i] for i in range(100)) == block.numpy(copy=True).sum() == 100
    add(block)
    assert copies(standin) == (0, 1)


def test_only_what_may_be_written_is_copied_back(standin):
    assign(floats(), floats())
    assert copies(standin) == (2, 1)


def test_overwriting_a_whole_block_fetches_nothing(standin):
    block = cu.MemoryBlock("float", 8)
    add(block)
    block[:] = floats()
    add(block)
    assert (block[7], copies(standin)) == (8, (1, 1))


def test_a_block_that_is_copied_at_every_launch_warns_once(standin):
    array = floats()
    block = cu.asblock(array)
    with pytest.warns(RuntimeWarning, match="copied to the GPU at every launch") as caught:
        for _ in range(120):
            add(block)
    assert (len(caught), array[0]) == (1, 120)


@pytest.mark.parametrize("wrap", [lambda array: array, cu.asblock])
def test_resident_arrays_are_uploaded_once(standin, wrap):
    a, b = floats(), floats()
    x, y = wrap(a), wrap(b)
    with cu.resident(x, y), cu.resident(x):
        for _ in range(20):
            add(x)
            add(a[4:])
            assign(a[:1], y)
    assert a.tolist() == [0, 21, 22, 23, 44, 45, 46, 47]
    assert copies(standin) == (2, 60)
    a[0] = 5
    add(x)
    assert a[0] == 6


def test_a_host_write_to_a_resident_array_is_refused_and_an_error_loses_nothing(cuda_device):
    a = floats()
    with pytest.raises(ValueError, match="read-only"), cu.resident(a):
        add(a)
        a[0] = 7
    assert a[0] == 1 and a.flags.writeable


def test_a_resident_array_follows_a_pinned_kernel(device):
    a = floats(3)
    with cu.resident(a):
        add(a)
        kernels.double_on_host(a, 3)
        add(a)
    assert a.tolist() == [3, 5, 7]


def test_resident_refuses_parts_of_arrays(cuda_device):
    a = floats()
    with pytest.raises(ValueError, match="strided"), cu.resident(a[::2]):
        pass
    with pytest.raises(ValueError, match="partly resident"), cu.resident(a[:4]):
        add(a)


@pytest.mark.parametrize(
    ("to", "source"),
    [
        (np.s_[1:9], np.s_[:8]),
        (np.s_[:8], np.s_[1:]),
        (np.s_[:16:2], np.s_[1::2]),
        (np.s_[7::-1], np.s_[:]),
        (np.s_[::5], np.s_[::5]),
        (np.s_[::5], np.s_[::-3]),
        (np.s_[::5], np.s_[1::5]),
    ],
)
def test_strided_and_overlapping_arguments_act_as_one_memory(device, to, source):
    memory, expected = floats(40), floats(40)
    for i in range(8):
        expected[to][i] = expected[source][i]
    assign(memory[to], memory[source], 8)
    assert memory.tolist() == expected.tolist()


def test_a_block_and_its_own_view_are_one_memory(device):
    block = cu.asblock(floats())
    assign(block.numpy()[1:], block, 7)
    assert list(block) == [0] * 8


def test_a_sparse_view_moves_only_its_elements(standin):
    memory = floats(8000)
    assign(memory[::1000], np.broadcast_to(np.float32(-1), 8))
    assert (memory == -1).sum() == 8
    assert standin.copied_bytes == {"host_to_device": 36, "device_to_host": 32}


def test_a_block_moves_between_gpus_directly(standin):
    block = cu.asblock(floats())
    for name in ["cuda:0", "cuda:1"] * 2:
        with cu.device(name):
            add(block, stream=cu.Stream())
    assert block[0] == 4
    assert standin.copies == {"host_to_device": 1, "peer": 3, "device_to_host": 1}


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_what_numpy_gives(standin, seed):
    chance = random.Random(seed)
    blocks = [cu.MemoryBlock("float", 4) for _ in range(3)]
    models = [np.zeros(4, np.float32) for _ in blocks]
    streams, views = [None, cu.Stream(), cu.Stream()], {}
    for step in range(250):
        i, j = chance.sample(range(3), 2)
        with cu.device(chance.choice(["cpu", "cuda:0", "cuda:0", "cuda:1"])):
            match chance.randrange(14):
                case 0 | 1 | 2:
                    add(blocks[i], stream=chance.choice(streams))
                    models[i] += 1
                case 3 | 4 | 5:
                    assign(blocks[i], blocks[j], 2, stream=chance.choice(streams))
                    models[i][:2] = models[j][:2]
                case 6:
                    views.get(i, blocks[i])[j] = models[i][j] = step
                case 7:
                    views[i] = blocks[i].numpy()[:]
                case 8:
                    views.clear()
                case 9:
                    cu.memcpy(blocks[i], blocks[j], 3, stream=chance.choice(streams))
                    models[i][:3] = models[j][:3]
                case 10:
                    views.pop(i, None)
                    blocks[i], models[i] = cu.asblock(blocks[j], copy=True), models[j].copy()
                case 11:
                    streams[1] = cu.Stream()
                case _:
                    assert list(views.get(i, blocks[i])) == list(models[i]), step
    assert [list(block) for block in blocks] == [list(model) for model in models]


@pytest.mark.parametrize("change", [("shape", (2, 4)), ("dtype", np.uint8)])
@pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")
def test_a_kept_launch_keeps_the_layout_that_was_checked(device, change):
    counting = cu.module("""
      (defkernel bump (void ((x (array float 1)))) (pfor ((i (length x))) (incf (aref x i))))
      (defkernel total (float ((x (array float 1))))
        (return (preduce + ((i (length x))) (aref x i))))""")
    flat = (x := floats())[:]
    bump, total = counting.bump.bind(x), counting.total.bind(x)
    with cu.capture() as recording:
        counting.bump(x)
    setattr(x, *change)
    bump()
    recording.replay()
    assert (flat.tolist(), total()) == (list(range(2, 10)), 44)
