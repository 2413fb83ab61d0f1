"""`setf` and its kin in macro bodies. Assigning part of a list gives its variable a new list."""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.frontend.macros.evaluator import (
    Environment,
    Evaluator,
    elements,
    integer,
    special_form,
)
from clcuda.lang.frontend.macros.lists import ORDINALS
from clcuda.lang.frontend.macros.sharing import share
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_nil
from clcuda.lang.frontend.syntax.matching import arguments, name_of
from clcuda.lang.frontend.syntax.printer import brief


def _place(ev: Evaluator, form: Form, env: Environment) -> tuple[Form, Callable[[Form], None]]:
    """A place's value, and a function that assigns it."""
    if not isinstance(form, List):
        variable = name_of(form, "a place")
        return ev.evaluate(form, env), lambda new: ev.assign(variable, new, env)
    head = head_of(form)
    if head == "nth":
        index, inner = arguments(form, "index list", 2, 2)
        position = integer(ev.evaluate(index, env))
    elif head in ("car", *ORDINALS):
        (inner,) = arguments(form, "list", 1, 1)
        position = 0 if head == "car" else ORDINALS.index(head)
    else:
        raise ev.error(f"a macro cannot assign {brief(form)}", form, "assign a variable")
    whole, assign = _place(ev, inner, env)
    items = elements(whole)
    if not 0 <= position < len(items):
        raise ev.error(f"{brief(whole)} has no element {position}", form)

    def replace(new: Form) -> None:
        assert isinstance(whole, List)
        ev.changes.note(whole, position, new)
        assign(share(ev.lisp([*items[:position], new, *items[position + 1 :]]), whole))

    return items[position], replace


def _update(ev: Evaluator, place: Form, env: Environment, change: Callable[[Form], Form]) -> Form:
    old, assign = _place(ev, place, env)
    assign(new := change(old))
    return new


@special_form("setf setq")
def _setf(ev: Evaluator, form: List, env: Environment) -> Form:
    if len(form) % 2 == 0:
        raise ev.error(f"{head_of(form)} takes places and values in pairs", form)
    value: Form = ev.nil
    for place, source in zip(form.items[1::2], form.items[2::2], strict=True):
        value = ev.evaluate(source, env)
        if isinstance(place, Symbol):  # which need have no value yet
            ev.assign(place, value, env)
        else:
            _place(ev, place, env)[1](value)
    return value


@special_form("incf decf")
def _incf(ev: Evaluator, form: List, env: Environment) -> Form:
    place, *given = arguments(form, "place [amount]", 1, 2)
    amount = ev.progn(given, env) if given else ev.lisp(1)
    operator = Symbol("+" if head_of(form) == "incf" else "-")
    return _update(ev, place, env, lambda old: ev.call(operator, [old, amount], form))


@special_form("push pushnew")
def _push(ev: Evaluator, form: List, env: Environment) -> Form:
    source, place, *options = arguments(form, "item place", 2)
    item, *rest = [ev.evaluate(operand, env) for operand in (source, *options)]
    operator = Symbol("cons" if head_of(form) == "push" else "adjoin")
    return _update(ev, place, env, lambda old: ev.call(operator, [item, old, *rest], form))


@special_form("pop")
def _pop(ev: Evaluator, form: List, env: Environment) -> Form:
    old, assign = _place(ev, arguments(form, "place", 1, 1)[0], env)
    assign(ev.call(Symbol("cdr"), [old], form))
    return ev.call(Symbol("car"), [old], form)


@special_form("nconc")
def _nconc(ev: Evaluator, form: List, env: Environment) -> Form:
    """A variable that holds one of the lists sees it grow, so `nconc` works for its effect."""
    lists = [ev.evaluate(operand, env) for operand in form.items[1:]]
    result = lists[-1] if lists else ev.nil
    for operand, old in zip(form.items[-2:0:-1], lists[-2::-1], strict=True):
        if is_nil(result):
            result = old
        elif items := elements(old):
            assert isinstance(old, List)
            result = ev.call(Symbol("append"), [old, result], form)
            ev.changes.note(old, len(items) - 1)
            if isinstance(operand, Symbol):
                ev.assign(operand, result, env)
    return result
