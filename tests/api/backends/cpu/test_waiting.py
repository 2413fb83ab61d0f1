"""A kernel that waits for a flag sees a write from another thread, or else stops."""

import threading

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cpu import pool
from clcuda.api.backends.cpu.compiled import emit_for_host


@pytest.mark.parametrize("read", ["(aref flags 0)", "(atomic-load flags)"])
def test_a_spin_ends_when_the_host_raises_the_flag(read):
    module = cu.module(f"""
        (defkernel run (void ((flags int*)))
          (declare (allow-races flags) (restrict flags))
          (let ((passes (long 0)))
            (while (and (= {read} 0) (< passes 20000000000))
              (set (aref flags 1) 1)
              (incf passes))
            (set (aref flags 2) {read})))""")
    flags = np.zeros(3, "i")
    launch = threading.Thread(target=lambda: module.run(flags, grid_dim=1, block_dim=1))
    launch.start()
    while launch.is_alive() and not flags[1]:
        launch.join(0.01)
    flags[0] = 7
    launch.join()
    assert flags[2] == 7


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_NS", 10**7)


TAKE_AND_GIVE = {
    "cas": ("(while (/= (atomic-cas lock 0 1) 0))", "(atomic-exch lock 0)"),
    "exch": ("(while (= (atomic-exch lock 1) 1))", "(atomic-store lock 0)"),
    "backoff": (
        """(let ((delay 1))
             (while (/= (atomic-cas lock 0 1) 0)
               (dotimes (k delay) (threadfence))
               (when (< delay 8) (set delay (* 2 delay)))))""",
        "(atomic-exch lock 0)",
    ),
    "ticket": (
        "(let ((me (atomic-add (pointer (aref lock 1)) 1))) (while (/= (atomic-load lock) me)))",
        "(atomic-add lock 1)",
    ),
}


def locking(kind, before=""):
    take, give = TAKE_AND_GIVE[kind]
    return cu.module(f"""
        (defkernel run (void ((lock int*) (total int*)))
          (declare (allow-races total))
          {before} {take} (threadfence) (incf (aref total 0)) (threadfence) {give})""").run


@pytest.mark.parametrize("before", ["", "(syncthreads)"])
@pytest.mark.parametrize(
    ("kind", "block"), [("cas", 2), ("exch", (8, 5)), ("ticket", 1024), ("backoff", 32)]
)
def test_the_threads_of_a_warp_each_get_a_lock(kind, block, before):
    total = np.zeros(1, "i")
    with cu.device("cpu"):
        locking(kind, before)(np.zeros(2, "i"), total, grid_dim=3, block_dim=block)
    assert total[0] == 3 * np.prod(block)


def test_a_lock_in_python_is_taken_by_every_thread():
    @cu.defkernel(device="cpu", allow_races=["total"])
    def count(lock: cu.Array[cu.int32, 1], total: cu.Array[int, 1]):
        while cu.atomic_cas(lock[0], 0, 1) != 0:
            pass
        total[0] += 1
        cu.atomic_exch(lock[0], 0)

    count(np.zeros(1, "i"), total := np.zeros(1, np.int64), grid_dim=2, block_dim=64)
    assert total[0] == 128


@pytest.mark.parametrize("name", ["cpu", "check"])
def test_a_lock_among_lanes_that_keep_step_is_an_error(impatient, name):
    with cu.device(name), pytest.raises(cu.KernelError, match="deadlock"):
        locking("cas", "(syncwarp)")(np.zeros(2, "i"), np.zeros(1, "i"), grid_dim=1, block_dim=2)


@pytest.mark.parametrize("read", ["(aref flag 0)", "(atomic-load flag)", "(atomic-add flag 0)"])
@pytest.mark.parametrize(("grid", "block"), [(1, 256), (4096, 1)])
def test_waiting_for_the_last_thread_is_an_error(impatient, read, grid, block):
    module = cu.module(f"""
        (defkernel run (void ((flag int*)))
          (declare (allow-races flag) (device cpu))
          (if (= (+ block-idx-x thread-idx-x) {grid + block - 2})
              (atomic-store flag 1)
              (while (= {read} 0))))""")
    with pytest.raises(cu.KernelError, match="deadlock"):
        module.run(np.zeros(1, "i"), grid_dim=grid, block_dim=block)


def test_a_spin_that_calls_a_recursive_function_is_an_error(impatient):
    module = cu.module("""
        (defkernel fib (int ((n int)))
          (if (< n 2) (return n) (return (+ (fib (- n 1)) (fib (- n 2))))))
        (defkernel run (void ((flag int*) (n int)))
          (declare (device cpu))
          (if (= thread-idx-x 255)
              (atomic-store flag 1)
              (while (< (atomic-load flag) (fib n)))))""")
    with pytest.raises(cu.KernelError, match="deadlock"):
        module.run(np.zeros(1, "i"), 2, grid_dim=1, block_dim=256)


@pytest.mark.parametrize(
    "loop",
    [
        "(while (< (aref a thread-idx-x) 2000000) (incf (aref a thread-idx-x)))",
        "(while (< (atomic-add a 1) 2000000))",
        "(let ((n 0)) (while (< (+ n (atomic-load a)) 2000000) (incf n)) (atomic-add a n))",
    ],
)
def test_a_loop_that_advances_is_never_stopped(monkeypatch, loop):
    monkeypatch.setattr(pool, "_PATIENCE_NS", 0)
    module = cu.module(f"(defkernel run (void ((a int*))) (declare (device cpu)) {loop})")
    module.run(a := np.zeros(2, "i"), grid_dim=1, block_dim=2)
    assert a[0] >= 2000000


def test_a_lock_that_one_thread_of_a_block_takes_leaves_it_vectorised():
    @cu.defkernel
    def first_only(lock: cu.Array[cu.int32, 1]):
        if cu.thread_idx_x == 0:
            while cu.atomic_cas(lock[0], 0, 1) != 0:
                pass
            cu.atomic_exch(lock[0], 0)

    assert emit_for_host(first_only.program(), first_only.options, (64, 1, 1)).layout.lanes > 1


RECURSIVE = """
    (defkernel total (int ((a int*) (n int)))
      (if (= n 0) (return 0) (return (+ (aref a (- n 1)) (total a (- n 1))))))
    (defkernel bump (void ((a int*) (n int)))
      (when (> n 0) (incf (aref a (- n 1))) (bump a (- n 1))))
    (defkernel run (void ((flag int*) (other int*) (n int)))
      (declare (device cpu) (allow-races flag other))
      (if (= thread-idx-x 255) (atomic-store flag 1) (when (= thread-idx-x 0) {})))"""


@pytest.mark.parametrize(
    "loop",
    [
        "(while (= (total flag n) 0))",
        "(while (= (atomic-load flag) (total other n)))",
        "(while (= (atomic-load flag) 0) (bump other n))",
    ],
)
def test_a_spin_whose_recursive_function_uses_arrays_is_an_error(impatient, loop):
    run = cu.module(RECURSIVE.format(loop)).run
    with pytest.raises(cu.KernelError, match="deadlock"):
        run(np.zeros(2, "i"), np.zeros(2, "i"), 2, grid_dim=1, block_dim=256)


def test_a_loop_that_a_recursive_function_advances_is_never_stopped(monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_NS", 0)
    run = cu.module(RECURSIVE.format("(while (< (total other n) 400000) (bump other n))")).run
    run(np.zeros(2, "i"), other := np.zeros(2, "i"), 2, grid_dim=1, block_dim=256)
    assert other.tolist() == [200000] * 2
