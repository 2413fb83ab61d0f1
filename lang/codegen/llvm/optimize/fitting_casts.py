"""Spares a cast from a float its saturation, where an assertion has just shown that it fits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from clcuda.lang.analysis.variables import variables_changed
from clcuda.lang.codegen.llvm.analysis.nodes import FittingCast
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Label, Routine, Scope
from clcuda.lang.ir.types import Scalar, is_float
from clcuda.lang.ir.walk import map_children, walk

_Range = tuple[str, float, float]  # how the value compares with the first; it is below the second


def with_fitting_casts(routine: Routine) -> Routine:
    if not any(map(_asserted, walk(routine))):
        return routine
    changed = variables_changed(routine)

    def visit(node: Any, known: Mapping[ir.Var, _Range]) -> Any:
        match node:
            case ir.Cast(Scalar(is_integer=True) as kind, ir.Ref(_, var)) if var in known:
                (relation, low, high), (least, most) = known[var], kind.limits
                if high <= most + 1 and low >= least - (relation == ">"):
                    return FittingCast(kind, node.value, node.span)

        def visit_child(child: Any) -> Any:
            nonlocal known
            new = visit(child, known)
            if (found := _asserted(child)) and found[0] not in changed:
                known = {**known, found[0]: found[1]}
            return new

        if isinstance(node, ir.If):  # what one arm asserts is not known in the other
            arms = [visit(Scope(Label(), arm), known).body for arm in (node.then, node.otherwise)]
            return ir.If(visit(node.test, known), arms[0], arms[1], node.span)
        return map_children(node, visit_child)

    return visit(routine, {})  # type: ignore[no-any-return]


def _asserted(node: ir.Node) -> tuple[ir.Var, _Range] | None:
    match node:
        case ir.Assert(
            ir.Op(
                _,
                "logand",
                (
                    ir.Op(_, ">" | ">=" as relation, (ir.Ref(kind, var), ir.Const(_, low))),
                    ir.Op(_, "<", (ir.Ref(_, same), ir.Const(_, high))),
                ),
            )
        ) if same is var and is_float(kind) and var.space == "local":
            return var, (relation, low, high)
    return None
