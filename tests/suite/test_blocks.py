"""Coordinates, shared memory and barriers."""

import numpy as np
import pytest

import clcuda.api as cu


def test_coordinates_in_blocks_of_any_shape(device):
    names = [
        f"{r}-{axis}"
        for r in ("block-idx", "thread-idx", "grid-dim", "block-dim")
        for axis in "zyx"
    ]
    stores = " ".join(f"(set (aref out (+ at {k})) {name})" for k, name in enumerate(names))
    module = cu.module(f"""
        (defkernel where (void ((out int*)))
          (let* ((block (+ block-idx-x (* grid-dim-x (+ block-idx-y (* grid-dim-y block-idx-z)))))
                 (me (+ thread-idx-x (* block-dim-x (+ thread-idx-y (* block-dim-y thread-idx-z)))))
                 (at (* 13 (+ me (* block block-dim-x block-dim-y block-dim-z)))))
            {stores}
            (set (aref out (+ at 12)) (lane-id))))""")
    shapes = [((2, 1, 1), (4, 1, 1)), ((2, 3, 2), (5, 3, 7)), ((1, 2, 1), (16, 64, 1))]
    for grid, block in shapes:
        extents, threads = (*grid[::-1], *block[::-1]), np.prod(block)
        expected = [
            [*index, *extents, n % threads % 32] for n, index in enumerate(np.ndindex(extents))
        ]
        out = np.zeros(13 * len(expected), np.int32)
        module.where(out, grid_dim=grid, block_dim=block)
        assert out.reshape(-1, 13).tolist() == expected


def test_a_halving_sum_in_shared_memory_sized_at_launch(device):
    module = cu.module("""
        (defkernel sum (void ((x int*) (out int*)))
          (with-shared-memory ((part int *))
            (let ((me thread-idx-x) (half (/ block-dim-x 2)))
              (set (aref part me) (aref x (+ me (* block-idx-x block-dim-x))))
              (syncthreads)
              (while (> half 0)
                (when (< me half) (incf (aref part me) (aref part (+ me half))))
                (syncthreads)
                (set half (/ half 2)))
              (when (= me 0) (set (aref out block-idx-x) (aref part 0))))))""")
    large = min(64 * 1024, cu.current_device().limits.shared_bytes // 2)
    for size, shared_bytes in ((8, 32), (128, large)):
        x, out = np.arange(1, 3 * size + 1, dtype=np.int32), np.zeros(3, np.int32)
        module.sum(x, out, grid_dim=3, block_dim=size, shared_bytes=shared_bytes)
        assert out.tolist() == x.reshape(3, -1).sum(axis=1).tolist()


def test_barriers_in_a_called_function_after_early_returns(device):
    module = cu.module("""
        (defkernel from-next (float2 ((value float2) (n int)))
          (with-shared-memory ((slots float2 (* 2 50)))
            (set (aref slots thread-idx-x) value)
            (syncthreads)
            (let ((next (aref slots (mod (+ thread-idx-x 1) n))))
              (syncthreads)
              (return next))))
        (defkernel rotate (void ((out float2*) (n int) (turns int)))
          (when (>= thread-idx-x n) (return))
          (let ((value (float2 (float thread-idx-x) 0.0)) (own (* thread-idx-x 3)))
            (dotimes (turn 100)
              (when (= turn (+ turns block-idx-x)) (break))
              (when (= turn 1) (continue))
              (set value (from-next value n))
              (incf own))
            (set (float2-y value) (float own))
            (set (aref out (+ (* block-idx-x n) thread-idx-x)) (from-next value n))))""")
    out = np.zeros((2 * 45, 2), np.float32)
    module.rotate(out, 45, 4, grid_dim=2, block_dim=100)
    expected = [[(i + 4 + b) % 45, (i + 1) % 45 * 3 + 3 + b] for b in range(2) for i in range(45)]
    assert out.tolist() == expected


def test_a_transpose_through_a_tile_in_a_block_of_odd_shape(device):
    module = cu.module("""
        (defkernel flip (void ((x int16*) (out int16*) (sums int*)))
          (with-shared-memory ((tile int16 3 5 7) (sum int))
            (let ((me (+ thread-idx-x (* 7 (+ thread-idx-y (* 5 thread-idx-z))))))
              (when (= me 104) (set sum 0))
              (set (aref tile thread-idx-z thread-idx-y thread-idx-x) (aref x me))
              (syncthreads)
              (set (aref out me) (aref tile (mod me 3) (mod (/ me 3) 5) (/ me 15)))
              (atomic-add (pointer sum) me)
              (syncthreads)
              (set (aref sums me) sum))))""")
    x, out, sums = np.arange(105, dtype=np.int16), np.zeros(105, np.int16), np.zeros(105, np.int32)
    module.flip(x, out, sums, grid_dim=1, block_dim=(7, 5, 3))
    assert out.tolist() == x.reshape(3, 5, 7).T.ravel().tolist()
    assert set(sums) == {sum(range(105))}


def test_a_recursive_function_has_one_shared_array(device, recursion):
    module = cu.module("""
        (defkernel descend (int ((n int)))
          (with-shared-memory ((marks int 40))
            (when (= n 0) (return (aref marks thread-idx-x)))
            (set (aref marks thread-idx-x) (+ n thread-idx-x))
            (return (+ n (descend (- n 1))))))
        (defkernel run (void ((out int*))) (set (aref out thread-idx-x) (descend 3)))""")
    out = np.zeros(40, np.int32)
    module.run(out, grid_dim=1, block_dim=40)
    assert out.tolist() == list(range(7, 47))


def test_a_bad_index_is_named_on_the_cpu():
    module = cu.module("(defkernel poke (void ((data int*)))\n (set (aref data thread-idx-x) 1))")
    with cu.device("cpu"), pytest.raises(cu.KernelError) as caught:
        module.poke(np.zeros(3, np.int32), grid_dim=1, block_dim=4)
    error = caught.value
    assert (error.kernel, error.array, error.index, error.length) == ("poke", "data", 3, 3)
    assert error.line == 2 and ":2:" in str(error)
