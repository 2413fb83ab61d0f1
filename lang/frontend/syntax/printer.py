"""From forms to text that reads back as the same forms."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from clcuda.lang.frontend.syntax import forms
from clcuda.lang.frontend.syntax.forms import Form, List, Number, Ratio, String, Symbol, head_of
from clcuda.lang.limits import deep_recursion

_PREFIXES = {
    "quote": "'", "function": "#'", forms.BACKQUOTE: "`", forms.UNQUOTE: ",", forms.SPLICE: ",@",
    forms.READ_EVAL: "#.",
}  # fmt: skip
_NEEDS_BARS = re.compile(
    r"""[\s()'`,;"|\\]|.:|^#|^[+-]?([0-9]+/[0-9]+|([0-9]+\.?[0-9]*|\.[0-9]+)([esfdl][+-]?[0-9]+)?)$"""
)
# How many arguments stay on the first line, when the rest is a body.
_HEADERS = {
    "defkernel": 2, "defkernelmacro": 2, "defstruct": 1, "do": 2, "preduce": 2, "progn": 0,
    "%python": 0, "%locals": 1,
    **dict.fromkeys(("let", "let*", "when", "unless", "while", "dotimes", "pfor", "case"), 1),
    **dict.fromkeys(("macrolet", "symbol-macrolet", "with-shared-memory", "with-local-memory"), 1),
}  # fmt: skip


def show(form: Form, width: int = 100) -> str:
    """`form` as text, indented over several lines if it is wider than `width`."""
    with deep_recursion():
        return _indented(form, 0, width)


def brief(form: Form, width: int = 60) -> str:
    """`form` on one line, cut to about `width` characters: for messages."""
    text = ""
    for piece in pieces(form):
        text += piece
        if len(text) > width:
            return text[:width] + "..."
    return text


def pieces(form: Form) -> Iterator[str]:
    """The text of `form` on one line, bit by bit, so that a caller can stop early."""
    pending: list[Form | str] = [form]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif not isinstance(item, List):
            yield _atom(item)
        elif len(item) == 2 and item.tail is None and head_of(item) in _PREFIXES:
            pending += (item[1], _PREFIXES[head_of(item)])
        else:
            pending += (")",) if item.tail is None else (")", item.tail, " . ")
            for part in item.items[:0:-1]:
                pending += (part, " ")
            pending += (*item.items[:1], "(")


def _indented(form: Form, column: int, width: int) -> str:
    room = max(width - column, 30)
    flat = brief(form, room)
    if len(flat) <= room:
        return flat
    if not isinstance(form, List) or form.tail is not None or head_of(form) in _PREFIXES:
        return "".join(pieces(form))
    head = head_of(form)
    column = min(column, width)
    text = "(" + _indented(form[0], column + 1, width)
    aligned = column + (len(text) + 1 if head else 1)
    inline = _HEADERS.get(head, 1 if head else 0)
    for item in form.items[1 : 1 + inline]:
        last_line = text.rpartition("\n")[2]
        if len(last_line) > 30 or "\n" in text:
            text += "\n" + " " * (column + 4) + _indented(item, column + 4, width)
        else:
            text += " " + _indented(item, column + len(last_line) + 1, width)
    indent = column + 2 if head in _HEADERS else aligned
    lines = [" " * indent + _indented(item, indent, width) for item in form.items[1 + inline :]]
    return "\n".join([text, *lines]) + ")"


def _atom(form: Form) -> str:
    if isinstance(form, Symbol):
        if form.key != form.name:
            return "#:" + _symbol_name(form.spelling[2:])
        return _symbol_name(form.name)
    if isinstance(form, String):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", form.value) + '"'
    if isinstance(form, Ratio):
        return f"{form.numerator}/{form.denominator}"
    if not isinstance(form, Number):
        return "#<function>"
    if isinstance(form.value, int):
        return str(form.value)
    if not math.isfinite(form.value):
        name = "nan" if math.isnan(form.value) else "infinity"
        return f"(- {name})" if form.value < 0 else name
    digits, _, exponent = repr(form.value).partition("e")
    if form.double:
        return f"{digits}d{int(exponent or 0)}"
    return f"{digits}e{int(exponent)}" if exponent else digits


def _symbol_name(name: str) -> str:
    if name != name.lower() or _NEEDS_BARS.search(name):
        return "|" + re.sub(r"[|\\]", r"\\\g<0>", name) + "|"
    return name
