"""Calls of kernel functions: the precision of the callee, and the arguments' types."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import parameters
from clcuda.lang.frontend.syntax.definitions import Definition
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck.context import Context
from clcuda.lang.frontend.typecheck.conversions import are_weak, coerce
from clcuda.lang.frontend.typecheck.type_syntax import mentions_real
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import DOUBLE, FLOAT, VOID, Complex, Scalar, Type
from clcuda.lang.source import Span


def call(
    cx: Context,
    definition: Definition,
    values: Sequence[ir.Expr],
    wanted: bool,
    span: Span,
    shown: str,
) -> ir.Expr | None:
    declared = parameters(definition.form)
    if len(values) != len(declared):
        count = f"{len(declared)} argument{'s' * (len(declared) != 1)}"
        hint = f"it takes {brief(definition.form[2][1], 200)}"
        raise CompileError(f"{shown} takes {count}, not {len(values)}", span, hint)
    deciding = [x for x, (_, t) in zip(values, declared, strict=True) if mentions_real(t)]
    callee = cx.unit.instance(definition, precision(cx, deciding), span)
    args = [
        coerce(cx, value, param.type, f"the argument {param.name} of {shown}")
        for value, param in zip(values, callee.params, strict=True)
    ]
    if wanted and callee.result != VOID:
        callee.require_value(span)
    result = ir.Call(callee.result, callee.key, tuple(args), span)
    return result if callee.pure and callee.result != VOID else cx.effect(result, wanted)


def call_prelude(cx: Context, name: str, args: Sequence[ir.Expr], span: Span) -> ir.Expr:
    definition = PRELUDE.find("function", name)
    assert definition is not None
    result = call(cx, definition, args, True, span, name)
    assert result is not None
    return result


def precision(cx: Context, deciding: Sequence[ir.Expr], otherwise: Scalar | None = None) -> Scalar:
    """What `real` means in a call: arrays decide, or else other floats, or else the caller."""
    found: dict[bool, set[Type]] = {True: set(), False: set()}
    for value in deciding:
        element = value.type
        while hasattr(element, "element"):
            element = element.element
        is_array = element is not value.type
        element = element.part if isinstance(element, Complex) else element
        if element in (FLOAT, DOUBLE) and not are_weak(cx, [value]):
            found[is_array].add(element)
    types = found[True] or found[False]
    return (otherwise or cx.real) if not types else DOUBLE if DOUBLE in types else FLOAT
