"""The types that annotate a kernel written in Python."""

from __future__ import annotations

from hashlib import sha256
from typing import Any, TypeVar, get_origin

import numpy as np

from clcuda.api.memory.dtypes import dtype_of, kind_of, struct_of
from clcuda.api.program.structs import StructType, declared
from clcuda.api.program.vector_types import VectorType
from clcuda.lang.frontend.python.resolution import TypeName
from clcuda.lang.ir.types import NAMED, Scalar, Struct
from clcuda.lang.pickles import stored

real = TypeName("real")
int2, int3, int4, float2, float3, float4, double2, double3, double4 = (
    VectorType(element, (count,), is_cudas=True)
    for element in ("int", "float", "double")
    for count in (2, 3, 4)
)


def __getattr__(name: str) -> object:
    """`bfloat16` comes from an optional package, which is imported when it is first named."""
    if name != "bfloat16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return dtype_of(NAMED[name]).type


@stored
class Array:
    """`Array[type, rank]`: an argument that knows its shape and strides."""

    def __init__(self, element: object, rank: int = 1) -> None:
        if type(rank) is not int or rank < 1:
            raise TypeError(f"the rank of an Array is a positive integer, not {rank!r}")
        self._element = element
        self._rank = rank

    def __class_getitem__(cls, parts: Any) -> Array:
        return cls(*parts) if isinstance(parts, tuple) else cls(parts)


@stored
class Pointer:
    """`Pointer[type]`: contiguous memory of unknown length."""

    def __init__(self, element: object) -> None:
        self._element = element

    def __class_getitem__(cls, element: object) -> Pointer:
        return cls(element)


class Const:
    """Marks a parameter or a field whose value is compiled in. Each new value compiles again."""


def is_open(annotation: object) -> bool:
    """Whether values of several types fit a parameter or a field."""
    if isinstance(annotation, Array):
        return annotation._element is Any or isinstance(annotation._element, TypeVar)
    is_hint = isinstance(annotation, TypeVar) or get_origin(annotation) not in (None, list, dict)
    is_object = isinstance(annotation, type) and declared(annotation) is not None
    return is_hint or is_object or any(annotation is x for x in (Any, object, tuple, Array, Const))


def is_open_pointer(annotation: object) -> bool:
    """Whether it is `Pointer[Any]`, which only a field can be."""
    return isinstance(annotation, Pointer) and annotation._element is Any


def spells_vector(annotation: object) -> bool:
    """Whether a type or one of its fields is written with `Vector` or `Matrix`."""
    if (struct := declared(annotation)) is not None:
        return any(map(spells_vector, struct.fields.values()))
    if isinstance(annotation, Array | Pointer):
        return spells_vector(annotation._element)
    return isinstance(annotation, VectorType) and not annotation.is_cudas


def is_type(value: object) -> bool:
    if declared(value) is not None:
        return True
    if isinstance(value, type):
        if value in (int, float, complex, bool) or issubclass(value, np.number | np.bool_):
            return True
        return value.__name__ == "bfloat16" and kind_of(np.dtype(value)) == "f"
    return isinstance(value, np.dtype | VectorType | TypeName | Array | Pointer)


def element_type(value: Any) -> Scalar | Struct:
    """The type of a dtype, or of a NumPy or Python scalar type."""
    if (
        not is_type(value)
        or is_open(value)
        or not isinstance(value, type | np.dtype | VectorType | StructType)
    ):
        raise TypeError(
            f"{getattr(value, '__name__', None) or repr(value)} is not a type of the kernel "
            "language\nuse one such as cu.float32, cu.Array[cu.float32, 2] or cu.Pointer[cu.int32]"
        )
    return (
        value.kernel_type if isinstance(value, StructType) else _named(struct_of(np.dtype(value)))
    )


def _named(type_: Scalar | Struct) -> Scalar | Struct:
    """A struct made from a bare dtype is named for its layout, so that equal ones are one type."""
    if isinstance(type_, Scalar) or type_.name != "struct":
        return type_
    fields = tuple((name, _named(member)) for name, member in type_.fields)
    return Struct(f"record-{sha256(repr(fields).encode()).hexdigest()[:8]}", fields)
