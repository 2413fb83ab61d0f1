"""Forms: source as data. Each knows where it came from; equality ignores that."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from numbers import Real
from typing import Any

from clcuda.lang.pickles import stored
from clcuda.lang.source import NOWHERE, Span

# What the reader makes of ` , ,@ and #.
BACKQUOTE, UNQUOTE, SPLICE, READ_EVAL = "%backquote", "%unquote", "%splice", "%read-eval"
PREFIXES = {
    "quote": "'", "function": "#'", BACKQUOTE: "`", UNQUOTE: ",", SPLICE: ",@", READ_EVAL: "#.",
}  # fmt: skip

_NEEDS_BARS = re.compile(
    r"""[\s()'`,;"|\\]|.:|^#|^[+-]?([0-9]+/[0-9]+|([0-9]+\.?[0-9]*|\.[0-9]+)([esfdl][+-]?[0-9]+)?)$"""
)
_serials = count(1)


def _operator(head: str, reflected: bool = False) -> Callable[[Form, object], List]:
    def build(form: Form, other: object) -> List:
        if not isinstance(other, Form | Real):
            return NotImplemented  # type: ignore[no-any-return]
        operands: Any = (other, form) if reflected else (form, other)
        return _Operation((Symbol(head), *operands))

    return build


class Form:
    """Python's operators build forms, for the sake of macros that are Python functions."""

    __slots__ = ("span",)
    span: Span

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("%true-divide"), _operator("%true-divide", True)
    __floordiv__, __rfloordiv__ = _operator("%floor-quotient"), _operator("%floor-quotient", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("%power"), _operator("%power", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")

    def __neg__(self) -> List:
        return _Operation((Symbol("-"), self))

    def _identity(self) -> object:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        """One line of text that reads back as the same form."""
        return "#<function>"

    def pieces(self) -> Iterator[str]:
        """The same text bit by bit, so that a caller can stop early."""
        yield repr(self)


@stored
class Symbol(Form):
    """A name. Symbols are the same when their keys are; only an uninterned one has its own key.

    `home` is the `Definitions` in which a symbol that a macro introduced finds its global meaning.
    """

    __slots__ = ("home", "key", "name")

    def __init__(self, name: str, span: Span = NOWHERE, key: str = "", home: Any = None) -> None:
        self.name = name
        self.span = span
        self.key = key or name
        self.home = home

    @property
    def is_keyword(self) -> bool:
        return self.key.startswith(":")

    @property
    def spelling(self) -> str:
        """The key as it prints. Two `#:x` are different symbols with one spelling."""
        return self.key.partition("\0")[0]

    def _identity(self) -> object:
        return self.key

    def __repr__(self) -> str:
        prefix, name = ("", self.name) if self.key == self.name else ("#:", self.spelling[2:])
        if name != name.lower() or _NEEDS_BARS.search(name):
            name = "|" + re.sub(r"[|\\]", r"\\\g<0>", name) + "|"
        return prefix + name


@stored
class Number(Form):
    """An integer or a float. `value` keeps double precision even when `double` is false."""

    __slots__ = ("double", "value")

    def __init__(self, value: int | float, span: Span = NOWHERE, double: bool = False) -> None:
        self.value = value
        self.span = span
        self.double = double

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __index__(self) -> int:
        if not isinstance(self.value, int):
            raise TypeError(f"{self} is not an integer")
        return self.value

    def _identity(self) -> object:
        return type(self.value), self.value, self.double

    def __repr__(self) -> str:
        if isinstance(self.value, int):
            return str(self.value)
        if not math.isfinite(self.value):
            name = "nan" if math.isnan(self.value) else "infinity"
            return f"(- {name})" if self.value < 0 else name
        digits, _, exponent = repr(self.value).partition("e")
        if self.double:
            return f"{digits}d{int(exponent or 0)}"
        return f"{digits}e{int(exponent)}" if exponent else digits


class Ratio(Form):
    """An exact quotient in lowest terms. In a kernel it is a float literal."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: int, denominator: int, span: Span = NOWHERE) -> None:
        self.numerator = numerator
        self.denominator = denominator
        self.span = span

    def _identity(self) -> object:
        return self.numerator, self.denominator

    def __repr__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


@stored
class String(Form):
    __slots__ = ("value",)

    def __init__(self, value: str, span: Span = NOWHERE) -> None:
        self.value = value
        self.span = span

    def _identity(self) -> object:
        return self.value

    def __repr__(self) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", self.value) + '"'


@stored
class List(Form):
    """A list, dotted if it has a `tail`. The empty list means the same as `nil`."""

    __slots__ = ("family", "items", "tail")
    family: object  # set only while macros run, and equal in lists that would share their tails

    def __init__(
        self, items: Iterable[Form] = (), span: Span = NOWHERE, tail: Form | None = None
    ) -> None:
        self.items = tuple(items)
        self.span = span
        self.tail = tail

    def __iter__(self) -> Iterator[Form]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: Any) -> Any:
        return self.items[position]

    def _identity(self) -> object:
        return self.items, self.tail

    def __repr__(self) -> str:
        return "".join(self.pieces())

    def pieces(self) -> Iterator[str]:
        pending: list[Form | str] = [self]
        while pending:
            item = pending.pop()
            if not isinstance(item, List):
                yield str(item)
            elif len(item) == 2 and item.tail is None and head_of(item) in PREFIXES:
                pending += (item[1], PREFIXES[head_of(item)])
            else:
                pending += (")",) if item.tail is None else (")", item.tail, " . ")
                for part in item.items[:0:-1]:
                    pending += (part, " ")
                pending += (*item.items[:1], "(")


class _Operation(List):
    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError('a form has no value until the kernel runs; give ["if", test, a, b]')


def gensym(name: str = "g", span: Span = NOWHERE) -> Symbol:
    """A symbol that differs from every other."""
    return Symbol(name, span, f"#:{name}{'-' * name[-1:].isdigit()}{next(_serials)}")


def uninterned(name: str, span: Span = NOWHERE) -> Symbol:
    """What `#:name` reads as."""
    return Symbol(name, span, f"#:{name}\0{next(_serials)}")


def is_nil(form: Form) -> bool:
    if isinstance(form, List):
        return not form.items
    return isinstance(form, Symbol) and form.key == "nil"


def is_symbol(form: Form, *keys: str) -> bool:
    return isinstance(form, Symbol) and form.key in keys


def head_of(form: Form) -> str:
    """The key of the symbol that a list starts with, or ""."""
    if isinstance(form, List) and form.items and isinstance(first := form.items[0], Symbol):
        return first.key
    return ""


def dotted(items: Iterable[Form], tail: Form, span: Span) -> Form:
    """`items` followed by `tail`, as `list*` builds it."""
    if isinstance(tail, List):
        return List((*items, *tail.items), span, tail.tail)
    if is_nil(tail):
        return List(items, span)
    result = List(items, span, tail)
    return result if result.items else tail
