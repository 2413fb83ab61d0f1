"""Lisp's type predicates and type specifiers, for macros that examine their operands."""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.control import first_clause
from clcuda.lang.frontend.macros.evaluator import (
    FUNCTIONS,
    Environment,
    Evaluator,
    Procedure,
    builtin,
    elements,
    eql,
    special_form,
)
from clcuda.lang.frontend.macros.numeric import number
from clcuda.lang.frontend.syntax.forms import (
    Form,
    List,
    Number,
    Ratio,
    String,
    Symbol,
    head_of,
    is_nil,
    is_symbol,
)
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.printer import brief

_TYPES: dict[str, Callable[[Form], bool]] = {
    "t": lambda x: True,
    "otherwise": lambda x: True,
    "nil": lambda x: False,
    "null": is_nil,
    "boolean": lambda x: is_nil(x) or is_symbol(x, "t"),
    "symbol": lambda x: isinstance(x, Symbol) or is_nil(x),
    "cl-cuda-symbol": lambda x: isinstance(x, Symbol) or is_nil(x),
    "keyword": lambda x: isinstance(x, Symbol) and x.is_keyword,
    "list": lambda x: isinstance(x, List) or is_nil(x),
    "cons": lambda x: isinstance(x, List) and not is_nil(x),
    "atom": lambda x: not isinstance(x, List) or is_nil(x),
    "string": lambda x: isinstance(x, String),
    "function": lambda x: isinstance(x, Procedure),
    "number": lambda x: isinstance(x, Number | Ratio),
    "real": lambda x: isinstance(x, Number | Ratio),
    "rational": lambda x: isinstance(x, Ratio) or _TYPES["integer"](x),
    "ratio": lambda x: isinstance(x, Ratio),
    "integer": lambda x: isinstance(x, Number) and isinstance(x.value, int),
    "fixnum": lambda x: _TYPES["integer"](x),
    "positive-integer": lambda x: _TYPES["integer"](x) and number(x) > 0,
    "non-negative-integer": lambda x: _TYPES["integer"](x) and number(x) >= 0,
    "unsigned-byte": lambda x: _TYPES["integer"](x) and number(x) >= 0,
    "float": lambda x: isinstance(x, Number) and isinstance(x.value, float),
    "double-float": lambda x: isinstance(x, Number) and x.double,
    "single-float": lambda x: _TYPES["float"](x) and not _TYPES["double-float"](x),
}
_PREDICATES = (
    "symbol", "keyword", "list", "cons", "string", "function", "number", "real", "rational",
    "integer", "float",
)  # fmt: skip


def _predicate(name: str) -> Callable[..., bool]:
    return lambda ev, x: _TYPES[name](x)


FUNCTIONS.update({f"{name}p": _predicate(name) for name in _PREDICATES}, atom=_predicate("atom"))


@builtin("constantp")
def _constantp(ev: Evaluator, form: Form) -> bool:
    if isinstance(form, Symbol):
        return form.is_keyword or is_symbol(form, "t", "nil", "pi")
    return _TYPES["atom"](form) or head_of(form) == "quote"


@builtin("typep")
def _typep(ev: Evaluator, value: Form, type_: Form) -> bool:
    ev.charge()
    if isinstance(type_, Symbol) and type_.key in _TYPES:
        return _TYPES[type_.key](value)
    head, rest = head_of(type_), type_.items[1:] if isinstance(type_, List) else ()
    if head in ("or", "and", "not"):
        results = [_typep(ev, value, part) for part in rest]
        return all(results) if head == "and" else any(results) == (head == "or")
    if head in ("member", "eql"):
        ev.charge(len(rest))
        return any([eql(value, item) for item in rest])
    if head == "satisfies" and len(rest) == 1:
        return not is_nil(ev.call(rest[0], [value]))
    if head not in ("integer", "real", "float", "single-float", "double-float", "rational"):
        raise ValueError(f"{brief(type_)} is not a type that macros know")
    return _TYPES[head](value) and all(
        _within(number(value), bound, side) for bound, side in zip(rest, (1, -1), strict=False)
    )


def _within(value: float, bound: Form, side: int) -> bool:
    if is_symbol(bound, "*"):
        return True
    if isinstance(bound, List) and len(elements(bound)) == 1:
        return bool(side * value > side * number(bound[0]))
    return bool(side * value >= side * number(bound))


@special_form("check-type")
def _check_type(ev: Evaluator, form: List, env: Environment) -> Form:
    place, type_, *_ = arguments(form, "place type [description]", 2, 3)
    if not _typep(ev, value := ev.evaluate(place, env), type_):
        message = f"{brief(place)} is {brief(value)}, which is not of type {brief(type_)}"
        raise CompileError(f"{ev.expansion.macro}: {message}", ev.expansion.call)
    return ev.nil


@special_form("typecase etypecase")
def _typecase(ev: Evaluator, form: List, env: Environment) -> Form:
    return first_clause(ev, form, env, "type", lambda value, type_: _typep(ev, value, type_))
