"""Lays a form's text out: indented for listings, or cut short for messages."""

from __future__ import annotations

from clcuda.lang.frontend.syntax.forms import PREFIXES, Form, List, head_of
from clcuda.lang.limits import deep_recursion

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
    for piece in form.pieces():
        text += piece
        if len(text) > width:
            return text[:width] + "..."
    return text


def _indented(form: Form, column: int, width: int) -> str:
    room = max(width - column, 30)
    flat = brief(form, room)
    if len(flat) <= room:
        return flat
    if not isinstance(form, List) or form.tail is not None or head_of(form) in PREFIXES:
        return repr(form)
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
