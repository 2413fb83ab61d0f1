"""Shortens derived code, and gives it the IR's one declaration for each variable."""

from __future__ import annotations

from math import copysign
from typing import Any

from clcuda.lang.analysis.variables import variables_changed, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import Scalar
from clcuda.lang.ir.walk import map_body, map_children, replace


def simplified(body: ir.Body) -> ir.Body:
    return _without_copies(_declared_late(_declared_once(body)))


def _declared_once(body: ir.Body) -> ir.Body:
    """A value that is computed again was declared again: each declaration gets its own variable."""
    latest: dict[ir.Var, ir.Ref] = {}

    def visit(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Ref):
            return latest.get(node.var, node)
        node = map_children(node, visit)
        if isinstance(node, ir.Let) and node.var.space == "local":
            latest[node.var] = fresh = ref(replace(node.var))
            return replace(node, var=fresh.var)
        return node

    return map_body(body, visit)


def _declared_late(body: ir.Body) -> ir.Body:
    """A sum that starts from minus zero starts from its first term instead."""
    out: list[ir.Stmt] = []
    empty: dict[ir.Var, ir.Const] = {}
    for node in body:
        match node:
            case ir.Let(var, ir.Const(value=0.0) as zero) if copysign(1, zero.value) < 0:
                empty[var] = zero
                continue
            case ir.Assign(ir.Ref(var=var), value) if var in empty:
                node = ir.Let(var, _from_nothing(value, var, empty.pop(var)))
            case ir.If(then=then, otherwise=otherwise):
                node = replace(node, then=_declared_late(then), otherwise=_declared_late(otherwise))
            case ir.Loop():
                node = replace(node, body=_declared_late(node.body))
        out += [ir.Let(var, empty.pop(var)) for var in variables_used(node) if var in empty]
        out.append(node)
    return tuple(out)


def _from_nothing(value: ir.Expr, var: ir.Var, zero: ir.Const) -> ir.Expr:
    match value:
        case ir.Op(name="+", args=(ir.Ref(var=first), term)) if first is var:
            return _from_nothing(term, var, zero)
        case ir.Ref() if value.var is var:
            return zero
    return map_children(value, lambda child: _from_nothing(child, var, zero))


def _without_copies(body: ir.Body) -> ir.Body:
    changing = variables_changed(body)
    originals: dict[ir.Var, ir.Ref] = {}

    def visit(node: ir.Node) -> Any:
        if isinstance(node, ir.Ref):
            return originals.get(node.var, node)
        match node := map_children(node, visit):
            case ir.Let(var, ir.Ref(type=Scalar(), var=source) as value) if (
                source.space == "local" and changing.isdisjoint((var, source))
            ):
                originals[var] = value
                return ()
        return node

    return map_body(body, visit)
