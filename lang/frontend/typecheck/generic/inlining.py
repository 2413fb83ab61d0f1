"""Checks the body of a generic function in place of its call.

So each call has its own types and constants, a Python number stays weak, any value can be passed
or returned, and every analysis sees through the call.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clcuda.lang import limits
from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.analysis.variables import variables_assigned
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Scope
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.calls import precision
from clcuda.lang.frontend.typecheck.context import Context, Environment, Frame, a
from clcuda.lang.frontend.typecheck.conversions import coerce, convert, literal_values
from clcuda.lang.frontend.typecheck.declarations import function_declarations
from clcuda.lang.frontend.typecheck.generic.code import Closure, Code
from clcuda.lang.frontend.typecheck.joins import joined
from clcuda.lang.frontend.typecheck.type_syntax import (
    is_open,
    mentions_real,
    object_type,
    parse_type,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import rewrite
from clcuda.lang.ir.exits import without_exits
from clcuda.lang.ir.types import DOUBLE, Array, FixedArray, is_float
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import NOWHERE, Span

CALL_NOTE = "in the call of"
_CALLS_SHOWN = 6
Consumer = Callable[[Context, ir.Expr], None]


class Leave(ir.Return):
    """Goes on after the code that has this label. It is gone once that code has been checked."""

    value: ir.Expr | None = None
    label: object = None


class Call(Frame):
    """A call that is being inlined. `consumer` checks the loop that takes a generator's values."""

    def __init__(
        self,
        cx: Context,
        code: Code,
        values: Sequence[ir.Expr],
        consumer: Consumer | None,
        span: Span,
    ) -> None:
        self.code, self.values, self.consumer, self.span = code, values, consumer, span
        self.caller, self.loops = (caller := cx.frame), len(cx.loops)
        self.depth: int = caller.depth + 1 if isinstance(caller, Call) else 0
        self.first_result: ir.Expr | None = None
        self.first_argument: ir.Expr | None = None  # as the function left it

    def leave(self, cx: Context, value: ir.Expr | None, span: Span) -> None:
        code = self.code
        if value is not None and compounds.static_value(value) is None:
            value = None
        is_void = is_symbol(code.result or List(), "void")
        if is_void and isinstance(value, ir.Const) and value.value is False and not cx.is_python:
            value = None  # (return nil)
        if value is not None and (code.is_generator or is_void):
            raise CompileError(f"{code.name} cannot return a value", span)
        if value is not None and code.result is not None:
            value = conformed(cx, value, code.result, f"the result of {code.name}", cx.is_python)
        self.first_result = self.first_result or value
        cx.emit(Leave(value, span, self))


def conformed(cx: Context, value: ir.Expr, declared: Form, what: str, narrows: bool) -> ir.Expr:
    """`value` as what a parameter, a result or a field is declared to be."""
    kind, span = value.type, value.span
    if is_symbol(declared, AUTO):
        return value
    if is_symbol(declared, CONST):
        if not is_static(value):
            raise CompileError(f"{what} must be known at compile time", span)
        return value
    if isinstance(declared, List) and head_of(declared) == "tuple":
        given = compounds.items(value)
        if given is None or len(given) != len(declared) - 1:
            raise CompileError(
                f"{what} must be a tuple of {len(declared) - 1}, not {a(kind)}", span
            )
        pairs = zip(given, declared.items[1:], strict=True)
        return compounds.tuple_of([conformed(cx, *x, what, narrows) for x in pairs], span)
    if (wanted := object_type(declared, cx.home)) is not None:
        if kind != wanted:
            raise CompileError(f"{what} must be {a(wanted)}, not {a(kind)}", span)
        return value
    if isinstance(declared, List) and is_open(declared, cx.home):
        rank, ranks = (
            getattr(kind, "rank", 0),
            [getattr(x, "value", x) for x in declared.items[2:3]],
        )
        if not rank or ranks not in ([], [rank]):
            axes = "".join(f" of rank {n}" for n in ranks)
            raise CompileError(f"{what} must be an array{axes}, not {a(kind)}", span)
        return value
    type_ = parse_type(declared, cx.home, cx.real)
    is_like_array = isinstance(kind, compounds.Compound | FixedArray) and hasattr(kind, "rank")
    if is_like_array and type_ == Array(kind.element, kind.rank):  # type: ignore[union-attr, arg-type]
        return value
    return coerce(
        cx, cx.narrowed(value, type_, what, span) if narrows else value, type_, what, span
    )


def is_static(value: ir.Expr) -> bool:
    if isinstance(value, ir.Make):
        return isinstance(value.type, Closure) or all(map(is_static, value.fields))
    return isinstance(value, ir.Const | ir.Table)


def inline(
    cx: Context,
    code: Code,
    values: Sequence[ir.Expr],
    wanted: bool,
    span: Span,
    captured: Mapping[Symbol, ir.Expr] = {},
    consumer: Consumer | None = None,
    *,
    is_entry: bool = False,
    constructs: bool = False,
) -> ir.Expr | None:
    """The declarations of an entry are the kernel's. A call that `constructs` gives its `self`."""
    if code.is_python and not cx.infers:
        options = {"is_entry": is_entry, "constructs": constructs}
        return _from_lisp(
            cx,
            lambda inner: inline(inner, code, values, wanted, span, captured, consumer, **options),
        )
    call, start = Call(cx, code, values, consumer, span), len(cx.out)
    cx.unit.uses_numpy |= code.is_python  # its vectors are passed as NumPy's arrays are
    if call.depth >= limits.CALL_DEPTH:
        raise CompileError(f"calls nest deeper than the limit of {limits.CALL_DEPTH}", span)
    pairs = zip(values, code.parameters, strict=True)
    deciding = [x for x, each in pairs if mentions_real(each.type)] or [
        leaf for x in values for leaf in compounds.leaves_of(x)
    ]
    real = precision(cx, deciding, DOUBLE if any(x.type == DOUBLE for x in deciding) else None)
    real = DOUBLE if code.is_python and not code.uses_real else real
    own = Environment(
        code.home, code.name, real, code.is_python, code.addressed, Scope(), Scope(), call,
        cx.site(span),
    )  # fmt: skip
    cx.has_inlined = True
    with cx.entered(own):
        given = [
            conformed(cx, x, each.type, f"the argument {each.name.name} of {code.name}", False)
            for x, each in zip(values, code.parameters, strict=True)
        ]
        try:
            _check_body(cx, call, given, captured, wanted, is_entry)
        except CompileError as error:
            raise _in_call(error, code, span, is_entry) from error.__cause__
    result = _result(cx, call, start, wanted and not (consumer or constructs), span)
    return call.first_argument if constructs else result


def _check_body(
    cx: Context,
    call: Call,
    given: Sequence[ir.Expr],
    captured: Mapping[Symbol, ir.Expr],
    wanted: bool,
    is_entry: bool,
) -> None:
    code = call.code
    for name, value in captured.items():
        cx.alias(name, value)
    for position, (each, value) in enumerate(zip(code.parameters, given, strict=True)):
        is_receiver = position == 0 and "." in code.name
        if is_symbol(each.type, CONST) and not code.is_python:
            cx.alias(each.name, value)
        else:
            if not code.is_python and is_float(value.type) and literal_values(cx, value):
                value = convert(cx, value, cx.real)
            cx.define(each.name, value, by_reference=code.is_python or is_receiver)
    first = cx.variables.find(code.parameters[0].name) if code.parameters else None
    last = cx.body(code.body, wanted and code.result is None and not code.is_python)
    if last is not None:
        call.leave(cx, last, last.span)
    if first is not None:
        call.first_argument = cx.bound.get(first, ir.Ref(first.type, first, code.span))
    for head, items in function_declarations(cx, code.declarations).items():
        if head == "derivative" and not is_entry:
            hint = "give a type to each of its parameters, and to its result"
            raise CompileError(
                f"{code.name} is generic, so cannot have a derivative", code.span, hint
            )
        if head in ("allow-races", "restrict") and (is_entry or head != "restrict"):
            cx.declared[head] = tuple(dict.fromkeys([*cx.declared.get(head, ()), *items]))
        elif is_entry:
            cx.declared[head] = items


def _in_call(error: CompileError, code: Code, span: Span, is_entry: bool) -> CompileError:
    if error.span is NOWHERE:
        return CompileError(error.message, span, error.hint)
    if is_entry or not span.is_users or error.hint.count(CALL_NOTE) >= _CALLS_SHOWN:
        return error
    hint = f"{error.hint}\n{CALL_NOTE} {code.name} at {span}".strip()
    return CompileError(error.message, error.span, hint)


def _result(cx: Context, call: Call, start: int, wanted: bool, span: Span) -> ir.Expr | None:
    """Takes the `Leave`s out of what the call has emitted, and gives the value that they carry."""
    body = cx.out[start:]
    if not leaves(body):
        body.append(Leave(None, call.code.span, call))
    found = [x for x in walk(body) if isinstance(x, Leave) and x.label is call]
    values = [x.value or compounds.static(None, x.span) for x in found]
    result = values[0] if values and wanted else None
    declarations: list[ir.Stmt] = []
    if found == body[-1:]:
        cx.out[start:] = body[:-1]
    else:
        stores: dict[ir.Node, list[ir.Stmt]] = {x: [] for x in found}
        if result is not None:
            result, declarations, assignments = joined(cx, values, found[-1].span, "return")
            stores = dict(zip(found, assignments, strict=True))
        cx.out[start:] = *declarations, *resolved(_storing(body, stores), call)
    if result is not None and not call.code.is_python and compounds.static_value(result) is None:
        return None
    return result


def _storing(body: Sequence[ir.Stmt], stores: Mapping[ir.Node, list[ir.Stmt]]) -> ir.Body:
    def change(node: Any) -> Any:
        return (*stores[node], Leave(None, node.span, node.label)) if node in stores else node

    return rewrite(tuple(body), change)


def resolved(body: Sequence[ir.Stmt], label: object) -> ir.Body:
    """`body` with no `Leave` for `label`."""

    def is_exit(node: ir.Node) -> bool:
        return isinstance(node, Leave) and node.label is label

    nodes = list(walk(body))
    if not any(map(is_exit, nodes)):
        return tuple(body)
    for loop in nodes:
        if isinstance(loop, ir.Pfor | ir.Preduce):
            for node in [x for x in walk(loop.body) if isinstance(x, Leave) and is_exit(x)]:
                hint = "its passes run at once, so each can only end itself, with continue"
                raise CompileError("nothing can leave a parallel loop", node.span, hint)
    return without_exits(tuple(body), is_exit)


def _from_lisp(cx: Context, check: Callable[[Context], ir.Expr | None]) -> ir.Expr | None:
    """Python code is checked until its types settle, and then its variables may change again."""
    declarations: list[ir.Stmt] = []
    result = None

    def attempt(inner: Context) -> None:
        nonlocal result, declarations
        result, declarations = check(inner), []
        if result is not None:
            inner.is_python = True
            result, declarations, (stores,) = joined(inner, [result], result.span, "return")
            inner.out += stores

    body = cx.unit.settle(cx, attempt)
    cx.out += [*declarations, *body]
    cx.touch(variables_assigned(body))
    return result
