"""The evaluator's functions that build lists, take them apart and compare them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from clcuda.lang.frontend.macros.machine import FUNCTIONS, Machine, elements, eql, integer, register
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


@register(FUNCTIONS, "car")
def car(m: Machine, form: Form) -> Form:
    items = form.items if isinstance(form, List) else elements(form)
    return items[0] if items else m.nil


@register(FUNCTIONS, "cdr rest")
def cdr(m: Machine, form: Form) -> Form:
    return _drop(m, form, 1)


def _drop(m: Machine, form: Form, count: int) -> Form:
    if not isinstance(form, List):
        return m.lisp(elements(form))
    m.reserve(len(form))
    return dotted(form.items[count:], form.tail or m.nil, m.here)


def _path(letters: Sequence[str]) -> Callable[[Machine, Form], Form]:
    def follow(m: Machine, form: Form) -> Form:
        for letter in reversed(letters):
            form = car(m, form) if letter == "a" else cdr(m, form)
        return form

    return follow


FUNCTIONS.update(
    {f"c{''.join(path)}r": _path(path) for n in (2, 3, 4) for path in product("ad", repeat=n)}
)
FUNCTIONS.update({name: _path("a" + "d" * n) for n, name in enumerate(ORDINALS)})


@register(FUNCTIONS, "nth")
def _nth(m: Machine, index: Form, form: Form) -> Form:
    items = elements(form)
    return items[integer(index)] if natural(index) < len(items) else m.nil


@register(FUNCTIONS, "nthcdr")
def _nthcdr(m: Machine, count: Form, form: Form) -> Form:
    return _drop(m, form, natural(count))


@register(FUNCTIONS, "list")
def _list(m: Machine, *items: Form) -> object:
    return items


@register(FUNCTIONS, "list*")
def _list_star(m: Machine, first: Form, *rest: Form) -> Form:
    *items, tail = first, *rest
    m.reserve(len(items) + (len(tail) if isinstance(tail, List) else 0))
    return dotted(items, tail, m.here)


@register(FUNCTIONS, "cons")
def _cons(m: Machine, first: Form, rest: Form) -> Form:
    return _list_star(m, first, rest)


@register(FUNCTIONS, "acons")
def _acons(m: Machine, key: Form, value: Form, rest: Form) -> Form:
    return _cons(m, _cons(m, key, value), rest)


@register(FUNCTIONS, "append nconc")
def append(m: Machine, *lists: Form) -> Form:
    leading = [elements(form) for form in lists[:-1]]
    m.reserve(sum(map(len, leading)))
    return _list_star(m, *[item for items in leading for item in items], *lists[-1:] or [m.nil])


@register(FUNCTIONS, "copy-list copy-tree copy-seq")
def _copy(m: Machine, form: Form) -> Form:
    return form


@register(FUNCTIONS, "last")
def _last(m: Machine, form: Form, count: Form | None = None) -> object:
    items = elements(form)
    return items[max(len(items) - (1 if count is None else natural(count)), 0) :]


@register(FUNCTIONS, "lastcar")
def _lastcar(m: Machine, form: Form) -> Form:
    return (m.nil, *elements(form)[-1:])[-1]


@register(FUNCTIONS, "butlast")
def _butlast(m: Machine, form: Form, count: Form | None = None) -> object:
    items = elements(form)
    return items[: max(len(items) - (1 if count is None else natural(count)), 0)]


@register(FUNCTIONS, "make-list")
def _make_list(m: Machine, size: Form, *options: Form) -> object:
    m.reserve(natural(size))
    return [keywords(options, "initial-element").get("initial-element", m.nil)] * integer(size)


@register(FUNCTIONS, "iota")
def _iota(m: Machine, size: Form, *options: Form) -> object:
    given = {name: integer(value) for name, value in keywords(options, "start", "step").items()}
    m.reserve(natural(size))
    m.charge(integer(size))
    return [m.lisp(given.get("start", 0) + n * given.get("step", 1)) for n in range(integer(size))]


@register(FUNCTIONS, "ensure-list")
def _ensure_list(m: Machine, form: Form) -> object:
    return form if isinstance(form, List) or is_nil(form) else [form]


@register(FUNCTIONS, "flatten")
def _flatten(m: Machine, tree: Form) -> object:
    leaves, pending = [], [tree]
    while pending:
        m.charge()
        if isinstance(form := pending.pop(), List):
            m.reserve(len(form))
            pending += [form.tail or m.nil, *form.items[::-1]]
        elif not is_nil(form):
            leaves.append(form)
    return leaves


@register(FUNCTIONS, "getf")
def _getf(m: Machine, plist: Form, key: Form, default: Form | None = None) -> object:
    items = elements(plist)
    m.charge(len(items))
    return next((v for k, v in zip(items[::2], items[1::2], strict=False) if eql(k, key)), default)


@register(FUNCTIONS, "pairlis")
def _pairlis(m: Machine, keys: Form, values: Form) -> object:
    return [_cons(m, *pair) for pair in zip(elements(keys), elements(values), strict=False)]


@register(FUNCTIONS, "null not endp")
def _null(m: Machine, form: Form) -> bool:
    return is_nil(form)


@register(FUNCTIONS, "eq eql")
def _eql(m: Machine, a: Form, b: Form) -> bool:
    return eql(a, b)


@register(FUNCTIONS, "equal equalp tree-equal")
def _equal(m: Machine, a: Form, b: Form) -> bool:
    pending = [(a, b)]
    while pending:
        a, b = pending.pop()
        if not eql(a, b):
            if not (isinstance(a, List) and isinstance(b, List) and len(a) == len(b)):
                return False
            m.charge(len(a))
            pending += [*zip(a, b, strict=True), (a.tail or m.nil, b.tail or m.nil)]
    return True
