"""The decorators: what a Python kernel reaches, its options, and where it can be defined."""

from __future__ import annotations

import os
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest

import clcuda.api as cu

Floats = cu.Array[cu.float32, 1]
TILE = 64


@cu.defstruct
class Particle:
    position: cu.float3
    inverse_mass: cu.float32


@cu.defkernelmacro
def horner(x, *coefficients):
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@cu.defkernel
def is_even(n: int) -> bool:
    return n == 0 or is_odd(n - 1)


@cu.defkernel
def is_odd(n: int) -> bool:
    return n != 0 and is_even(n - 1)


def test_threads_shared_memory_atomics_and_warps(device):
    @cu.defkernel(block_dim=TILE)
    def cooperate(x: cu.Pointer[cu.float32], totals: Floats):
        tile = cu.shared_array(TILE, cu.float32)
        pair = cu.local_array((2, 2), cu.float32)
        t = cu.thread_idx_x
        i = cu.block_idx_x * cu.block_dim_x + t
        tile[t] = pair[1, -1] = x[i]
        cu.syncthreads()
        x[i] = tile[-1 - t] + pair[0, 0]
        cu.atomic_add(totals[0], pair[1, 1])
        total = cu.warp_sum(cu.shfl_xor(tile[t], 1))
        if cu.lane_id() == 0:
            cu.atomic_add(cu.pointer(totals[1]), total)

    x, totals = np.arange(128, dtype=np.float32), np.zeros(2, np.float32)
    cooperate(x, totals, grid_dim=2)
    assert x.tolist() == [*range(63, -1, -1), *range(127, 63, -1)]
    assert totals.tolist() == [127 * 64] * 2


def test_structs_vectors_globals_and_own_reductions(device):
    state = cu.defglobal("(defglobal pull 2.0) (defglobal moved 0)")

    @cu.defkernel
    def heavier(a: Particle, b: Particle) -> Particle:
        return a if a.inverse_mass < b.inverse_mass else b

    @cu.defkernel
    def move(ps: cu.Array[Particle, 1]) -> Particle:
        pull = cu.pull
        for i in cu.prange(len(ps)):
            ps[i].position += cu.float3(i / 2, 0, pull) * ps[i].inverse_mass
            p = ps[i]
            p.position.y = cu.dot(p.position, cu.float3(1))
            ps[i] = p
            state["moved"] += 1
        nothing = Particle(inverse_mass=9, position=cu.float3(0))
        return cu.preduce(heavier, (ps[i] for i in cu.prange(len(ps))), nothing)

    ps = np.zeros(3, Particle)
    ps["inverse_mass"] = 2, 1, 4
    assert move(ps).item() == ((0.5, 2.5, 2), 1)
    assert ps["position"].tolist() == [(0, 4, 4), (0.5, 2.5, 2), (4, 12, 8)]
    assert state["moved"] == 3


def test_lisp_and_python_call_one_another():
    cu.defkernelmacro("""
      (defkernelmacro swap (a b) (with-gensyms (old) `(let ((,old ,a)) (set ,a ,b ,b ,old))))
      (defkernelmacro repeat (count &body body) `(dotimes (#:k ,count) ,@body))""")
    other = cu.module("""
      (defglobal offset 100)
      (defstruct low-high (the-low int) (the-high int))
      (defkernelmacro twice (x) `(* 2 ,x))
      (defkernel width (int ((s low-high))) (return (- (low-high-the-high s) (low-high-the-low s))))
      """)

    @cu.defkernel
    def mixed_up(n: cu.int32) -> int:
        a, b = 1, 5
        cu.swap(a, b)
        with cu.repeat(3):
            b *= 2
        span = other.low_high(the_low=a, the_high=n)
        return other.twice(other.width(span)) + other.offset + span.the_low * b + horner(n, 1, 0, 3)

    caller = cu.defkernel("(defkernel caller (long ()) (return (+ (mixed-up 7) (horner 2 1 1))))")
    assert mixed_up(7) == 4 + 100 + 40 + 52
    other.globals["offset"] = 0
    assert caller() == 96 + 3
    assert is_even(10) and not is_even(7)


def test_kernels_of_another_python_module_keep_their_own_names(tmp_path):
    (tmp_path / "library.py").write_text(
        "import clcuda.api as cu\n"
        "@cu.defkernelmacro\ndef horner(x): return ['is-odd', -x / 2]\n"
        "@cu.defkernel\ndef is_odd(x: float) -> float: return x + 10\n"
    )
    library = runpy.run_path(str(tmp_path / "library.py"))

    @cu.defkernel
    def length(x: Floats) -> float:
        return library["horner"](len(x)) + (library["is_odd"](1) if is_odd(1) else 0)

    assert length(np.zeros(3, np.float32)) == 8.5 + 11


def test_each_run_of_a_def_makes_its_own_kernel():
    def adder(amount):
        @cu.defkernel
        def add(n: int) -> int:
            return n + amount

        return add

    one, two = adder(1), adder(2)
    assert (one(0), two(0)) == (1, 2)


def test_source_is_an_s_expression_that_reads_back():
    @cu.defkernel
    def spread(x: Floats, N: int) -> float:
        n, t = 2, 0.0
        for i in cu.prange(1, len(x)):
            t += x[i - 2] * N / n
        return t

    x = np.arange(4, dtype=np.float32)
    assert spread.source.startswith("(defkernel spread")
    assert cu.module(spread.source).spread(x, 3) == spread(x, 3) == 6


def test_options(standin):
    @cu.defkernel(device="cpu", fast_math=True, restrict=["x"], launch_bounds=32)
    def pinned(x: Floats):
        """Sets the first element."""
        x[0] = 1

    x = np.zeros(1, np.float32)
    pinned(x)
    assert x[0] == 1 and not standin.calls["cuLaunchKernel"]
    assert pinned.__doc__ == "Sets the first element."
    with pytest.raises(ValueError, match="launch_bounds"):
        pinned(x, grid_dim=1, block_dim=64)
    with pytest.raises(ValueError, match="pinned only"):
        cu.defkernel(device="cuda:0")(pinned.__wrapped__)
    with pytest.raises(TypeError, match="no option paralelize"):
        cu.defkernel(paralelize=True)(pinned.__wrapped__)


def test_a_macro_cannot_branch_on_a_running_value():
    @cu.defkernelmacro
    def smaller(a, b):
        return a if a < b else b

    with pytest.raises(cu.CompileError, match="no value until the kernel runs"):
        cu.expand_macro("(smaller x y)")


def test_ipython_cells_redefinition_and_pickles(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "import clcuda.api as cu, pickle\nBASE = 10",
        "@cu.defkernel\ndef helper(n: int) -> int:\n    return n + BASE",
        "%env UNUSED=1\n@cu.defkernel\ndef outer(n: int) -> int:\n    return 2 * helper(n)",
        "assert outer(1) == 22; old = helper",
        "@cu.defkernel\ndef helper(n: int) -> int:\n    return n - BASE",
        "assert (outer(1), old(1)) == (-18, 11)",
        "open('kernels.pickle', 'wb').write(pickle.dumps([outer, old]))",
    ]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}:
    shell.run_cell(cell, store_history=True).raise_error()
error = shell.run_cell("\\n@cu.defkernel\\ndef bad():\\n    del BASE").error_in_exec
assert "del BASE" in str(error) and "del is not supported" in str(error), error
"""
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    outer, old = pickle.loads((tmp_path / "kernels.pickle").read_bytes())
    assert (outer(2), old(2)) == (-16, 12)


def test_a_replaced_python_macro_is_left_out_of_a_pickle():
    script = """
import pickle, clcuda.api as cu
k = cu.defkernel("(defkernel k (int ()) (return (scaled 7)))")
for factor in (2, 3):
    @cu.defkernelmacro
    def scaled(x):
        return x * factor
    print(k(), pickle.loads(pickle.dumps(k))())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["14", "14", "21", "21"]


def test_the_difference_of_two_tests_is_a_number():
    @cu.defkernel
    def sign(a: float) -> int:
        return (a > 0) - (a < 0)

    assert [sign(-2.5), sign(0.0), sign(3.0)] == [-1, 0, 1]
