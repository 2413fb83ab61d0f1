"""The verifier, the analysis of accesses, and the fingerprint."""

import pytest

from clcuda.lang.analysis.effects import accesses
from clcuda.lang.analysis.verify import verify
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.fingerprint import fingerprint
from clcuda.lang.ir.types import BOOL, FLOAT, INT, UINT, VOID
from tests.support.kernels import program

HELPERS = """
(defglobal g 0)
(defkernel at (float* ((a float*) (n int))) (return (pointer (aref a n))))
(defkernel clear (void ((a float*) (n int))) (when (> n 0) (clear a (- n 1))) (set (aref a n) 0))
(defkernel larger (float ((a float) (b float))) (return (max a b g)))
(defkernelmacro square (x) (once-only (x) `(* ,x ,x)))"""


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


def test_a_fingerprint_ignores_gensyms_and_nothing_that_is_emitted():
    bodies = [
        "(set x (square 0.0))",
        "(set x (square -0.0))",
        "(set d (square 0.0))",
        "\n(set x (square 0.0))",
        "(declare (fast-math)) (set x (square 0.0))",
        "(let ((a 1)) (let ((a 2)) (set i a)))",
        "(let ((a 1)) (let ((a 2))) (set i a))",
    ]
    first, second = [[fingerprint(program(body, HELPERS)) for body in bodies] for _ in range(2)]
    assert first == second
    assert len(set(first)) == len(bodies)


N = ir.Var("n", INT)
ONE, TRUE = ir.Const(INT, 1), ir.Const(BOOL, True)
BALLOT = ir.Op(UINT, "ballot", (TRUE,))


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ([ir.Eval(ir.Ref(INT, N))], "in scope"),
        ([ir.If(TRUE, (ir.Let(N, ONE),)), ir.Eval(ir.Ref(INT, N))], "in scope"),
        ([ir.Let(N, ONE), ir.Let(N, ONE)], "declared once"),
        ([ir.Let(N, TRUE)], "has the type"),
        ([ir.Eval(ir.Const(FLOAT, 0.1))], "type fits"),
        ([ir.Eval(ir.Op(INT, "+", (ONE, TRUE)))], "type fits"),
        ([ir.Eval(ir.Cast(INT, BALLOT))], "stands alone"),
        ([ir.Assign(ONE, ONE)], "a place"),
        ([ir.Loop(TRUE, (), (ir.Continue(),))], "has its loop"),
        ([ir.Pfor((N,), (ONE,), (ir.Assign(ir.Ref(INT, N), ONE),))], "may be assigned"),
        ([ir.Eval(ir.Call(INT, "absent", ()))], "no function"),
    ],
)
def test_the_verifier_names_the_pass_and_the_rule(body, rule):
    entry = ir.Function("k", (), VOID, tuple(body))
    with pytest.raises(CompilerBug, match=f"after inlining: .*{rule}"):
        verify(ir.Program(entry, {"k": entry}), "inlining")
