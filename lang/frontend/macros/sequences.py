"""The evaluator's functions that map, search, filter and sort lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from clcuda.lang.frontend.macros.evaluator import FUNCTIONS, Evaluator, builtin, elements, eql
from clcuda.lang.frontend.macros.lists import append, car, cdr, keywords, natural
from clcuda.lang.frontend.macros.sharing import share
from clcuda.lang.frontend.syntax.forms import Form, List, String, is_nil, is_symbol
from clcuda.lang.frontend.syntax.printer import brief

T = TypeVar("T")
Test = Callable[[Form], bool]


def _sequence(ev: Evaluator, form: Form) -> Sequence[Form]:
    """The elements of a list or a string, paid for as if each were visited."""
    items = [ev.lisp(c) for c in form.value] if isinstance(form, String) else elements(form)
    ev.charge(len(items))
    return items


def _contents(form: Form) -> Sequence[object]:
    return form.value if isinstance(form, String) else elements(form)


def _like(model: Form, items: Sequence[Form]) -> object:
    if isinstance(model, String):
        return "".join(item.value for item in items if isinstance(item, String))
    return items


def _keyed(ev: Evaluator, given: dict[str, Form], value: Form) -> Form:
    return value if is_nil(key := given.get("key", ev.nil)) else ev.call(key, [value])


def _matcher(ev: Evaluator, suffix: str, subject: Form, options: Sequence[Form]) -> Test:
    """The test that an item, or with a `suffix` of -if or -if-not a function, stands for."""
    given = keywords(options, "key", "test")

    def matches(element: Form) -> bool:
        value = _keyed(ev, given, element)
        if suffix:
            return is_nil(ev.call(subject, [value])) == (suffix == "-if-not")
        if "test" in given:
            return not is_nil(ev.call(given["test"], [subject, value]))
        return eql(subject, value)

    return matches


def _first(items: Sequence[T], test: Callable[[T], bool]) -> int | None:
    for position, item in enumerate(items):
        if test(item):
            return position
    return None


def _searcher(name: str, suffix: str) -> Callable[..., object]:
    def search(ev: Evaluator, subject: Form, form: Form, *options: Form) -> object:
        test, items = _matcher(ev, suffix, subject, options), _sequence(ev, form)
        if name in ("remove", "delete"):
            return _like(form, [item for item in items if not test(item)])
        if name == "count":
            return sum([test(item) for item in items])
        part = {"assoc": car, "rassoc": cdr}.get(name)
        position = _first(items if part is None else [part(ev, item) for item in items], test)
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


def _contains(ev: Evaluator, items: Sequence[Form], item: Form, options: Sequence[Form]) -> bool:
    ev.charge(len(items))
    subject = _keyed(ev, keywords(options, "key", "test"), item)
    return _first(items, _matcher(ev, "", subject, options)) is not None


@builtin("adjoin")
def _adjoin(ev: Evaluator, item: Form, form: Form, *options: Form) -> object:
    return form if _contains(ev, elements(form), item, options) else [item, *elements(form)]


@builtin("remove-duplicates delete-duplicates")
def _remove_duplicates(ev: Evaluator, form: Form, *options: Form) -> object:
    items = _sequence(ev, form)
    return [x for n, x in enumerate(items) if not _contains(ev, items[n + 1 :], x, options)]


@builtin("set-difference")
def _difference(ev: Evaluator, a: Form, b: Form, *options: Form) -> list[Form]:
    return [item for item in _sequence(ev, a) if not _contains(ev, elements(b), item, options)]


@builtin("intersection")
def _intersection(ev: Evaluator, a: Form, b: Form, *options: Form) -> object:
    return [item for item in _sequence(ev, a) if _contains(ev, elements(b), item, options)]


@builtin("union")
def _union(ev: Evaluator, a: Form, b: Form, *options: Form) -> object:
    return [*_difference(ev, a, b, *options), *elements(b)]


@builtin("subst")
def _subst(ev: Evaluator, new: Form, old: Form, tree: Form, *options: Form) -> Form:
    test = _matcher(ev, "", old, options)

    def replaced(form: Form) -> Form:
        ev.charge()
        if test(form):
            return new
        if isinstance(form, List):
            return List([replaced(item) for item in form.items], form.span, form.tail)
        return form

    return replaced(tree)


@builtin("length list-length")
def _length(ev: Evaluator, form: Form) -> int:
    return len(_contents(form))


@builtin("elt char")
def _elt(ev: Evaluator, form: Form, index: Form) -> object:
    if natural(index) >= _length(ev, form):
        raise ValueError(f"{brief(form)} has no element {index}")
    return _contents(form)[natural(index)]


@builtin("subseq")
def _subseq(ev: Evaluator, form: Form, start: Form, end: Form | None = None) -> object:
    length = _length(ev, form)
    stop = length if end is None or is_nil(end) else natural(end)
    if not natural(start) <= stop <= length:
        raise ValueError(f"{brief(form)} has no elements from {start} to {stop}")
    return _contents(form)[natural(start) : stop]


@builtin("reverse nreverse")
def _reverse(ev: Evaluator, form: Form) -> object:
    return _contents(form)[::-1]


@builtin("concatenate")
def _concatenate(ev: Evaluator, type_: Form, *forms: Form) -> object:
    items = [item for form in forms for item in _sequence(ev, form)]
    return _like(String("") if is_symbol(type_, "string") else type_, items)


def _rows(ev: Evaluator, lists: Sequence[Form]) -> list[tuple[Form, ...]]:
    return list(zip(*[_sequence(ev, form) for form in lists], strict=False))


@builtin("mapcar")
def _mapcar(ev: Evaluator, function: Form, first: Form, *rest: Form) -> list[Form]:
    procedure = ev.function(function, ev.globals)
    return [ev.call(procedure, row) for row in _rows(ev, (first, *rest))]


@builtin("map")
def _map(ev: Evaluator, type_: Form, function: Form, first: Form, *rest: Form) -> object:
    results = ev.lisp(_mapcar(ev, function, first, *rest))
    return None if is_nil(type_) else _concatenate(ev, type_, results)


@builtin("mapc")
def _mapc(ev: Evaluator, function: Form, first: Form, *rest: Form) -> Form:
    _mapcar(ev, function, first, *rest)
    return first


@builtin("mapcan mappend")
def _mapcan(ev: Evaluator, function: Form, first: Form, *rest: Form) -> Form:
    return append(ev, *_mapcar(ev, function, first, *rest))


@builtin("maplist")
def _maplist(ev: Evaluator, function: Form, form: Form) -> object:
    items = elements(form)
    return [ev.call(function, [share(ev.lisp(items[n:]), form)]) for n in range(len(items))]


@builtin("some")
def _some(ev: Evaluator, function: Form, first: Form, *rest: Form) -> Form:
    for row in _rows(ev, (first, *rest)):
        if not is_nil(value := ev.call(function, row)):
            return value
    return ev.nil


@builtin("every")
def _every(ev: Evaluator, function: Form, first: Form, *rest: Form) -> bool:
    return _first(_rows(ev, (first, *rest)), lambda row: is_nil(ev.call(function, row))) is None


FUNCTIONS["notany"] = lambda ev, function, first, *rest: is_nil(_some(ev, function, first, *rest))
FUNCTIONS["notevery"] = lambda ev, function, first, *rest: not _every(ev, function, first, *rest)


@builtin("reduce")
def _reduce(ev: Evaluator, function: Form, form: Form, *options: Form) -> Form:
    given = keywords(options, "initial-value", "from-end", "key")
    order = 1 if is_nil(given.get("from-end", ev.nil)) else -1
    items = [_keyed(ev, given, item) for item in _sequence(ev, form)][::order]
    if "initial-value" in given:
        items.insert(0, given["initial-value"])
    result = items[0] if items else ev.call(function, [])
    for item in items[1:]:
        result = ev.call(function, [result, item][::order])
    return result


@builtin("sort stable-sort")
def _sort(ev: Evaluator, form: Form, before: Form, *options: Form) -> object:
    given = keywords(options, "key")

    class Ordered:
        def __init__(self, item: Form) -> None:
            self.key = _keyed(ev, given, item)

        def __lt__(self, other: Ordered) -> bool:
            return not is_nil(ev.call(before, [self.key, other.key]))

    return _like(form, sorted(_sequence(ev, form), key=Ordered))
