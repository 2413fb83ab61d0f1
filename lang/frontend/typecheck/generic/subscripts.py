"""Lets tuples, constants and the user's structs be indexed, measured and given to operators."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, Symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import (
    compounds,
    numpy_rules,  # noqa: F401
    places,
)
from clcuda.lang.frontend.typecheck.context import RULES, Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.generic import objects, tuples
from clcuda.lang.frontend.typecheck.generic.functions import call_definition, method
from clcuda.lang.ir import nodes as ir
from clcuda.lang.source import Span

_OTHERWISE = {name: RULES[name] for name in ("aref", "length")}
_SPECIAL_METHODS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "%true-divide": "truediv", "mod": "mod",
    "%floor-quotient": "floordiv", "%negate": "neg", "abs": "abs", "length": "len", "bool": "bool",
    "=": "eq", "/=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge",
}  # fmt: skip
_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


@rule("aref")
def _aref(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    base, *indices = places.flattened(cx, arguments(form, "array index...", 2))
    value, span = cx.value(base), form.span
    if isinstance(value.type, compounds.Tuple):
        if len(indices) > 1:
            raise CompileError("a tuple takes one index", span)
        return tuples.subscript(cx, value, indices[0], span)
    if found := method(cx, value, "__getitem__") or method(cx, value, "__element__"):
        mark = cx.mark()
        key = objects.key_of(cx, indices, span)
        return call_definition(cx, found, [cx.keep_place(value, mark), key], {}, True, span)
    if isinstance(value.type, compounds.Object):
        raise CompileError(f"{a(value.type)} has no __getitem__", span)
    base = base if isinstance(base, Symbol) else Evaluated(value)
    return _OTHERWISE["aref"](cx, List((form[0], base, *indices), span), wanted)


@rule("length")
def _length(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    value = cx.value(arguments(form, "array", 1, 1)[0])
    found = _operation(cx, "length", [value], form.span)
    return found or _OTHERWISE["length"](cx, List((form[0], Evaluated(value)), form.span), wanted)


def _operation(cx: Context, name: str, values: Sequence[ir.Expr], span: Span) -> ir.Expr | None:
    word = _SPECIAL_METHODS.get(name, "")
    attempts = [(word, values)]
    if len(values) == 2:
        attempts.append((_REFLECTED.get(word, f"r{word}"), values[::-1]))
    for stem, given in attempts if word and values else ():
        if found := method(cx, given[0], f"__{stem}__"):
            return call_definition(cx, found, given, {}, True, span)
    return tuples.operation(cx, name, values, span)


compounds.OPERATIONS.append(_operation)
