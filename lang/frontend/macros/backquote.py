"""Backquote templates, nested to any depth."""

from __future__ import annotations

from clcuda.lang.frontend.macros.machine import SPECIAL_FORMS, Environment, Machine, register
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
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.syntax.shapes import arguments


@register(SPECIAL_FORMS, BACKQUOTE)
def _backquote(machine: Machine, form: List, env: Environment) -> Form:
    return _fill(machine, arguments(form, "form", 1, 1)[0], env, 1)


@register(SPECIAL_FORMS, f"{UNQUOTE} {SPLICE}")
def _stray_comma(machine: Machine, form: List, env: Environment) -> Form:
    raise machine.error("this comma is not inside a backquote", form)


def _fill(machine: Machine, template: Form, env: Environment, level: int) -> Form:
    if not isinstance(template, List):
        return machine.quote(template)
    head = head_of(template)
    if level == 1 and head == SPLICE:
        raise machine.error(",@ must stand inside a list", template)
    if level == 1 and head == UNQUOTE:
        return machine.evaluate(arguments(template, "form", 1, 1)[0], env)
    level += (head == BACKQUOTE) - (head in (UNQUOTE, SPLICE))
    items: list[Form] = []
    tail = template.tail
    for position, item in enumerate(template.items, 1):
        comma = head_of(item) if level == 1 else ""
        if not isinstance(item, List) or comma not in (UNQUOTE, SPLICE):
            items.append(_fill(machine, item, env, level))
            continue
        # An outer ,,@ leaves several forms under one comma.
        for value in [machine.evaluate(operand, env) for operand in item.items[1:]]:
            if comma == UNQUOTE:
                items.append(value)
            elif isinstance(value, List) and value.tail is None:
                machine.reserve(len(items) + len(value))
                items += value.items
            elif position == len(template) and tail is None:
                tail = value
            elif not is_nil(value):
                raise machine.error(f",@ needs a list, not {brief(value)}", item)
    machine.reserve(len(items))
    return dotted(items, tail or List(), machine.span_for(template))
