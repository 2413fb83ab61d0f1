"""The verifier of the IR's rules."""

import pytest

from clcuda.lang.analysis.verify import verify
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, FLOAT, INT, UINT, VOID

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
