"""Serial code means the same whether the host or a device runs it."""

import itertools
import math

import numpy as np

import clcuda.api as cu
from clcuda.lang.passes.schedule import pfor, preduce
from clcuda.lang.passes.schedule.plan import Parallel

EXPRESSIONS = [
    *(f"({name} a b)" for name in ["/", "mod", "rem", "floor", "min", "max", "logand", "xor"]),
    "(* (uint a) (uint b))",
    "(- (uint a) (uint b))",
    "(/ (uint a) (uint b))",
    "(shr a 3)",
    "(shr (uint a) 3)",
    "(shl (uint a) 30)",
    "(int8 a)",
    "(uint16 (lognot a))",
    "(* (ulong a) (ulong b))",
    "(if (and (< (uint a) (uint b)) (not (= a 7))) (abs a) (- b))",
]


def test_the_host_computes_integers_as_a_device_does():
    names = [f"v{number}" for number in range(len(EXPRESSIONS))]
    values = " ".join(f"({n} (long {e}))" for n, e in zip(names, EXPRESSIONS, strict=True))
    stores = " ".join(f"(set (aref out {at}) {name})" for at, name in enumerate(names))
    m = cu.module(f"""
      (defkernel serial (void ((out long*) (a int) (b int))) (let ({values}) {stores}))
      (defkernel planned (void ((out long*) (a int) (b int)))
        (let ({values}) (pfor ((i 1)) {stores})))""")
    plan = m.planned.routine().runner.plan
    assert not plan.recomputed and [type(step) for step in plan.launches] == [Parallel]
    for a, b in itertools.product([-9, 7, 0, 200, 2**31 - 1, 1 - 2**31], [4, -4, -1, 2**31 - 1]):
        found, expected = np.zeros((2, len(names)), np.int64)
        m.planned(found, a, b)
        m.serial(expected, a, b)
        assert found.tolist() == expected.tolist(), (a, b)


def test_a_plan_equals_the_same_code_with_serial_loops():
    m = cu.module("""
      (defkernelmacro script (loop)
        `(let ((weight 1.0) (count 0) (base (float n)) (last 0))
           (do ((step 0 (+ step 1)) (previous -1 step)) ((>= step 9))
             (let ((shift (* base (float previous))) (early step))
               (when (= step 2) (continue))
               (when (> step 3) (incf n))
               (incf step (logand step 1))
               (,loop n (incf (aref x i) (+ shift weight (float (+ early last)))))
               (if (> (aref x 0) 50.0)
                   (progn (set weight (- weight)) (incf count))
                   (,loop (- n 1) (incf (aref x i) 8.0)))
               (dotimes (k 3) (incf last k))
               (when (> count 2) (break))))
           (return (+ weight (float (* 10 count)) (float (* 100 n))))))
      (defkernelmacro in-turn (n form) `(dotimes (i ,n) ,form))
      (defkernelmacro at-once (n form) `(pfor ((i ,n)) ,form))
      (defkernel serial (float ((x float*) (n int))) (script in-turn))
      (defkernel planned (float ((x float*) (n int))) (script at-once))""")
    for n in (0, 1, 5, 30):
        found, expected = np.zeros((2, 40), np.float32)
        assert m.planned(found, n) == m.serial(expected, n)
        assert found.tolist() == expected.tolist()


def test_grids_cover_huge_ranges_within_cuda_s_limits():
    for extents in ([2**41], [10**9, 3], [3, 2**33], [70_000, 70_000, 2], [300, 300, 40, 40]):
        layout = pfor.choose_layout(extents, None)
        grids = [grid for grid, _ in pfor.grids(extents, layout)]
        assert all(x < 2**31 and y < 2**16 and z < 2**16 for x, y, z in grids)
        threads = sum(map(math.prod, grids)) * layout.width * layout.height
        assert math.prod(extents) <= threads <= 2.1 * math.prod(extents)


def test_a_reduction_of_a_large_struct_fits_shared_memory():
    m = cu.module("""
      (defkernel total ((vector double 17) ((x (array (vector double 17) 1))))
        (return (preduce + ((i (length x))) (aref x i))))""")
    x = np.arange(1700.0).reshape(100, 17)
    assert (m.total(x) == x.sum(axis=0)).all()
    loop = m.total.routine().runner.plan.launches[0].loop
    layout = preduce.choose_tiling(loop, [100]).layout
    assert layout.width * layout.height * x[0].nbytes <= 32 * 1024
