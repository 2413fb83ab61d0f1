"""The IR as text, alone and in the verifier's messages."""

import pytest

from clcuda.lang.analysis.verify import verify
from clcuda.lang.errors import CompilerBug
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, long, ref
from clcuda.lang.ir.inlined import Exit, Label, Repeat
from clcuda.lang.ir.printer import show
from clcuda.lang.ir.types import INT, LONG, VOID
from clcuda.lang.source import Source

SOURCE = """
(defglobal gain 2.0)
(defkernel f (void ((x float*) (n int)))
  (pfor ((i n))
    (dotimes (i 2)
      (when (< i n)
        (set (aref x i) (* gain i))))))"""
TEXT = """\
global gain:float 2.0:float
function f(x:float* n:int) -> void
  pfor i:int below n
    let i#2:int 0:int
    while (< i#2 2:int)
      if (< i#2 n)
        set x[i#2] (* gain (float i#2))
    step
      set i#2 (+ i#2 1:int)"""


def test_a_program_shows_its_structure_and_tells_variables_of_one_name_apart():
    namespace = Namespace()
    namespace.define(Source("f.lisp", SOURCE))
    assert show(namespace.program("f")) == TEXT


def test_a_node_with_no_layout_of_its_own_shows_its_fields():
    label = Label()
    text = show(Repeat(label, (ir.If(TRUE, (Exit(label),)),)))
    assert text == "(Repeat label \n  if True:bool\n    (Exit label))"


def test_the_verifier_shows_the_faulty_node():
    var = ir.Var("n", INT)
    wrong = ir.Op(LONG, "+", (ref(var), long(1)))
    function = ir.Function("f", (var,), VOID, (ir.Eval(wrong),))
    with pytest.raises(CompilerBug, match=r"(?s)after a pass: .*\n\(\+ n:int 1:long\)$"):
        verify(ir.Program(function, {"f": function}), "a pass")
