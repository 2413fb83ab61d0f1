"""Where the parts of a value lie in memory."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import ULONG, Pointer, Scalar, Struct, Type, Vector

_WIDE = 48  # numbers


def size_of(type_: Type) -> int:
    """In bytes; 0 for what has no size of its own, such as an array that is sized at launch."""
    return getattr(type_, "size", 0)


def is_wide_element(node: ir.Node) -> bool:
    """Whether it is a matrix in memory that is large enough to fill a CPU's vectors by itself."""
    return isinstance(node, ir.Index) and isinstance(node.type, Vector) and node.type.count >= _WIDE


class Leaf(NamedTuple):
    offset: int
    type: Scalar


@cache
def leaves(type_: Type) -> tuple[Leaf, ...]:
    """The scalars that a value is made of. A pointer counts as a ulong."""
    if isinstance(type_, Struct):
        members = zip(type_.offsets, type_.fields, strict=True)
        return tuple(Leaf(at + x.offset, x.type) for at, (_, t) in members for x in leaves(t))
    if isinstance(type_, Pointer):
        return (Leaf(0, ULONG),)
    return (Leaf(0, type_),) if isinstance(type_, Scalar) else ()


def field_leaves(struct: Type, name: str) -> slice:
    """Which of a struct's leaves make up one field."""
    assert isinstance(struct, Struct)
    position = struct.position(name)
    start = sum(len(leaves(member)) for _, member in struct.fields[:position])
    return slice(start, start + len(leaves(struct.fields[position][1])))


def field_path(place: ir.Expr) -> tuple[str, ...]:
    """The names that lead to `place` from the element or variable that holds it."""
    return (*field_path(place.value), place.name) if isinstance(place, ir.Field) else ()


def split_fields(place: Any) -> tuple[Any, int]:
    """The element or variable that holds `place`, and how many bytes into it that lies."""
    offset = 0
    while isinstance(place, ir.Field):
        struct = place.value.type
        assert isinstance(struct, Struct)
        offset += struct.offsets[struct.position(place.name)]
        place = place.value
    return place, offset
