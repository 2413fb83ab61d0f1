"""The bounds pass needs no particular back end: its checks mean the same however lowered."""

import linecache

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.analysis.verify import verify
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir import builder as b
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.rewriter import Rewriter
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.passes.bounds import check_bounds


def checks(text):
    program = check_bounds(cu.module(text).k.program())
    verify(program, "bounds")
    found = [node for node in walk(program.functions.values()) if isinstance(node, ir.Check)]
    return sorted((node.array, node.axis or 0, node.length is not None) for node in found)


def test_each_axis_of_each_access_is_checked():
    assert checks("""
      (defkernel k (void ((a (array float2 2)) (at int*) (counts int*)))
        (set (float2-x (aref a 0 (aref at 1))) 1.0)
        (atomic-add (pointer (aref counts 2)) 1))
    """) == [("a", 0, True), ("a", 1, True), ("at", 0, True), ("counts", 0, True)]


def test_an_address_and_a_constant_that_fits_are_not():
    assert checks("""
      (defkernel k (void ((a int*) (at int*)))
        (with-shared-memory ((tile int 4))
          (let ((p (pointer (aref a (aref at 0)))))
            (set (aref tile 3) 1))))
    """) == [("at", 0, True)]


def test_a_pointer_that_may_have_moved_has_no_length():
    assert checks("""
      (defkernel bump (void ((p int*))) (atomic-add p 1))
      (defkernel k (void ((a int*) (b int*)))
        (set a b)
        (set (aref a 0) 1)
        (bump b))
    """) == [("", 0, False), ("", 0, False)]


class FailureFlag(Rewriter):
    """Lowers checks as a GPU would: the thread records its line, index and length, and stops."""

    def __init__(self, record):
        self._record = record

    def finish(self, node, out):
        if not isinstance(node, ir.Check):
            return node
        index = b.bind(out, "index", b.cast(LONG, node.index))
        facts = enumerate((b.long(node.span.line), index, node.length))
        report = [ir.Assign(b.element(self._record, b.long(at)), fact) for at, fact in facts]
        is_outside = b.any_of(b.op("<", index, 0), b.op(">=", index, node.length))
        out.append(ir.If(is_outside, (*report, ir.Return())))
        return index


GATHER = """
(defkernel k (void ((a (array int 2)) (at (array int 1)) (out (array int 1)) (failure long*)))
  (let ((i thread-idx-x))
    (set (aref out i)
         (if (= (aref at i) 99)
             -1
             (aref a 1 (aref at i))))))"""


@pytest.mark.parametrize("bad", [None, -1, 5])
def test_checks_lowered_to_a_failure_flag_find_what_the_cpu_finds(device, monkeypatch, bad):
    a = np.arange(10, dtype=np.int32).reshape(2, 5)
    at = np.array([4, 99, bad or 2, 0], np.int32)
    out, failure = np.zeros(4, np.int32), np.zeros(3, np.int64)
    expected = [0, 0, 0]
    if bad:
        with cu.device("cpu"), pytest.raises(cu.KernelError) as caught:
            cu.module(GATHER).k(a, at, out.copy(), failure, grid_dim=1, block_dim=4)
        expected = [caught.value.line, caught.value.index, caught.value.length]
        assert expected[1:] == [bad, 5] and "(aref a 1" in linecache.getline(__file__, expected[0])

    def flagged(*args, plain=Namespace.program):
        entry = check_bounds(plain(*args)).entry
        entry = replace(entry, body=FailureFlag(entry.params[-1]).body(entry.body))
        return ir.Program(entry, {entry.name: entry})

    monkeypatch.setattr(Namespace, "program", flagged)
    cu.module(GATHER).k(a, at, out, failure, grid_dim=1, block_dim=4)
    assert failure.tolist() == expected
    assert out.tolist() == [9, -1, 0 if bad else 7, 5]
