"""What OpenCL 1.2 cannot say directly means the same there as on every other device."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.lang.codegen.c.test_emit import AWKWARD_NAMES, awkward_program


def test_one_pointer_leads_into_each_kind_of_memory(device):
    module = cu.module("""
        (defkernel bump (int ((p int2*)))
          (incf (int2-x (aref p 0)) 100)
          (return (atomic-add (pointer (int2-y (aref p 0))) 1)))
        (defkernel run (void ((x int2*) (out int*)))
          (with-shared-memory ((tile int2 6))
            (let* ((me thread-idx-x) (own (int2 1 10)) (first x))
              (set (aref tile me) (int2 2 20))
              (set x (case (mod me 3)
                       (0 (pointer own))
                       (1 (pointer (aref tile me)))
                       (otherwise (pointer (aref x me)))))
              (let ((found (bump (if (< me 3) x (pointer (aref x 0))))))
                (set (aref out me)
                     (+ (* 1000 found) (dot (aref x 0) (int2 1 0))
                        (int2-y own) (int2-y (aref tile me)) (int2-y (aref first me))))))))""")
    x, out = np.array([[3, 30]] * 6, "i"), np.zeros(6, "i")
    module.run(x, out, grid_dim=1, block_dim=6)
    assert out.tolist() == [10_162, 20_163, 30_164] * 2
    assert x.tolist() == [[3, 30], [3, 30], [103, 31]] * 2


def test_a_local_table_of_pointers(device):
    module = cu.module("""
        (defkernel run (void ((x int*) (y int*)))
          (with-local-memory ((both int* 2))
            (set (aref both 0) x (aref both 1) y)
            (syncwarp)
            (set (aref both (mod thread-idx-x 2) thread-idx-x) 1)))""")
    x, y = np.zeros((2, 4), "i")
    module.run(x, y, grid_dim=1, block_dim=4)
    assert (x.tolist(), y.tolist()) == ([1, 0, 1, 0], [0, 1, 0, 1])


def test_a_function_may_declare_its_shaped_arrays_restricted_or_racing(device):
    module = cu.module("""
        (defkernel first (int ((x (array int 1)))) (declare (restrict x)) (return (aref x 0)))
        (defkernel last (int ((x (array int 1)))) (declare (allow-races x)) (return (aref x 1)))
        (defkernel plain (int ((x (array int 1)))) (return (first x)))
        (defkernel racing (int ((x (array int 1)))) (return (last x)))""")
    assert (module.plain(x := np.array([3, 4], "i")), module.racing(x)) == (3, 4)


def test_variables_start_afresh_in_each_pass_around_a_warp_operation(device):
    module = cu.module("""
        (defkernel run (void ((out int*)))
          (dotimes (i (+ 1 (mod thread-idx-x 3)))
            (with-local-memory ((seen int 2 2))
              (incf (aref seen 1 (mod i 2)) (popc (ballot t)))
              (when (= i 1) (continue))
              (syncwarp)
              (incf (aref out thread-idx-x) (aref seen 1 0)))))""")
    module.run(out := np.zeros(6, "i"), grid_dim=1, block_dim=6)
    assert out.tolist() == [6, 6, 8] * 2


@pytest.mark.opencl
def test_awkward_names_stay_apart():
    module = cu.module(awkward_program())
    out, fields = np.zeros(2, np.int32), np.zeros(1, module.dtype("half-t"))
    with cu.device("opencl"):
        module.k(out, fields, grid_dim=1, block_dim=1)
    assert out.tolist() == [len(AWKWARD_NAMES), 3]


@pytest.mark.opencl
def test_opencls_own_words_can_be_names():
    words = """kernel global local constant uchar float8 barrier step length mix slots failure meet
               meeting stop_1 fail get_local_id as_int atomic_add x_buffer mod_int popcount"""
    names = words.split()
    functions = "".join(f"(defkernel {name}! (int ((a int))) (return (abs a)))" for name in names)
    module = cu.module(f"""{functions}
        (defkernel run (void ((x int*)))
          (let ({" ".join(f"({name} ({name}! -1))" for name in names)})
            (assert (= (mod (popc (ballot t)) 3) 1))
            (atomic-add x (+ thread-idx-x (float-as-int 0.0) {" ".join(names)}))))""")
    with cu.device("opencl"):
        module.run(x := np.zeros(1, "i"), grid_dim=1, block_dim=1)
    assert x[0] == len(names)
