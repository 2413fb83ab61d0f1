"""Shuffles and votes, among whole warps and among the lanes that reach them together."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.batch import THREADS, Batch
from tests.support.lockstep import Program

SOURCES = {
    "shfl": lambda lane, n: n % 32,
    "shfl-up": lambda lane, n: lane - n,
    "shfl-down": lambda lane, n: lane + n,
    "shfl-xor": lambda lane, n: lane ^ n,
}


def shuffled(name, values, amounts):
    sources = [(me % 32, SOURCES[name](me % 32, n)) for me, n in enumerate(amounts)]
    return [values[me - lane + to if 0 <= to < 32 else me] for me, (lane, to) in enumerate(sources)]


def test_shuffles_and_votes_of_whole_warps(device):
    batch, varied = Batch(), [me * 7 % 32 for me in range(THREADS)]
    for kind in ("int", "uint", "long", "ulong", "float", "double"):
        values = [
            (me + 1) * (2**33 + 1 if kind in ("long", "ulong") else 3) for me in range(THREADS)
        ]
        for name in SOURCES:
            operands = [(kind, values), ("int", varied)]
            batch.add(f"({name} a 5)", kind, shuffled(name, values, [5] * THREADS), operands)
            batch.add(f"({name} a b)", kind, shuffled(name, values, varied), operands)
    threads = [("int", range(THREADS))]
    batch.add("(shfl a 35)", "int", [3] * 32 + [35] * 32, threads)
    batch.add("(ballot (< 29 a 34))", "uint", [0xC0000000] * 32 + [3] * 32, threads)
    batch.add("(warp-any (= a 40))", "bool", [False] * 32 + [True] * 32, threads)
    batch.add("(warp-all (/= a 40))", "bool", [True] * 32 + [False] * 32, threads)
    batch.check()


def test_lanes_that_reach_an_operation_together(device):
    module = cu.module("""
        (defkernel leader (int ((value int)))
          (when (= (mod value 5) 0) (return -1))
          (return (shfl value (- (ffs (ballot t)) 1))))
        (defkernel depth (int ((n int)))
          (let ((total 0))
            (while t
              (when (= n 0) (return total))
              (incf total (popc (ballot t)))
              (decf n))))
        (defkernel run (void ((out (array int 2))))
          (with-shared-memory ((slots int 64))
            (let ((me (+ thread-idx-x (* block-dim-x thread-idx-y))) (rest 0))
              (set (aref out 0 me) (if (warp-all (< me 50)) (popc (ballot t)) -1))
              (set (aref out 1 me) (if (oddp me) (leader me) (shfl-xor me 2)))
              (set (aref out 2 me) (depth (mod me 3)))
              (set rest me)
              (while (warp-any (> rest 0)) (decf rest 8))
              (set (aref out 3 me) rest)
              (when (>= me 40) (return))
              (syncthreads)
              (when (< (lane-id) 4)
                (set (aref slots me) me)
                (syncwarp)
                (set (aref out 4 me) (aref slots (xor me 3))))
              (set (aref out 5 me) (popc (ballot t))))))""")
    out = np.zeros((6, 44), np.int32)
    module.run(out, grid_dim=1, block_dim=(11, 4))
    for me in range(44):
        warp = range(32) if me < 32 else range(32, 44)
        assert out[:, me].tolist() == [
            len(warp),
            me ^ 2 if me % 2 == 0 else -1 if me % 5 == 0 else warp[1],
            sum(other % 3 > level for level in range(me % 3) for other in warp),
            me - (32 if me < 32 else 48),
            me ^ 3 if me % 32 < 4 else 0,
            32 if me < 32 else 8 if me < 40 else 0,
        ], me


def test_lanes_that_recurse_together(device, recursion):
    module = cu.module("""
        (defkernel depth (int ((n int)))
          (when (= n 0) (return 0))
          (return (+ (popc (ballot t)) (depth (- n 1)))))
        (defkernel run (void ((out int*)))
          (set (aref out thread-idx-x) (depth (mod thread-idx-x 3))))""")
    module.run(out := np.zeros(44, np.int32), grid_dim=1, block_dim=44)
    for me in range(44):
        warp = range(32) if me < 32 else range(32, 44)
        assert out[me] == sum(other % 3 > level for level in range(me % 3) for other in warp)


@pytest.mark.parametrize("seed", range(8))
def test_random_control_flow_votes_as_a_lockstep_machine_does(device, seed):
    program, trace = Program(seed), np.zeros(45, np.uint32)
    cu.module(program.source()).run(trace, 3, grid_dim=1, block_dim=45)
    assert trace.tolist() == program.expected(45, 3)
