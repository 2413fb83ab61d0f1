"""The OpenCL C of a kernel, and what is refused, with no driver."""

import pytest

from clcuda.lang.codegen.c import cuda, opencl
from clcuda.lang.codegen.c.atomics import UPDATES
from clcuda.lang.codegen.c.operations import COMPOSED, OPERATORS
from clcuda.lang.errors import CompileError
from clcuda.lang.ir.builtins import BUILTINS
from tests.support.kernels import namespace

LEAST = opencl.Abilities("tiny", frozenset({"float64", "64-bit atomics", "recursion"}), 1024)


def source(body, definitions="", params="(x float*) (n long*)"):
    program = namespace(f"(defkernel k (void ({params}))\n{body})\n{definitions}").program("k")
    return opencl.emit(program, frozenset(), LEAST).text


def test_each_dialect_spells_every_built_in():
    shared = {*OPERATORS, *COMPOSED, *UPDATES, "atomic-load", "atomic-store"}
    warps = {name for name, row in BUILTINS.items() if row.effect == "warp"}
    assert BUILTINS.keys() - shared <= cuda.builtins.BUILTINS.keys() | cuda.tensor_cores.NAMES
    assert BUILTINS.keys() - shared - warps <= opencl.builtins.BUILTINS.keys()


@pytest.mark.parametrize(
    ("body", "definitions", "message", "line"),
    [
        ("(set (aref x 0) (float (exp (double (aref x 0)))))", "", "tiny has no float64", 2),
        ("(with-local-memory ((v double2 2)))", "", "float64", 2),
        ("(f x)", "(defkernel f (void ((x float*)))\n(let ((y 1d0))))", "float64", 4),
        ("(set (aref x 0) (float (warp-sum (double (aref x 0)))))", "", "float64", 2),
        ("(atomic-add n 1)", "", "64-bit atomics", 2),
        ("(f)", "(defkernel f (void ()) (g))\n(defkernel g (void ()) (f))", "recursion", 4),
        ("(k x n)", "", "recursion", 2),
        (
            "(let ((y 0.0)) (with-local-memory ((v float* 2))\n"
            "(set (aref v 0) x (aref v 1) (pointer y))))",
            "",
            "all lead to one kind",
            3,
        ),
    ],
)
def test_what_a_device_lacks_is_refused_at_its_line(body, definitions, message, line):
    with pytest.raises(CompileError, match=message) as caught:
        source(body, definitions)
    assert (caught.value.filename, caught.value.line) == ("test.lisp", line)


def test_a_list_of_arrays_cannot_be_changed():
    with pytest.raises(CompileError, match="list of arrays"):
        source("(set (aref rows 0) (aref rows 1))", params="(rows float**)")


def test_a_pointers_offset_counts_among_the_parameters():
    with pytest.raises(CompileError, match="1040 bytes; OpenCL allows 1024"):
        source("", params=" ".join(f"(x{n} float*)" for n in range(65)))


def test_single_precision_never_names_a_double():
    text = source('(printf "%f" (erfinv (+ (aref x 0) (half (mod (aref x 1) 0.5)) infinity)))')
    assert "double" not in text


@pytest.mark.parametrize(
    ("body", "is_direct"),
    [
        ("(syncthreads) (when (> thread-idx-x 3) (return)) (set (aref x 0) 1)", True),
        ("(dotimes (i (aref n block-idx-x)) (syncthreads))", True),
        ("(dotimes (i (aref n 0)) (syncthreads) (set (aref n 0) 0) (syncthreads))", False),
        ("(when (> thread-idx-x 3) (return)) (syncthreads)", False),
        ("(dotimes (i thread-idx-x) (syncwarp))", False),
    ],
)
def test_barriers_that_all_reach_are_left_as_written(body, is_direct):
    assert ("meet(" not in source(body)) == is_direct


def test_a_race_that_a_callee_allows_is_uncached():
    waits = (
        "(defkernel wait (void ((p float*))) (declare (allow-races p)) (while (= (aref p 0) 0)))"
    )
    assert "volatile __global float *" in source("(wait x)", waits)
