"""Large launches on a driver for a CPU get other code, which must give the same results."""

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.opencl
THREADS = 1 << 16


def test_arithmetic_on_coordinates_still_wraps_at_sizes_that_overflow():
    run = cu.module("""(defkernel run (void ((out long*) (n int) (start int)))
        (let* ((i (+ (* block-dim-x block-idx-x) thread-idx-x))
               (j (+ (* i n) start)))
          (dotimes (k 3)
            (set (aref out (+ (* 3 i) k))
                 (if (< (- j k) 0) (long (- j k)) (+ (long j) 1))))))""").run
    for n, start in (3, -70_000), (-5, 9), (32_768, 40_000), (2**31 - 1, 0), (1, 2**31 - 9), (3, 0):
        out = np.zeros((THREADS, 3), np.int64)
        with cu.device("opencl"):
            run(out.ravel(), n, start, grid_dim=THREADS // 64, block_dim=64)
        j = (np.arange(THREADS)[:, None] * n + start).astype(np.int32)
        less = (j - np.arange(3)).astype(np.int32)
        np.testing.assert_array_equal(out, np.where(less < 0, less, j.astype(np.int64) + 1))


def test_a_bad_index_in_a_large_launch_is_reported():
    run = cu.module("""(defkernel run (void ((out int*)))
        (set (aref out (+ (* block-dim-x block-idx-x) thread-idx-x 1)) 1))""").run
    with cu.device("opencl"), pytest.raises(cu.KernelError, match=f"index {THREADS}"):
        run(np.zeros(THREADS, np.int32), grid_dim=THREADS // 64, block_dim=64)
