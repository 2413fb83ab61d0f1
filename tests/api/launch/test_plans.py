"""Kernels with parallel loops: layouts of arrays, serial code around the loops, and transfers."""

import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import clcuda.api as cu
from clcuda.api.launch.launcher import Observer, observer
from tests.support.nvrtc import require_nvrtc

m = cu.module("""
(defkernel add (void ((x (array float 2)) (y (array float 2))))
  (pfor ((i (array-dimension y 0)) (j (array-dimension y 1)))
    (incf (aref y i j) (aref x i j))))

(defkernel number (void ((x (array int 4))))
  (pfor ((i (array-dimension x 0)) (j (int (array-dimension x 1)))
         (k (array-dimension x 2)) (l (int (array-dimension x 3))))
    (when (= l 1) (continue))
    (incf (aref x i j k l) (int (+ (* 1000000 i) (* 10000 j) (* 100 k) l)))))

(defkernel mark-end (void ((x (array uint8 1))))
  (pfor ((i (length x)))
    (when (>= i (- (length x) 2))
      (set (aref x i) (uint8 7)))))

(defkernel smooth (void ((a float*) (b float*) (n int) (steps int) (rate float)))
  (let ((half-rate (* 0.5 rate)) (time 0.0) (count (int (aref a 0))))
    (dotimes (step steps)
      (incf time rate)
      (let ((inner (- count 2)))
        (pfor ((i inner))
          (set (aref b (+ i 1)) (+ time (* half-rate (+ (aref a i) (aref a (+ i 2))))))))
      (let ((old a))
        (set a b)
        (set b old)))))

(defkernel halve-until (int ((x (array float 1)) (limit float)))
  (let ((rounds 0))
    (while t
      (when (< (preduce max ((i (length x))) (aref x i)) limit)
        (break))
      (pfor ((i (length x))) (set (aref x i) (* 0.5 (aref x i))))
      (incf rounds))
    (return rounds)))

(defkernel fill (void ((x (array int 1)) (value int)))
  (when (< value 0) (return))
  (pfor ((i (length x))) (incf (aref x i) value)))

(defkernel total (int ((x (array int 1))))
  (return (preduce + ((i (length x))) (aref x i))))

(defkernel search (int ((x (array int 1)) (wanted int)))
  (fill x 1) (fill x -1) (fill x 2)
  (dotimes (i (length x))
    (when (= (aref x i) wanted) (return (int i))))
  (fill x 10)
  (return (- (total x))))

(defglobal reach 2)
(defkernel count-in (void ((counter int*))) (incf (aref counter 0)))
(defkernel locals (int ((x int*) (rows int**) (size int2)))
  (let ((hits 0) (tail (pointer (aref x (aref x 0)))) (row (aref rows 1)))
    (count-in (pointer hits))
    (pfor ((i (* reach (int2-y size))))
      (set (aref tail i) (* hits (aref row i))))
    (count-in (pointer hits))
    (return hits)))

(defkernel rotate (int ((a int*) (b int*) (turns int)))
  (dotimes (k turns) (let ((old a)) (set a b) (set b old)))
  (pfor ((i 2)) (incf (aref a i)))
  (dotimes (k turns) (set a (pointer (aref a 1))))
  (return (aref a 0)))

(defkernel count-last (void ((count int*) (n int)))
  (pfor ((i n))
    (unless (<= 0 i (- n 3)) (atomic-add count 1))))

(defkernel share (void ((x (array int 1)) (parts int)))
  (pfor ((i (/ (length x) parts))) (set (aref x i) 1)))

(defkernel running-sum (void ((x (array float 2))))
  (declare (device cpu))
  (dotimes (j (- (array-dimension x 1) 1))
    (incf (aref x 0 (+ j 1)) (aref x 0 j))))
""")


@pytest.fixture
def launches():
    """The geometry of each launch."""
    seen = []

    class Recorder(Observer):
        def launch(self, launcher, session, operands, geometry):
            seen.append(geometry)
            launcher.perform(session, operands, geometry)

    token = observer.set(Recorder())
    yield seen
    observer.reset(token)


def grid(rows, columns):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


def test_any_numpy_layout_is_accepted(device):
    sources = [
        grid(5, 7),
        grid(7, 5).T,
        grid(10, 21)[::-2, ::-3],
        np.broadcast_to(grid(1, 7), (5, 7)),
    ]
    for x in sources:
        y, expected = grid(10, 14), grid(10, 14)
        m.add(x, y[::-2, 1::2])
        expected[::-2, 1::2] += x
        assert np.array_equal(y, expected)


@pytest.mark.parametrize("shape", [(1, 1), (70, 3), (17, 16), (9, 33), (3, 257), (0, 5), (5, 0)])
def test_each_element_is_visited_once(shape):
    y = grid(*shape)
    m.add(grid(*shape), y)
    assert np.array_equal(y, 2 * grid(*shape))


@pytest.mark.parametrize(
    ("shape", "block"), [((2, 3, 40, 4), None), ((70, 2, 3, 3), None), ((2, 3, 7, 11), (5, 3))]
)
def test_four_axes_and_continue(shape, block):
    x = np.zeros(shape, np.int32)
    m.number(x, block_dim=block)
    expected = np.tensordot([1000000, 10000, 100, 1], np.indices(shape), 1)
    expected[..., 1] = 0
    assert np.array_equal(x, expected)


def test_more_rows_than_one_grid_has(launches):
    y = grid(70_000, 1)
    m.add(y, y, block_dim=1)
    assert np.array_equal(y, 2 * grid(70_000, 1))
    assert [geometry.grid[1] for geometry in launches] == [65535, 70_000 - 65535]


def test_more_than_two_to_the_31_elements():
    x = np.frombuffer(mmap.mmap(-1, 2**31 + 5), np.uint8)  # only touched pages take memory
    m.mark_end(x)
    assert x[-3:].tolist() == [0, 7, 7] and not x[:8].any()


def smoothed(a, steps, rate):
    a, b = a.copy(), a.copy()
    for step in range(steps):
        b[1:-1] = rate * (step + 1) + 0.5 * rate * (a[:-2] + a[2:])
        a, b = b, a
    return a


def test_a_time_loop_swaps_arrays_and_keeps_float_state(device):
    start = np.array([9, 1, 5, 2, 8, 3, 0, 4, 6], np.float32)
    a, b = start.copy(), start.copy()
    m.smooth(a, b, 9, 5, 0.25)
    np.testing.assert_allclose(b, smoothed(start, 5, 0.25), rtol=1e-6)


def test_transfers_do_not_grow_with_the_steps(standin):
    counts = []
    for steps in (2, 40):
        standin.reset_counts()
        m.smooth(np.full(9, 9, np.float32), np.zeros(9, np.float32), 9, steps, 0.25)
        counts.append(standin.copies)
    assert counts[0] == counts[1] and counts[0]["device_to_host"] == 3


def test_a_reduction_decides_a_loop():
    x = np.array([1, 100, 3], np.float32)
    assert m.halve_until(x, 1.0) == 7
    assert x[1] == 100 / 128


def test_called_kernels_run_in_order_and_a_serial_loop_is_one_launch(launches):
    x = np.arange(1000, dtype=np.int32)
    assert m.search(x, 903) == 900 and x[0] == 3
    assert len(launches) == 3
    assert m.search(x, -1) == -x.sum() and x[0] == 16


def test_pointers_globals_and_addressed_locals_reach_a_loop():
    x, rows = (
        np.array([3, 0, 0, 0, 0, 0, 0, 0], np.int32),
        list(np.arange(8, dtype="i").reshape(2, 4)),
    )
    assert m.locals(x, rows, (0, 2)) == 2
    assert x.tolist() == [3, 0, 0, 4, 5, 6, 7, 0]


def test_serial_loops_may_move_pointers():
    a, b = np.array([[1, 2], [10, 20]], np.int32)
    assert (m.rotate(a, b, 1), m.rotate(a, b, 0)) == (21, 2)


def test_an_int_index_does_not_overflow_in_a_block_of_odd_size():
    count = np.zeros(1, np.int32)
    m.count_last(count, 2**31 - 1, block_dim=960)
    assert count[0] == 2


def test_a_plan_on_a_stream_reads_finished_results(cuda_device):
    x = cu.asblock(np.array([1, 100, 3], np.float32), copy=True)
    assert m.halve_until(x, 1.0, stream=cu.Stream()) == 7
    assert x[1] == 100 / 128


def test_faults_name_the_kernel_and_line():
    with pytest.raises(cu.KernelError, match="division by zero") as caught:
        m.share(np.zeros(4, np.int32), 0)
    assert caught.value.kernel == "share" and caught.value.filename == __file__
    with pytest.raises(cu.KernelError) as caught:
        m.add(grid(2, 2), grid(2, 3))
    assert (caught.value.kernel, caught.value.array) == ("add", "x")


def test_partial_overlap_is_refused_and_the_rest_is_not(device):
    y = grid(6, 8)
    for source, target in ((y[1:], y[:-1]), (y[:, :6].T, y[:, :6]), (y[::-1], y)):
        with pytest.raises(ValueError, match=r"argument y of add overlaps argument x"):
            m.add(source, target)
    with pytest.raises(ValueError, match=r"argument y.*elements overlap"):
        m.add(grid(3, 3), as_strided(y, (3, 3), (4, 4)))
    assert np.array_equal(y, grid(6, 8))
    m.add(y, y[:])
    m.add(y[::2], y[1::2])
    assert np.array_equal(y[1::2], 2 * (grid(6, 8)[::2] + grid(6, 8)[1::2]))


def test_one_array_given_twice_is_refused_where_the_order_of_passes_would_show():
    twins = cu.module("""
      (defkernel at (float ((x (array float 2)) (i long) (j long))) (return (aref x i j)))
      (defkernel transpose (void ((x (array float 2)) (y (array float 2))))
        (pfor ((i (length x)) (j (length x))) (set (aref y i j) (at x j i))))
      (defkernel shift (void ((x float*) (y float*)))
        (dotimes (step 2)
          (let ((from x) (to y))
            (pfor ((i 3)) (set (aref to (+ i 1)) (aref from i))))))
      (defkernel smear-rows (void ((x (array float 2)) (y (array float 2))))
        (pfor ((i (length x)))
          (dotimes (j 2) (incf (aref y i (+ j 1)) (at x i j)))))
      (defkernel twice (float ((x float))) (return (* 2 x)))""")
    y = np.ones((3, 3), np.float32)
    for kernel, array in ((twins.transpose, y), (twins.shift, cu.MemoryBlock("float", 4))):
        with pytest.raises(ValueError, match=r"argument y.* and argument x.* are one array"):
            kernel(array, array)
    twins.smear_rows(y, y)
    row = y[:1, ::2]
    cu.elementwise(twins.twice)(row, out=row)
    assert y.tolist() == [[2, 2, 6], [1, 2, 3], [1, 2, 3]]


def test_bad_calls():
    with pytest.raises(ValueError, match=r"argument x.*rank 1"):
        m.add(np.ones(2, np.float32), grid(2, 2))
    with pytest.raises(TypeError, match="leave out grid_dim"):
        m.add(grid(2, 2), grid(2, 2), grid_dim=1, block_dim=1)


def test_data_follows_a_pinned_kernel_there_and_back(standin):
    x = cu.asblock(np.ones((1, 7), np.float32), copy=True)
    m.add(x, x)
    m.running_sum(x)
    m.add(x, x)
    assert standin.calls["cuLaunchKernel"] == 2
    assert np.array(x).tolist() == [[4, 8, 12, 16, 20, 24, 28]]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("(pfor ((i 2)) (set (aref x i) 0)) (set (aref x 0) thread-idx-x)", "thread-idx-x"),
        ("(pfor ((i 2)) (set (aref x i) 0)) (bad x)", "recursive"),
        (
            "(dotimes (k 2) (set x (pointer (aref x 1)))) (pfor ((i 2)) (set (aref x i) 0))",
            "carried",
        ),
    ],
)
def test_what_no_plan_can_do_is_a_compile_error(body, words):
    with pytest.raises(cu.CompileError, match=words):
        cu.module(f"(defkernel bad (void ((x int*))) {body})").bad(np.zeros(8, np.int32))


def test_a_kernel_of_several_launches_is_one_translation_unit():
    require_nvrtc()
    assert m.halve_until.ptx("sm_90").count(".entry") >= 3


def test_one_array_under_two_names_in_a_range_that_starts_at_a_variable():
    @cu.defkernel
    def doubled(x, y, start):
        for i in cu.prange(start, len(x)):
            y[i] = 2 * x[i]

    @cu.defkernel
    def shifted(x, y, start):
        for i in cu.prange(start, len(x)):
            y[i] = x[i - 1]

    doubled(x := np.arange(1.0, 5), x, 1)
    assert x.tolist() == [1, 4, 6, 8]
    with pytest.raises(ValueError, match="are one array"):
        shifted(x, x, 1)
