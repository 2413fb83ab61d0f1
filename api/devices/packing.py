"""A launch's arguments as one string of bytes, for the devices that have raw addresses.

Each argument fills whole words of eight bytes. A pointer is its address and its length, and a
shaped array is its address, its shape and its strides.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Type

WORD = 8


def inputs_of(program: ir.Program) -> tuple[ir.Var, ...]:
    """The entry's parameters, then the globals that live in memory blocks."""
    stored = (item.var for item in program.globals if item.var.space == "global")
    return (*program.entry.params, *stored)


def input_types(program: ir.Program) -> list[Type]:
    """The type of each input as a launch is given it: a global comes as a pointer."""
    params = program.entry.params
    stored: Sequence[Any] = inputs_of(program)[len(params) :]
    return [*(var.type for var in params), *(Pointer(var.type) for var in stored)]


def struct_format(type_: Any) -> str:
    """An argument's words, for the `struct` module."""
    if isinstance(type_, Pointer | Array):
        return f"Q{2 * type_.rank if isinstance(type_, Array) else 1}q"
    return f"{-(-type_.size // WORD) * WORD}s"


class Packing:
    """The layout for parameters of some types. `offsets` ends with the size of the whole."""

    def __init__(self, types: Sequence[Type]) -> None:
        formats = [struct_format(type_) for type_ in types]
        self.offsets = [0, *accumulate(struct.calcsize(f"={each}") for each in formats)]
        self._shaped = [isinstance(type_, Array) for type_ in types]
        self._pack = struct.Struct(f"={''.join(formats)}").pack

    def pack(self, arguments: Sequence[Any]) -> bytes:
        """Each argument is bytes or a view: a list must have become a view of addresses."""
        fields: list[Any] = []
        for item, shaped in zip(arguments, self._shaped, strict=True):
            if isinstance(item, bytes):
                fields.append(item)
            elif shaped:
                fields += (item.address, *item.shape, *item.strides)
            else:
                fields += (item.address, item.shape[0])
        return self._pack(*fields)
