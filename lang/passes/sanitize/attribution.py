"""Gives the prelude's code the position of the user's code that called it."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.source import NOWHERE, Span

# The rest of the prelude overflows and makes NaN on purpose.
_ORDINARY = ("prelude/core.lisp", "prelude/collectives.lisp")


class Attributed(NamedTuple):
    """`trusted` holds the keys of the functions whose arithmetic is not to be checked."""

    program: ir.Program
    trusted: frozenset[str]


def _in_prelude(span: Span) -> bool:
    return span.source.is_prelude


def _outside_prelude(span: Span) -> Span:
    if not _in_prelude(span):
        return span
    return next((link.call for link in span.expansions() if not _in_prelude(link.call)), span)


def attribute(program: ir.Program) -> Attributed:
    """`program`, with a copy of a prelude function for each of the user's calls that reach it."""
    functions: dict[str, ir.Function] = {}
    keys: dict[tuple[str, ir.Call | None], str] = {}
    trusted: set[str] = set()
    pending: list[tuple[str, ir.Call | None]] = []

    def reach(key: str, origin: ir.Call | None) -> str:
        home = program.functions[key].span
        if not _in_prelude(home) or home.source.name.startswith("prelude/maths"):
            origin = None
        if (key, origin) not in keys:
            keys[key, origin] = f"{key} {len(keys)}"
            pending.append((key, origin))
            if _in_prelude(home) and home.source.name not in _ORDINARY:
                trusted.add(keys[key, origin])
        return keys[key, origin]

    def moved(node: Any, origin: ir.Call | None, around: Span) -> Any:
        span = _outside_prelude(origin.span if origin else node.span)
        span = around if span is NOWHERE else span
        new = map_children(node, lambda child: moved(child, origin, span))
        if isinstance(node, ir.Call):
            new = replace(new, function=reach(node.function, origin or node))
        return new if span is new.span else replace(new, span=span)

    entry = moved(program.entry, None, NOWHERE)
    while pending:
        key, origin = pending.pop()
        functions[keys[key, origin]] = moved(program.functions[key], origin, NOWHERE)
    return Attributed(
        ir.Program(entry, functions | {"": entry}, program.globals), frozenset(trusted)
    )
