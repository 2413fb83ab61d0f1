"""Where pointers may lead."""

import pytest

from clcuda.lang.analysis.alias import PointsTo, storage_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from tests.support.kernels import program

HELPERS = "(defkernel same (float* ((a float*))) (return a))"


@pytest.mark.parametrize(
    ("body", "spelt", "reached"),
    [
        ("(set (float3-x v) 7)", "v", "v"),
        ("(with-local-memory ((m float 4)) (set (aref m i) 7))", "m", "m"),
        ("(set (aref p 0) 7)", None, "p"),
        ("(let ((a (pointer x))) (set (aref a 0) 7))", None, "x"),
        ("(let ((a p)) (while (> i 0) (set (aref a 0) 7) (set a (pointer x))))", None, "p x"),
        ("(set x (aref (same p) 0)) (set (aref (same (pointer (aref row 1))) 0) 7)", None, "row"),
    ],
)
def test_the_memory_of_a_store(body, spelt, reached):
    made = program(body, HELPERS)
    stores = [node for node in walk(made.entry) if isinstance(node, ir.Assign)]
    (place,) = [store.place for store in stores if isinstance(store.value, ir.Const)]
    assert getattr(storage_of(place), "name", None) == spelt
    assert sorted(memory.var.name for memory in PointsTo(made).storage(place)) == reached.split()
