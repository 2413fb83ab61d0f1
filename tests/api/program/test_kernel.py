"""Explicit-grid launches: what is accepted, what is refused, and that a refusal writes nothing."""

import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.devices.geometry import geometry
from tests.support.nvrtc import require_nvrtc

m = cu.module("""
(defkernel-symbol-macro thread (+ (* block-dim-x block-idx-x) thread-idx-x))

(defkernel scale (void ((x float*) (factor float) (n int)))
  (when (< thread n)
    (set (aref x thread) (* factor (aref x thread)))))

(defkernel copy (void ((from float*) (to float*)))
  (set (aref to thread) (aref from thread)))

(defkernel axpy (void ((a real) (x real*) (y real*)))
  (set (aref y thread) (+ (aref y thread) (* a (aref x thread)))))

(defkernel third (real ((x real))) (return (/ x 3)))

(defstruct body (alive bool) (mass double) (place float4))

(defkernel mixed (void ((v float4*) (w (array float4 1)) (bodies body*) (b body) (rows float**)))
  (set (aref v thread) (+ (aref v thread) (aref w thread) (body-place b)))
  (set (aref bodies thread) b)
  (set (aref (aref rows 1) thread) (aref (aref rows 0) thread)))

(defkernel pick (ulong ((wanted bool) (small uint8) (large ulong)))
  (return (if wanted large (ulong small))))

(defkernel fib (int ((n int)))
  (if (< n 2) (return n) (return (+ (fib (- n 1)) (fib (- n 2))))))

(defkernel fixed (void ((x float*)))
  (declare (block-dim 4))
  (set (aref x thread) (float block-dim-x)))

(defkernel where (int ()) (return thread-idx-x))
""")
TWO = {"grid_dim": 1, "block_dim": 2}


def floats(*values):
    return np.array(values, np.float32)


def test_a_python_float_scales_float32(device):
    x = floats(1, 2)
    m.scale(x, 2.5, 2, **TWO)
    assert x.tolist() == [2.5, 5]


def test_numpy_scalars_buffers_and_any_contiguous_shape_are_accepted():
    x, packed = np.ones((2, 3), np.float32), array.array("f", [1, 2])
    m.scale(x, np.int8(2), np.array(6), grid_dim=(np.int64(2), 1), block_dim=[3])
    m.scale(packed, np.float64(3), np.uint64(2), **TWO)
    assert (x == 2).all() and packed.tolist() == [3, 6]


def read_only(x):
    x.flags.writeable = False
    return x


def freed():
    block = cu.MemoryBlock("float", 2)
    block.free()
    return block


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: np.ones(2), TypeError, "argument x of scale.*float32.*float64.*astype"),
        (lambda: np.ones(2, ">f4"), TypeError, "argument x.*>f4"),
        (lambda: floats(1, 1, 1, 1)[::2], ValueError, "argument x.*ascontiguousarray"),
        (lambda: np.ones((2, 2), np.float32).T, ValueError, "argument x.*C-contiguous"),
        (lambda: read_only(floats(1, 1)), ValueError, "argument x.*read-only"),
        (lambda: np.ones(9, np.uint8)[1:].view(np.float32), ValueError, "argument x.*aligned"),
        (lambda: [1.0, 1.0], TypeError, "argument x.*array.*list"),
        (lambda: None, TypeError, "argument x.*array"),
        (freed, ValueError, "argument x.*freed"),
    ],
)
def test_a_bad_array_is_refused_by_name(device, make, error, words):
    with pytest.raises(error, match=words):
        m.scale(make(), 2.0, 2, **TWO)


@pytest.mark.parametrize(
    ("args", "shape", "error", "words"),
    [
        ((2.0, 2**31), TWO, ValueError, "argument n.*2147483648.*2147483647"),
        ((2.0, np.int64(-(2**31) - 1)), TWO, ValueError, "argument n.*out of range"),
        ((2.0, 2.0), TWO, TypeError, "argument n.*integer.*float"),
        ((2.0, True), TWO, TypeError, "argument n.*integer.*bool"),
        ((1e300, 2), TWO, ValueError, "argument factor.*out of range"),
        ((10**400, 2), TWO, ValueError, "argument factor.*out of range"),
        (("2", 2), TWO, TypeError, "argument factor.*str"),
        ((2j, 2), TWO, TypeError, "argument factor.*complex"),
        ((2.0,), TWO, TypeError, r"takes 3 arguments.*\(n int\).*given 2"),
        ((2.0, 2), {"grid_dim": 1, "block_dim": 2048}, ValueError, "limit is 1024"),
        ((2.0, 2), {"grid_dim": 1, "block_dim": (64, 32)}, ValueError, "2048 threads.*1024"),
        ((2.0, 2), {"grid_dim": 1, "block_dim": (1, 1, 65)}, ValueError, "along z.*64"),
        ((2.0, 2), {"grid_dim": (1, 65536), "block_dim": 1}, ValueError, "along y.*65535"),
        ((2.0, 2), {"grid_dim": 2**31, "block_dim": 1}, ValueError, "2147483647"),
        ((2.0, 2), {"grid_dim": -1, "block_dim": 1}, ValueError, "grid_dim is -1"),
        ((2.0, 2), {"grid_dim": 1, "block_dim": 0}, ValueError, "block_dim is 0"),
        ((2.0, 2), {"grid_dim": 1.0, "block_dim": 2}, TypeError, "grid_dim takes integers"),
        ((2.0, 2), {"grid_dim": True, "block_dim": 2}, TypeError, "grid_dim takes integers"),
        ((2.0, 2), {"grid_dim": (1, 1, 1, 1), "block_dim": 2}, ValueError, "4 extents"),
        ((2.0, 2), {"block_dim": 2}, TypeError, "lacks grid_dim"),
        ((2.0, 2), {}, TypeError, "block-dim-x.*grid_dim"),
        ((2.0, 2), {**TWO, "shared_bytes": 2**20}, ValueError, "shared memory.*limit"),
        ((2.0, 2), {**TWO, "shared_bytes": -1}, ValueError, "negative"),
        ((2.0, 2), {**TWO, "stream": "main"}, TypeError, "[Ss]tream"),
    ],
)
def test_a_bad_launch_is_refused_and_writes_nothing(args, shape, error, words):
    x = floats(1, 2)
    with pytest.raises(error, match=words):
        m.scale(x, *args, **shape)
    assert x.tolist() == [1, 2]


def test_a_shape_that_equals_a_good_one_is_still_checked():
    assert geometry((1, 1), 2, 0).grid == (1, 1, 1)
    with pytest.raises(TypeError, match="grid_dim takes integers"):
        geometry((1.0, 1), 2, 0)


def test_an_empty_grid_or_array_does_nothing(device):
    x = floats(1, 2)
    m.scale(x, 2.0, 2, grid_dim=(3, 0), block_dim=2)
    m.scale(x[:0], 2.0, 0, **TWO)
    assert x.tolist() == [1, 2]


def test_an_array_that_is_only_read_may_be_read_only_or_overlap(device):
    x = floats(1, 2, 0, 0)
    m.copy(read_only(x[:]), x[2:], **TWO)
    assert x.tolist() == [1, 2, 1, 2]


def test_the_arguments_choose_real():
    for dtype in (np.float32, np.float64):
        x, y = np.ones(2, dtype), np.zeros(2, dtype)
        m.axpy(np.float64(0.1), x, y, **TWO)
        assert (y == dtype(0.1)).all()
    assert (m.third(1.0), m.third(np.float32(1))) == (1 / 3, float(np.float32(1 / 3)))
    with pytest.raises(TypeError, match=r"arguments 2 and 3.*both"):
        m.axpy(1.0, floats(1, 1), np.ones(2), **TWO)


def test_vectors_structs_and_lists_of_arrays(device):
    v = np.ones(9, np.float32)[1:].reshape(2, 4)  # aligned to 4 bytes only
    w = np.array([(1, 2, 3, 4), (0, 0, 0, 0), (5, 6, 7, 8)], m.dtype("float4"))[::-2]
    bodies, rows = np.zeros(2, m.dtype("body")), [floats(7, 8), floats(0, 0)]
    m.mixed(v, w, bodies, {"alive": True, "mass": 0.1, "place": (10, 20, 30, 40)}, rows, **TWO)
    assert v.tolist() == [[16, 27, 38, 49], [12, 23, 34, 45]]
    assert bodies[1].item() == (True, 0.1, (10, 20, 30, 40))
    assert rows[1].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("position", "value", "error", "words"),
    [
        (0, np.ones((2, 3), np.float32), TypeError, r"argument v.*\(\.\.\., 4\)"),
        (1, np.ones((2, 8), np.float32)[:, ::2], ValueError, "argument w.*side by side"),
        (1, np.ones((2, 2, 4), np.float32), ValueError, "argument w.*rank 2"),
        (3, (True, 1.0), TypeError, "argument b.*alive, mass, place"),
        (3, (1, 1.0, (0, 0, 0, 0)), TypeError, "argument b.*field alive.*True or False"),
        (4, np.ones((2, 2), np.float32), TypeError, "argument rows.*list of arrays"),
        (4, [floats(1, 1), np.ones(2)], TypeError, "item 1 of argument rows"),
    ],
)
def test_bad_vectors_structs_and_lists(position, value, error, words):
    vectors, bodies = np.ones((2, 4), np.float32), np.zeros(2, m.dtype("body"))
    args = [vectors, vectors, bodies, bodies[0], [floats(1, 1)] * 2]
    args[position] = value
    with pytest.raises(error, match=words):
        m.mixed(*args, **TWO)


def test_a_function_returns_its_value(device):
    assert (m.pick(True, 255, 2**64 - 1), m.pick(False, 255, 0)) == (2**64 - 1, 255)


def test_a_recursive_function_returns_its_value(device, recursion):
    assert m.fib(10) == 55


def test_a_function_with_a_value_takes_no_grid():
    with pytest.raises(TypeError, match="one thread"):
        m.fib(3, **TWO)
    with pytest.raises(TypeError, match=r"thread-idx-x.*cannot return"):
        m.where()


def test_a_declared_block_is_the_default_and_binding():
    x = np.zeros(8, np.float32)
    m.fixed(x, grid_dim=2)
    assert (x == 4).all() and m.fixed.best_block_size() == 4
    with pytest.raises(ValueError, match="declares block-dim"):
        m.fixed(x, grid_dim=1, block_dim=8)


def test_a_bound_launch_sees_new_data_and_definitions():
    own = cu.module("(defkernel bump (void ((x float*))) (incf (aref x 0) 1.0))")
    x = floats(0)
    bump = own.bump.bind(x)
    bump()
    x *= 10
    own.define("(defkernel bump (void ((x float*))) (incf (aref x 0) 5.0))")
    bump()
    assert x[0] == 15
    with pytest.raises(TypeError, match="argument x"):
        own.bump.bind(np.ones(1))


def test_a_bound_launch_notices_a_freed_block(device):
    block = cu.asblock(floats(1, 2), copy=True)
    double = m.scale.bind(block, 2.0, 2, **TWO)
    double()
    assert block[1] == 4
    block.free()
    with pytest.raises(ValueError, match="freed"):
        double()


def test_four_threads_launch_on_their_own_arrays(device):
    name = "cpu" if device == "cpu" else "cuda:0"
    own = cu.module("(defkernel bump (void ((x int*) (by int))) (incf (aref x thread-idx-x) by))")

    def work(by):
        x = np.zeros(32, np.int32)
        with cu.device(name):
            for _ in range(100):
                own.bump(x, by, grid_dim=1, block_dim=32)
        return set(x.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 5))) == [{100}, {200}, {300}, {400}]


def test_gpu_code_needs_no_gpu_and_heeds_options():
    require_nvrtc()
    assert m.scale.cubin("sm_90").startswith(b"\x7fELF")
    assert "div.rn.f32" in m.third.ptx("sm_80")
    assert "div.rn.f32" not in m.third.with_options(fast_math=True).ptx("sm_80")
    assert "div.rn.f32" not in m.third.with_options(cuda_options=["--prec-div=false"]).ptx("sm_80")
    declared = m.third.source.replace("(return", "(declare (fast-math)) (return")
    assert "div.rn.f32" not in cu.module(declared).third.ptx("sm_80")
    with pytest.raises(TypeError, match="list of strings"):
        m.third.with_options(cuda_options="-G")


def test_source_defines_the_same_kernel():
    assert cu.module(m.fib.source).fib(7) == 13
