"""A kernel that waits for a flag sees a write from another thread."""

import threading

import numpy as np
import pytest

import clcuda.api as cu


@pytest.mark.parametrize("read", ["(aref flags 0)", "(atomic-load flags)"])
def test_a_spin_ends_when_the_host_raises_the_flag(read):
    module = cu.module(f"""
        (defkernel run (void ((flags int*)))
          (declare (allow-races flags) (restrict flags))
          (let ((passes (long 0)))
            (while (and (= {read} 0) (< passes 20000000000))
              (set (aref flags 1) 1)
              (incf passes))
            (set (aref flags 2) {read})))""")
    flags = np.zeros(3, "i")
    launch = threading.Thread(target=lambda: module.run(flags, grid_dim=1, block_dim=1))
    launch.start()
    while launch.is_alive() and not flags[1]:
        launch.join(0.01)
    flags[0] = 7
    launch.join()
    assert flags[2] == 7
