"""One value from those of several branches, or of several returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import (
    Static,
    are_same,
    is_compound,
    is_fixed,
    parts_of,
)
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    common_complex,
    common_type,
    convert,
    converts,
    literal_values,
    weakened,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import fields, ref
from clcuda.lang.ir.types import (
    INT,
    LONG,
    UINT,
    ULONG,
    Array,
    Complex,
    FixedArray,
    Type,
    Vector,
    is_float,
    is_number,
)
from clcuda.lang.ir.walk import replace, variable_of
from clcuda.lang.source import Span


def arm_type(cx: Context, values: Sequence[ir.Expr], span: Span, what: str = "branch") -> Type:
    others = [value.type for value in values if not is_number(value.type)]
    if others and all([isinstance(type_, Complex) for type_ in others]):
        return common_complex(cx, values)
    typed = [value for value in values if not literal_values(cx, value)]
    if typed and isinstance(typed[0].type, Array | FixedArray):
        raise CompileError(f"a {what} cannot choose between arrays", span, "choose an element")
    if (
        typed
        and all([v.type == typed[0].type for v in typed])
        and all([converts(cx, value, typed[0].type) for value in values])
    ):
        return typed[0].type
    vectors = [x for x in others if isinstance(x, Vector) and is_float(x.element)]
    if cx.is_python and len(vectors) == len(values) and len({x.shape for x in vectors}) == 1:
        return max(vectors, key=lambda x: x.element.size)
    if all([is_number(value.type) for value in values]):
        shared = common_type(cx, values)
        for type_ in (shared, LONG) if shared in (UINT, ULONG) else ():
            if all([converts(cx, value, type_) for value in values]):
                return type_
        if shared not in (UINT, ULONG):
            return shared
    raise _unlike(values, span, what)


def _unlike(values: Sequence[ir.Expr], span: Span, what: str) -> CompileError:
    first = values[0].type
    other = next(value.type for value in values if value.type != first)
    hint = ""
    if isinstance(first, Static) or isinstance(other, Static):
        hint = "a string, a type or None must be known at compile time"
    return CompileError(f"one {what} gives {a(first)} and another {a(other)}", span, hint)


class Joined(NamedTuple):
    """`value` is good after the `declarations`, and then any one of the `assignments`."""

    value: ir.Expr
    declarations: list[ir.Stmt]
    assignments: list[list[ir.Stmt]]


def joined(cx: Context, values: Sequence[ir.Expr], span: Span, what: str) -> Joined:
    made = Joined(values[0], [], [[] for _ in values])

    def join(given: Sequence[ir.Expr], in_object: bool) -> ir.Expr:
        first = given[0]
        is_one = all(are_same(first, x) for x in given)
        if is_compound(first) or any(map(is_compound, given)):
            if any(x.type != first.type for x in given):
                raise _unlike(given, span, what)
            if is_one and is_fixed(first) and cx.is_named(first):
                return first
            columns = zip(*map(parts_of, given), strict=True)
            return replace(first, fields=tuple([join(x, is_fixed(first)) for x in columns]))
        if is_one and is_fixed(first):
            return first
        current = [cx.current(x) for x in given] if in_object else given
        type_ = arm_type(cx, current, span, what)
        is_weak = cx.is_python and are_weak(cx, current)
        var = ir.Var("chosen", LONG if is_weak and type_ == INT else type_, "local", span)
        made.declarations.append(ir.Let(var, None, span))
        for value, statements in zip(current, made.assignments, strict=True):
            if isinstance(type_, Vector) and value.type != type_:
                parts = [convert(cx, x, type_.element) for x in fields(value, value.span)]
                value = ir.Make(type_, tuple(parts), value.span)
            elif is_number(type_) or isinstance(type_, Complex):
                value = convert(cx, value, var.type)
            statements.append(ir.Assign(ref(var, span), value, value.span))
        if in_object:
            cx.cells |= {var} if any(variable_of(x) in cx.cells for x in given) else set()
            for source in filter(cx.is_named, given):
                cx.note_copy(source, var)
            return ref(var, span)
        return weakened(cx, ref(var, span)) if is_weak and var.type != LONG else ref(var, span)

    return made._replace(value=join(values, False))
