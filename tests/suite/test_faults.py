"""A bad access or a failed assertion is the same error on every device, and harms nothing."""

import numpy as np
import pytest

import clcuda.api as cu

FACTS = "kernel", "filename", "line", "block", "thread", "array", "index", "length"
HELPERS = """
(defstruct pair (first int) (second int))
(defkernel store (void ((p int*) (i long))) (set (aref p i) 7))
(defkernel skip (int* ((p int*) (n int))) (return (pointer (aref p n))))
(defkernel third (int ((i long))) (with-local-memory ((v int 3)) (return (aref v i))))"""
# Each uses `i` in a way that is right for 0.
ACCESSES = {
    "store": "(set (aref a i) 7)",
    "load": "(set (aref a 0) (aref b i))",
    "atomic": "(set (aref a 0) (atomic-add (pointer (aref a i)) 1))",
    "axis": "(set (aref m 1 i) 7)",
    "row": "(let ((p (pointer (aref m 1 1)))) (set (aref p i) 7))",
    "derived": "(let ((p (pointer (aref a 2)))) (set (aref p i) 7))",
    "moved": "(let ((p b)) (set p (pointer (aref a 1))) (set (aref p i) 7))",
    "chosen": "(set (aref (if (= i 0) b a) i) 7)",
    "callee": "(store b 0) (store (skip a 1) i)",
    "local": "(set (aref a 0) (third i))",
    "shared": "(with-shared-memory ((s int 2 3)) (set (aref s 1 i) 1) (syncthreads))",
    "variable": "(let ((v 1)) (store (pointer v) i) (set (aref a 0) v))",
    "field": "(with-local-memory ((v pair 2)) (store (pointer (pair-second (aref v 0))) i))",
    "table": """(with-local-memory ((ps int* 2))
                  (set (aref ps 0) b) (set (aref ps 1) (pointer (aref a 1)))
                  (set (aref (aref ps (if (= i 0) 0 1)) i) 7))""",
    "shared table": """(with-shared-memory ((ps int* 2))
                  (set (aref ps 0) b) (set (aref ps 1) (pointer (aref a 1))) (syncthreads)
                  (set (aref (aref ps (if (= i 0) 0 1)) i) 7))""",
    "shared pointer": """(with-shared-memory ((p int*))
                  (set p (pointer (aref a 1))) (syncthreads) (set (aref p i) 7))""",
    "test": "(while (= (aref a i) 99) (set (aref a 0) 0))",
}


def outcome(kernel, *args, **shape):
    """The facts of the error; or if there is none, what the arrays hold."""
    args = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    try:
        kernel(*args, **{"grid_dim": 1, "block_dim": 1} | shape)
        cu.synchronize()
    except cu.KernelError as error:
        message = str(error).splitlines()[0].partition(": ")[2]
        return message, *(getattr(error, fact) for fact in FACTS)
    return [x.tolist() for x in args if isinstance(x, np.ndarray)]


def as_on_the_cpu(kernel, *args, **shape):
    with cu.device("cpu"):
        expected = outcome(kernel, *args, **shape)
    assert outcome(kernel, *args, **shape) == expected
    return expected


def ints(*shape):
    return np.zeros(shape, np.int32)


@pytest.mark.parametrize("body", ACCESSES.values(), ids=ACCESSES)
def test_every_kind_of_access_fails_as_on_the_cpu(device, body):
    kernel = cu.module(f"""{HELPERS}
      (defkernel k (void ((a int*) (b int*) (m (array int 2)) (at long*)))
        (let ((i (aref at 0))) {body}))""").k
    for index in (-7, -1, 1, 2, 3, 4, 1 << 32, 0):
        found = as_on_the_cpu(kernel, ints(4), ints(2), ints(2, 3), np.array([index]))
        assert index not in (0, -7) or isinstance(found, list) == (index == 0)


def test_sizes_that_prove_one_launch_do_not_excuse_the_next(device):
    kernel = cu.module("""
      (defkernel k (void ((a int*) (n int)))
        (let ((i (+ (* block-idx-x block-dim-x) thread-idx-x)))
          (when (< i n) (set (aref a i) i))))""").k
    for length, n, blocks in (8, 8, 3), (7, 8, 3), (8, 9, 2), (8, 9, 3), (0, 1, 1), (0, 0, 1):
        as_on_the_cpu(kernel, ints(length), n, grid_dim=blocks, block_dim=4)


def test_memory_sized_at_launch_and_listed_arrays_have_lengths(device):
    kernel = cu.module("""
      (defkernel k (void ((rows int**) (row int) (i int) (j int)))
        (with-shared-memory ((s int *))
          (set (aref s j) 1)
          (set (aref (aref rows row) i) (aref s j))))""").k
    rows, shape = [ints(2), ints(5)], {"grid_dim": 1, "block_dim": 1, "shared_bytes": 12}
    for bad, facts in ((2, 0, 0), (2, 2)), ((0, 2, 0), (2, 2)), ((1, 4, 3), (3, 3)):
        with pytest.raises(cu.KernelError) as caught:
            kernel(rows, *bad, **shape)
        assert (caught.value.index, caught.value.length) == facts
    kernel(rows, 1, 4, 2, **shape)
    assert [row.tolist() for row in rows] == [[0, 0], [0, 0, 0, 0, 1]]


def test_a_bad_store_leaves_its_neighbours_alone(device):
    kernel = cu.module("(defkernel k (void ((a int*))) (set (aref a (- thread-idx-x 2)) 1))").k
    whole = cu.asblock(ints(8))
    with pytest.raises(cu.KernelError):
        kernel(whole[2:6], grid_dim=1, block_dim=8)
        cu.synchronize()
    assert whole.numpy()[[0, 1, 6, 7]].tolist() == [0] * 4


@pytest.mark.parametrize("fault", ["(set (aref a 9) 1)", "(assert (= (aref a 0) 1))"])
def test_no_thread_waits_for_ever_for_one_that_failed(device, fault):
    kernel = cu.module(f"""
      (defkernel k (void ((a int*)))
        (with-shared-memory ((done int 1))
          (set (aref done 0) 0)
          (syncthreads)
          (when (= thread-idx-x 3) {fault} (set (aref done 0) (aref a 8)))
          (syncthreads)
          (while (= (aref done 0) 0) (set (aref a 1) (shfl (aref a 2) 0)))))""").k
    assert as_on_the_cpu(kernel, ints(4), block_dim=8)[5] == (3, 0, 0)


def test_every_way_to_launch_and_to_wait_reports_once(device):
    kernel = cu.module("(defkernel k (void ((a int*) (i int))) (incf (aref a i)))").k
    block, stream = cu.asblock(ints(4)), cu.Stream()
    shape = {"grid_dim": 1, "block_dim": 1, "stream": stream}

    def replay():
        with cu.capture() as recording:
            kernel(block, 4, grid_dim=1, block_dim=1)
        recording.replay(stream)

    launches = lambda: kernel(block, 4, **shape), kernel.bind(block, 4, **shape), replay
    waits = cu.synchronize, stream.synchronize, block.numpy
    for launch in launches:
        for wait in (*waits, lambda: cu.Event().record(stream).synchronize()):
            kernel(block, 0, **shape)
            with pytest.raises(cu.KernelError, match="index 4 is out of bounds for a, of length 4"):
                launch()
                wait()
            cu.synchronize()
    assert block.numpy().tolist() == [12, 0, 0, 0]


def test_parallel_loops_results_and_derivatives_are_checked(device):
    @cu.defkernel
    def picked(x: cu.Array[cu.float64, 1], at: cu.Array[cu.int64, 1]) -> float:
        return sum(x[at[i]] ** 2 for i in cu.prange(at.shape[0]))

    x = np.arange(3.0)
    for function in picked, cu.grad(picked):
        with pytest.raises(cu.KernelError, match="index 3 is out of bounds for x, of length 3"):
            function(x, np.array([0, 3, 1]))
    assert cu.grad(picked)(x, np.array([2, 1])).tolist() == [0, 2, 4]
