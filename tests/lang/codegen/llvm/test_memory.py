"""Streamed stores, unmasked edges and shares of the grid give NumPy's answer."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cpu import pool
from clcuda.lang.codegen.llvm.runtime.scheduler import Pool
from tests.lang.codegen.llvm.test_strategies import kernel


@pytest.mark.parametrize("skew", [0, 1, 4])
def test_a_large_output_at_any_alignment(skew):
    k = kernel("(out int*) (n int)", "(when (< gx n) (set (aref out gx) (* 3 gx)))")
    n = (8 << 20) + 5
    memory = np.full(n + 8, -1, np.int32)
    k(memory[skew : skew + n], n, grid_dim=n // 256 + 1, block_dim=256)
    assert (memory[skew : skew + n] == 3 * np.arange(n, dtype=np.int32)).all()
    assert (memory[:skew] == -1).all() and (memory[skew + n :] == -1).all()


def test_a_large_output_is_seen_through_another_name():
    k = kernel(
        "(out int*) (same int*) (seen int*)",
        "(set (aref out gx) gx) (syncthreads) (set (aref seen gx) (aref same (xor gx 255)))",
    )
    out, seen = np.zeros((2, 8 << 20), np.int32)
    k(out, out, seen, grid_dim=len(out) // 256, block_dim=256)
    assert (seen == np.arange(len(out), dtype=np.int32) ^ 255).all()


STENCIL = """
(when (< 1 gx last)
  (let ((around (+ (aref a (- gx 2)) (aref a (- gx 1)) (aref a (+ gx 1)))))
    (set (aref out gx) (+ (aref out gx) (/ around (aref a gx))))))"""


@pytest.mark.parametrize("last", [3, 16, 37, 99])
def test_the_edges_of_a_stencil(last):
    a, out = np.arange(100, dtype=np.int32) ** 2, np.ones(100, np.int32)
    kernel("(a int*) (out int*) (last int)", STENCIL)(a, out, last, grid_dim=2, block_dim=64)
    expected, i = np.ones(100, np.int32), np.arange(2, last)
    expected[i] += (a[i - 2] + a[i - 1] + a[i + 1]) // a[i]
    assert (out == expected).all()


@pytest.mark.parametrize("size", [2 << 20, 8 << 20])
def test_a_stencil_that_is_prefetched(size):
    body = (
        "(set (aref out gx) (+ (aref a gx) (aref a (+ gx 1)) (aref a (+ gx 2)) (aref a (+ gx n))))"
    )
    a, out = (
        np.random.default_rng(0).integers(99, size=size + 50, dtype=np.int32),
        np.ones(size, "i"),
    )
    kernel("(a int*) (out int*) (n int)", body)(a, out, 50, grid_dim=size // 256, block_dim=256)
    assert (out == a[:size] + a[1 : size + 1] + a[2 : size + 2] + a[50:]).all()


def test_a_fault_at_an_edge_names_its_thread():
    a, out = np.ones((2, 100), np.int32)
    with pytest.raises(cu.KernelError) as caught:
        kernel("(a int*) (out int*) (last int)", STENCIL)(a, out, 100, grid_dim=1, block_dim=128)
    assert (caught.value.index, caught.value.thread) == (100, (99, 0, 0))


@pytest.mark.parametrize("threads", [1, 3, 16, 40])
def test_every_block_runs_once_though_workers_are_missing(threads):
    k = kernel(
        "(runs (array int 3))",
        "(when (= thread-idx-x 0) (incf (aref runs block-idx-z block-idx-y block-idx-x)))",
    )
    k(np.zeros((1, 1, 1 << 20), np.int32), grid_dim=1 << 20, block_dim=32)  # starts the workers
    words = pool.pool().words
    started, words[Pool.THREADS] = words[Pool.THREADS], threads
    try:
        for grid in [(1, 1, 1), (5, 1, 1), (17, 1, 3), (101, 203, 1), (7, 11, 1300)]:
            k(runs := np.zeros(grid[::-1], np.int32), grid_dim=grid, block_dim=32)
            assert (runs == 1).all()
    finally:
        words[Pool.THREADS] = started


@pytest.mark.parametrize("stride", [5, 33, -3])
def test_loads_a_constant_apart(stride):
    k = kernel("(a float*) (out float*)", f"(set (aref out gx) (aref a (+ 400 (* {stride} gx))))")
    a, out = np.arange(5000, dtype=np.float32), np.zeros(128, np.float32)
    k(a, out, grid_dim=2, block_dim=64)
    assert (out == 400 + stride * np.arange(128)).all()


@pytest.mark.parametrize(("kind", "dtype"), [("uint8", "u1"), ("float", "f4"), ("double", "f8")])
@pytest.mark.parametrize("block", [(64, 1), (16, 4)])
def test_every_third_element_under_a_mask(kind, dtype, block):
    pick = cu.module(f"""
    (defkernel pick (void ((x {kind}*) (out {kind}*) (wanted int*) (n int)))
      (let ((i (+ (* 64 block-idx-x) (* block-dim-x thread-idx-y) thread-idx-x)))
        (when (< i n)
          (set (aref out (* 3 i)) (aref x (+ (* 3 i) 1)))
          (when (= (aref wanted i) 1)
            (set (aref out (+ (* 3 i) 2)) (aref x (* 3 i)))))))""").pick
    random = np.random.default_rng(0)
    x, out = random.integers(0, 200, (2, 203, 3)).astype(dtype)
    wanted, expected = random.integers(0, 2, 203, np.int32), out.copy()
    expected[:, 0], expected[wanted == 1, 2] = x[:, 1], x[wanted == 1, 0]
    with cu.device("cpu"):
        pick(x.ravel(), out.ravel(), wanted, 203, grid_dim=4, block_dim=block)
    assert np.array_equal(out, expected)


def test_ragged_rows_that_are_prefetched_up_to_their_end():
    sums = cu.module("""
    (defkernel sums (void ((starts int*) (values int*) (out (array int 1))))
      (pfor ((row (length out)))
        (let ((end (aref starts (+ row 1))))
          (do ((j (aref starts row) (+ j 1))) ((>= j end))
            (set (aref out row) (logxor (* 3 (aref out row)) (aref values j)))))))""").sums
    random = np.random.default_rng(0)
    starts = np.arange(0, 4 * 300_001, 4, dtype=np.int32)
    values, out = random.integers(0, 99, starts[-1], np.int32), np.zeros(300_000, np.int32)
    with cu.device("cpu"):
        sums(starts, values, out)
    a, b, c, d = values.reshape(-1, 4).T
    assert np.array_equal(out, 3 * (3 * (3 * a ^ b) ^ c) ^ d)


def test_runs_that_are_appended_to_are_prefetched_up_to_their_end():
    place = cu.module("""
    (defkernel place (void ((keys int*) (next int*) (out int*) (n int)))
      (dotimes (i n)
        (let ((at (aref next (aref keys i))))
          (set (aref next (aref keys i)) (+ at 1))
          (set (aref out at) i))))""").place
    keys, out = np.random.default_rng(0).integers(0, 7, 1024, np.int32), np.zeros(1024, np.int32)
    starts = np.searchsorted(np.sort(keys), range(7)).astype(np.int32)
    with cu.device("cpu"):
        place(keys, starts, out, len(keys))
    assert np.array_equal(out, np.argsort(keys, kind="stable"))
