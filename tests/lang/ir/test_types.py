"""Scalar types: their rounding, and that a new one is never taken for another of its size."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clcuda.api as cu
from clcuda.api.memory.dtypes import type_of
from clcuda.lang.codegen.llvm.emit import values
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir.types import DOUBLE, FLOAT, HALF, NAMED, SCALARS, Scalar
from clcuda.tools.cli import main

BRAIN = Scalar("brain", "float", 2, "V2", digits=8, widens_to=FLOAT)


@pytest.fixture
def brain(monkeypatch):
    """Adds the row of a second 16-bit float, laid out as bfloat16 is, and no spelling."""
    monkeypatch.setitem(NAMED, "brain", BRAIN)


@pytest.mark.parametrize("scalar", SCALARS, ids=str)
def test_a_row_agrees_with_numpy(scalar):
    if scalar.dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")  # which teaches NumPy the name
    dtype = np.dtype(scalar.dtype)
    assert (dtype.itemsize, type_of(dtype)) == (scalar.size, scalar)
    if scalar.is_integer:
        assert scalar.limits == (np.iinfo(dtype).min, np.iinfo(dtype).max)
    elif scalar.kind == "float":
        assert scalar.digits == np.finfo(dtype).nmant + 1


_EDGES = [65519.99, 65520.0, 2.0**-25, 1.5 * 2.0**-24, 2.0**-150, 2.0**128 - 2.0**103, -0.0]


@settings(deadline=None, derandomize=True)
@given(
    st.floats(allow_nan=False)
    | st.floats(-7e4, 7e4)
    | st.floats(-1e-4, 1e-4)
    | st.sampled_from(_EDGES)
)
def test_floats_round_as_numpy_s_do(value):
    for scalar in (HALF, FLOAT, DOUBLE):
        with np.errstate(over="ignore"):
            assert repr(scalar.round(value)) == repr(float(np.dtype(scalar.dtype).type(value)))


def test_a_wide_integer_is_rounded_once():
    assert FLOAT.round(2**60 + 2**36 + 1) == 2**60 + 2**37
    assert FLOAT.round(-(2**60) - 2**36 - 1) == -(2**60) - 2**37
    assert FLOAT.round(2**60 + 2**36) == 2**60
    assert DOUBLE.round(-(10**400)) == -math.inf


def test_a_new_float_has_its_own_digits_and_range(brain):
    m = cu.module("""
      (defkernel near (float ()) (return (brain 3.14159)))
      (defkernel large (float ()) (return (brain 1e30)))""")
    assert m.near() == 3.140625
    assert np.float32(m.large()).view(np.uint32) == 0x714A0000


@pytest.mark.parametrize(("source", "target"), [("brain", "half"), ("half", "brain")])
def test_neither_16_bit_float_converts_to_the_other_by_itself(brain, source, target):
    m = cu.module(f"(defkernel k (void ((x {source}*) (y {target}*))) (set (aref y 0) (aref x 0)))")
    with pytest.raises(cu.CompileError, match=f"must be a {target}, not a {source}"):
        _ = m.k.cuda_source


def test_a_type_that_numpy_does_not_know_disturbs_no_other(monkeypatch):
    monkeypatch.setitem(NAMED, "brain", replace(BRAIN, dtype="unheard-of"))
    assert type_of(np.dtype([("only-here", np.float16)])).fields == (("only-here", HALF),)


def test_a_float16_array_is_not_of_the_new_type(brain):
    with pytest.raises(TypeError, match="float16"):
        cu.module("(defkernel k (float ((x brain*))) (return (aref x 0)))").k(np.ones(1, "f2"))


ROUND_TRIP = "(defkernel k (void ((x float*))) (set (aref x 0) (brain (aref x 0))))"


def test_a_device_with_no_spelling_for_a_type_refuses_it(brain, device):
    with pytest.raises(cu.CompileError, match="does not support the type brain"):
        cu.module(ROUND_TRIP).k(np.ones(1, np.float32))


def test_a_float_that_the_cpu_can_hold_but_not_convert_is_not_read_as_bits(brain, monkeypatch):
    monkeypatch.setitem(values._ELEMENTS, "brain", "i16")
    with pytest.raises(CompilerBug, match="no conversion for the type brain"):
        cu.module(ROUND_TRIP).k(np.ones(1, np.float32))


def test_a_type_with_no_spelling_is_not_passed_by_value(brain):
    with pytest.raises(cu.CompileError, match="does not support the type brain"):
        cu.module("(defkernel k (float ((x brain))) (return x))").k(1.0)


def test_a_type_with_no_spelling_is_not_exported(brain, tmp_path, capsys):
    source = tmp_path / "k.lisp"
    source.write_text("(defkernel k (void ((x brain*) (y brain*))) (set (aref y 0) (aref x 0)))")
    assert main(["export", str(source), "--no-gpu", "-o", str(tmp_path)]) == 1
    assert "does not support the type brain" in capsys.readouterr().err
