"""The evaluator's functions that build lists, take them apart and compare them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from clcuda.lang.frontend.macros.evaluator import (
    FUNCTIONS,
    Evaluator,
    builtin,
    elements,
    eql,
    integer,
)
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, dotted, is_nil
from clcuda.lang.frontend.syntax.printer import brief

ORDINALS = (
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth",
)  # fmt: skip


def keywords(given: Sequence[Form], *allowed: str) -> dict[str, Form]:
    """Keyword arguments, by name without the colon."""
    if len(given) % 2:
        raise ValueError("keyword arguments come in pairs")
    found: dict[str, Form] = {}
    for label, value in zip(given[::2], given[1::2], strict=True):
        if not (isinstance(label, Symbol) and label.is_keyword and label.key[1:] in allowed):
            raise ValueError(f"{brief(label)} is not one of :{' :'.join(allowed)}")
        found.setdefault(label.key[1:], value)
    return found


def natural(form: Form) -> int:
    if (value := integer(form)) < 0:
        raise ValueError(f"{value} is negative")
    return value


@builtin("car")
def car(ev: Evaluator, form: Form) -> Form:
    items = form.items if isinstance(form, List) else elements(form)
    return items[0] if items else ev.nil


@builtin("cdr rest")
def cdr(ev: Evaluator, form: Form) -> Form:
    return _drop(ev, form, 1)


def _drop(ev: Evaluator, form: Form, count: int) -> Form:
    if not isinstance(form, List):
        return ev.lisp(elements(form))
    ev.reserve(len(form))
    return dotted(form.items[count:], form.tail or ev.nil, ev.here)


def _path(letters: Sequence[str]) -> Callable[[Evaluator, Form], Form]:
    def follow(ev: Evaluator, form: Form) -> Form:
        for letter in reversed(letters):
            form = car(ev, form) if letter == "a" else cdr(ev, form)
        return form

    return follow


FUNCTIONS.update(
    {f"c{''.join(path)}r": _path(path) for n in (2, 3, 4) for path in product("ad", repeat=n)}
)
FUNCTIONS.update({name: _path("a" + "d" * n) for n, name in enumerate(ORDINALS)})


@builtin("nth")
def _nth(ev: Evaluator, index: Form, form: Form) -> Form:
    items = elements(form)
    return items[integer(index)] if natural(index) < len(items) else ev.nil


@builtin("nthcdr")
def _nthcdr(ev: Evaluator, count: Form, form: Form) -> Form:
    return _drop(ev, form, natural(count))


@builtin("list")
def _list(ev: Evaluator, *items: Form) -> object:
    return items


@builtin("list*")
def _list_star(ev: Evaluator, first: Form, *rest: Form) -> Form:
    *items, tail = first, *rest
    ev.reserve(len(items) + (len(tail) if isinstance(tail, List) else 0))
    return dotted(items, tail, ev.here)


@builtin("cons")
def _cons(ev: Evaluator, first: Form, rest: Form) -> Form:
    return _list_star(ev, first, rest)


@builtin("acons")
def _acons(ev: Evaluator, key: Form, value: Form, rest: Form) -> Form:
    return _cons(ev, _cons(ev, key, value), rest)


@builtin("append nconc")
def append(ev: Evaluator, *lists: Form) -> Form:
    leading = [elements(form) for form in lists[:-1]]
    ev.reserve(sum(map(len, leading)))
    return _list_star(ev, *[item for items in leading for item in items], *lists[-1:] or [ev.nil])


@builtin("copy-list copy-seq")
def _copy(ev: Evaluator, form: Form) -> Form:
    return List(form.items, form.span, form.tail) if isinstance(form, List) else form


@builtin("copy-tree")
def _copy_tree(ev: Evaluator, form: Form) -> Form:
    ev.charge()
    if not isinstance(form, List):
        return form
    return List([_copy_tree(ev, item) for item in form.items], form.span, form.tail)


@builtin("last")
def _last(ev: Evaluator, form: Form, count: Form | None = None) -> object:
    items = elements(form)
    return items[max(len(items) - (1 if count is None else natural(count)), 0) :]


@builtin("lastcar")
def _lastcar(ev: Evaluator, form: Form) -> Form:
    return (ev.nil, *elements(form)[-1:])[-1]


@builtin("butlast")
def _butlast(ev: Evaluator, form: Form, count: Form | None = None) -> object:
    items = elements(form)
    return items[: max(len(items) - (1 if count is None else natural(count)), 0)]


@builtin("make-list")
def _make_list(ev: Evaluator, size: Form, *options: Form) -> object:
    ev.reserve(natural(size))
    return [keywords(options, "initial-element").get("initial-element", ev.nil)] * integer(size)


@builtin("iota")
def _iota(ev: Evaluator, size: Form, *options: Form) -> object:
    given = {name: integer(value) for name, value in keywords(options, "start", "step").items()}
    ev.reserve(natural(size))
    ev.charge(integer(size))
    return [ev.lisp(given.get("start", 0) + n * given.get("step", 1)) for n in range(integer(size))]


@builtin("ensure-list")
def _ensure_list(ev: Evaluator, form: Form) -> object:
    return form if isinstance(form, List) or is_nil(form) else [form]


@builtin("flatten")
def _flatten(ev: Evaluator, tree: Form) -> object:
    leaves, pending = [], [tree]
    while pending:
        ev.charge()
        if isinstance(form := pending.pop(), List):
            ev.reserve(len(form))
            pending += [form.tail or ev.nil, *form.items[::-1]]
        elif not is_nil(form):
            leaves.append(form)
    return leaves


@builtin("getf")
def _getf(ev: Evaluator, plist: Form, key: Form, default: Form | None = None) -> object:
    items = elements(plist)
    ev.charge(len(items))
    return next((v for k, v in zip(items[::2], items[1::2], strict=False) if eql(k, key)), default)


@builtin("pairlis")
def _pairlis(ev: Evaluator, keys: Form, values: Form) -> object:
    return [_cons(ev, *pair) for pair in zip(elements(keys), elements(values), strict=False)]


@builtin("null not endp")
def _null(ev: Evaluator, form: Form) -> bool:
    return is_nil(form)


@builtin("eq eql")
def _eql(ev: Evaluator, a: Form, b: Form) -> bool:
    return eql(a, b)


@builtin("equal equalp tree-equal")
def _equal(ev: Evaluator, a: Form, b: Form) -> bool:
    pending = [(a, b)]
    while pending:
        a, b = pending.pop()
        if not eql(a, b):
            if not (isinstance(a, List) and isinstance(b, List) and len(a) == len(b)):
                return False
            ev.charge(len(a))
            pending += [*zip(a, b, strict=True), (a.tail or ev.nil, b.tail or ev.nil)]
    return True
