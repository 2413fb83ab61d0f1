"""How a message names a type or a built-in: as the text that it is about would write it."""

from __future__ import annotations

from clcuda.lang.ir.types import Array, FixedArray, Pointer, Scalar, Type, Vector
from clcuda.lang.source import Span


def type_name(type_: Type, span: Span) -> str:
    if not span.is_python:
        return str(type_)
    match type_:
        case Scalar():
            return type_.dtype
        case Vector():
            return type_.python_name
        case Pointer():
            return f"Pointer[{type_name(type_.element, span)}]"
        case Array() | FixedArray():
            return f"Array[{type_name(type_.element, span)}, {type_.rank}]"
    return str(type_)


def builtin_name(name: str, span: Span) -> str:
    return span.either(name, name.replace("-", "_"))
