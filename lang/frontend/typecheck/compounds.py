"""Values whose structure is known at compile time: tuples, constants, objects and closures.

Each is an `ir.Make` whose type is a `Compound`, and whose fields are its parts. The checker takes
them all apart, so the IR has only the parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from clcuda.lang.frontend.syntax.definitions import Definition
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, FixedArray, Opaque, Type
from clcuda.lang.ir.walk import is_same, replace, variable_of
from clcuda.lang.source import Span

# Each takes (cx, value, count, span), and gives the items of a value that it can unpack, or None.
UNPACKERS: list[Callable[..., Sequence[ir.Expr] | None]] = []
# Each takes (cx, name, values, keywords, span), the receiver first, and gives the result of a
# built-in method, or None if it has no such method.
METHODS: list[Callable[..., ir.Expr | None]] = []
# Each takes (cx, value, name, span), and gives a built-in attribute, or None.
ATTRIBUTES: list[Callable[..., ir.Expr | None]] = []
# Each takes (cx, name, values, span), and gives the result of an operator that has no built-in
# form for these values, or None.
OPERATIONS: list[Callable[..., ir.Expr | None]] = []


@dataclass(frozen=True)
class Compound(Opaque):
    """The structure of a value. The types of its parts are not in it."""

    is_mutable = False  # whether its parts are variables, which every holder of it shares


@dataclass(frozen=True)
class Tuple(Compound):
    count: int
    is_list: bool = False  # a kernel cannot change one, but as an index it is no tuple
    names: tuple[str, ...] = field(default=(), compare=False)  # those of NumPy's named results

    def __str__(self) -> str:
        return f"{'list' if self.is_list else 'tuple'} of {self.count}"


@dataclass(frozen=True)
class Static(Compound):
    """A string, None or a type. It has no parts."""

    value: str | Type | None

    def __str__(self) -> str:
        return "None" if self.value is None else "str" if isinstance(self.value, str) else "type"


@dataclass(frozen=True)
class Object(Compound):
    """A struct that has no layout in memory. Its parts are its fields."""

    name: str
    names: tuple[str, ...]
    definition: Definition = field(repr=False)
    is_mutable = True

    def __str__(self) -> str:
        return self.name


def is_compound(value: ir.Expr) -> bool:
    return isinstance(value.type, Compound)


def parts_of(value: ir.Expr) -> tuple[ir.Expr, ...]:
    assert isinstance(value, ir.Make)
    return value.fields


def map_parts(value: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    return replace(value, fields=tuple(map(change, parts_of(value))))


def leaves_of(value: ir.Expr) -> Iterator[ir.Expr]:
    """The ordinary values that `value` is made of."""
    if not is_compound(value):
        yield value
        return
    for part in parts_of(value):
        yield from leaves_of(part)


def is_fixed(value: ir.Expr) -> bool:
    """Whether no assignment can make `value` another: a constant, an array or an object."""
    if isinstance(value.type, Compound):
        return value.type.is_mutable
    return isinstance(value, ir.Const) or isinstance(value.type, Array | FixedArray)


def are_same(left: ir.Expr, right: ir.Expr) -> bool:
    if left.type != right.type:
        return False
    if is_compound(left):
        return all(map(are_same, parts_of(left), parts_of(right)))
    return is_same(left, right) and getattr(left, "values", ()) == getattr(right, "values", ())


def is_element(value: ir.Expr) -> bool:
    """Whether `value` is an element of an array, or a field of one."""
    while isinstance(value, ir.Field):
        value = value.value
    return isinstance(value, ir.Index) and not isinstance(value.base, ir.Table)


def is_place(value: ir.Expr) -> bool:
    return is_element(value) or variable_of(value) is not None


def tuple_of(
    values: Sequence[ir.Expr], span: Span, *, is_list: bool = False, names: str = ""
) -> ir.Expr:
    return ir.Make(Tuple(len(values), is_list, tuple(names.split())), tuple(values), span)


def is_list(value: ir.Expr) -> bool:
    return isinstance(value.type, Tuple) and value.type.is_list


def items(value: ir.Expr) -> list[ir.Expr] | None:
    """The items of a tuple, or None for any other value."""
    return list(parts_of(value)) if isinstance(value.type, Tuple) else None


def static(value: str | Type | None, span: Span) -> ir.Expr:
    return ir.Make(Static(value), (), span)


def static_value(value: ir.Expr, otherwise: Any = NotImplemented) -> Any:
    """The string, None or type that `value` is."""
    return value.type.value if isinstance(value.type, Static) else otherwise
