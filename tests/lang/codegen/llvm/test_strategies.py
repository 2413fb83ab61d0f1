"""Each way of running a kernel that the back end can choose gives NumPy's answer."""

import numpy as np
import pytest

import clcuda.api as cu
from benchmarks.places import MAIN_KERNELS
from clcuda.api.backends.cpu import jit
from clcuda.lang.codegen.llvm.pipeline import emit
from clcuda.lang.codegen.llvm.target import Target

MACROS = """
(defkernel-symbol-macro gx (+ (* block-dim-x block-idx-x) thread-idx-x))
(defkernelmacro over-grid ((i n) &body body)
  `(do ((,i gx (+ ,i (* block-dim-x grid-dim-x)))) ((>= ,i ,n)) ,@body))
"""


def kernel(params, body):
    return cu.module(f"{MACROS}(defkernel k (void ({params}))\n{body})").k


@pytest.mark.parametrize("block", [64, 100, 8])
def test_a_grid_stride_loop_keeps_each_threads_order(block):
    k = kernel(
        "(a uint*) (last uint*) (n int)",
        """(let ((h (uint 0)))
             (over-grid (i n)
               (when (= (mod i 11) 0) (continue))
               (set h (+ (* h 31) (aref a i)))
               (set (aref a i) h))
             (set (aref last gx) h))""",
    )
    for grid in (1, 7, 150):
        threads, n = grid * block, 40_001
        a, last = np.arange(n, dtype=np.uint32), np.zeros(threads, np.uint32)
        expected, h = a.copy(), last.copy()
        for start in range(0, n, threads):
            i = np.arange(start, min(start + threads, n))
            i = i[i % 11 != 0]
            expected[i] = h[i - start] = h[i - start] * 31 + expected[i]
        k(a, last, n, grid_dim=grid, block_dim=block)
        assert (a == expected).all() and (last == h).all()


def test_fused_blocks_keep_their_own_coordinates():
    k = kernel(
        "(out int*) (n int)",
        "(over-grid (i n) (set (aref out i) (+ (* 1000 block-idx-x) thread-idx-x)))",
    )
    out = np.zeros(30_000, np.int32)
    k(out, len(out), grid_dim=70, block_dim=128)
    thread = np.arange(len(out)) % (70 * 128)
    assert (out == thread // 128 * 1000 + thread % 128).all()


def test_atomic_sums_are_whole_with_and_without_a_copy_for_each_worker():
    k = kernel(
        "(keys int*) (counts int*) (seen int*)",
        """(atomic-add (pointer (aref counts (aref keys gx))) 2)
           (atomic-sub (pointer (aref counts thread-idx-x)) 1)
           (when (= gx 0) (set (aref seen 0) (aref seen 1)))""",
    )
    for bins in (128, 1 << 17):
        keys = np.random.default_rng(0).integers(0, bins, 1 << 18, np.int32)
        counts = np.full(bins, 5, np.int32)
        k(keys, counts, np.zeros(2, np.int32), grid_dim=1 << 11, block_dim=128)
        expected = 5 + 2 * np.bincount(keys, minlength=bins)
        expected[:128] -= 1 << 11
        assert (counts == expected).all()


@pytest.mark.parametrize("threads", [5, 40, 63, 64, 100, 256])
@pytest.mark.parametrize("index", ["gx", "(aref order gx)"])
def test_the_widest_gangs_sum_the_lanes_that_are_on_and_name_the_one_at_fault(threads, index):
    k = kernel(
        "(x int*) (order int*) (totals int*) (threads int)",
        f"""(when (< gx threads)
              (dotimes (j 7) (atomic-add (pointer (aref totals j)) (* j (aref x {index})))))""",
    )
    x, totals = np.arange(threads, dtype=np.int32), np.zeros(7, np.int32)
    k(x, x, totals, threads, grid_dim=2, block_dim=128)
    assert (totals == np.arange(7) * x.sum()).all()
    with pytest.raises(cu.KernelError) as raised:
        k(x[:-1], x, totals, threads, grid_dim=2, block_dim=128)
    block, thread = divmod(threads - 1, 128)
    assert (raised.value.block, raised.value.thread) == ((block, 0, 0), (thread, 0, 0))


def test_a_thread_sees_its_own_atomic_through_another_name():
    k = kernel(
        "(counts int*) (same int*) (out int*)",
        "(atomic-add (pointer (aref counts gx)) 3) (set (aref out gx) (aref same gx))",
    )
    counts, out = np.zeros(64, np.int32), np.zeros(64, np.int32)
    k(counts, counts, out, grid_dim=1, block_dim=64)
    assert (out == 3).all()


def test_a_long_kernel_is_outlined_into_functions_that_share_its_variables():
    steps = [
        f"(when (> v {n}) (set v (logand (+ (* v 3) (aref a (+ i u))) 255))) (set u (- {n % 7} 0))"
        + " (syncthreads)" * (n == 90)
        for n in range(100)
    ]
    k = kernel(
        "(a int*) (out int*)",
        f"""(let* ((i gx) (v (aref a i)) (u 0))
              (when (= thread-idx-x 3) (return))
              {" ".join(steps)}
              (set (aref out i) (+ v u)))""",
    )
    a = np.random.default_rng(0).integers(0, 256, 110, np.int32)
    out = np.zeros(100, np.int32)
    k(a, out, grid_dim=2, block_dim=50)
    v, u = a[:100], 0
    for n in range(100):
        v, u = np.where(v > n, (v * 3 + a[u : u + 100]) & 255, v), n % 7
    assert (out == np.where(np.arange(100) % 50 == 3, 0, v + u)).all()


@pytest.mark.parametrize(
    ("target", "register"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f,+avx2,+f16c"), b"%zmm"),
        (Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+f16c"), b"%ymm"),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), b".4s"),
    ],
    ids=["avx512", "avx2", "neon"],
)
def test_other_processors_get_vector_code(target, register):
    m = cu.load(MAIN_KERNELS)
    blocks = {"black-scholes": (256, 1, 1), "nbody": (256, 1, 1), "tiled-matmul": (16, 16, 1)}
    for name, block in blocks.items():
        text = emit(m[name].program(), target, block).text
        assert register in jit.compile_object(text, target, assembly=True)
