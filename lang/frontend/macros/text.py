"""The evaluator's functions on symbols and strings, `format` and `error` among them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.machine import (
    FUNCTIONS,
    SPECIAL_FORMS,
    Environment,
    Machine,
    elements,
    register,
)
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, gensym, is_nil, is_symbol
from clcuda.lang.frontend.syntax.printer import brief, pieces
from clcuda.lang.frontend.syntax.shapes import arguments

_DIRECTIVE = re.compile(r"~\{(.*?)~\}|~\n\s*|~[0-9,:@]*(.?)|[^~]+", re.DOTALL)


@register(FUNCTIONS, "string symbol-name")
def _string(m: Machine, form: Form) -> str:
    """As in Lisp, a symbol's name is in upper case."""
    if isinstance(form, String):
        return form.value
    if isinstance(form, Symbol):
        return form.spelling.removeprefix("#").removeprefix(":").swapcase()
    if is_nil(form):
        return "NIL"
    raise ValueError(f"{brief(form)} is neither a symbol nor a string")


@register(FUNCTIONS, "prin1-to-string write-to-string")
def _written(m: Machine, form: Form) -> str:
    text = ""
    for piece in pieces(form):
        text += piece if piece.startswith('"') else piece.swapcase()
        m.charge()
        m.require_length(len(text))
    return text


@register(FUNCTIONS, "princ-to-string")
def _displayed(m: Machine, form: Form) -> str:
    return _string(m, form) if isinstance(form, String | Symbol) else _written(m, form)


def _symbol(m: Machine, name: str) -> Symbol:
    m.reserve(len(name))
    if not name or not name.isprintable():
        raise ValueError(f"{name[:40]!r} cannot name a symbol")
    return Symbol(name.lower(), m.here, "", m.home)


@register(FUNCTIONS, "intern")
def _intern(m: Machine, name: Form, package: Form | None = None) -> Form:
    is_keyword = package is not None and _string(m, package).lower() == "keyword"
    return _symbol(m, ":" * is_keyword + _string(m, name))


@register(FUNCTIONS, "make-keyword")
def _make_keyword(m: Machine, name: Form) -> Form:
    return _symbol(m, ":" + _string(m, name))


@register(FUNCTIONS, "symbolicate")
def _symbolicate(m: Machine, *forms: Form) -> Form:
    return _symbol(m, _format(m, "~a" * len(forms), forms))


@register(FUNCTIONS, "format-symbol")
def _format_symbol(m: Machine, package: Form, control: Form, *forms: Form) -> Form:
    name = m.lisp(_format(m, _string(m, control), forms))
    return _gensym(m, name) if is_nil(package) else _intern(m, name, package)


@register(FUNCTIONS, "gensym make-symbol make-gensym")
def _gensym(m: Machine, prefix: Form | None = None) -> Form:
    named = isinstance(prefix, String | Symbol) and _string(m, prefix)
    return gensym(_symbol(m, named or "g").name.lstrip(":") or "g", m.here)


FUNCTIONS.update(
    {
        "string-upcase": lambda m, x: _string(m, x).upper(),
        "string-downcase": lambda m, x: _string(m, x).lower(),
        "string=": lambda m, a, b: _string(m, a) == _string(m, b),
        "string/=": lambda m, a, b: _string(m, a) != _string(m, b),
        "string<": lambda m, a, b: _string(m, a) < _string(m, b),
        "string>": lambda m, a, b: _string(m, a) > _string(m, b),
        "string-equal": lambda m, a, b: _string(m, a).lower() == _string(m, b).lower(),
        "symbol-package": lambda m, x: "KEYWORD" if brief(x).startswith(":") else "USER",
    }
)


def _format(m: Machine, control: str, values: Sequence[Form], for_people: bool = False) -> str:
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
                    m.require_length(len(text := text + run(match[1], items)))
                    m.charge()
            elif letter not in "asd" or len(match[0]) > 2:
                raise ValueError(f"format has ~a ~s ~d ~% ~{{ ~^ and ~}}, but not {match[0]}")
            elif for_people and not (letter == "a" and isinstance(pending[-1], String)):
                text += brief(pending.pop(), 200)
            else:
                text += (_written if letter == "s" else _displayed)(m, pending.pop())
            m.reserve(len(text))
        return text

    return run(control, list(values)[::-1])


@register(FUNCTIONS, "format")
def _format_function(m: Machine, destination: Form, control: Form, *values: Form) -> str:
    if not is_nil(destination) or is_symbol(control, "nil"):
        raise ValueError("a macro cannot print; (format nil ...) gives a string")
    return _format(m, _string(m, control), values)


@register(FUNCTIONS, "error")
def _error(m: Machine, control: Form, *values: Form) -> Form:
    """A macro that refuses its operands is reported at its call."""
    text = control.value if isinstance(control, String) else "~a" + " ~s" * len(values)
    message = _format(m, text, values if isinstance(control, String) else [control, *values], True)
    raise CompileError(f"{m.expansion.macro}: {message}", m.expansion.call)


@register(SPECIAL_FORMS, "assert")
def _assert(m: Machine, form: List, env: Environment) -> Form:
    test, *rest = arguments(form, "test [places message argument...]", 1)
    if m.holds(test, env):
        return m.nil
    message = [m.evaluate(item, env) for item in rest[1:]]
    return _error(m, *message or [String("the assertion ~s failed"), test])
