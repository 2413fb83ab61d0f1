"""What functions do, and what a program reads and writes through its pointers."""

import pytest

from clcuda.lang.analysis.effects import accesses, traits
from tests.support.kernels import program

HELPERS = """
(defglobal g 0)
(defkernel at (float* ((a float*) (n int))) (return (pointer (aref a n))))
(defkernel clear (void ((a float*) (n int))) (when (> n 0) (clear a (- n 1))) (set (aref a n) 0))
(defkernel larger (float ((a float) (b float))) (return (max a b g)))"""


@pytest.mark.parametrize(
    ("body", "read", "written"),
    [
        ("(set (aref p (aref q 0)) (length row))", "q", "p"),
        ("(incf (aref grid 0 0))", "grid", "grid"),
        ("(atomic-add (pointer g) 1)", "g", "g"),
        ("(clear p 3)", "", "p"),
        ("(set (aref (at p 1) 0) (aref (at (pointer (aref row 0)) 1) 0))", "row", "p"),
        ("(let ((a (pointer x))) (dotimes (j 2) (set (aref a 0) 1) (set a p)))", "", "p"),
        ("(with-local-memory ((m float* 1)) (set (aref m 0) p) (set (aref m 0 0) 1))", "", "p"),
        ("(set (aref (if (> i 0) p (pointer (aref row 0))) 0) 1)", "", "p row"),
        ("(pfor ((j i)) (set (aref q j) 1)) (preduce larger ((j i)) (aref row j))", "g row", "q"),
    ],
)
def test_accesses(body, read, written):
    found = accesses(program(body, HELPERS))
    assert [sorted(var.name for var in group) for group in found] == [read.split(), written.split()]


def test_traits_pass_up_through_calls():
    found = traits(program("(clear p 3) (set x (larger x x)) (syncthreads)", HELPERS))
    assert {key: set(each) for key, each in found.items()} == {
        "k": {"write", "barrier"},
        "clear": {"write"},
        "larger": set(),
    }
