"""What an atom means, and what a call means when it has no rule of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax import forms
from clcuda.lang.frontend.syntax.definitions import DEFINERS, Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Number, Ratio, String, Symbol, is_nil
from clcuda.lang.frontend.syntax.matching import arguments, suggestion
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck import calls, compounds
from clcuda.lang.frontend.typecheck.context import RULES, Context, Rule, a, type_list
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, converts, literal
from clcuda.lang.frontend.typecheck.matrices.table import converted_elements
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.frontend.typecheck.type_syntax import named_type
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import is_constant
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    INT,
    NAMED,
    Complex,
    Scalar,
    Struct,
    Vector,
    is_number,
    promoted,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

_REGISTERS: tuple[ir.Register, ...] = ("thread-idx", "block-idx", "block-dim", "grid-dim")
COORDINATES = {f"{r}-{axis}": (r, n) for r in _REGISTERS for n, axis in enumerate("xyz")}
LITERALS = {"pi": math.pi, "infinity": math.inf, "nan": math.nan, "warp-size": limits.WARP}
# Rules that give way to a user's struct of the same name, and that are not names under `cu.`.
LIBRARY: dict[str, Rule] = {}
_NOT_CODE = {
    "quote": "a quoted form",
    forms.BACKQUOTE: "a backquote",
    forms.UNQUOTE: "a comma outside a backquote",
    forms.SPLICE: "a comma outside a backquote",
    "#": "this # syntax",
    **dict.fromkeys(DEFINERS, "a definition inside another"),
}
_INSTEAD = {
    "loop": "dotimes, do or while", "for": "dotimes or do", "==": "=", "!=": "/=", "eq": "=",
    "eql": "=", "%": "mod or rem", "&&": "and", "!": "not", "print": "printf", "format": "printf",
    "ceil": "ceiling", "fabs": "abs", "len": "length", "elt": "aref", "flet": "defkernel",
    "__syncthreads": "syncthreads", "true": "t", "false": "nil", "else": "t",
}  # fmt: skip


def atom(cx: Context, form: Form) -> ir.Expr:
    span = form.span
    if isinstance(form, Number):
        return ir.Const(DOUBLE, form.value, span) if form.double else literal(cx, form.value, span)
    if isinstance(form, Ratio):
        try:
            return literal(cx, form.numerator / form.denominator, span)
        except OverflowError:
            raise CompileError("this ratio is too large for a double", span) from None
    if is_nil(form) or forms.is_symbol(form, "t"):
        return ir.Const(BOOL, not is_nil(form), span)
    if (cx.is_generic or cx.is_python) and (isinstance(form, String) or form == Symbol(":none")):
        return compounds.static(form.value if isinstance(form, String) else None, span)
    if not isinstance(form, Symbol):
        hint = "strings are for printf and assert" if isinstance(form, String) else ""
        raise CompileError(f"{brief(form)} is not a value that a kernel can hold", span, hint)
    var = cx.variables.find(form)
    found = cx.home.resolve("variable", form) if var is None else None
    if found is not None and found.kind == "global":
        var = cx.unit.global_variable(found)
    if var in cx.bound:
        value = cx.current(cx.bound[var])
        return replace(value, span=span) if compounds.is_compound(value) else value
    if var is not None:
        return ir.Ref(var.type, var, span)
    if form.key in COORDINATES:
        return ir.Coordinate(INT, *COORDINATES[form.key], span)
    if form.key in LITERALS:
        return literal(cx, LITERALS[form.key], span)
    if cx.is_python and (is_built_in(form.key) or cx.home.resolve("function", form)):
        return cx.value(List((Symbol("function", span, home=PRELUDE), form), span))
    if cx.is_generic and (type_ := named_type(form.key, form.home or cx.home, cx.real)):
        return compounds.static(type_, span)
    visible = [key for key, var in cx.variables.visible.items() if var is not None]
    hint = _hint(form.key, [*visible, *COORDINATES, *LITERALS, *cx.home.names("variable")])
    if form.key in RULES or cx.home.resolve("function", form):
        hint = f"to call it, write ({form.name} ...)"
    elif cx.home.resolve("host-variable", form):
        hint = f"it is a host variable; write #.{form.name} for its value"
    raise CompileError(f"unknown variable {brief(form)}", span, hint)


def is_built_in(name: str) -> bool:
    """Whether the language itself has a function, macro or variable of this name."""
    known = name in RULES or name in COORDINATES or name in LITERALS or name in NAMED
    return known or bool(PRELUDE.find("function", name) or _overloads(name, PRELUDE))


def _hint(name: str, known: Sequence[str]) -> str:
    return f"use {_INSTEAD[name]}" if name in _INSTEAD else suggestion(name, known)


def call(cx: Context, head: Symbol, form: List, wanted: bool) -> ir.Expr | None:
    """A conversion, a constructor, an accessor, or a function with one definition a type."""
    name, home = head.key, head.home or cx.home
    if name in _NOT_CODE:
        raise CompileError(f"{_NOT_CODE[name]} is not kernel code", form.span)
    type_ = named_type(name, home, cx.real) or named_type(name.removeprefix("make-"), home, cx.real)
    if isinstance(type_, Struct):
        return construct(cx, type_, form)
    if type_ is not None and not name.startswith("make-"):
        value = cx.value(arguments(form, "value", 1, 1)[0])
        if isinstance(value.type, Complex) and type_ == BOOL:
            return apply(cx, "/=", [value, literal(cx, 0, form.span)], form.span)
        if not isinstance(value.type, Scalar | Complex):
            if type_ != BOOL and (found := converted_elements(cx, value, type_, form.span)):
                return found
            for operation in compounds.OPERATIONS if type_ == BOOL else ():
                if (truth := operation(cx, "bool", [value], form.span)) is not None:
                    return truth
            raise CompileError(f"{a(value.type)} cannot be converted to {type_}", form.span)
        return convert(cx, value, type_)
    for position in [n for n, character in enumerate(name[:200]) if character == "-"]:
        owner, field = named_type(name[:position], home, cx.real), name[position + 1 :]
        if isinstance(owner, Struct) and field in dict(owner.fields):
            return _access(cx, owner, field, form)
    if name in LIBRARY:
        return LIBRARY[name](cx, form, wanted)
    overloads = _overloads(name, home)
    if not overloads:
        raise _unknown_function(cx, head, home)
    values = cx.values(arguments(form, "argument...", 1))
    chosen = _choose(cx, overloads, values[0])
    if chosen is None:
        message = f"{name} has no form for {type_list([value.type for value in values])}"
        hint = f"its first argument is one of {' '.join(overloads)}"
        raise CompileError(message, form.span, hint)
    return calls.call(cx, chosen, values, wanted, form.span, name)


def _overloads(name: str, home: Definitions) -> dict[str, Definition]:
    spellings = [*NAMED, *(f"{type_}*" for type_ in NAMED)]
    found = {type_: home.find("function", f"%{name}-{type_}") for type_ in spellings}
    return {type_: x for type_, x in found.items() if x is not None and x.kind == "kernel"}


def _choose(cx: Context, overloads: dict[str, Definition], first: ir.Expr) -> Definition | None:
    for type_ in (first.type, promoted(first.type)):
        if str(type_) in overloads:
            return overloads[str(type_)]
    usable = [x for t, x in overloads.items() if t in NAMED and converts(cx, first, NAMED[t])]
    return usable[0] if usable else None


def _unknown_function(cx: Context, head: Symbol, home: Definitions) -> CompileError:
    structs = [named_type(name, home, cx.real) for name in NAMED]
    structs += [named_type(n, home, cx.real) for n in home.names("type") if head.key.startswith(n)]
    accessors = [f"{t}-{field}" for t in structs if isinstance(t, Struct) for field, _ in t.fields]
    known = [*RULES, *LIBRARY, *NAMED, *accessors, *home.names("function")]
    hint = _hint(head.key, [*known, "when", "unless"])
    if cx.variables.find(head) is not None:
        hint = f"{head.name} is a variable; to index it, write (aref {head.name} ...)"
    return CompileError(f"unknown function {brief(head)}", head.span, hint)


def construct(cx: Context, struct: Struct, form: List) -> ir.Expr:
    operands, names, span = form.items[1:], [name for name, _ in struct.fields], form.span
    if operands and isinstance(operands[0], Symbol) and operands[0].is_keyword:
        given = [brief(label, 200)[1:] for label in operands[::2]]
        if len(operands) % 2 or sorted(given) != sorted(names):
            hint = f"write ({form[0]} {' '.join(f':{name} value' for name in names)})"
            raise CompileError(f"each field of {struct} needs one value", span, hint)
        labelled = dict(zip(given, cx.values(operands[1::2]), strict=True))
        values = [labelled[name] for name in names]
    else:
        values = cx.values(operands)
    is_lone_number = len(values) == 1 and isinstance(values[0].type, Scalar | Complex)
    if isinstance(struct, Complex) and is_lone_number:
        return convert(cx, values[0], struct)
    if isinstance(struct, Vector) and len(values) == 1:
        values = _spread(cx, struct, cx.share(values[0]), span)
    if len(values) != len(names):
        message = f"{struct} takes {len(names)} values, not {len(values)}"
        raise CompileError(message, span, f"write ({form[0]} {' '.join(names)})")
    pairs = zip(values, struct.fields, strict=True)
    fields = [coerce(cx, x, member, f"the {name} of {a(struct)}") for x, (name, member) in pairs]
    return ir.Make(struct, tuple(fields), span)


def _spread(cx: Context, vector: Vector, value: ir.Expr, span: Span) -> list[ir.Expr]:
    """One number fills a vector, and a vector of the same length converts to it."""
    source = value.type
    if isinstance(source, Vector) and source.shape == vector.shape:
        return [convert(cx, field, vector.element) for field in builder.fields(value, span)]
    return [value] * (vector.count if is_number(source) else 1)


def _access(cx: Context, struct: Struct, field: str, form: List) -> ir.Expr:
    (operand,) = arguments(form, str(struct), 1, 1)
    value = cx.unit.check(cx, operand, True)  # it may be a place, so it goes in no temporary
    if value is None or value.type != struct:
        found = "nothing" if value is None else a(value.type)
        other = value and value.type
        has_it = isinstance(other, Struct) and field in dict(other.fields)
        hint = f"write {other}-{field}" if has_it else ""
        raise CompileError(f"{form[0]} takes {a(struct)}, not {found}", form.span, hint)
    if isinstance(value, ir.Make) and is_constant(value):
        return value.fields[struct.position(field)]
    return builder.field(value, field, form.span)
