"""The reference evaluator, the CPU device and the emitted C agree on random programs."""

import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import clcuda.api as cu
from tests.differential import legs
from tests.differential.case import PREAMBLE, Case
from tests.differential.operators import Undefined
from tests.differential.programs import generate
from tests.differential.shrink import shrink

_SHRUNK = sorted(Path(__file__).with_name("cases").glob("*.lisp"))
_CPU_LEGS = [leg for leg in legs.CPU_LEGS if legs.can_run(leg)]


def kernel(body, block=(32, 1, 1)):
    text = f"(defkernel run (void ((out uint*) (big int))) {body})"
    return Case(PREAMBLE + text, (2, 1, 1), block)


@settings(
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=False).map(lambda choices: generate(choices, most=2)))
def test_drawn_programs(case):
    note(case.text)
    legs.check(case, "cpu")


@pytest.mark.parametrize("leg", _CPU_LEGS)
def test_seeded_programs(leg):
    for number in range(6 if leg == "cpu" else 1):
        legs.check(generate(random.Random(f"{leg} {number}"), most=3), leg)


def test_seeded_programs_as_cuda(cuda_device):
    for seed in range(3):
        legs.check(generate(random.Random(seed), most=3), cuda_device)


@pytest.mark.hip
@pytest.mark.parametrize("wavefronts", ["hip", "hip_wave32"])
def test_seeded_programs_as_hip(request, wavefronts):
    request.getfixturevalue(wavefronts)
    for seed in range(8):
        legs.check(generate(random.Random(seed), most=3, without=["recursion"]), "hip")


def test_seeded_programs_as_ptx(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", "1")
    for seed in range(3, 5):
        legs.check(generate(random.Random(seed), most=3), "standin")


@pytest.mark.opencl
@pytest.mark.parametrize("seed", range(24))
def test_seeded_programs_as_opencl(seed, monkeypatch):
    if seed % 2:  # the code that large launches get
        monkeypatch.setattr("clcuda.api.backends.opencl.tuned.LARGE", 0)
    with cu.device("opencl"):
        legs.check(generate(random.Random(seed), most=3, without=["recursion"]), "opencl")


@pytest.mark.webgpu
@pytest.mark.parametrize("seed", range(24))
def test_seeded_programs_as_wgsl(seed):
    with cu.device("webgpu") as device:
        without = {"recursion", "float64", "64-bit atomics"} - device.features
        legs.check(generate(random.Random(seed), most=3, without=without), "webgpu")


@pytest.mark.parametrize("path", _SHRUNK, ids=lambda path: path.stem)
def test_shrunk_cases(path):
    legs.check(Case.load(path), "cpu")


@pytest.mark.parametrize(
    "device",
    [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("opencl", "webgpu")],
    indirect=True,
)
@pytest.mark.parametrize("path", _SHRUNK, ids=lambda path: path.stem)
def test_shrunk_cases_on_portable_devices(path, device):
    legs.check(Case.load(path), device)


def test_a_wrong_result_is_noticed():
    expected = kernel("(set (aref out gid) (uint gx))").expected()
    with pytest.raises(AssertionError, match=r"out at \[63\] is \[62\], not \[63\]"):
        legs.check(kernel("(set (aref out gid) (uint (min gx 62)))"), "cpu", expected)


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        ("race", "(set (aref out tid) (uint gx))"),
        ("race", "(set (aref out gid) (aref out (+ gid 1)))"),
        ("signed overflow", "(+ big gx)"),
        ("division by zero", "(/ 1 gx)"),
        ("oversized shift", "(shl 1 gx)"),
        ("out of bounds", "(aref out (- gx 1))"),
        ("divergent barrier", "(when (oddp gx) (syncthreads))"),
        ("absent lane", "(when (oddp gx) (shfl gx 0))"),
        ("unwritten memory", "(with-shared-memory ((tile int 4)) (aref tile 0))"),
    ],
)
def test_the_evaluator_refuses_faulty_programs(fault, body):
    with pytest.raises(Undefined, match=fault):
        kernel(body).expected()


def test_shrinking_keeps_only_what_fails():
    case = kernel("(dotimes (i 3) (set (aref out gid) (uint (+ i 7)))) (syncthreads)")
    *_, smallest = shrink(case, lambda cut: (cut.expected()["out"] > 6).any())
    assert smallest.text.endswith("(set (aref out gid) 7))\n")
