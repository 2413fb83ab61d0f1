"""The types of the kernel language, with CUDA's sizes and alignments."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Literal

from clcuda.lang.lazy import cached_property


@dataclass(frozen=True)
class Void:
    def __str__(self) -> str:
        return "void"


@dataclass(frozen=True)
class Scalar:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    size: int

    @property
    def align(self) -> int:
        return self.size

    @property
    def bits(self) -> int:
        return 8 * self.size

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        if self.kind == "signed":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        """`value` reduced into this integer type."""
        least = self.limits[0]
        return (value - least) % (1 << self.bits) + least

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Struct:
    """Named fields, each a scalar or a struct, laid out as C does."""

    name: str
    fields: tuple[tuple[str, Scalar | Struct], ...]

    @cached_property
    def align(self) -> int:
        return max(member.align for _, member in self.fields)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        offsets, end = [], 0
        for _, member in self.fields:
            offsets.append(round_up(end, member.align))
            end = offsets[-1] + member.size
        return tuple(offsets)

    @cached_property
    def size(self) -> int:
        return round_up(self.offsets[-1] + self.fields[-1][1].size, self.align)

    def position(self, field: str) -> int:
        return [name for name, _ in self.fields].index(field)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Vector(Struct):
    """CUDA's `float3` and its kin: a struct of x, y, z and w that has arithmetic."""

    element: Scalar

    @property
    def count(self) -> int:
        return len(self.fields)

    @cached_property
    def align(self) -> int:
        return self.element.size if self.count == 3 else min(16, self.count * self.element.size)


@dataclass(frozen=True)
class Pointer:
    element: Scalar | Struct | Pointer
    size = 8
    align = 8

    def __str__(self) -> str:
        return f"{self.element}*"


@dataclass(frozen=True)
class FixedArray:
    """Local, shared or constant storage. An empty `shape` is shared memory sized at launch."""

    element: Scalar | Struct | Pointer
    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        return max(len(self.shape), 1)

    @property
    def size(self) -> int:
        return prod(self.shape) * self.element.size if self.shape else 0

    @property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        return f"{self.element}{''.join(f'[{n}]' for n in self.shape) or '[]'}"


@dataclass(frozen=True)
class Array:
    """An argument that knows its shape and strides. Such a variable is never assigned."""

    element: Scalar | Struct
    rank: int

    def __str__(self) -> str:
        return f"(array {self.element} {self.rank})"


Storable = Scalar | Struct | Pointer
Type = Void | Scalar | Struct | Pointer | FixedArray | Array


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def vector(element: Scalar, count: int) -> Vector:
    return Vector(f"{element}{count}", tuple((axis, element) for axis in "xyzw"[:count]), element)


VOID = Void()
BOOL = Scalar("bool", "bool", 1)
INT8 = Scalar("int8", "signed", 1)
UINT8 = Scalar("uint8", "unsigned", 1)
INT16 = Scalar("int16", "signed", 2)
UINT16 = Scalar("uint16", "unsigned", 2)
INT = Scalar("int", "signed", 4)
UINT = Scalar("uint", "unsigned", 4)
LONG = Scalar("long", "signed", 8)
ULONG = Scalar("ulong", "unsigned", 8)
HALF = Scalar("half", "float", 2)
FLOAT = Scalar("float", "float", 4)
DOUBLE = Scalar("double", "float", 8)

SCALARS = (BOOL, INT8, UINT8, INT16, UINT16, INT, UINT, LONG, ULONG, HALF, FLOAT, DOUBLE)
VECTORS = tuple(vector(element, n) for element in (INT, FLOAT, DOUBLE) for n in (2, 3, 4))

# cuRAND's layout, so that states pass to and from CUDA C.
XORWOW_STATE = Struct(
    "curand-state-xorwow",
    (
        *((name, UINT) for name in ("d", "v0", "v1", "v2", "v3", "v4")),
        ("has-spare-float", INT),
        ("has-spare-double", INT),
        ("spare-float", FLOAT),
        ("spare-double", DOUBLE),
    ),
)

_BUILT_IN: tuple[Scalar | Struct, ...] = (*SCALARS, *VECTORS, XORWOW_STATE)
NAMED = {t.name: t for t in _BUILT_IN}
