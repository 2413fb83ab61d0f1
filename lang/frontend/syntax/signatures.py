"""The parameters of a function, and how the arguments of a call are matched to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, is_symbol
from clcuda.lang.frontend.syntax.matching import name_of, parts

T = TypeVar("T")
Kind = Literal["", "&rest", "&key"]
AUTO, CONST = "auto", "const"  # in place of a type: whatever is given, or a constant


class Parameter(NamedTuple):
    name: Symbol
    type: Form
    default: Form | None
    kind: Kind  # "&rest" gathers the other arguments in a tuple, and "&key" is given by name only


def signature(form: List) -> list[Parameter]:
    """The parameters of a `defkernel`."""
    return parameter_list(parts(form[2], "(return-type ((argument type)...))", 2, 2)[1])


def parameter_list(listed: Form, untyped: bool = False) -> list[Parameter]:
    """`untyped` lets a bare name stand for `(name auto)`."""
    found: list[Parameter] = []
    kind: Kind = ""
    for row in parts(listed, "((argument type)...)"):
        if is_symbol(row, "&rest", "&key"):
            kind = "&rest" if is_symbol(row, "&rest") else "&key"
            continue
        if isinstance(row, Symbol) and (untyped or kind == "&rest"):
            row = List((row, Symbol(AUTO, row.span)), row.span)
        name, type_, *default = parts(row, "(argument type)", 2, 3)
        found.append(
            Parameter(name_of(name, "an argument"), type_, next(iter(default), None), kind)
        )
        kind = kind and "&key"
    return found


def matched(
    name: str, parameters: Sequence[Parameter], given: Sequence[T], keywords: Mapping[str, T]
) -> list[T | list[T] | None]:
    """What each parameter gets: an argument, a list for `&rest`, or None for its default.

    Raises TypeError where Python would.
    """
    places = [each for each in parameters if not each.kind]
    if len(given) > len(places) and not any(each.kind == "&rest" for each in parameters):
        least = sum(each.default is None for each in places)
        count = f"{f'{least} to ' * (least < len(places))}{len(places)}"
        raise TypeError(f"{name} takes {count} argument{'s' * (count != '1')}, not {len(given)}")
    found: dict[str, T | list[T]] = {
        each.name.name: x for each, x in zip(places, given, strict=False)
    }
    known = [each.name.name for each in parameters if each.kind != "&rest"]
    for written, value in keywords.items():
        key = written if written in known else written.replace("_", "-")
        if key not in known:
            raise TypeError(f"{name} has no parameter {written}; it has {', '.join(known)}")
        if key in found:
            raise TypeError(f"{name} is given {written} twice")
        found[key] = value
    for each in parameters:
        if each.kind == "&rest":
            found[each.name.name] = list(given[len(places) :])
        elif each.default is None and each.name.name not in found:
            if keywords or any(x.default is not None or x.kind for x in parameters):
                raise TypeError(f"{name} is given no value for {each.name.name}")
            count = f"{len(places)} argument{'s' * (len(places) != 1)}"
            raise TypeError(f"{name} takes {count}, not {len(given)}")
    return [found.get(each.name.name) for each in parameters]
