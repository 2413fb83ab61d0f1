"""Python values that are known at compile time, as forms."""

from __future__ import annotations

import math
from contextlib import suppress

from clcuda.lang.frontend.python.resolution import (
    FUNCTIONS,
    ArrayFunction,
    Named,
    Resolver,
    Typed,
    TypeName,
    call,
)
from clcuda.lang.frontend.syntax.forms import Form, List, Number, String, Symbol
from clcuda.lang.source import Span

_MOST_OPERANDS = 3  # of one of Python's functions that is passed as a value


def constant_form(value: object, resolver: Resolver, span: Span) -> Form:
    """A number, a string, None, a type, a function, or a tuple of those. Raises TypeError."""
    if isinstance(value, tuple):
        return call(span, "tuple", *[constant_form(item, resolver, span) for item in value])
    match known := resolver.meaning(value):
        case None:
            return Symbol(":none", span)
        case str():
            return String(known, span)
        case bool():
            return Symbol("t" if known else "nil", span)
        case int() | float():
            return Number(known if math.isfinite(known) else float(known), span)
        case complex():
            return call(span, "%python-complex", known.real, known.imag)
        case Typed(value=tuple() | list()):
            entries = [constant_form(entry, resolver, span) for entry in known.value]
            if isinstance(known.value, list):
                made = call(span, "%make-vector", f":{known.type}", *entries)
                return call(span, "%captured", made)
            return call(span, "%table", known.type, *entries)
        case Typed():
            return call(span, known.type, constant_form(known.value, resolver, span))
        case TypeName():
            return call(span, "%type", known.form(span))
        case ArrayFunction():
            return call(span, "function", Named(known.name, True).form(span))
        case Named():
            return call(span, "function", known.form(span))
    if any(known is each for each in FUNCTIONS):
        return _overloads(known, span)
    if (named := resolver.function(known)) is not None:
        return call(span, "function", named.form(span))
    raise TypeError(f"a {type(value).__name__} is no constant that a kernel can hold")


def _overloads(function: object, span: Span) -> Form:
    """A lambda for each number of operands."""
    name, lambdas = String(getattr(function, "__name__", ""), span), list[Form]()
    for count in range(1, _MOST_OPERANDS + 1):
        operands = [Symbol(letter, span, f"#:{letter}") for letter in "xyz"[:count]]
        with suppress(TypeError):  # it takes another number
            body = call(
                span, "%python", call(span, "%return", FUNCTIONS[function](span, *operands))
            )
            lambdas.append(call(span, "lambda", List(operands, span), name, body))
    return call(span, "%overloads", name, *lambdas)
