"""Macros that are Python functions from forms to a form."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from types import GeneratorType

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.evaluator import Evaluator
from clcuda.lang.frontend.syntax.forms import Form, List, Number, String, Symbol
from clcuda.lang.frontend.syntax.reader import read_one
from clcuda.lang.source import NOWHERE, Source


def run_python_macro(ev: Evaluator, function: Callable[..., object], call: List) -> Form:
    try:
        return _form(ev, function(*call.items[1:]), 0)
    except CompileError as error:
        if error.span is NOWHERE or error.span.source.name == "<macro result>":
            raise ev.error(error.message, hint=error.hint) from None
        raise
    except Exception as error:
        message = f"the macro {ev.expansion.macro} raised {type(error).__name__}: {error}"
        raise CompileError(message, call.span) from error


def _form(ev: Evaluator, value: object, depth: int, own: bool = False) -> Form:
    """A macro's result as a form. A `str` is source text, so "+" is a symbol."""
    ev.charge()
    if depth > limits.NESTING:
        raise ev.error(f"forms nest deeper than the limit of {limits.NESTING}")
    if isinstance(value, Form) and value.span is not NOWHERE and not own:
        return value
    if isinstance(value, str):
        return _form(ev, read_one(Source("<macro result>", value)), depth, own=True)
    if isinstance(value, List | list | tuple | GeneratorType):
        items = [_form(ev, item, depth + 1, own) for item in value]
        return List(items, ev.here, value.tail if isinstance(value, List) else None)
    if isinstance(value, Symbol):
        return Symbol(value.name, ev.here, value.key, value.home or ev.home)
    if isinstance(value, Number):
        return Number(value.value, ev.here, value.double)
    if isinstance(value, String):
        return String(value.value, ev.here)
    if isinstance(value, Form | bool):
        return ev.lisp(value)
    if isinstance(value, Integral):
        return ev.lisp(int(value))
    if isinstance(value, Real):
        return Number(float(value), ev.here)
    hint = "give a form, a list, a number, a bool, or source text in a str"
    raise ev.error(f"a macro's result holds a {type(value).__name__}", hint=hint)
