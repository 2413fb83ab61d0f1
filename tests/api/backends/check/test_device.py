"""What the check device reports, and how it follows the arrays that it is given."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import clcuda.api as cu
from tests.support import faults

SOURCE = """\
(defkernel flip (void ((out int*)))
  (with-shared-memory ((tile int 2 32))
    (set (aref tile thread-idx-y thread-idx-x) 1)
    (when (= (+ thread-idx-x thread-idx-y block-idx-y) 1)
      (when (= block-idx-y 1)
        (set (aref out 0) (aref tile 1 5))))))

(defkernel copy (void ((from int*) (to int*) (shift int)))
  (set (aref to thread-idx-x) (+ 1 (aref from (+ thread-idx-x shift)))))

(defkernel spread (void ((from float4*) (to float*)))
  (set (aref to (+ 7 thread-idx-x)) (float4-w (aref from thread-idx-x))))

(defkernel fold (void ((grid (array int 2)) (row int) (to int*)))
  (pfor ((j (array-dimension grid 1)))
    (set (aref grid row (aref to j)) (int j))))

(defkernel rows (void ((all int**)))
  (set (aref (aref all thread-idx-x) 1) thread-idx-x))

(defkernel bump (void ((p int*)))
  (declare (allow-races p))
  (incf (aref p 0)))

(defkernel meant (void ((a int*) (b int*) (also bool)))
  (with-shared-memory ((s int 1))
    (bump a)
    (bump (if also b a))
    (when also (set (aref b 1) thread-idx-x))))

(defkernel relay (void ((out int*) (again bool)))
  (with-shared-memory ((s int 1))
    (let ((me thread-idx-x))
      (when (= me 0) (set (aref s 0) 9))
      (when (< me 2) (syncwarp))
      (when (and again (<= 1 me 2)) (syncwarp))
      (when (= me 2) (set (aref out 0) (aref s 0))))))

(defkernel area (void ((a int*) (side int) (power int)))
  (pfor ((i (min (* side side) (shl 1 power))))
    (set (aref a i) 1)))

(defkernel descend (void ((p int*) (depth int)))
  (when (> depth 0)
    (descend p (- depth 1))
    (incf (aref p thread-idx-x))))

(defkernel root (void ((x float*)))
  (printf "%d," thread-idx-x)
  (assert (< thread-idx-x 2) "race")
  (set (aref x thread-idx-x) (* 2 (sqrt (aref x thread-idx-x)))))
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "kernels.lisp"
    path.write_text(SOURCE)
    return cu.load(path)


@pytest.fixture(autouse=True)
def checking():
    with cu.device("check"):
        yield


def ints(*shape):
    return np.zeros(shape, np.int32)


def fault(kernel, *args, **launch):
    with pytest.raises(cu.KernelError) as caught:
        kernel(*args, **launch)
    return caught.value


def one_block(threads):
    return {"grid_dim": 1, "block_dim": threads}


def test_a_report_gives_both_sides(module):
    error = fault(module.flip, ints(1), grid_dim=(1, 2), block_dim=(32, 2))
    assert (error.kind, error.kernel, error.array, error.index) == ("race", "flip", "tile", (1, 5))
    assert error.block == error.other_block == (0, 1, 0)
    sides = {(error.line, error.thread), (error.other_line, error.other_thread)}
    assert sides == {(3, (5, 1, 0)), (6, (0, 0, 0))}
    assert error.filename == error.other_filename and error.filename.endswith("kernels.lisp")
    text = str(error)
    assert "(aref out 0) (aref tile 1 5))))))\n" + " " * 22 + "^" * 15 + "\n" in text
    assert "(set (aref tile thread-idx-y thread-idx-x) 1)\n    ^" in text
    assert "tile[1][5]" in text and "(syncthreads)" in text and "(allow-races tile)" in text
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_arguments_that_share_memory_can_race(module):
    a = np.arange(9, dtype=np.int32)
    module.copy(a, ints(8), 1, **one_block(8))
    module.copy(a, a, 0, **one_block(8))
    assert a.tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 8]
    error = fault(module.copy, a, a, 1, **one_block(8))
    assert error.kind == "race" and "the same memory" in str(error)


def test_views_of_different_types_race_only_where_they_meet(module):
    x = np.zeros(16, np.float32)
    module.spread(x.reshape(4, 4), x, **one_block(1))
    error = fault(module.spread, x.reshape(4, 4), x, **one_block(2))
    assert (error.array, error.index) in {("to", 7), ("from", 1)}


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T[::-1, ::2]], ids=["dense", "strided"])
def test_passes_of_a_parallel_loop_race_at_a_shaped_index(module, view):
    to = np.minimum(np.arange(8, dtype=np.int32), 2)
    module.fold(view(ints(8, 8))[:, :3], 1, to)
    error = fault(module.fold, view(ints(8, 8)), 1, to)
    assert (error.kind, error.array, error.index, error.line) == ("race", "grid", (1, 2), 16)


def test_arithmetic_around_parallel_loops_is_checked_too(module):
    module.area(ints(4), 46340, 2)
    assert fault(module.area, ints(4), 46341, 2).kind == "overflow"
    assert fault(module.area, ints(4), 2, 32).kind == "shift"


def test_checks_leave_room_for_deep_recursion(module):
    depth = 60 if sys.platform == "win32" else 100  # its frames are twice as large with AVX-512
    module.descend(counts := ints(32), depth, **one_block(32))
    assert (counts == depth).all()


def test_items_of_a_list_can_race(module):
    a, b = ints(2), ints(2)
    module.rows([a, b], **one_block(2))
    error = fault(module.rows, [a, b, b], **one_block(3))
    assert error.array in ("all[1]", "all[2]") and error.index == 1


def test_a_declaration_covers_only_the_array_that_it_names(module):
    module.meant(ints(2), ints(2), False, **one_block(64))
    assert fault(module.meant, ints(2), ints(2), True, **one_block(64)).array == "b"


def test_syncwarps_order_lanes_through_a_third(module):
    module.relay(out := ints(1), True, **one_block(32))
    assert out[0] == 9
    assert fault(module.relay, out, False, **one_block(32)).kind == "race"


def test_a_block_remembers_what_launches_and_the_host_wrote(module):
    block, out = cu.MemoryBlock("int", 8), ints(8)
    module.copy(ints(8), block, 0, **one_block(4))
    block[4] = 5
    module.copy(block, out, 1, **one_block(4))
    assert out[:4].tolist() == [2, 2, 2, 6]
    error = fault(module.copy, block, out, 2, **one_block(4))
    assert (error.kind, error.array, error.index, error.thread) == (
        "unwritten",
        "from",
        5,
        (3, 0, 0),
    )
    block[...] = 0
    module.copy(block, out, 2, **one_block(4))


def test_the_plain_devices_faults_and_output_stay_as_they_are(module, capsys):
    error = fault(module.copy, ints(4), ints(4), 1, **one_block(4))
    assert (error.kind, error.array, error.index, error.length) == (None, "from", 4, 4)
    error = fault(module.root, np.ones(3, np.float32), **one_block(3))
    assert error.kind is None and "assertion failed: race" in str(error)
    assert capsys.readouterr().out == "0,1,2,"


def test_nan_is_a_fault_on_request_and_only_where_it_is_made(module):
    module.root(x := np.float32([4, -1]), **one_block(2))
    assert x[0] == 4 and np.isnan(x[1])
    with cu.device("check:nan"):
        module.root(x, **one_block(2))
        error = fault(module.root, np.float32([4, -1]), **one_block(2))
    assert (error.kind, error.thread) == ("nan", (1, 0, 0))
    assert str(error).splitlines()[2].count("^") == len("(sqrt (aref x thread-idx-x))")


def test_shadow_memory_is_linear_and_only_for_what_can_race(module):
    def peak(source, target):
        module.copy(source, target, 0, **one_block(8))
        tracemalloc.start()
        try:
            module.copy(source, target, 0, **one_block(8))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(ints(10**6), ints(8)) < 10**5
    assert peak(ints(8), ints(10**6)) < 21 * 10**6


def test_the_environment_chooses_it_for_an_unchanged_program():
    command = [sys.executable, "-P", faults.__file__, "reverse", "faulty"]
    environment = os.environ | {"CLCUDA_DEVICE": "check"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert run.returncode == 1 and "data race on s[" in run.stderr
