"""Where the parts of a value lie in memory."""

from __future__ import annotations

from functools import cache
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import ULONG, Pointer, Scalar, Struct, Type


def size_of(type_: Type) -> int:
    """In bytes; 0 for what has no size of its own, such as an array that is sized at launch."""
    return getattr(type_, "size", 0)


@cache
def leaves(type_: Type) -> tuple[tuple[int, Scalar], ...]:
    """The byte offset and type of each scalar in `type_`. A pointer counts as a ulong."""
    if isinstance(type_, Struct):
        members = zip(type_.offsets, type_.fields, strict=True)
        return tuple((at + inner, leaf) for at, (_, t) in members for inner, leaf in leaves(t))
    if isinstance(type_, Pointer):
        return ((0, ULONG),)
    return ((0, type_),) if isinstance(type_, Scalar) else ()


def split_fields(place: Any) -> tuple[Any, int]:
    """The element or variable that holds `place`, and how many bytes into it that lies."""
    offset = 0
    while isinstance(place, ir.Field):
        struct = place.value.type
        assert isinstance(struct, Struct)
        offset += struct.offsets[struct.position(place.name)]
        place = place.value
    return place, offset
