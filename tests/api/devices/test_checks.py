"""Which checks a launch leaves in its kernel, and what checking costs in driver calls."""

import gc

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cuda import compiler
from clcuda.api.devices import checks

GATHER = """(defkernel k (void ((a int*) (at int*))) {}
              (set (aref a (aref at 0)) 1) (assert (> (aref at 0) -9)))"""
ONE = {"grid_dim": 1, "block_dim": 1}


@pytest.fixture
def tests_left(standin, monkeypatch):
    """For each kernel that is compiled, how many places can end a thread."""
    counts, image = [], compiler.image

    def counting(text, *rest):
        counts.append(text.count("end_thread();"))
        return image(text, *rest)

    monkeypatch.setattr(compiler, "image", counting)
    return counts


def test_a_loop_over_arrays_and_a_guarded_stencil_have_no_checks(tests_left):
    @cu.defkernel
    def smooth(a: cu.Array[cu.float32, 2], out: cu.Array[cu.float32, 2]):
        for i in cu.prange(a.shape[0]):
            for j in cu.prange(a.shape[1]):
                if 0 < i < a.shape[0] - 1 and j > 0:
                    out[i, j] = a[i - 1, j] + a[i + 1, j - 1]

    a = np.ones((5, 7), np.float32)
    smooth(a, a.copy())
    assert tests_left == [0]
    with pytest.raises(cu.KernelError, match="index 6 is out of bounds for axis 1 of out"):
        smooth(a, a[:, :6].copy())
    assert tests_left == [0, 1]


def test_tiles_and_trees_in_shared_memory_have_no_checks(tests_left):
    kernel = cu.module("""
      (defkernel k (void ((a int*) (n int)))
        (with-shared-memory ((part int 8))
          (set (aref part thread-idx-x) 0)
          (do ((start 0 (+ start 8))) ((>= start n))
            (incf (aref part thread-idx-x) (aref a (+ (* n block-idx-x) start thread-idx-x))))
          (do ((half 4 (shr half 1))) ((= half 0))
            (syncthreads)
            (when (< thread-idx-x half)
              (incf (aref part thread-idx-x) (aref part (+ thread-idx-x half)))))
          (set (aref a (* n block-idx-x)) (aref part 0))))""").k
    kernel(np.ones(48, np.int32), 24, grid_dim=2, block_dim=8)
    assert tests_left == [0]
    with pytest.raises(cu.KernelError, match="index 49"):
        kernel(np.ones(48, np.int32), 25, grid_dim=2, block_dim=7)


def test_ever_new_sizes_stop_being_proved_and_stay_checked(tests_left, monkeypatch):
    proofs, prove = [], checks.Versions._prove
    monkeypatch.setattr(checks.Versions, "_prove", lambda *x: proofs.append(1) or prove(*x))
    kernel = cu.module("(defkernel k (void ((a int*) (i int))) (set (aref a i) i))").k
    block = cu.MemoryBlock("int", 40)
    for i in range(40):
        kernel(block, i, **ONE)
    assert block.numpy().tolist() == list(range(40))
    assert (len(proofs), tests_left) == (16, [0, 1])
    kernel(block, 40, **ONE)
    with pytest.raises(cu.KernelError, match="index 40"):
        cu.synchronize()


def test_an_unchecked_kernel_keeps_only_its_assertions(tests_left):
    @cu.defkernel(unchecked=True)
    def scatter(a: cu.Array[cu.int32, 1], at: cu.Array[cu.uint32, 1]):
        for i in cu.prange(at.shape[0]):
            a[at[i]] = 1

    scatter(np.zeros(2, np.int32), np.ones(1, np.uint32))
    for declaration in "", "(declare (unchecked))":
        cu.module(GATHER.format(declaration)).k(np.zeros(2, np.int32), np.ones(1, np.int32), **ONE)
    assert tests_left == [0, 2, 1]


def test_checks_add_no_driver_call_to_a_launch_or_a_wait(standin):
    kernel = cu.module(GATHER.format("")).k
    a, at = cu.MemoryBlock("int", 2), cu.MemoryBlock("int", 1)
    for _ in range(2):
        kernel(a, at, **ONE)
    standin.reset_counts()
    kernel(a, at, **ONE)
    cu.synchronize()
    assert standin.calls == {"cuCtxGetCurrent": 2, "cuLaunchKernel": 1, "cuCtxSynchronize": 1}


def test_the_first_failure_is_the_one_reported(standin):
    kernel, a = cu.module(GATHER.format("")).k, cu.MemoryBlock("int", 2)
    indices = [cu.asblock(np.array([index], np.int32)) for index in (5, 6)]
    for at in indices:
        at.sync("host-to-device")
    for at in indices:
        kernel(a, at, **ONE)
    with pytest.raises(cu.KernelError, match="index 5"):
        cu.synchronize()
    cu.synchronize()


def test_a_failure_follows_its_data_to_another_gpu(standin):
    kernel, a = cu.module(GATHER.format("")).k, cu.MemoryBlock("int", 2)
    kernel(a, cu.asblock(np.array([5], np.int32)), **ONE)
    with pytest.raises(cu.KernelError, match="index 5"), cu.device("cuda:1"):
        kernel(a, np.zeros(1, np.int32), **ONE)
        a.numpy()


def test_a_private_context_does_not_close_on_a_failure_unseen(standin):
    kernel = cu.module("(defkernel k (void ((n int))) (assert (> n 0)))").k
    with pytest.raises(cu.KernelError), cu.with_cuda(0, private=True):
        kernel(0)


def test_a_kernel_that_is_dropped_before_the_wait_is_still_named(standin):
    cu.module('(defkernel brief (void ()) (assert nil "gone"))').brief()
    gc.collect()
    with pytest.raises(cu.KernelError, match="assertion failed: gone") as caught:
        cu.synchronize()
    assert caught.value.kernel == "brief"
