"""Calls with keywords, defaults and generic parameters, and functions as values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Expander, Scope
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, name_of
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.syntax.signatures import Parameter, matched, parameter_list, signature
from clcuda.lang.frontend.typecheck import calls, compounds
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import weakened
from clcuda.lang.frontend.typecheck.generic import outlining
from clcuda.lang.frontend.typecheck.generic.code import (
    Closure,
    Code,
    Function,
    Generator,
    Overloads,
    symbols,
)
from clcuda.lang.frontend.typecheck.generic.inlining import inline
from clcuda.lang.frontend.typecheck.names import is_built_in
from clcuda.lang.frontend.typecheck.type_syntax import (
    home_of,
    is_generic,
    named_type,
    object_type,
    parse_type,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import Complex, FixedArray, Pointer, Struct, Vector
from clcuda.lang.source import Span

Keywords = Mapping[str, ir.Expr]


def argument(cx: Context, form: Form) -> ir.Expr:
    """A value, or one of the constants that only generic code can hold."""
    if isinstance(form, String) or is_symbol(form, ":none"):
        return compounds.static(form.value if isinstance(form, String) else None, form.span)
    if isinstance(form, Symbol) and not (
        cx.variables.find(form) or cx.home.resolve("variable", form)
    ):
        type_ = object_type(form, cx.home) or named_type(form.key, form.home or cx.home, cx.real)
        if type_ is not None:
            return compounds.static(type_, form.span)
    return cx.value(form)


def call_arguments(
    cx: Context, forms: Sequence[Form], by_reference: bool | None = None, positional: int = 0
) -> tuple[list[ir.Expr], Keywords]:
    """Evaluated from left to right. In Python a struct is passed itself, so it stays a place.

    At least `positional` of the values must come without a keyword.
    """
    marked, pending = [], list(forms)[::-1]
    by_reference = cx.is_python if by_reference is None else by_reference
    while pending:
        form, label = pending.pop(), ""
        if isinstance(form, Symbol) and form.is_keyword and form.key != ":none":
            if not pending:
                raise CompileError(f"{form.key} has no value after it", form.span)
            label, form = form.key[1:], pending.pop()
        if isinstance(form, List) and head_of(form) == "%spread":
            found = unpacked(cx, cx.value(arguments(form, "tuple", 1, 1)[0]), None, form.span)
            marked += [("", value, cx.mark()) for value in found]
        else:
            marked.append((label, argument(cx, form), cx.mark()))
    kept = [
        (label, (cx.keep_place if by_reference and is_struct_place(x) else cx.keep)(x, mark))
        for label, x, mark in marked[::-1]
    ][::-1]
    keywords = {label: value for label, value in kept if label}
    given = [value for label, value in kept if not label]
    if len(keywords) + len(given) < len(kept):
        raise CompileError("a keyword is given twice", forms[-1].span)
    if len(given) < positional:
        raise CompileError("expected a value, not a keyword", forms[0].span)
    return given, keywords


def is_struct_place(value: ir.Expr) -> bool:
    return isinstance(value.type, Struct) and compounds.is_place(value)


def unpacked(cx: Context, value: ir.Expr, count: int | None, span: Span) -> list[ir.Expr]:
    """The items of a tuple, or of anything else whose length is known."""
    found: Sequence[ir.Expr] | None = compounds.items(value)
    if isinstance(value, ir.Table):
        assert isinstance(value.type, FixedArray)
        found = [ir.Const(value.type.element, entry, span) for entry in value.values]
        cx.literals.update({x: x.value for x in found if value in cx.weak})
    for unpack in compounds.UNPACKERS:
        found = unpack(cx, value, count, span) if found is None else found
    if found is None:
        is_iterable = method(cx, value, "__prange__") is not None
        hint = "cu.prange of it serves a for statement, and the first loop of sum, any or all"
        raise CompileError(f"{a(value.type)} cannot be unpacked", span, hint if is_iterable else "")
    if count not in (None, len(found)):
        raise CompileError(f"expected {count} values to unpack, not {len(found)}", span)
    return list(found)


def in_order(
    cx: Context,
    name: str,
    parameters: Sequence[Parameter],
    home: Definitions,
    values: Sequence[ir.Expr],
    keywords: Keywords,
    span: Span,
    captured: Mapping[Symbol, ir.Expr] = {},
) -> list[ir.Expr]:
    """A value for each parameter."""
    try:
        found = matched(name, parameters, values, keywords)
    except TypeError as error:
        listed = ", ".join(each.name.name for each in parameters)
        if not cx.is_python:
            listed = " ".join(f"({each.name.name} {brief(each.type)})" for each in parameters)
        raise CompileError(str(error), span, f"it takes ({listed})") from None
    result = []
    for each, value in zip(parameters, found, strict=True):
        if value is None:
            assert each.default is not None
            with cx.entered(cx.environment._replace(home=home, variables=Scope())):
                for pair in captured.items():
                    cx.alias(*pair)
                value = argument(cx, Expander(home).expand(each.default))
        result.append(compounds.tuple_of(value, span) if isinstance(value, list) else value)
    return result


def call_form(cx: Context, definition: Definition, form: List, wanted: bool) -> ir.Expr | None:
    values, keywords = call_arguments(cx, form.items[1:])
    return call_definition(cx, definition, values, keywords, wanted, form.span, form[0].name)


def call_definition(
    cx: Context,
    definition: Definition,
    values: Sequence[ir.Expr],
    keywords: Keywords,
    wanted: bool,
    span: Span,
    shown: str = "",
) -> ir.Expr | None:
    shown, parameters = shown or definition.name, signature(definition.form)
    if head_of(definition.form[-1]) == "%refuse":  # not even its parameters could be translated
        return inline(cx, cx.unit.code(definition), [], wanted, span)
    values = in_order(cx, shown, parameters, definition.home, values, keywords, span)
    has_view = any(compounds.is_compound(x) and hasattr(x.type, "rank") for x in values)
    is_method = "." in definition.name and not definition.name.startswith("np.")
    if not (has_view or is_method or is_generic(definition)):
        return calls.call(cx, definition, values, wanted, span, shown)
    return _call_code(cx, cx.unit.code(definition), values, {}, wanted, span)


def _call_code(
    cx: Context,
    code: Code,
    values: Sequence[ir.Expr],
    captured: Mapping[Symbol, ir.Expr],
    wanted: bool,
    span: Span,
) -> ir.Expr | None:
    if code.is_generator:
        held = [cx.fixed_place(x) if is_struct_place(x) else cx.held(x) for x in values]
        kind = Generator(code, tuple(captured), len(cx.loops))
        return ir.Make(kind, (*held, *captured.values()), span)
    if outlining.recurs(cx, code, values):
        return outlining.call(cx, code, values, wanted, span)
    return inline(cx, code, values, wanted, span, captured)


def method(cx: Context, value: ir.Expr, name: str) -> Definition | None:
    """The function `struct.name`, defined beside the struct."""
    kind = value.type
    if not isinstance(kind, Struct | compounds.Object):
        return None
    for home in (home_of(kind), cx.home):
        for spelling in (name, name.replace("_", "-"), name.replace("-", "_")) if home else ():
            found = home and home.find("function", f"{kind.name}.{spelling}")
            if found and found.kind == "kernel":
                return found
    return None


def call_value(
    cx: Context,
    callee: ir.Expr,
    values: Sequence[ir.Expr],
    keywords: Keywords,
    wanted: bool,
    span: Span,
) -> ir.Expr | None:
    kind, parts = callee.type, callee.fields if isinstance(callee, ir.Make) else ()
    if isinstance(kind, Closure):
        code, captured = kind.code, dict(zip(kind.names, parts, strict=True))
        values = in_order(
            cx, code.name, code.parameters, code.home, values, keywords, span, captured
        )
        return _call_code(cx, code, values, captured, wanted, span)
    if isinstance(kind, Overloads):
        for each in parts:
            if len(each.type.code.parameters) == len(values):  # type: ignore[union-attr]
                return call_value(cx, each, values, keywords, wanted, span)
        raise CompileError(f"{kind.name} cannot take {len(values)} arguments here", span)
    if (found := method(cx, callee, "__call__")) is not None:
        return call_definition(cx, found, [callee, *values], keywords, wanted, span)
    if isinstance(kind, Function) and kind.definition and kind.definition.kind == "kernel":
        return call_definition(cx, kind.definition, values, keywords, wanted, span)
    operands: list[Form] = [*map(Evaluated, values)]
    for label, value in keywords.items():
        operands += [Symbol(f":{label}", span), Evaluated(value)]
    if isinstance(kind, Function):
        return cx.check(Expander(cx.home).expand(List((kind.name, *operands), span)), wanted)
    type_ = compounds.static_value(callee)
    if type_ in (None, NotImplemented) or isinstance(type_, str | Pointer):
        raise CompileError(f"{a(kind)} cannot be called", span)
    if isinstance(type_, Vector):
        return cx.check(
            List((Symbol("%make-vector"), Symbol(f":{type_}"), *operands), span), wanted
        )
    if isinstance(type_, Struct | compounds.Object) and not isinstance(type_, Complex):
        return cx.check(List((Symbol("%make"), Evaluated(callee), *operands), span), wanted)
    return cx.check(List((Symbol(str(type_), span), *operands), span), wanted)


@rule("funcall")
def _funcall(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    forms = arguments(form, "function argument...", 1)
    (callee, *values), keywords = call_arguments(cx, forms, positional=1)
    return call_value(cx, callee, values, keywords, wanted, form.span)


@rule("function")
def _function(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    (operand,) = arguments(form, "name", 1, 1)
    if head_of(operand) == "lambda":
        return cx.check(Expander(cx.home).expand(operand), wanted)
    name = name_of(operand, "a function")
    found = cx.home.resolve("function", name)
    if found is None and not (is_built_in(name.key) or name.key.startswith("np.")):
        raise CompileError(f"unknown function {brief(name)}", name.span)
    name = Symbol(name.name, name.span, name.key, name.home or cx.home)
    return ir.Make(Function(name, found), (), form.span)


@rule("lambda")
def _lambda(cx: Context, form: List, wanted: bool) -> ir.Expr:
    listed, *body = arguments(form, "(parameter...) form...", 1)
    if id(form) not in cx.unit.lambdas:
        name = body[0].value if len(body) > 1 and isinstance(body[0], String) else "lambda"
        parameters = parameter_list(listed, untyped=True)
        made = Code(name, parameters, None, body, cx.home, cx.addressed, form.span)
        cx.unit.lambdas[id(form)] = form, made
    code: Code = cx.unit.lambdas[id(form)][1]
    own = {each.name for each in code.parameters}
    named = [x for x in symbols(code.body) if x not in own]
    named += symbols([each.default for each in code.parameters if each.default])
    found = {x: cx.variables.find(x) for x in named}
    captured = {x: cx.bound.get(var, ref(var, x.span)) for x, var in found.items() if var}
    return ir.Make(Closure(code, tuple(captured)), tuple(captured.values()), form.span)


@rule("%overloads")
def _overloads(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name, *lambdas = arguments(form, '"name" lambda...', 1)
    return ir.Make(Overloads(getattr(name, "value", "")), tuple(cx.values(lambdas)), form.span)


@rule("%type")
def _type(cx: Context, form: List, wanted: bool) -> ir.Expr:
    (name,) = arguments(form, "type", 1, 1)
    type_ = object_type(name, cx.home) or parse_type(name, cx.home, cx.real)
    return compounds.static(type_, form.span)


@rule("%refuse")
def _refuse(cx: Context, form: List, wanted: bool) -> None:
    """What could not be translated is a fault only if a kernel reaches it."""
    texts = arguments(form, '"message" "hint"', 2, 2)
    message, hint = (str(getattr(x, "value", "")) for x in texts)
    raise CompileError(message, form.span, hint)


@rule("%launch")
def _launch(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    """A call of the generic kernel for which this one, with its typed parameters, stands."""
    name, *forms = arguments(form, "kernel argument...", 1)
    definition = cx.home.resolve("function", name_of(name))
    if definition is None or definition.kind != "kernel":
        raise CompileError(f"there is no kernel named {brief(name)}", form.span)
    code: Code = cx.unit.code(definition)
    if code.is_generator:
        raise CompileError(f"{code.name} is a generator, so only a loop can use it", code.span)
    given = call_arguments(cx, forms)
    values = in_order(cx, code.name, code.parameters, code.home, *given, code.span)
    return inline(cx, code, values, wanted, code.span, is_entry=True)


@rule("%weak")
def _weak(cx: Context, form: List, wanted: bool) -> ir.Expr:
    """A Python float that a launch was given, which takes the precision of what it meets."""
    value = cx.value(arguments(form, "value", 1, 1)[0])
    cx.unit.python_floats.update([value.var] if isinstance(value, ir.Ref) else [])
    return weakened(cx, value)
