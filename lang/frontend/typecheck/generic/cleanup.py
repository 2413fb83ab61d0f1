"""Makes inlined code what one would have written out, which is what later passes recognise."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from clcuda.lang.analysis.effects import has_parallel_loop
from clcuda.lang.analysis.variables import count_writes, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, ref, rewrite
from clcuda.lang.ir.types import FLOAT, Scalar
from clcuda.lang.ir.walk import replace

_DEEPEST_CHOICE = 8


def cleaned(body: ir.Body, weak: Container[ir.Var], addressed: Container[str]) -> ir.Body:
    """`weak` has the parameters that hold Python's floats, and a pointer may reach `addressed`."""
    body = _with_choices(_without_copies(body, addressed))
    return _narrowed_once(body, weak) if has_parallel_loop(body) else body


def _without_copies(body: ir.Body, addressed: Container[str]) -> ir.Body:
    """Drops each variable that only ever names another that does not change, or an extent."""
    writes, values = count_writes(body), dict[ir.Var, ir.Expr]()

    def is_steady(var: ir.Var) -> bool:
        return var.space == "local" and not writes[var] and var.name not in addressed

    def change(node: Any) -> Any:
        match node:
            case ir.Ref(_, var) if var in values:
                return replace(values[var], span=node.span)
            case ir.Let(var, ir.Dimension() | ir.Ref() as value) if is_steady(var):
                if not isinstance(value, ir.Ref) or is_steady(value.var):
                    values[var] = value
                    return ()
        return node

    return rewrite(body, change)


def _with_choices(body: ir.Body) -> ir.Body:
    """Turns branches that only choose a new variable's value, as returns do, into a `Select`."""
    out: list[Any] = []
    for node in body:
        if isinstance(node, ir.If):
            node = replace(
                node, then=_with_choices(node.then), otherwise=_with_choices(node.otherwise)
            )
        elif isinstance(node, ir.Loop | ir.Pfor | ir.Preduce):
            node = replace(node, body=_with_choices(node.body))
        match out[-1:]:
            case [ir.Let(var, None)] if isinstance(var.type, Scalar) and var.space == "local":
                value = _chosen(var, (node,), _DEEPEST_CHOICE)
                if value is not None and var not in variables_used(value):
                    node = replace(out.pop(), value=value)
        out.append(node)
    return tuple(out)


def _chosen(var: ir.Var, body: ir.Body, depth: int) -> ir.Expr | None:
    match body:
        case [ir.Assign(ir.Ref(var=assigned), value)] if assigned is var:
            return value
        case [ir.If(test, first, second, span)] if depth:
            then, otherwise = _chosen(var, first, depth - 1), _chosen(var, second, depth - 1)
            return then and otherwise and ir.Select(var.type, test, then, otherwise, span)
    return None


def _narrowed_once(body: ir.Body, weak: Container[ir.Var]) -> ir.Body:
    """Converts a Python float to float32 before the parallel loops, since a GPU is slow at that."""
    narrow: dict[ir.Var, ir.Var] = {}

    def change(node: Any) -> Any:
        match node:
            case ir.Cast(to, ir.Ref(_, var)) if to == FLOAT and var in weak:
                return ref(narrow.setdefault(var, replace(var, type=FLOAT)), node.span)
        return node

    body = rewrite(body, change)
    return *[ir.Let(new, cast(FLOAT, ref(old)), old.span) for old, new in narrow.items()], *body
