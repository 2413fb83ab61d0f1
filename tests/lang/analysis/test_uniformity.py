"""Which values and loops differ between threads, in plain IR."""

import pytest

from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variance import Level
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from tests.support.kernels import program

HELPERS = """
(defkernel count (void ((n int))) (dotimes (k n) (syncwarp)))
(defkernel find (void ((n int))) (dotimes (k 9) (when (= k n) (return)) (syncwarp)))"""


def analysed(body):
    made = program(body, HELPERS)
    return Uniformity(made.entry, made.functions), list(walk(made.functions.values()))


@pytest.mark.parametrize(
    ("body", "level"),
    [
        ("(set a (* i block-idx-x (length row)))", Level.BLOCK),
        ("(dotimes (k i) (incf a))", Level.BLOCK),
        ("(when (warp-any (> thread-idx-x 3)) (set a 1))", Level.GANG),
        ("(set a thread-idx-y)", Level.LANE),
        ("(set a (aref q 0))", Level.LANE),
        ("(when (> (lane-id) 3) (set a 1))", Level.LANE),
        ("(let ((c 0)) (dotimes (k i) (set a c) (set c thread-idx-x)))", Level.LANE),
        ("(dotimes (k i) (when (= k thread-idx-x) (break)) (incf a))", Level.LANE),
        ("(set (aref (pointer a) 0) thread-idx-x)", Level.LANE),
    ],
)
def test_the_level_of_a_variable(body, level):
    uniformity, nodes = analysed(f"(let ((a (long 0))) {body} (set l a))")
    last = [node for node in nodes if isinstance(node, ir.Ref) and node.var.name == "a"][-1]
    assert uniformity.of(last).level == level


@pytest.mark.parametrize(
    ("body", "is_divergent"),
    [
        ("(when (> thread-idx-x 3) (dotimes (k i) (syncwarp)))", False),
        ("(dotimes (k thread-idx-x) (syncwarp))", True),
        ("(dotimes (k i) (when (= k thread-idx-x) (continue)) (syncwarp))", True),
        ("(dotimes (k i) (when (= k thread-idx-x) (return)) (syncwarp))", False),
        ("(count i)", False),
        ("(count i) (count thread-idx-x)", True),
        ("(find i)", False),
        ("(find thread-idx-x)", True),
    ],
)
def test_whether_lanes_part_within_a_loop(body, is_divergent):
    uniformity, nodes = analysed(body)
    (loop,) = [node for node in nodes if isinstance(node, ir.Loop)]
    assert uniformity.is_divergent(loop) == is_divergent
