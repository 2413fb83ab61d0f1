"""The evaluator's functions on symbols and strings, `format` and `error` among them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.evaluator import (
    FUNCTIONS,
    Environment,
    Evaluator,
    builtin,
    elements,
    special_form,
)
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, gensym, is_nil, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.printer import brief

_DIRECTIVE = re.compile(r"~\{(.*?)~\}|~\n\s*|~[0-9,:@]*(.?)|[^~]+", re.DOTALL)


@builtin("string symbol-name")
def _string(ev: Evaluator, form: Form) -> str:
    """As in Lisp, a symbol's name is in upper case."""
    if isinstance(form, String):
        return form.value
    if isinstance(form, Symbol):
        return form.spelling.removeprefix("#").removeprefix(":").swapcase()
    if is_nil(form):
        return "NIL"
    raise ValueError(f"{brief(form)} is neither a symbol nor a string")


@builtin("prin1-to-string write-to-string")
def _written(ev: Evaluator, form: Form) -> str:
    text = ""
    for piece in form.pieces():
        text += piece if piece.startswith('"') else piece.swapcase()
        ev.charge()
        ev.require_length(len(text))
    return text


@builtin("princ-to-string")
def _displayed(ev: Evaluator, form: Form) -> str:
    return _string(ev, form) if isinstance(form, String | Symbol) else _written(ev, form)


def _symbol(ev: Evaluator, name: str) -> Symbol:
    ev.reserve(len(name))
    if not name or not name.isprintable():
        raise ValueError(f"{name[:40]!r} cannot name a symbol")
    return Symbol(name.lower(), ev.here, "", ev.home)


@builtin("intern")
def _intern(ev: Evaluator, name: Form, package: Form | None = None) -> Form:
    is_keyword = package is not None and _string(ev, package).lower() == "keyword"
    return _symbol(ev, ":" * is_keyword + _string(ev, name))


@builtin("make-keyword")
def _make_keyword(ev: Evaluator, name: Form) -> Form:
    return _symbol(ev, ":" + _string(ev, name))


@builtin("symbolicate")
def _symbolicate(ev: Evaluator, *forms: Form) -> Form:
    return _symbol(ev, _format(ev, "~a" * len(forms), forms))


@builtin("format-symbol")
def _format_symbol(ev: Evaluator, package: Form, control: Form, *forms: Form) -> Form:
    name = ev.lisp(_format(ev, _string(ev, control), forms))
    return _gensym(ev, name) if is_nil(package) else _intern(ev, name, package)


@builtin("gensym make-symbol make-gensym")
def _gensym(ev: Evaluator, prefix: Form | None = None) -> Form:
    named = isinstance(prefix, String | Symbol) and _string(ev, prefix)
    return gensym(_symbol(ev, named or "g").name.lstrip(":") or "g", ev.here)


FUNCTIONS.update(
    {
        "string-upcase": lambda ev, x: _string(ev, x).upper(),
        "string-downcase": lambda ev, x: _string(ev, x).lower(),
        "string=": lambda ev, a, b: _string(ev, a) == _string(ev, b),
        "string/=": lambda ev, a, b: _string(ev, a) != _string(ev, b),
        "string<": lambda ev, a, b: _string(ev, a) < _string(ev, b),
        "string>": lambda ev, a, b: _string(ev, a) > _string(ev, b),
        "string-equal": lambda ev, a, b: _string(ev, a).lower() == _string(ev, b).lower(),
        "symbol-package": lambda ev, x: "KEYWORD" if brief(x).startswith(":") else "USER",
    }
)


def _format(ev: Evaluator, control: str, values: Sequence[Form], for_people: bool = False) -> str:
    def run(control: str, pending: list[Form]) -> str:
        text = ""
        for match in _DIRECTIVE.finditer(control):
            letter = (match[2] or "").lower()
            if letter == "^" and not pending:
                break
            if match[1] is None and letter in ("", "%", "&", "~", "^"):
                plain = "" if match[0].startswith("~") else match[0]
                text += {"%": "\n", "&": "\n", "~": "~"}.get(letter, plain)
            elif not pending:
                raise ValueError(f"format has no argument for {match[0]}")
            elif match[1] is not None:
                items = list(elements(pending.pop()))[::-1]
                while items:
                    ev.require_length(len(text := text + run(match[1], items)))
                    ev.charge()
            elif letter not in "asd" or len(match[0]) > 2:
                raise ValueError(f"format has ~a ~s ~d ~% ~{{ ~^ and ~}}, but not {match[0]}")
            elif for_people and not (letter == "a" and isinstance(pending[-1], String)):
                text += brief(pending.pop(), 200)
            else:
                text += (_written if letter == "s" else _displayed)(ev, pending.pop())
            ev.reserve(len(text))
        return text

    return run(control, list(values)[::-1])


@builtin("format")
def _format_function(ev: Evaluator, destination: Form, control: Form, *values: Form) -> str:
    if not is_nil(destination) or is_symbol(control, "nil"):
        raise ValueError("a macro cannot print; (format nil ...) gives a string")
    return _format(ev, _string(ev, control), values)


@builtin("error")
def _error(ev: Evaluator, control: Form, *values: Form) -> Form:
    """A macro that refuses its operands is reported at its call."""
    text = control.value if isinstance(control, String) else "~a" + " ~s" * len(values)
    message = _format(ev, text, values if isinstance(control, String) else [control, *values], True)
    raise CompileError(f"{ev.expansion.macro}: {message}", ev.expansion.call)


@special_form("assert")
def _assert(ev: Evaluator, form: List, env: Environment) -> Form:
    test, *rest = arguments(form, "test [places message argument...]", 1)
    if ev.holds(test, env):
        return ev.nil
    message = [ev.evaluate(item, env) for item in rest[1:]]
    return _error(ev, *message or [String("the assertion ~s failed"), test])
