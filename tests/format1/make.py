"""Writes the samples of what users can store: `python make.py FOLDER`.

The pickles beside this file were written by clcuda 0.1.0 under Python 3.11. Never write them again.
"""

import math
import pickle
import sys
from pathlib import Path

import cloudpickle
import macros
import numpy as np

import clcuda.api as cu
from clcuda.api import prange, real
from clcuda.cudax.graph import Graph

Floats = cu.Array[cu.float32, 1]
WEIGHTS = (1.0, 2.5, 4.0)

lisp = cu.module(
    """
    (defstruct pair (a float) (b int))
    (defglobal gain 2.0)
    (defkernelmacro twice (x) `(* 2 ,x))
    (defkernel weigh (float ((p pair))) (return (twice (* gain (pair-a p)))))
    (defkernel lerp (real ((a real) (b real) (share real))) (return (+ a (* share (- b a)))))
    (defkernel last-of (double ((row (array double 1)))) (return (aref row (- (length row) 1))))
    (defkernel count-up (void ((x (array int 1))))
      (declare (parallelize))
      (dotimes (i (length x)) (set (aref x i) (int i))))""",
    cuda_options=["--maxrregcount=64"],
)
lisp.globals["gain"] = 3.0
state = cu.defglobal("(defglobal offset 0.0)")
state["offset"] = 10.0


@cu.defstruct
class Body:
    at: cu.float3
    mass: cu.float32


@cu.defkernel
def square(x: cu.real) -> cu.real:
    return x * x


@cu.defkernel(fast_math=True)
def energy(bodies: cu.Array[Body, 1]) -> float:
    """Calls a Python kernel and a Lisp one, and reads two modules' globals and a table."""
    total = 0.0
    for i in cu.prange(len(bodies)):
        assert bodies[i].mass >= 0, "a mass is not negative"
        total += WEIGHTS[i] * square(bodies[i].mass) + math.sqrt(bodies[i].at.x)
    return lisp.lerp(0.0, total, 1.0) * lisp.gain + state["offset"]


@cu.defkernel(parallelize=True)
def double(x: Floats):
    for i in range(len(x)):
        x[i] *= 2


@cu.defkernel(block_dim=4)
def reverse(x: cu.Pointer[cu.int32]):
    tile = cu.shared_array(4, cu.int32)
    tile[cu.thread_idx_x] = x[cu.thread_idx_x]
    cu.syncthreads()
    x[cu.thread_idx_x] = tile[3 - cu.thread_idx_x]


def store(name, sample, dumps=pickle.dumps):
    Path(sys.argv[1], f"{name}.pickle").write_bytes(dumps(sample))


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error


broken = cu.module("(defkernelmacro m () 'nothing)\n(defkernel k (int ()) (return (m)))")
poke = cu.module("(defkernel poke (void ((x int*))) (set (aref x 5) 1))").poke
functions = {name: getattr(cu, name) for name in cu.__all__ if callable(getattr(cu, name))}

store("lisp", (lisp, lisp.weigh.with_options(fast_math=True)))
store("python", (energy, double, reverse, macros.curve, Body))
store("lifted", (cu.elementwise(square), cu.vmap(lisp.last_of)))
store("blocks", (cu.asblock(np.arange(6.0).reshape(2, 3)), cu.MemoryBlock("float4", 2)))
store("types", (cu.real, cu.float3, Floats, cu.Array[cu.real, 2], cu.Pointer[cu.int32]))
store("errors", (raised(broken.k), raised(poke, np.zeros(2, np.int32))))
store("names", functions)
store("graph", Graph.from_edges(["a", "b"], ["b", "c"]))
store("cloud", (lisp, energy), cloudpickle.dumps)


# Only cloudpickle can store a script's own functions, which it does as bytecode.
@cu.defkernelmacro
def thrice(x):
    return 3 * x


@cu.defkernel
def tripled(x: float) -> float:
    return thrice(x)


def total(x: cu.Array[real, 1]) -> real:
    return sum(x[i] for i in prange(len(x)))


store("bytecode", (tripled, total), cloudpickle.dumps)
