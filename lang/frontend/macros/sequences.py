"""The evaluator's functions that map, search, filter and sort lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.frontend.macros.lists import append, car, cdr, keywords, natural
from clcuda.lang.frontend.macros.machine import FUNCTIONS, Machine, elements, eql, register
from clcuda.lang.frontend.syntax.forms import Form, List, String, is_nil, is_symbol
from clcuda.lang.frontend.syntax.printer import brief

Test = Callable[[Form], bool]


def _sequence(m: Machine, form: Form) -> Sequence[Form]:
    """The elements of a list or a string, paid for as if each were visited."""
    items = [m.lisp(c) for c in form.value] if isinstance(form, String) else elements(form)
    m.charge(len(items))
    return items


def _like(model: Form, items: Sequence[Form]) -> object:
    if isinstance(model, String):
        return "".join(item.value for item in items if isinstance(item, String))
    return items


def _keyed(m: Machine, given: dict[str, Form], value: Form) -> Form:
    return value if is_nil(key := given.get("key", m.nil)) else m.call(key, [value])


def _matcher(m: Machine, suffix: str, subject: Form, options: Sequence[Form]) -> Test:
    """The test that an item, or with a `suffix` of -if or -if-not a function, stands for."""
    given = keywords(options, "key", "test")

    def matches(element: Form) -> bool:
        value = _keyed(m, given, element)
        if suffix:
            return is_nil(m.call(subject, [value])) == (suffix == "-if-not")
        if "test" in given:
            return not is_nil(m.call(given["test"], [subject, value]))
        return eql(subject, value)

    return matches


def _first(items: Sequence[Form], test: Test) -> int | None:
    for position, item in enumerate(items):
        if test(item):
            return position
    return None


def _searcher(name: str, suffix: str) -> Callable[..., object]:
    def search(m: Machine, subject: Form, form: Form, *options: Form) -> object:
        test, items = _matcher(m, suffix, subject, options), _sequence(m, form)
        if name in ("remove", "delete"):
            return _like(form, [item for item in items if not test(item)])
        if name == "count":
            return sum([test(item) for item in items])
        part = {"assoc": car, "rassoc": cdr}.get(name)
        position = _first(items if part is None else [part(m, item) for item in items], test)
        if position is None or name == "position":
            return position
        return items[position:] if name == "member" else items[position]

    return search


FUNCTIONS.update(
    {
        name + suffix: _searcher(name, suffix)
        for name in ("remove", "delete", "count", "find", "position", "member", "assoc", "rassoc")
        for suffix in ("", "-if", "-if-not")
    }
)


def _contains(m: Machine, items: Sequence[Form], item: Form, options: Sequence[Form]) -> bool:
    m.charge(len(items))
    subject = _keyed(m, keywords(options, "key", "test"), item)
    return _first(items, _matcher(m, "", subject, options)) is not None


@register(FUNCTIONS, "adjoin")
def _adjoin(m: Machine, item: Form, form: Form, *options: Form) -> object:
    return form if _contains(m, elements(form), item, options) else [item, *elements(form)]


@register(FUNCTIONS, "remove-duplicates delete-duplicates")
def _remove_duplicates(m: Machine, form: Form, *options: Form) -> object:
    items = _sequence(m, form)
    return [x for n, x in enumerate(items) if not _contains(m, items[n + 1 :], x, options)]


@register(FUNCTIONS, "set-difference")
def _difference(m: Machine, a: Form, b: Form, *options: Form) -> list[Form]:
    return [item for item in _sequence(m, a) if not _contains(m, elements(b), item, options)]


@register(FUNCTIONS, "intersection")
def _intersection(m: Machine, a: Form, b: Form, *options: Form) -> object:
    return [item for item in _sequence(m, a) if _contains(m, elements(b), item, options)]


@register(FUNCTIONS, "union")
def _union(m: Machine, a: Form, b: Form, *options: Form) -> object:
    return [*_difference(m, a, b, *options), *elements(b)]


@register(FUNCTIONS, "subst")
def _subst(m: Machine, new: Form, old: Form, tree: Form, *options: Form) -> Form:
    test = _matcher(m, "", old, options)

    def replaced(form: Form) -> Form:
        m.charge()
        if test(form):
            return new
        if isinstance(form, List):
            return List([replaced(item) for item in form.items], form.span, form.tail)
        return form

    return replaced(tree)


@register(FUNCTIONS, "length list-length")
def _length(m: Machine, form: Form) -> int:
    return len(form.value if isinstance(form, String) else elements(form))


@register(FUNCTIONS, "elt char")
def _elt(m: Machine, form: Form, index: Form) -> object:
    if natural(index) >= _length(m, form):
        raise ValueError(f"{brief(form)} has no element {index}")
    return (form.value if isinstance(form, String) else elements(form))[natural(index)]


@register(FUNCTIONS, "subseq")
def _subseq(m: Machine, form: Form, start: Form, end: Form | None = None) -> object:
    length = _length(m, form)
    stop = length if end is None or is_nil(end) else natural(end)
    if not natural(start) <= stop <= length:
        raise ValueError(f"{brief(form)} has no elements from {start} to {stop}")
    return (form.value if isinstance(form, String) else elements(form))[natural(start) : stop]


@register(FUNCTIONS, "reverse nreverse")
def _reverse(m: Machine, form: Form) -> object:
    return (form.value if isinstance(form, String) else elements(form))[::-1]


@register(FUNCTIONS, "concatenate")
def _concatenate(m: Machine, type_: Form, *forms: Form) -> object:
    items = [item for form in forms for item in _sequence(m, form)]
    return _like(String("") if is_symbol(type_, "string") else type_, items)


def _rows(m: Machine, lists: Sequence[Form]) -> list[tuple[Form, ...]]:
    return list(zip(*[_sequence(m, form) for form in lists], strict=False))


@register(FUNCTIONS, "mapcar")
def _mapcar(m: Machine, function: Form, first: Form, *rest: Form) -> list[Form]:
    procedure = m.function(function, m.globals)
    return [m.call(procedure, row) for row in _rows(m, (first, *rest))]


@register(FUNCTIONS, "map")
def _map(m: Machine, type_: Form, function: Form, first: Form, *rest: Form) -> object:
    results = m.lisp(_mapcar(m, function, first, *rest))
    return None if is_nil(type_) else _concatenate(m, type_, results)


@register(FUNCTIONS, "mapc")
def _mapc(m: Machine, function: Form, first: Form, *rest: Form) -> Form:
    _mapcar(m, function, first, *rest)
    return first


@register(FUNCTIONS, "mapcan mappend")
def _mapcan(m: Machine, function: Form, first: Form, *rest: Form) -> Form:
    return append(m, *_mapcar(m, function, first, *rest))


@register(FUNCTIONS, "maplist")
def _maplist(m: Machine, function: Form, form: Form) -> object:
    items = elements(form)
    return [m.call(function, [m.lisp(items[n:])]) for n in range(len(items))]


@register(FUNCTIONS, "some")
def _some(m: Machine, function: Form, first: Form, *rest: Form) -> Form:
    for row in _rows(m, (first, *rest)):
        if not is_nil(value := m.call(function, row)):
            return value
    return m.nil


@register(FUNCTIONS, "every")
def _every(m: Machine, function: Form, first: Form, *rest: Form) -> bool:
    rows = [List(row) for row in _rows(m, (first, *rest))]
    return _first(rows, lambda row: is_nil(m.call(function, elements(row)))) is None


FUNCTIONS["notany"] = lambda m, function, first, *rest: is_nil(_some(m, function, first, *rest))
FUNCTIONS["notevery"] = lambda m, function, first, *rest: not _every(m, function, first, *rest)


@register(FUNCTIONS, "reduce")
def _reduce(m: Machine, function: Form, form: Form, *options: Form) -> Form:
    given = keywords(options, "initial-value", "from-end", "key")
    order = 1 if is_nil(given.get("from-end", m.nil)) else -1
    items = [_keyed(m, given, item) for item in _sequence(m, form)][::order]
    if "initial-value" in given:
        items.insert(0, given["initial-value"])
    result = items[0] if items else m.call(function, [])
    for item in items[1:]:
        result = m.call(function, [result, item][::order])
    return result


@register(FUNCTIONS, "sort stable-sort")
def _sort(m: Machine, form: Form, before: Form, *options: Form) -> object:
    given = keywords(options, "key")

    class Ordered:
        def __init__(self, item: Form) -> None:
            self.key = _keyed(m, given, item)

        def __lt__(self, other: Ordered) -> bool:
            return not is_nil(m.call(before, [self.key, other.key]))

    return _like(form, sorted(_sequence(m, form), key=Ordered))
