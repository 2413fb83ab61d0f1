"""Generic code as a function of the IR: for a kernel, a recursive call or a reduction."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import is_symbol
from clcuda.lang.frontend.syntax.signatures import CONST
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, Frame, Instance, a
from clcuda.lang.frontend.typecheck.conversions import convert, decay, literal_values
from clcuda.lang.frontend.typecheck.generic.code import Code
from clcuda.lang.frontend.typecheck.generic.inlining import Call, inline
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import fields, ref
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    VOID,
    Scalar,
    Struct,
    Type,
    is_tuple,
    tuple_type,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

_ATTEMPTS = 4  # to find the result of a recursive function


def _passed(cx: Context, value: ir.Expr, is_python: bool) -> ir.Expr:
    """A Python integer travels as a long."""
    is_whole = value.type == INT and literal_values(cx, value)
    return convert(cx, value, LONG) if is_python and is_whole else value


def _shape(cx: Context, value: ir.Expr, is_constant: bool, is_python: bool) -> Hashable:
    """What a function is specialised for."""
    if compounds.is_compound(value):
        parts = map(cx.current, compounds.parts_of(value))
        return value.type, *[_shape(cx, part, is_constant, is_python) for part in parts]
    if isinstance(value, ir.Table) or (is_constant and isinstance(value, ir.Const)):
        return value.type, value.values if isinstance(value, ir.Table) else value.value
    return _passed(cx, value, is_python).type


def _shapes(cx: Context, code: Code, values: Sequence[ir.Expr]) -> Hashable:
    pairs = zip(values, code.parameters, strict=True)
    return tuple(_shape(cx, x, is_symbol(each.type, CONST), code.is_python) for x, each in pairs)


def _calls(frame: Frame | None) -> Iterator[Call]:
    while isinstance(frame, Call):
        yield frame
        frame = frame.caller


def recurs(cx: Context, code: Code, values: Sequence[ir.Expr]) -> bool:
    """Whether inlining this call would only lead to the same call again."""
    earlier = [each.values for each in _calls(cx.frame) if each.code is code]
    return any(_shapes(cx, code, each) == _shapes(cx, code, values) for each in earlier)


def call(
    cx: Context, code: Code, values: Sequence[ir.Expr], wanted: bool, span: Span
) -> ir.Expr | None:
    """A call of a function that is made for these arguments."""
    if code.definition is None:
        raise CompileError(f"{code.name} cannot call itself", span, "define it outside the kernel")
    args: list[ir.Expr] = []
    callee = instance(cx, code, values, span, args)
    if callee.result == VOID and not callee.is_finished:  # the base case tells what it gives
        firsts = [each.first_result for each in _calls(cx.frame) if each.code is code]
        if firsts and firsts[-1] is not None:
            callee.result = packed(cx, firsts[-1], code.is_python).type
        elif wanted:
            callee.result = LONG
    callee.assumed.add(callee.result)
    result = ir.Call(callee.result, callee.key, tuple(args), span)
    value = result if callee.pure and callee.result != VOID else cx.effect(result, wanted)
    return value and _unpacked(cx, value)


def instance(
    cx: Context, code: Code, values: Sequence[ir.Expr], span: Span, args: list[ir.Expr]
) -> Instance:
    """The function for `values`. What a call must pass it is added to `args`."""
    inner, params = Context(cx.unit, code.home, cx.real, code.name), list[ir.Var]()

    def received(value: ir.Expr, name: str, is_constant: bool) -> ir.Expr:
        if compounds.is_compound(value):
            return compounds.map_parts(value, lambda x: received(cx.current(x), name, is_constant))
        if isinstance(value, ir.Table) or (is_constant and isinstance(value, ir.Const)):
            inner.literals.update({value: cx.literals[value]} if value in cx.literals else {})
            inner.weak.update({value: cx.weak[value]} if value in cx.weak else {})
            return value
        args.append(decay(cx, _passed(cx, value, code.is_python)))
        params.append(ir.Var(name, args[-1].type, "local", span))
        if isinstance(params[-1].type, Struct):
            inner.read_only.add(params[-1])
        return ref(params[-1], span)

    pairs = zip(values, code.parameters, strict=True)
    given = [received(x, each.name.name, is_symbol(each.type, CONST)) for x, each in pairs]
    key = code, _shapes(cx, code, values)
    if key not in cx.unit.outlined:
        made = cx.unit.outlined[key] = cx.unit.new_instance(code.name, tuple(params), code.span)
        fault = None
        for _ in range(_ATTEMPTS):
            made.assumed, inner.out = set(), []
            try:
                fill(inner, code, given, made)
            except CompileError as error:
                if made.assumed != {LONG} or fault:
                    raise fault or error from None
                made.result, fault = BOOL, error  # the other type that a number cannot stand for
                inner.loops = []
                continue
            if made.assumed <= {made.result}:
                break
        else:
            raise CompileError(f"the result of {code.name} has no one type", code.span)
        cx.unit.finish(made, inner.out, inner.declared)
    return cx.unit.outlined[key]


def fill(cx: Context, code: Code, values: Sequence[ir.Expr], made: Instance) -> None:
    """Emits the body of `made`, and finds its result."""
    result = inline(cx, code, values, True, code.span, is_entry=True)
    if result is not None and compounds.static_value(result) is not None:
        result = packed(cx, result, code.is_python)
        cx.emit(ir.Return(result, result.span))
        made.result = result.type


def packed(cx: Context, value: ir.Expr, is_python: bool) -> ir.Expr:
    """A result as one value of the IR: a tuple is a struct."""
    if items := compounds.items(value):
        parts = tuple([packed(cx, item, is_python) for item in items])
        return ir.Make(tuple_type([part.type for part in parts]), parts, value.span)
    if not isinstance(value.type, Scalar | Struct):
        hint = "it can return numbers, vectors, structs of those, and tuples"
        raise CompileError(f"this function cannot return {a(value.type)}", value.span, hint)
    is_weak = value.type == DOUBLE and value in cx.weak
    return replace(value) if is_weak else _passed(cx, value, is_python)


def _unpacked(cx: Context, value: ir.Expr) -> ir.Expr:
    type_: Type = value.type
    if not is_tuple(type_):
        return value
    parts = fields(cx.share(value), value.span)
    return compounds.tuple_of([_unpacked(cx, part) for part in parts], value.span)
