"""Intervals against enumeration, and what guards and loops prove of an index."""

import operator
from itertools import product

import pytest

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.ranges import (
    Facts,
    Interval,
    determined_by,
    interval_of,
    rewrite_with_facts,
    solve,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, op, ref, substitute
from clcuda.lang.ir.types import BOOL, INT, LONG, Array
from clcuda.lang.passes.fold import folded
from tests.support.kernels import program

RELATIONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq,
}  # fmt: skip
OPERATIONS = "+ - * / %floor-divide mod rem min max shl shr logand logior xor abs lognot"


def test_solutions_are_exact():
    for (name, holds), step, constant in product(RELATIONS.items(), (-3, -1, 2), range(-7, 8)):
        low, high = solve(Affine({"x": step}, constant), name)["x"]
        for x in range(-20, 20):
            assert (low <= x <= high) == holds(step * x + constant, 0)


def test_bounds_are_reached_and_determined_terms_never_collide():
    box, proofs = {"x": Interval(0, 3), "y": Interval(-1, 1)}, 0
    for a, b in product(range(-5, 6), repeat=2):
        form = Affine({"x": a, "y": b}, 4)
        values = [a * x + b * y + 4 for x in range(4) for y in range(-1, 2)]
        assert interval_of(form, box) == (min(values), max(values))
        if determined_by(form, box) == {"x", "y"}:
            proofs += 1
            assert len(set(values)) == len(values)
    assert proofs == 8 + 16  # where 3|a| < |b|, and where 2|b| < |a|


@pytest.mark.parametrize("name", OPERATIONS.split())
def test_an_interval_holds_every_result(name):
    x, y = (ref(ir.Var(label, INT)) for label in "xy")
    value = op(name, x) if name in ("abs", "lognot") else op(name, x, y)
    ends = [
        (-9, -2),
        (-3, 4),
        (0, 0),
        (0, 6),
        (2, 9),
        (2**31 - 3, 2**31 - 1),
        (-(2**31), 1 - 2**31),
    ]
    for (a, b), (c, d) in product(ends, repeat=2):
        box = all_of(op(">=", x, a), op("<=", x, b), op(">=", y, c), op("<=", y, d))
        low, high = Facts(()).given(box, True).interval(value)
        for p, q in product(range(a, b + 1), range(c, d + 1)):
            numbers = {x.var: ir.Const(INT, p), y.var: ir.Const(INT, q)}
            assert low <= folded(substitute(value, numbers)).value <= high


@pytest.mark.parametrize(
    ("body", "above_zero", "below_length"),
    [
        ("(set x (aref row l))", False, False),
        ("(dotimes (k (length row)) (set x (aref row k)))", True, True),
        ("(dotimes (k (length row)) (set x (aref row (+ k 1))))", True, False),
        ("(dotimes (k (length row)) (when (/= k 0) (set x (aref row (- k 1)))))", True, True),
        ("(dotimes (k (length row)) (decf k 2) (set x (aref row k)))", False, False),
        ("(do ((k (- (length row) 1) (- k 1))) ((< k 0)) (set x (aref row k)))", True, True),
        ("(do ((k 0 (+ k i))) ((>= k (length row))) (set x (aref row k)))", False, True),
        ("(pfor ((k (- (length row) 2))) (set (aref row (+ k 2)) 0))", True, True),
        ("(when (or (< l 0) (>= l (length row))) (return)) (set x (aref row l))", True, True),
        ("(when (or (>= l 0) (< l (length row))) (set x (aref row l)))", False, False),
        ("(when (>= l 0) (decf l) (set x (aref row l)))", False, False),
        ("(when (>= (aref q 0) 0) (set x (aref row (aref q 0))))", False, False),
        ("(set x (aref row (max l 0)))", True, False),
        ("(set x (aref row (- l u)))", False, False),
        ("(when (>= i 0) (set x (aref row (+ i 1))))", False, False),  # it may wrap
        ("(when (>= i 0) (set x (aref row (* i i))))", False, False),
        ("(when (>= i 0) (set x (aref row (* (long i) i))))", True, False),
        ("(set x (aref row (abs i)))", False, False),
        ("(when (< (+ l 1) (length row)) (set x (aref row l)))", False, False),
        ("(do ((k 0 (+ k 2))) ((>= k i)) (set x (aref row k)))", False, False),
        ("(do ((k 0 (+ k 2))) ((>= k (length row))) (set x (aref row k)))", False, True),
        ("(do ((k (long 0) (+ k 2))) ((>= k (length row))) (set x (aref row k)))", True, True),
        ("(when (= (length row) 8) (set x (aref row (logand i 7))))", True, True),
        ("(when (> (length row) 1023) (set x (aref row thread-idx-x)))", True, True),
        ("(when (> (length row) 1022) (set x (aref row thread-idx-x)))", True, False),
    ],
)
def test_what_is_proved_of_an_index(body, above_zero, below_length):
    found = []

    def note(old, new, facts):
        if isinstance(old, ir.Index) and isinstance(old.base.type, Array):
            index, length = old.indices[0], ir.Dimension(LONG, old.base, 0)
            is_less = facts.holds(ir.Op(BOOL, "<", (index, length)))
            found.append((facts.is_natural(index), is_less))
        return new

    rewrite_with_facts(program(body).entry.body, note)
    assert found == [(above_zero, below_length)]
