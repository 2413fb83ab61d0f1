"""Values that one thread hands to another, which a compiler must not keep in a register."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir.types import DOUBLE, FLOAT, INT, LONG, UINT, ULONG
from tests.support.batch import dtype
from tests.support.communication import HANDOVERS, WAITS, handover, wait


@pytest.mark.parametrize("kind", ["int*", "(array int 1)"])
@pytest.mark.parametrize(
    "way", ["barrier", "barrier in a callee", "warp sync", "restricted callee"]
)
def test_a_restricted_array_is_read_again_after_threads_meet(device, way, kind):
    x, out = np.array([1], "i"), np.zeros(32, "i")
    handover(HANDOVERS[way], kind)(x, out, grid_dim=1, block_dim=32)
    assert out.tolist() == [12] * 32


@pytest.mark.parametrize("way", WAITS)
def test_a_waiting_warp_sees_the_flag(device, way):
    # The CPU and PoCL run a block's warps in order, so there the writer has to be the first.
    writer = 0 if device in ("cpu", "opencl") else 32
    flag, data, out = np.zeros(1, "i"), np.zeros(1, "i"), np.zeros(64, "i")
    wait(way)(flag, data, out, writer, grid_dim=1, block_dim=64)
    assert out[32 - writer : 64 - writer].tolist() == [42] * 32


@pytest.mark.parametrize("kind", [INT, UINT, LONG, ULONG, FLOAT, DOUBLE], ids=str)
def test_atomic_loads_and_stores(device, kind):
    module = cu.module(f"""
        (defkernel run (void ((x {kind}*) (out (array {kind} 1))))
          (with-shared-memory ((tile {kind} 40))
            (let ((me thread-idx-x) (own ({kind} 0)))
              (atomic-store (pointer (aref tile me)) (atomic-load (pointer (aref x me))))
              (syncthreads)
              (atomic-store (pointer own) (atomic-load (pointer (aref tile (- 39 me)))))
              (when (oddp me)
                (atomic-store (pointer (aref out me))
                              (+ (atomic-load x) (atomic-load (pointer own))))))))""")
    x, out = np.arange(1, 41).astype(dtype(kind)), np.zeros(40, dtype(kind))
    x.flags.writeable = False
    module.run(x, out, grid_dim=1, block_dim=40)
    assert out.tolist() == [(41 - me) * (me % 2) for me in range(40)]


def test_the_python_spelling(device):
    @cu.defkernel
    def copy(x: cu.Array[cu.int32, 1], out: cu.Array[cu.int32, 1]):
        for i in cu.prange(len(x)):
            cu.atomic_store(out[i], cu.atomic_load(x[i]) + 1)

    copy(np.arange(50, dtype="i"), out := np.zeros(50, "i"))
    assert out.tolist() == list(range(1, 51))


def test_racing_structs_and_narrow_types_keep_their_values(device):
    module = cu.module("""
        (defstruct cell (on bool) (weight half) (at float2))
        (defkernel run (void ((cells cell*)))
          (declare (allow-races cells))
          (set (aref cells 1) (aref cells 0))
          (incf (float2-y (cell-at (aref cells 1))) (cell-weight (aref cells 0))))""")
    layout = {"names": ["on", "weight", "at"], "formats": ["?", "f2", [("x", "f4"), ("y", "f4")]]}
    cells = np.zeros(2, np.dtype(layout | {"offsets": [0, 2, 8]}))
    cells[0] = (True, 0.5, (1, 2))
    module.run(cells, grid_dim=1, block_dim=1)
    assert cells[1].tolist() == (True, 0.5, (1, 2.5))
