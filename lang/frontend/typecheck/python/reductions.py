"""Turns each parallel loop that updates outer variables into a reduction, or refuses it."""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.reductions import NotAReduction, as_reduction, operator_for
from clcuda.lang.analysis.variables import variables_assigned, variables_declared
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.context import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite


def with_reductions(unit: Unit, body: ir.Body) -> ir.Body:
    def change(node: ir.Node) -> Any:
        if not isinstance(node, ir.Pfor):
            return node
        outer = variables_assigned(node) - variables_declared(node)
        local = sorted((var for var in outer if var.space == "local"), key=lambda var: var.name)
        try:
            operators = {var: operator_for(var, node.body) for var in local}
        except NotAReduction as problem:
            message = f"the passes of a parallel loop run at once, so cannot share {problem.name}"
            hint = "they may only update it with one of += -= *= &= |= ^= min max, and not read it"
            raise CompileError(message, problem.span, hint) from None
        return as_reduction(node, operators, unit.generated) if operators else node

    return rewrite(body, change)
