"""Recognises variables that a loop only accumulates into, and makes a `Preduce` of the loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    EXTREMES,
    TRUE,
    fields,
    identity,
    ref,
    replace_jumps,
    substituted,
)
from clcuda.lang.ir.types import BOOL, Complex, Scalar, Struct, Type, Vector
from clcuda.lang.ir.walk import children, is_same, replace, walk
from clcuda.lang.source import Span

OPERATORS = ("+", "*", "min", "max", "logand", "logior", "xor", "%minimum", "%maximum")


class NotAReduction(Exception):
    """`span` is a use of the variable that is no accumulation."""

    def __init__(self, var: ir.Var, span: Span) -> None:
        self.name = var.name
        self.span = span


def _mentions(value: ir.Node, var: ir.Var) -> int:
    return sum(isinstance(node, ir.Ref) and node.var is var for node in walk(value))


def _accumulation(var: ir.Var, value: ir.Expr) -> str | None:
    """The one operator that stands between `value` and its one mention of `var`."""
    if _mentions(value, var) != 1:
        return None
    found, is_cast = set(), False
    while not isinstance(value, ir.Ref):
        inner: Any = next(child for child in children(value) if _mentions(child, var))
        if isinstance(value, ir.Op) and value.type == inner.type:
            found.add("+" if value.name == "-" and inner is value.args[0] else value.name)
        elif isinstance(value, ir.Cast) and _is_same_kind(value.type, inner.type, var.type):
            is_cast = True
        else:
            return None
        value = inner
    if len(found) != 1 or (name := found.pop()) not in OPERATORS:
        return None
    return None if is_cast and name in EXTREMES else name


def _extreme_of_each(var: ir.Var, value: ir.Expr) -> str | None:
    """The `min` or `max` that makes each entry of a vector from that entry of `var` alone."""
    if not (isinstance(var.type, Vector) and isinstance(value, ir.Make)):
        return None
    found = set()
    for old, new in zip(fields(ref(var)), value.fields, strict=True):
        is_update = isinstance(new, ir.Op) and any(is_same(old, x) for x in new.args)
        found.add(getattr(new, "name", None) if is_update and _mentions(new, var) == 1 else None)
    return found.pop() if len(found) == 1 and found <= {*EXTREMES} else None


def _combined(operator: str, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    if not (isinstance(left.type, Vector) and operator in EXTREMES):
        return ir.Op(left.type, operator, (left, right), span)
    pairs = zip(fields(left, span), fields(right, span), strict=True)
    return ir.Make(left.type, tuple([_combined(operator, *pair, span) for pair in pairs]), span)


def _is_same_kind(to: Type, source: Type, own: Type) -> bool:
    """Whether a cast only widens the accumulator, or brings it back to its `own` type."""
    if isinstance(to, Complex) and isinstance(own, Complex):
        return to.size >= own.size
    assert isinstance(to, Scalar) and isinstance(source, Scalar) and isinstance(own, Scalar)
    return BOOL not in (to, source) and to.is_integer == source.is_integer and to.size >= own.size


def operator_for(var: ir.Var, body: ir.Body) -> str:
    """The operator with which `body` accumulates into `var`, never using it otherwise."""
    operator, pending = None, list[ir.Node](body[::-1])
    while pending:
        match node := pending.pop():
            case ir.Assign(place=ir.Ref() as place) if place.var is var:
                found = _extreme_of_each(var, node.value) or _accumulation(var, node.value)
                is_narrow = isinstance(var.type, Scalar) and var.type != BOOL and var.type.size < 4
                if found is None or operator not in (None, found) or is_narrow:
                    raise NotAReduction(var, node.span)
                operator = found
            case ir.Ref() if node.var is var:
                raise NotAReduction(var, node.span)
            case _:
                pending += children(node)[::-1]
    assert operator is not None
    return operator


def as_reduction(
    loop: ir.Pfor, operators: Mapping[ir.Var, str], add_function: Callable[[ir.Function], str]
) -> ir.Body:
    """Each pass accumulates into variables of its own, and one tree combines them all."""
    span = loop.span
    own = {var: replace(var) for var in operators}
    members: Any = tuple((f"part-{n}", var.type) for n, var in enumerate(own))
    name = "-".join(f"{OPERATORS.index(operators[var])}{var.type}" for var in own)
    type_ = Struct(f"%totals-{name}", members) if len(own) > 1 else members[0][1]

    def pack(values: list[ir.Expr]) -> ir.Expr:
        return ir.Make(type_, tuple(values), span) if len(own) > 1 else values[0]

    def unpack(var: ir.Var) -> list[ir.Expr]:
        return [*fields(ref(var), span)] if len(own) > 1 else [ref(var)]

    def joined(lefts: list[ir.Expr], rights: list[ir.Expr]) -> list[ir.Expr]:
        rows = zip(operators.values(), lefts, rights, strict=True)
        return [_combined(*row, span) for row in rows]

    left, right, total = (ir.Var(label, type_, "local", span) for label in ("a", "b", "total"))
    combined = (ir.Return(pack(joined(unpack(left), unpack(right))), span),)
    combine = add_function(ir.Function(f"%combine-{name}", (left, right), type_, combined, span))
    body = substituted(loop.body, {var: ref(copy) for var, copy in own.items()})
    broken = replace_jumps(body, ir.Continue, lambda jump: ir.Break(jump.span))
    if contains(body, ir.Continue):
        body = (ir.Loop(TRUE, (*broken, ir.Break(span)), (), span),)
    identities = [identity(operators[var], var.type, span) for var in own]
    start = [ir.Let(var, first, span) for var, first in zip(own.values(), identities, strict=True)]
    value = pack([ref(var) for var in own.values()])
    reduction = ir.Preduce(
        total, combine, pack(identities), loop.indices, loop.extents, (*start, *body), value, span
    )
    results = joined([ref(var) for var in own], unpack(total))
    return reduction, *[ir.Assign(ref(var), x, span) for var, x in zip(own, results, strict=True)]
