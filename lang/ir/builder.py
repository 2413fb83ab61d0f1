"""Short ways to write IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, INT, LONG, Pointer, Scalar, Struct, Type
from clcuda.lang.ir.walk import map_body, map_children, replace

TRUE = ir.Const(BOOL, True)
FALSE = ir.Const(BOOL, False)


def ref(var: ir.Var) -> ir.Ref:
    return ir.Ref(var.type, var)


def long(value: int) -> ir.Const:
    return ir.Const(LONG, value)


def cast(type_: Type, value: ir.Expr) -> ir.Expr:
    return value if value.type == type_ else ir.Cast(type_, value)


def op(name: str, left: ir.Expr, right: ir.Expr | int) -> ir.Expr:
    """A binary operation on operands of one type."""
    right = ir.Const(left.type, right) if isinstance(right, int) else right
    return ir.Op(BOOL if name in ("<", ">", "=") else left.type, name, (left, right))


def all_of(*tests: ir.Expr) -> ir.Expr:
    return reduce(lambda left, right: op("logand", left, right), tests)


def negation(test: ir.Expr) -> ir.Expr:
    return ir.Op(BOOL, "not", (test,), test.span)


def coordinate(register: ir.Register, axis: int, type_: Type = INT) -> ir.Expr:
    return cast(type_, ir.Coordinate(INT, register, axis))


def element(array: ir.Var, *indices: ir.Expr) -> ir.Index:
    assert not isinstance(array.type, Scalar | Struct)
    return ir.Index(array.type.element, ref(array), indices)  # type: ignore[union-attr]


def pointer_to(type_: Type) -> Pointer:
    assert isinstance(type_, Scalar | Struct)
    return Pointer(type_)


def zero(type_: Type) -> ir.Expr:
    if isinstance(type_, Struct):
        return ir.Make(type_, tuple(zero(member) for _, member in type_.fields))
    assert isinstance(type_, Scalar)
    return ir.Const(type_, {"bool": False, "float": 0.0}.get(type_.kind, 0))


def bind(body: list[ir.Stmt], name: str, value: ir.Expr) -> ir.Ref:
    """Append the declaration of a new variable to `body`."""
    var = ir.Var(name, value.type, span=value.span)
    body.append(ir.Let(var, value, value.span))
    return ir.Ref(var.type, var, value.span)


def count_up(counter: ir.Var, end: ir.Expr, body: ir.Body) -> ir.Body:
    """`body` for each value of `counter` from 0 below `end`."""
    step = ir.Assign(ref(counter), op("+", ref(counter), 1))
    loop = ir.Loop(op("<", ref(counter), end), body, (step,))
    return ir.Let(counter, zero(counter.type)), loop


def rewrite(body: ir.Body, change: Callable[[Any], Any]) -> ir.Body:
    """`change` applied to every node, children first."""

    def visit(node: ir.Node) -> Any:
        return change(map_children(node, visit))

    return map_body(body, visit)


def substitute(value: ir.Expr, values: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    if isinstance(value, ir.Ref):
        return replace(values[value.var], span=value.span) if value.var in values else value
    return map_children(value, lambda child: substitute(child, values))


def replace_jumps(
    body: ir.Body, kind: type | tuple[type, ...], change: Callable[[Any], Any]
) -> ir.Body:
    """`change` applied to each `Break` or `Continue` of `kind` that leaves `body`."""

    def visit(statement: ir.Stmt) -> Any:
        if isinstance(statement, ir.If):
            then, otherwise = map_body(statement.then, visit), map_body(statement.otherwise, visit)
            return replace(statement, then=then, otherwise=otherwise)
        return change(statement) if isinstance(statement, kind) else statement

    return map_body(body, visit)
