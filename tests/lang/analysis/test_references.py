"""The elements that a parallel loop uses, as distances from the pass's own."""

import pytest

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.references import parallel_references
from tests.support.kernels import program

HELPERS = """
(defkernel put (void ((a float*) (n int))) (set (aref a (+ n 1)) 0))
(defkernel fill (void ((a float*) (n int))) (set (aref a n) 0) (when (> n 0) (fill a (- n 1))))"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("(set (aref p j) (aref row (- j 1)))", {("write", "p", 0), ("read", "row", -1)}),
        ("(let ((k (+ j 2))) (put p (- k 5)))", {("write", "p", -2)}),
        ("(put (pointer (aref p j)) 3)", {("write", "p", 4)}),
        ("(atomic-add (pointer (aref p (+ j 1))) 1)", {("atomic", "p", 1)}),
        ("(set (aref p (aref q j)) 0)", {("write", "p", None), ("read", "q", 0)}),
        ("(fill p j)", {("write", "p", 0), ("write", "p", None)}),
        ("(let ((a p)) (set a (pointer (aref p 1))) (set (aref a j) 0))", {("write", "p", None)}),
    ],
)
def test_references(body, expected):
    (loop,) = parallel_references(program(f"(pfor ((j i)) {body})", HELPERS))
    found = {
        (use, memory.var.name, (indices[0] - Affine.of_term(loop.indices[0])).value)
        for use, memory, indices, *_ in loop.references
    }
    assert found == expected
