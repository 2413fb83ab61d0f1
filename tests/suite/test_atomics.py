"""Every atomic, on every type that it takes."""

import functools
import operator

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import BOOL, SCALARS
from tests.support.batch import dtype

UPDATES = {
    "atomic-add": operator.add, "atomic-sub": operator.sub, "atomic-min": min, "atomic-max": max,
    "atomic-and": operator.and_, "atomic-or": operator.or_, "atomic-xor": operator.xor,
    "atomic-mul": operator.mul, "atomic-fmin": min, "atomic-fmax": max,
    "atomic-inc": lambda old, a: 0 if old >= a else old + 1,
    "atomic-dec": lambda old, a: a if old == 0 or old > a else old - 1,
    "atomic-exch": lambda old, a: a,
    "atomic-cas": lambda old, a: 99 if old == a else old,
}  # fmt: skip
ORDER_MATTERS = ("atomic-inc", "atomic-dec", "atomic-exch", "atomic-cas")
THREADS = 70


@pytest.mark.parametrize("kind", SCALARS, ids=str)
def test_atomics_alone_and_contended(device, kind):
    names = [name for name in UPDATES if kind in BUILTINS[name].signatures.values()]
    statements = []
    for k, name in enumerate(names):
        operands = "a 99" if name == "atomic-cas" else "a"
        statements.append(f"""
            (set (aref found {k} i) ({name} (pointer (aref own {k} i)) {operands}))
            ({name} (pointer (aref common {k})) {operands})""")
    module = cu.module(f"""
        (defkernel run (void ((given {kind}*) (common {kind}*)
                              (own (array {kind} 2)) (found (array {kind} 2))))
          (let* ((i (+ thread-idx-x (* block-idx-x block-dim-x))) (a (aref given i)))
            {"(threadfence)" if "fences" in cu.current_device().features else ""}
            {"".join(statements)}))""")
    wrap = kind.wrap if kind.is_integer else bool if kind == BOOL else kind.round
    scale = 1 << 33 if kind.size == 8 else 1
    rng = np.random.default_rng(0)
    given, before = ([wrap(int(n) * scale) for n in rng.integers(-3, 6, THREADS)] for _ in "ab")
    own = np.array([before] * len(names), dtype(kind))
    common, found = np.full(len(names), 5, dtype(kind)), np.zeros_like(own)
    module.run(np.array(given, dtype(kind)), common, own, found, grid_dim=2, block_dim=THREADS // 2)
    for k, name in enumerate(names):
        assert found[k].tolist() == before, name
        assert own[k].tolist() == list(map(wrap, map(UPDATES[name], before, given))), name
        if name not in ORDER_MATTERS and (name, kind.kind) != ("atomic-mul", "float"):
            assert common[k] == wrap(functools.reduce(UPDATES[name], given, wrap(5))), name


def test_contended_atomics_happen_one_at_a_time(device):
    module = cu.module("""
        (defkernel run (void ((total float*) (counts int*) (tickets int*) (bins int*)))
          (with-shared-memory ((local-bins int 4))
            (let ((me thread-idx-x) (guess 0))
              (when (< me 4) (set (aref local-bins me) 0))
              (syncthreads)
              (atomic-add (pointer (aref total 0)) 0.5)
              (set (aref tickets (atomic-add counts 1)) 1)
              (atomic-add (pointer (aref local-bins (mod (* me me) 4))) 1)
              (while t
                (let ((old (atomic-cas (pointer (aref counts 1)) guess (+ guess 3))))
                  (when (= old guess) (break))
                  (set guess old)))
              (syncthreads)
              (when (< me 4) (atomic-add (pointer (aref bins me)) (aref local-bins me))))))""")
    total, (counts, tickets, bins) = np.zeros(1, "f"), (np.zeros(n, "i") for n in (2, 64, 4))
    module.run(total, counts, tickets, bins, grid_dim=2, block_dim=32)
    assert (total[0], counts.tolist(), bins.tolist()) == (32, [64, 192], [32, 32, 0, 0])
    assert tickets.all()


def test_a_value_in_place_of_the_pointer_lists_the_signatures():
    module = cu.module("(defkernel run (void ((x float*))) (atomic-add (aref x 0) 0.5))")
    with pytest.raises(cu.CompileError, match=r"\(float\* float\)"):
        module.run(np.zeros(1, np.float32), grid_dim=1, block_dim=1)
