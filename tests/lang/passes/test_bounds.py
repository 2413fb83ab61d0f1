"""The bounds pass needs no particular back end: its checks mean the same however lowered."""

import clcuda.api as cu
from clcuda.lang.analysis.variables import variables_changed
from clcuda.lang.analysis.verify import verify
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import with_functions
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.bounds import with_checks


def checks(text):
    program = cu.module(text).k.program()
    arguments = set(program.entry.params) - variables_changed(program.entry)
    made = {key: with_checks(function, arguments) for key, function in program.functions.items()}
    program = with_functions(program, made)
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
