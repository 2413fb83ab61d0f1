"""Inlining into plain IR gives valid programs that mean what the calls meant."""

import random

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.analysis.callgraph import recursive
from clcuda.lang.analysis.variables import contains
from clcuda.lang.analysis.verify import verify
from clcuda.lang.codegen.llvm import pipeline
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.inline.flatten import flatten
from clcuda.lang.passes.inline.inliner import inline_calls
from tests.differential import legs
from tests.differential.programs import generate

EARLY_RETURNS = """
  (defkernel sign (int ((x int)))
    (when (< x 0) (return -1))
    (when (> x 0) (return 1))
    (return 0))
  (defkernel factor (int ((x int)))
    (when (> x 3)
      (when (= x 7) (return 70)))
    (dotimes (i 6)
      (dotimes (j 6)
        (when (= j 4) (break))
        (when (= (* i j) x) (return (+ (* 10 i) j)))))
    (return -1))
  (defkernel signs (void ((out int*)))
    (set (aref out thread-idx-x) (sign (- thread-idx-x 5))))
  (defkernel factors (void ((out int*)))
    (let ((x thread-idx-x))
      (do ((n 0 (+ n 1))) ((or (> n 2) (< (factor (+ x n)) 0)))
        (incf (aref out x) (if (> n 0) (factor (+ x n)) 1000)))))"""


def inlined(program):
    body = inline_calls(program, program.functions.keys() - recursive(program))
    entry = replace(program.entry, body=body)
    result = replace(program, entry=entry, functions=program.functions | {entry.name: entry})
    verify(result, "inlining")
    return result


@pytest.fixture
def inlined_first(monkeypatch, tmp_path):
    """Has the CPU device compile what `inline_calls` gives. The list holds those programs."""
    seen = []

    def flatten_inlined(program, *options):
        seen.append(inlined(program))
        return flatten(seen[-1], *options)

    monkeypatch.setattr(pipeline, "flatten", flatten_inlined)
    monkeypatch.setenv("CLCUDA_CACHE_DIR", str(tmp_path))
    with cu.device("cpu"):
        yield seen


def test_returns_in_a_row_become_branches_alone(inlined_first):
    cu.module(EARLY_RETURNS).signs(out := np.zeros(9, np.int32), grid_dim=1, block_dim=9)
    assert (out == np.sign(np.arange(9) - 5)).all()
    (program,) = inlined_first
    assert not contains(program.entry, (ir.Call, ir.Loop, ir.Return))


def test_returns_from_loops_called_in_a_test_and_in_an_arm(inlined_first):
    def factor(x):
        found = (10 * i + j for i in range(6) for j in range(4) if i * j == x)
        return 70 if x == 7 else next(found, -1)

    def total(x):
        passes = next(n for n in range(4) if n > 2 or factor(x + n) < 0)
        return sum(factor(x + n) if n else 1000 for n in range(passes))

    cu.module(EARLY_RETURNS).factors(out := np.zeros(20, np.int32), grid_dim=1, block_dim=20)
    assert out.tolist() == [total(x) for x in range(20)]
    assert not contains(inlined_first[0].entry, ir.Call)


@pytest.mark.parametrize("seed", range(4))
def test_generated_programs(inlined_first, seed):
    legs.check(generate(random.Random(f"inline {seed}"), most=3), "unoptimised")
    assert inlined_first


def test_a_parallel_loop_in_a_function_that_is_called_twice():
    m = cu.module("""
      (defkernel total (int ((x int*) (n int)))
        (when (< n 0) (return -1))
        (return (preduce + ((i n)) (aref x i))))
      (defkernel both (int ((x int*) (n int)))
        (return (+ (total x n) (* 100 (total x (- n 3))))))""")
    inlined(m.both.program())
    x = np.arange(10, dtype=np.int32)
    assert (m.both(x, 5), m.both(x, 2)) == (110, -99)
