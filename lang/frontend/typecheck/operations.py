"""Applying a row of the built-in table: choosing its signature, converting, folding."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import OPERATIONS
from clcuda.lang.frontend.typecheck.context import Context, type_list
from clcuda.lang.frontend.typecheck.conversions import (
    coerce,
    common_type,
    convert,
    converts,
    literal,
    promote,
)
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import cast, constant, evaluate, fits, is_constant
from clcuda.lang.ir.types import (
    BOOL,
    LONG,
    UINT,
    ULONG,
    Pointer,
    Scalar,
    Type,
    Vector,
    is_number,
    promoted,
)
from clcuda.lang.source import Span

COMPARISONS = ("=", "/=", "<", ">", "<=", ">=")
_OWN_TYPES = ("shl", "shr")  # whose operands are not brought to one type
# For each class of types that the table of built-ins does not know, what stands in for `apply`.
OVERLOADS: dict[type, Callable[[Context, str, Sequence[ir.Expr], Span, str], ir.Expr]] = {}


def apply(cx: Context, name: str, args: Sequence[ir.Expr], span: Span, shown: str = "") -> ir.Expr:
    """The built-in `name` on `args`. Errors call it `shown`."""
    for arg in args:
        if type(arg.type) in OVERLOADS:
            return OVERLOADS[type(arg.type)](cx, name, args, span, shown or name)
    row = BUILTINS[name]
    signature = _signature(cx, name, args)
    if signature is None:
        for operation in OPERATIONS:
            if (found := operation(cx, name, args, span)) is not None:
                return found
        raise _no_form(name, shown or name, args, span)
    if (folded := _fold_literals(cx, name, args, signature, span)) is not None:
        return folded
    if name in (*COMPARISONS, "min", "max") and _mixes_signs(cx, args, signature[0]):
        return _apply_across_signs(cx, name, args, span)
    operands = tuple([_operand(cx, *pair, name) for pair in zip(args, signature, strict=True)])
    result = row.signatures[signature]
    folded = _fold_constants(cx, name, operands, result, span)
    return folded or cx.shallow(ir.Op(result, name, operands, span))


def _operand(cx: Context, arg: ir.Expr, to: Type, name: str) -> ir.Expr:
    if converts(cx, arg, to):
        return coerce(cx, arg, to, f"an operand of {name}")
    return convert(cx, arg, to)  # as in C, a signed operand beside an unsigned one wraps


def _signature(cx: Context, name: str, args: Sequence[ir.Expr]) -> tuple[Type, ...] | None:
    signatures = BUILTINS[name].signatures
    types = tuple([promoted(arg.type) for arg in args])
    if args and name not in _OWN_TYPES and all(map(is_number, types)):
        shared = common_type(cx, args)
        if name != "ldexp" and (shared,) * len(args) in signatures:
            return (shared,) * len(args)
        if shared.is_integer and (cx.real,) * len(args) in signatures:
            return (cx.real,) * len(args)
    if types in signatures:
        return types
    for signature in signatures:
        if len(signature) == len(args) and all(
            [converts(cx, arg, to) for arg, to in zip(args, signature, strict=True)]
        ):
            return signature
    return None


def _no_form(name: str, shown: str, args: Sequence[ir.Expr], span: Span) -> CompileError:
    types = [arg.type for arg in args]
    signatures = list(BUILTINS[name].signatures)
    aggregates = [t for t in types if isinstance(t, Vector | Pointer)]
    near = [s for s in signatures if aggregates and aggregates[0] in s]
    if not aggregates:
        near = [s for s in signatures if not any(isinstance(t, Vector) for t in s)]
    hint = "it takes " + ", ".join(type_list(signature) for signature in near or signatures)
    if near and aggregates and isinstance(vector := aggregates[0], Vector) and len(args) == 2:
        for arg in args:
            element = vector.element
            if is_number(arg.type) and name in ("+", "-") and isinstance(element, Scalar):
                text = cast(arg.value, element) if isinstance(arg, ir.Const) else "x"
                hint += f"; write ({vector}{f' {text}' * vector.count})"
    if BUILTINS[name].effect == "atomic" and types and not isinstance(types[0], Pointer):
        hint += "\nits first argument is a pointer: write (pointer (aref array index))"
    return CompileError(f"{shown} has no form for {type_list(types)}", span, hint)


def _fold_literals(
    cx: Context, name: str, args: Sequence[ir.Expr], signature: tuple[Type, ...], span: Span
) -> ir.Expr | None:
    """Arithmetic on literals gives a literal: integers exactly, floats at both precisions."""
    result = BUILTINS[name].signatures[signature]
    if not args or not is_number(result) or not all([arg in cx.literals for arg in args]):
        return None
    assert isinstance(result, Scalar)
    written = [cx.literals[arg] for arg in args]
    if result.is_integer:
        exact = evaluate(name, written)
        if exact is None or not (fits(exact, LONG) or fits(exact, ULONG)):
            return None
        return literal(cx, exact, span)
    wide = evaluate(name, [float(number) for number in written])
    narrow = _fold_constants(cx, name, [convert(cx, arg, result) for arg in args], result, span)
    if wide is not None and narrow is not None:
        cx.literals[narrow] = wide
    return narrow


def _fold_constants(
    cx: Context, name: str, args: Sequence[ir.Expr], result: Type, span: Span
) -> ir.Expr | None:
    if not args or not all([is_constant(arg) for arg in args]):
        return None
    if isinstance(result, Vector):
        columns = [x.fields if isinstance(x, ir.Make) else (x,) * result.count for x in args]
        fields = [apply(cx, name, row, span) for row in zip(*columns, strict=True)]
        return ir.Make(result, tuple(fields), span)
    values = [arg.value for arg in args if isinstance(arg, ir.Const)]
    value = evaluate(name, values) if len(values) == len(args) else None
    if value is None or not isinstance(result, Scalar):
        return None
    # Faults are left for the device, where they can be reported.
    if name in _OWN_TYPES and values[1] >= result.bits:
        return None
    if result.kind == "signed" and not fits(value, result):
        return None
    return constant(value, result, span)


def _mixes_signs(cx: Context, args: Sequence[ir.Expr], shared: Type) -> bool:
    return shared in (UINT, ULONG) and not all([converts(cx, arg, shared) for arg in args])


def _apply_across_signs(cx: Context, name: str, args: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """Compares a signed with an unsigned integer by value, which C does not."""
    if all([converts(cx, arg, LONG) for arg in args]):
        return apply(cx, name, [convert(cx, arg, LONG) for arg in args], span)
    if name not in COMPARISONS:
        message = f"{name} has no form for {type_list([arg.type for arg in args])}"
        raise CompileError(message, span, "convert one operand with (long ...) or (ulong ...)")
    left, right = [cx.share(promote(cx, arg)) for arg in args]
    signed, sample = (right, (0, -1)) if left.type == ULONG else (left, (-1, 0))
    negative = apply(cx, "<", (signed, literal(cx, 0, span)), span)
    unsigned = apply(cx, name, (convert(cx, left, ULONG), convert(cx, right, ULONG)), span)
    return select(cx, negative, ir.Const(BOOL, bool(evaluate(name, sample)), span), unsigned, span)


def select(cx: Context, test: ir.Expr, then: ir.Expr, otherwise: ir.Expr, span: Span) -> ir.Expr:
    return cx.shallow(builder.select(test, then, otherwise, span))


def conjunction(cx: Context, tests: Sequence[ir.Expr], span: Span) -> ir.Expr:
    result = tests[0] if tests else ir.Const(BOOL, True, span)
    for test in tests[1:]:
        result = select(cx, result, test, ir.Const(BOOL, False, span), span)
    return result
