"""Whether one array may be given for both `p`, which is written, and `r`."""

import pytest

from clcuda.lang.passes.schedule.aliasing import Aliasing
from tests.support.kernels import namespace

SOURCE = """
(defkernel put (void ((a float*) (v float))) (set (aref a 0) v))
(defkernel k (void ((p {}) (r float*) (n int))) (pfor ((i n)) {}))"""


@pytest.mark.parametrize(
    ("type_", "body", "conflicts"),
    [
        ("float*", "(set (aref p (+ i 1)) (aref r (+ 1 i)))", False),
        ("float*", "(set (aref p i) (aref r (+ i 1)))", True),
        ("float*", "(put (pointer (aref p i)) (aref r i))", False),
        ("float*", "(let ((a (pointer (aref p i)))) (set (aref a 1) (aref r i)))", True),
        (
            "float*",
            "(atomic-add (pointer (aref p 0)) 1) (atomic-add (pointer (aref r i)) 1)",
            False,
        ),
        ("float*", "(atomic-add p (aref r i))", True),
        ("float**", "(set (aref p 0 i) (aref r i))", False),
        ("float**", "(set (aref p 0 i) (aref r (+ i 1)))", True),
    ],
)
def test_conflicts(type_, body, conflicts):
    program = namespace(SOURCE.format(type_, body)).program("k")
    p, r, _ = program.entry.params
    assert Aliasing(program).conflict(p, (), r, ()) == conflicts
