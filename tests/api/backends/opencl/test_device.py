"""What is particular to launches on an OpenCL device. The rest is in the suite of every device."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.opencl
ONE = {"grid_dim": 1, "block_dim": 1}


@pytest.fixture(autouse=True)
def opencl():
    with cu.device("opencl") as device:
        yield device


def run_python(code, **environment):
    script = f"import numpy as np, clcuda.api as cu\n{code}"
    environment = os.environ | {"CLCUDA_DEVICE": "opencl"} | environment
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_failed_assertion_names_its_place_and_spares_the_device():
    module = cu.module("""(defkernel run (void ((x int*) (bad int)))
        (assert (/= (+ (* 8 block-idx-x) thread-idx-x) bad) "unlucky")
        (syncthreads)
        (atomic-add x 1))""")
    x = cu.MemoryBlock("int", 1)
    module.run(x, 13, grid_dim=2, block_dim=8)
    with pytest.raises(cu.KernelError, match="assertion failed: unlucky") as caught:
        cu.synchronize()
    error = caught.value
    assert (error.kernel, error.block, error.thread) == ("run", (1, 0, 0), (5, 0, 0))
    assert "unlucky" in Path(error.filename).read_text().splitlines()[error.line - 1]
    module.run(x, -1, grid_dim=2, block_dim=8)
    assert x[0] == 15 + 16


def test_reading_a_result_raises_the_failure():
    module = cu.module("(defkernel run (void ((x int*))) (assert (> (incf (aref x 0)) 1)))")
    with pytest.raises(cu.KernelError):
        module.run(np.zeros(1, "i"), **ONE)
    cu.synchronize()


def test_a_failure_that_nothing_waits_for_is_shown_at_exit():
    code = """if True:
        run = cu.module('(defkernel run (void ()) (assert nil "unseen"))').run
        run(grid_dim=1, block_dim=1)"""
    assert "assertion failed: unseen" in run_python(code)


def test_an_array_in_a_list_is_one_memory_with_the_same_argument():
    module = cu.module("""
        (defkernel run (void ((rows int***) (x int*)))
          (set (aref rows 1 0 2) 7)
          (set (aref x 0) (+ (aref x 2) (aref (pointer (aref rows 0 1)) -1 0))))""")
    x, other = cu.MemoryBlock("int", 3), np.array([30], "i")
    module.run([[other, np.zeros(0, "i")], [x], []], x, **ONE)
    assert x.numpy().tolist() == [37, 0, 7]


def test_a_missing_feature_is_refused_at_its_line(opencl, monkeypatch):
    monkeypatch.setattr(opencl, "features", frozenset())
    module = cu.module(
        "(defkernel run (void ((x float*)))\n(set (aref x 0) (float (* 2d0 (aref x 0)))))"
    )
    with pytest.raises(cu.CompileError, match="opencl:0 has no float64") as caught:
        module.run(np.ones(1, "f"), **ONE)
    assert caught.value.line == 2


def test_loops_and_library_kernels_of_32_bits_need_no_feature(opencl, monkeypatch):
    monkeypatch.setattr(opencl, "features", frozenset())

    @cu.defkernel
    def energy(x: cu.Array[cu.float32, 1]) -> cu.float32:
        total = cu.float32(0)
        for i in cu.prange(len(x)):
            total += x[i] * x[i]
        return total

    x = np.arange(100, dtype="f")
    assert energy(x) == x @ x
    assert np.array_equal(cu.grad(energy)(x), 2 * x)
    assert np.array_equal(cu.sort_by_key(-x, x)[1], x[::-1])
    assert cu.sum(x) == x.sum()


def test_a_stream_is_done_after_a_wait_and_when_polled():
    run = cu.module("(defkernel run (void ((x int*))) (assert (> (incf (aref x 0)) 0)))").run
    x = cu.MemoryBlock("int", 1)
    with cu.Stream() as stream:
        run(x, **ONE, stream=stream)
        stream.synchronize()
        assert stream.done
        run(x, **ONE, stream=stream)
        while not stream.done:
            pass
    assert x[0] == 2


def test_too_much_memory_is_a_memory_error(opencl):
    with pytest.raises(MemoryError, match="opencl:0"):
        opencl.allocate(1 << 50)


def test_a_device_of_small_blocks_runs_the_library_and_refuses_larger_ones():
    code = """if True:
        assert cu.current_device().limits.threads == 256
        norm = cu.module("(defkernel f (int ((x (array int 1)))) "
                         "(return (preduce + ((i (length x))) (aref x i))))").f
        x = np.ones(100_000, "i")
        assert norm(x) == cu.sum(x) == len(x)
        try:
            cu.module("(defkernel k (void ()))").k(grid_dim=1, block_dim=257)
        except ValueError as error:
            print(error)"""
    if "Portable Computing Language" in cu.current_device().driver:
        assert "256" in run_python(code, POCL_MAX_WORK_GROUP_SIZE="256")


def test_local_arrays_too_large_for_a_block_do_not_end_the_process():
    code = """if True:
        run = cu.module('''(defkernel run (void ((x int*)))
            (with-local-memory ((own int 100000))
              (set (aref own (aref x thread-idx-x)) 5)
              (syncthreads)
              (set (aref x thread-idx-x) (aref own (aref x thread-idx-x)))))''').run
        x = np.zeros(256, "i")
        run(x, grid_dim=1, block_dim=2)
        assert x[:3].tolist() == [5, 5, 0]
        try:
            run(x, grid_dim=1, block_dim=256)
            assert (x == 5).all()
        except ValueError as error:
            assert "local" in str(error)"""
    run_python(code)


def test_a_division_by_zero_does_not_end_the_process():
    run_python("""if True:
        run = cu.module("(defkernel run (void ((x int*))) (set (aref x 0) (/ 7 (aref x 1))))").run
        run(np.zeros(2, "i"), grid_dim=1, block_dim=1)""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_gets_an_error_and_not_a_hang():
    code = """if True:
        import os
        cu.sum(np.ones(5, "i"))
        if not os.fork():
            try:
                cu.sum(np.ones(5, "i"))
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()"""
    assert "forked" in run_python(code)


def test_parallel_loops_shrink_their_blocks_for_a_kernel_with_large_local_arrays():
    kernel = cu.defkernel("""
      (defkernel roomy (int ((x (array int 2))))
        (pfor ((i (length x)) (j 300))
          (with-local-memory ((a int 9000))
            (set (aref a j) (+ i j))
            (set (aref x i j) (aref a j))))
        (return (preduce + ((j 300))
                  (with-local-memory ((a int 9000))
                    (set (aref a j) (aref x 1 j))
                    (aref a j)))))""")
    x, expected = np.zeros((3, 300), np.int32), np.add.outer(range(3), range(300))
    assert kernel(x) == expected[1].sum()
    np.testing.assert_array_equal(x, expected)


def test_parallel_loops_keep_to_a_small_device():
    code = """
k = cu.defkernel('''(defkernel k (int ((x (array int 1))))
  (pfor ((i (length x))) (set (aref x i) i))
  (return (preduce + ((i (length x))) (aref x i))))''')
print(cu.current_device().limits.threads, k(np.zeros(5000, np.int32)))"""
    assert run_python(code, POCL_MAX_WORK_GROUP_SIZE="48").split() == ["48", "12497500"]
