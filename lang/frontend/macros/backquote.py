"""Backquote templates, nested to any depth."""

from __future__ import annotations

from clcuda.lang.frontend.macros.evaluator import Environment, Evaluator, special_form
from clcuda.lang.frontend.syntax.forms import (
    BACKQUOTE,
    SPLICE,
    UNQUOTE,
    Form,
    List,
    dotted,
    head_of,
    is_nil,
)
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.printer import brief


@special_form(BACKQUOTE)
def _backquote(ev: Evaluator, form: List, env: Environment) -> Form:
    return _fill(ev, arguments(form, "form", 1, 1)[0], env, 1)


@special_form(f"{UNQUOTE} {SPLICE}")
def _stray_comma(ev: Evaluator, form: List, env: Environment) -> Form:
    raise ev.error("this comma is not inside a backquote", form)


def _fill(ev: Evaluator, template: Form, env: Environment, level: int) -> Form:
    if not isinstance(template, List):
        return ev.quote(template)
    head = head_of(template)
    if level == 1 and head == SPLICE:
        raise ev.error(",@ must stand inside a list", template)
    if level == 1 and head == UNQUOTE:
        return ev.evaluate(arguments(template, "form", 1, 1)[0], env)
    level += (head == BACKQUOTE) - (head in (UNQUOTE, SPLICE))
    items: list[Form] = []
    tail = template.tail
    for position, item in enumerate(template.items, 1):
        comma = head_of(item) if level == 1 else ""
        if not isinstance(item, List) or comma not in (UNQUOTE, SPLICE):
            items.append(_fill(ev, item, env, level))
            continue
        # An outer ,,@ leaves several forms under one comma.
        for value in [ev.evaluate(operand, env) for operand in item.items[1:]]:
            if comma == UNQUOTE:
                items.append(value)
            elif isinstance(value, List) and value.tail is None:
                ev.reserve(len(items) + len(value))
                items += value.items
            elif position == len(template) and tail is None:
                tail = value
            elif not is_nil(value):
                raise ev.error(f",@ needs a list, not {brief(value)}", item)
    ev.reserve(len(items))
    return dotted(items, tail or List(), ev.span_for(template))
