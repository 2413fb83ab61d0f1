"""The one set of functions that write IR. Each works out its node's type from the parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import (
    BOOL,
    INT,
    LONG,
    Array,
    Complex,
    FixedArray,
    Pointer,
    Scalar,
    Storable,
    Struct,
    Type,
    is_float,
    is_integer,
    is_number,
)
from clcuda.lang.ir.walk import map_body, map_children, replace
from clcuda.lang.source import NOWHERE, Span

TRUE = ir.Const(BOOL, True)
FALSE = ir.Const(BOOL, False)
OPPOSITE = {"=": "/=", "/=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}  # each order, with its operands swapped
# How a shuffle finds the lane that it reads, from its own lane and its last operand.
SOURCE_LANES = {"shfl-up": "-", "shfl-down": "+", "shfl-xor": "xor"}
EXTREMES = ("min", "max", "%minimum", "%maximum")


def ref(var: ir.Var, span: Span = NOWHERE) -> ir.Ref:
    return ir.Ref(var.type, var, span)


def long(value: int) -> ir.Const:
    return ir.Const(LONG, value)


def zero(type_: Type, span: Span = NOWHERE) -> ir.Expr:
    if isinstance(type_, Struct):
        return ir.Make(type_, tuple([zero(member, span) for _, member in type_.fields]), span)
    return constant(0, type_, span)


def identity(name: str, type_: Type, span: Span = NOWHERE) -> ir.Expr:
    """The value that the built-in `name` combines with any other to give that other."""
    if isinstance(type_, Complex):
        return ir.Make(type_, (identity(name, type_.part, span), zero(type_.part, span)), span)
    if isinstance(type_, Struct):
        members = [identity(name, member, span) for _, member in type_.fields]
        return ir.Make(type_, tuple(members), span)
    assert isinstance(type_, Scalar)
    if name in EXTREMES and is_number(type_):
        least, greatest = type_.limits if type_.is_integer else (-math.inf, math.inf)
        return constant(greatest if "min" in name else least, type_, span)
    return constant({"*": 1, "logand": -1}.get(name, 0), type_, span)


def reducer(name: str, type_: Type) -> str:
    """The built-in with which a reduction by `name` combines values of `type_`: a NaN wins."""
    return f"%{name}imum" if name in ("min", "max") and is_float(type_) else name


def cast(type_: Type, value: ir.Expr, span: Span = NOWHERE) -> ir.Expr:
    return value if value.type == type_ else ir.Cast(type_, value, span)


def op(name: str, *operands: ir.Expr | int, span: Span = NOWHERE) -> ir.Expr:
    """A built-in on operands that fit one of its signatures. A number takes the first's type."""
    first: Any = operands and operands[0]
    args = tuple([ir.Const(first.type, x) if isinstance(x, int) else x for x in operands])
    return ir.Op(BUILTINS[name].signatures[tuple([arg.type for arg in args])], name, args, span)


def select(test: ir.Expr, then: ir.Expr, otherwise: ir.Expr, span: Span = NOWHERE) -> ir.Expr:
    if isinstance(test, ir.Const):
        return then if test.value else otherwise
    return ir.Select(then.type, test, then, otherwise, span)


def all_of(*tests: ir.Expr) -> ir.Expr:
    """Evaluates every test, with no branch; so does `any_of`."""
    return reduce(lambda left, right: op("logand", left, right), tests)


def any_of(*tests: ir.Expr) -> ir.Expr:
    return reduce(lambda left, right: op("logior", left, right), tests)


def negation(test: ir.Expr) -> ir.Expr:
    """`(not test)`, spelt as a person would."""
    if isinstance(test, ir.Const):
        return ir.Const(BOOL, not test.value, test.span)
    if isinstance(test, ir.Op):
        if test.name == "not":
            return test.args[0]
        # A NaN fails both < and >=.
        if test.name in ("=", "/=") or (test.name in OPPOSITE and is_integer(test.args[0].type)):
            return ir.Op(BOOL, OPPOSITE[test.name], test.args, test.span)
    return ir.Op(BOOL, "not", (test,), test.span)


def coordinate(register: ir.Register, axis: int, type_: Type = INT) -> ir.Expr:
    return cast(type_, ir.Coordinate(INT, register, axis))


def element(array: ir.Var | ir.Expr, *indices: ir.Expr, span: Span = NOWHERE) -> ir.Index:
    base = ref(array) if isinstance(array, ir.Var) else array
    assert isinstance(base.type, Pointer | Array | FixedArray)
    return ir.Index(base.type.element, base, indices, span)


def field(value: ir.Expr, name: str, span: Span = NOWHERE) -> ir.Field:
    assert isinstance(value.type, Struct)
    return ir.Field(dict(value.type.fields)[name], value, name, span)


def fields(value: ir.Expr, span: Span = NOWHERE) -> list[ir.Field]:
    assert isinstance(value.type, Struct)
    return [ir.Field(member, value, name, span) for name, member in value.type.fields]


def pointer_to(type_: Type) -> Pointer:
    assert isinstance(type_, Storable)
    return Pointer(type_)


def address(place: ir.Expr, span: Span = NOWHERE) -> ir.Address:
    return ir.Address(pointer_to(place.type), place, span)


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


def zero_fill(array: ir.Var, shape: tuple[int, ...], index_type: Type = INT) -> ir.Body:
    """Loops that store zero in each element of an array."""
    counters = [ir.Var("i", index_type) for _ in shape]
    place = element(array, *map(ref, counters))
    body: ir.Body = (ir.Assign(place, zero(place.type)),)
    for counter, extent in reversed(list(zip(counters, shape, strict=True))):
        body = count_up(counter, ir.Const(index_type, extent), body)
    return body


def rewrite(body: ir.Body, change: Callable[[Any], Any]) -> ir.Body:
    """`change` applied to every node, children first."""

    def visit(node: ir.Node) -> Any:
        return change(map_children(node, visit))

    return map_body(body, visit)


def entry_key(program: ir.Program) -> str:
    return next(key for key, function in program.functions.items() if function is program.entry)


def with_functions(program: ir.Program, made: Mapping[str, ir.Function]) -> ir.Program:
    """`program` with some functions added, or replaced: the entry may be among those."""
    functions = {**program.functions, **made}
    return replace(program, entry=functions[entry_key(program)], functions=functions)


def with_entry(program: ir.Program, **changes: Any) -> ir.Program:
    return with_functions(program, {entry_key(program): replace(program.entry, **changes)})


def with_bodies(program: ir.Program, change: Callable[[ir.Body], ir.Body]) -> ir.Program:
    """`change` applied to the body of each function."""
    made = {key: replace(f, body=change(f.body)) for key, f in program.functions.items()}
    return with_functions(program, made)


def substitute(value: ir.Expr, values: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    if isinstance(value, ir.Ref):
        return replace(values[value.var], span=value.span) if value.var in values else value
    return map_children(value, lambda child: substitute(child, values))


def substituted(body: Iterable[Any], values: Mapping[ir.Var, ir.Expr]) -> ir.Body:
    return map_body(body, lambda statement: substitute(statement, values))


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
