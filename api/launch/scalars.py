"""Python values as the bytes of a scalar or struct. Nothing is truncated or wrapped silently."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from clcuda.api.memory.dtypes import VectorValue, dtype_of, kind_of, struct_of
from clcuda.lang.ir.spelling import type_name
from clcuda.lang.ir.types import (
    BFLOAT16,
    Complex,
    Scalar,
    Struct,
    Vector,
    is_tuple,
    narrow_float_bits,
)
from clcuda.lang.source import NOWHERE, Span

Packer = Callable[[Any], bytes]

_CODES = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int": "i", "uint": "I",
    "long": "q", "ulong": "Q", "half": "e", "float": "f", "double": "d",
}  # fmt: skip


class Sourced(bytes):
    """The bytes of a value, with the traced number that the float at each offset came from."""

    sources: dict[int, Any]

    def __new__(cls, data: bytes, sources: dict[int, Any]) -> Self:
        made = super().__new__(cls, data)
        made.sources = sources
        return made

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        kept = range(len(self))[key]
        sources = {at - kept.start: number for at, number in self.sources.items() if at in kept}
        return Sourced(super().__getitem__(key), sources)

    def traced(self, type_: Scalar | Struct) -> Any:
        """The value as Python gets it under a tape: a struct is a dict."""
        if isinstance(type_, Complex) and self.sources:
            parts = self.traced(Struct(type_.name, type_.fields))
            return next(iter(self.sources.values())).recorder.complex_number(*parts.values())
        if isinstance(type_, Struct) and not isinstance(type_, Complex):
            members = zip(type_.fields, type_.offsets, strict=True)
            fields = {name: self[at : at + t.size].traced(t) for (name, t), at in members}
            if isinstance(type_, Vector):
                items = np.fromiter(fields.values(), object)
                return items.reshape(type_.shape).view(VectorValue)
            return tuple(fields.values()) if is_tuple(type_) else fields
        return self.sources[0] if self.sources else np.frombuffer(self, dtype_of(type_)).item()


def format_code(type_: Scalar) -> str:
    """The type's letter in the `struct` module."""
    return type_.spelling(_CODES, "passing by value")


def raw_packer(type_: Scalar) -> Packer:
    """A packer for values that are known to fit."""
    return _pack_bfloat16 if type_ == BFLOAT16 else struct.Struct("=" + format_code(type_)).pack


def _pack_bfloat16(value: Any) -> bytes:
    rounded = BFLOAT16.round(value.item() if isinstance(value, np.generic) else value)
    if math.isinf(rounded) and not math.isinf(value):
        raise OverflowError
    return struct.pack("=H", narrow_float_bits(BFLOAT16, rounded))


def packer(type_: Scalar | Struct, label: str, span: Span = NOWHERE) -> Packer:
    """A function that checks and packs a value; its errors start with `label`."""
    if isinstance(type_, Complex):
        return _complex_packer(type_, label, span)
    if isinstance(type_, Struct):
        return _struct_packer(type_, label, span)
    pack, named = raw_packer(type_), type_name(type_, span)
    usual: type
    accepted: tuple[type, ...]
    if type_.kind == "bool":
        usual, accepted, wanted = bool, (bool, np.bool_), "True or False"
    elif type_.is_integer:
        usual, accepted, wanted = int, (int, np.integer), "an integer"
    else:
        usual, accepted, wanted = float, (float, int, np.floating, np.integer), "a number"

    def pack_scalar(value: Any) -> bytes:
        if type(value) is not usual:
            if usual is float and hasattr(value, "_packed"):  # a tape's number
                return value._packed(pack_scalar)  # type: ignore[no-any-return]
            if isinstance(value, np.ndarray) and value.ndim == 0:
                value = value[()]
            if isinstance(value, np.generic) and kind_of(value.dtype) != value.dtype.kind:
                value = np.float32(value.item())  # NumPy does not count a bfloat16 as a number
            if not isinstance(value, accepted) or (type(value) is bool and usual is not bool):
                raise TypeError(f"{label} takes {wanted} ({named}), not {_shown(value)}")
        try:
            return pack(value)
        except (struct.error, OverflowError):
            limits = " ({} to {})".format(*type_.limits) if type_.is_integer else ""
            raise ValueError(f"{label} is {value}, out of range for {named}{limits}") from None

    return pack_scalar


def _complex_packer(type_: Complex, label: str, span: Span) -> Packer:
    pack_parts = _struct_packer(Struct(type_.name, type_.fields), label, span)

    def pack_complex(value: Any) -> bytes:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, tuple):  # as the compiler gives the constants of any struct
            return pack_parts(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Complex):
            raise TypeError(f"{label} takes a number ({type_}), not {_shown(value)}")
        return pack_parts(
            (value, 0) if isinstance(value, numbers.Real) else (value.real, value.imag)
        )

    return pack_complex


def _struct_packer(type_: Struct, label: str, span: Span) -> Packer:
    dtype = dtype_of(type_)
    names = dtype.names or ()
    members = [packer(member, f"{label}, field {name},", span) for name, member in type_.fields]

    def pack_struct(value: Any) -> bytes:
        if (isinstance(value, np.void | np.ndarray) and value.dtype.names == names) or (
            isinstance(value, Mapping) and set(value) == set(names)
        ):
            value = [value[name] for name in names]
        elif isinstance(type_, Vector) and len(type_.shape) == 2:
            value = _elements(value, type_, label)
        is_row = isinstance(value, np.ndarray) and value.ndim == 1
        if not (is_row or isinstance(value, tuple | list)) or len(value) != len(names):
            raise TypeError(
                f"{label} takes a {type_name(type_, span)}: a tuple, dict or NumPy record of "
                f"({', '.join(names)}), not {_shown(value)}"
            )
        data, sources = b"", dict[int, Any]()
        for offset, pack, item in zip(type_.offsets, members, value, strict=True):
            data = data.ljust(offset, b"\0") + (part := pack(item))
            if isinstance(part, Sourced):
                sources |= {offset + at: number for at, number in part.sources.items()}
        data = data.ljust(type_.size, b"\0")
        return Sourced(data, sources) if sources else data

    return pack_struct


def _elements(rows: Any, matrix: Vector, label: str) -> list[Any]:
    def has_length(value: Any, length: int) -> bool:
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        return (is_array or isinstance(value, tuple | list)) and len(value) == length

    if not (
        has_length(rows, matrix.shape[0]) and all(has_length(x, matrix.shape[1]) for x in rows)
    ):
        raise TypeError(f"{label} takes a matrix of shape {matrix.shape}, not {_shown(rows)}")
    return [item for row in rows for item in row]


def python_value(element: np.generic) -> Any:
    """A scalar as a Python number, a vector as an array and a struct as a record, each a copy."""
    if isinstance(element, np.void) and isinstance(type_ := struct_of(element.dtype), Vector):
        components = np.array(element.item(), dtype_of(type_.element))
        return components.reshape(type_.shape).view(VectorValue)
    if isinstance(element, np.void) and (element.dtype.names or "")[0] == "%0":
        return tuple([python_value(element[name]) for name in element.dtype.names or ()])
    return element.copy() if isinstance(element, np.void) else element.item()


def _shown(value: object) -> str:
    import reprlib

    return f"the {type(value).__name__} {reprlib.repr(value)}"
