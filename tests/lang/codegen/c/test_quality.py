"""Machine code from the emitter, beside that of the same kernels written by hand in CUDA C."""

import re

import pytest

import clcuda.api as cu
from benchmarks.report import Report
from benchmarks.sections import cubins
from benchmarks.workloads import WORKLOADS
from tests.standin.cubin import Cubin
from tests.support.nvrtc import compile_silently, require_nvrtc


def compiled(kernel):
    image, ptx = compile_silently(kernel.cuda_source, "sm_90")
    (facts,) = Cubin(image).kernels.values()
    return facts, ptx


def one(params, body):
    return compiled(cu.module(f"(defkernel k (void ({params})) (declare (unchecked)) {body})").k)


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_as_lean_as_by_hand(workload):
    require_nvrtc()
    report = cubins.compare([workload], Report())
    assert {target.verdict for target in report.targets} == {"PASS"}, report.markdown()


@pytest.mark.parametrize("kind", ["float4*", "(array float4 1)"])
def test_a_float4_moves_in_one_instruction(kind):
    body = "(set (aref b thread-idx-x) (* (aref a thread-idx-x) 2.0))"
    _, ptx = one(f"(a {kind}) (b {kind})", body)
    assert re.findall(r"\b(ld|st)\.global(\.v4)?", ptx) == [("ld", ".v4"), ("st", ".v4")]


def test_launch_bounds_reach_the_cubin():
    facts, ptx = one("(out int*)", "(declare (launch-bounds 128 4)) (set (aref out 0) 1)")
    assert facts.max_threads == 128
    assert re.search(r"\.minnctapersm 4\b", ptx)


@pytest.mark.parametrize("kind", ["int*", "(array int 1)"])
def test_restrict_saves_a_second_load(kind):
    body = "(set (aref b 0) (aref a 0)) (set (aref b 1) (aref a 0))"
    for declaration, loads in (("", 2), ("(declare (restrict a b))", 1)):
        _, ptx = one(f"(a {kind}) (b {kind})", declaration + body)
        assert ptx.count("ld.global") == loads


@pytest.mark.parametrize(("count", "stores"), [("1", 1), ("5", 5), ("", 200)])
def test_unrolling(count, stores):
    body = f"(dotimes (i 200) (declare (unroll {count})) (set (aref out i) (* i i)))"
    assert one("(out int*)", body)[1].count("st.global") == stores
