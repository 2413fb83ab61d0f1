"""Capture and replay."""

import gc

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import SOURCE, DlpackArray, add, assign, floats, kernels


def test_a_capture_runs_nothing_and_a_replay_sees_todays_data(device):
    block, array = cu.MemoryBlock("float", 4), floats(4)
    with cu.capture() as steps:
        add(block, 1.0)
        add(block, 2.0)
        assign(array, block)
    assert (len(steps), block[0], array[0]) == (3, 0, 0)
    steps.replay()
    assert (block[0], array[0]) == (3, 3)
    block[0] = 10
    steps.replay(cu.Stream())
    assert (block[0], array[0]) == (13, 13)
    view = block.numpy()
    view[0] = 20
    steps.replay()
    assert (view[0], array[0]) == (23, 23)


def test_a_replay_is_one_graph_launch(standin):
    block, a, b = cu.MemoryBlock("float", 4), floats(4), floats(4)
    with cu.capture() as steps:
        for _ in range(10):
            add(block)
        assign(a, b)
    steps.replay()
    standin.reset_counts()
    for _ in range(5):
        steps.replay()
    assert (standin.calls["cuGraphLaunch"], standin.calls["cuLaunchKernel"]) == (5, 0)
    assert block[0] == 60
    del steps, block
    assert not standin.leaks()


def test_constants_pointer_lists_and_pinned_kernels_replay(device):
    module = cu.module(SOURCE)
    rows = [cu.asblock(np.ones(1, np.float32)) for _ in range(2)]
    with cu.capture() as steps:
        module.amplify(rows, 2)
        kernels.double_on_host(rows[0], 1)
        add(rows[0])
    steps.replay()
    module.globals["gain"] = 10.0
    steps.replay()
    assert [row[0] for row in rows] == [101, 20]


def test_parallel_loops_replay_and_results_cannot_be_read_early(device):
    module = cu.module("""
      (defkernel centre (void ((x (array float 1))))
        (let ((total (preduce + ((i 4)) (aref x i))))
          (pfor ((i 4)) (set (aref x i) (+ (aref x i) total)))))
      (defkernel head (float ((x (array float 1)))) (return (aref x 0)))""")
    x = cu.asblock(floats(4))
    with cu.capture() as steps:
        module.centre(x)
    steps.replay()
    steps.replay()
    assert list(x) == [36, 37, 38, 39]
    for use in (lambda: module.head(x), x.numpy, lambda: x.__setitem__(0, 1), x.__dlpack__):
        with pytest.raises(RuntimeError, match="until the capture has ended"), cu.capture() as bad:
            add(x)
            use()
        with pytest.raises(RuntimeError, match="only after"):
            bad.replay()
    assert x[0] == 36


def test_a_recording_keeps_what_it_needs_and_refuses_a_freed_block(device):
    out, scratch = cu.MemoryBlock("float", 4), cu.MemoryBlock("float", 4)
    with cu.capture() as steps:
        cu.module(SOURCE).add(scratch, 1.0, 4, grid_dim=1, block_dim=4)
        assign(out, scratch)
    steps.replay()
    del scratch
    gc.collect()
    add(cu.MemoryBlock("float", 4), 50.0)
    with cu.capture() as twice:
        steps.replay()
        steps.replay()
    twice.replay()
    assert out[0] == 3
    out.free()
    with pytest.raises(ValueError, match="freed"):
        steps.replay()


def test_each_replay_asks_a_dlpack_producer_to_order_its_work(cuda_device):
    array = DlpackArray([0, 0])
    with cu.capture() as steps:
        add(array)
    steps.replay()
    array.streams.clear()
    steps.replay()
    assert (array.streams, array.read()) == ([1], [2, 2])
