"""The types of the kernel language, with CUDA's sizes and alignments."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeVar

from clcuda.lang.errors import CompileError
from clcuda.lang.lazy import cached_property

T = TypeVar("T")


@dataclass(frozen=True)
class Void:
    def __str__(self) -> str:
        return "void"


@dataclass(frozen=True, eq=False)
class Scalar:
    """One row of `SCALARS`. Its kind and size do not identify it: two floats may have one size."""

    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    size: int
    dtype: str = field(repr=False)  # NumPy's name for it
    digits: int = field(default=0, repr=False)  # of a float, in bits; the rest are its exponent
    widens_to: Scalar | None = field(default=None, repr=False)  # in arithmetic, if it only stores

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

    @property
    def _greatest_exponent(self) -> int:
        return 1 << self.bits - self.digits - 1

    def round(self, value: int | float) -> float:
        """The value of this float type that is nearest to `value`; ties go to even."""
        if isinstance(value, int) and (extra := value.bit_length() - 53) > 0 and self.digits < 53:
            # Rounding to odd first keeps the two roundings from differing from one.
            value = ((value >> extra) | bool(value & ((1 << extra) - 1))) << extra
        try:
            if self.digits == 53 or not math.isfinite(value):
                return float(value)
            place = max(math.frexp(value)[1], 3 - self._greatest_exponent) - self.digits
            near = math.ldexp(round(math.ldexp(value, -place)), place)
            if math.frexp(near)[1] <= self._greatest_exponent:
                return math.copysign(near, value)
        except OverflowError:
            pass
        return math.inf if value > 0 else -math.inf

    def holds(self, other: Scalar) -> bool:
        """Whether each value of `other` is one of this type. Both are integers, or both floats."""
        if self.is_integer:
            return self.limits[0] <= other.limits[0] and other.limits[1] <= self.limits[1]
        return self.digits >= other.digits and self._greatest_exponent >= other._greatest_exponent

    def spelling(self, table: Mapping[str, T], user: str) -> T:
        """This type's entry in a back end's table, which is keyed by name and has no default."""
        if self.name not in table:
            raise CompileError(f"{user} does not support the type {self}")
        return table[self.name]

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

    def position(self, member: str) -> int:
        return [name for name, _ in self.fields].index(member)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Vector(Struct):
    """A vector, or a matrix row after row: a struct of one scalar type that has arithmetic.

    Those in `VECTORS` are CUDA's `float3` and its kin, and have its alignment.
    """

    element: Scalar | Complex
    shape: tuple[int, ...] = field(repr=False)

    @property
    def count(self) -> int:
        return len(self.fields)

    @cached_property
    def align(self) -> int:
        is_padded = self in VECTORS and self.count != 3
        return min(16, self.count * self.element.size) if is_padded else self.element.size

    @property
    def python_name(self) -> str:
        kind = "Vector" if len(self.shape) == 1 else "Matrix"
        return f"{kind}[{', '.join(map(str, (self.element.dtype, *self.shape)))}]"


@dataclass(frozen=True)
class Complex(Struct):
    """A real and an imaginary `part`, aligned as in CUDA. Only the checker has its operators."""

    part: Scalar
    kind, is_integer, widens_to = "complex", False, None  # as a `Scalar` has them

    @cached_property
    def align(self) -> int:
        return 2 * self.part.size

    @property
    def dtype(self) -> str:
        return self.name


@dataclass(frozen=True)
class Packet(Struct):
    """Neighbouring elements of an array, which a GPU loads or stores at once."""

    alignment: int

    @cached_property
    def align(self) -> int:
        return self.alignment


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
        return math.prod(self.shape) * self.element.size if self.shape else 0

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


@dataclass(frozen=True)
class Opaque:
    """The type of a value that exists only in the front end, such as a tuple. No IR holds one."""


Numeric = Scalar | Complex  # what a vector can hold
Storable = Scalar | Struct | Pointer
Type = Void | Scalar | Struct | Pointer | FixedArray | Array | Opaque


def is_number(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.kind != "bool"


def is_integer(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_integer


def is_float(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.kind == "float"


def complex_of(part: Type) -> Complex:
    return COMPLEX128 if part == DOUBLE else COMPLEX64


def promoted(type_: Type) -> Type:
    """The type in which arithmetic on `type_` is done."""
    return (type_.widens_to or type_) if isinstance(type_, Scalar) else type_


def narrow_float_bits(type_: Scalar, value: float) -> int:
    """The 16 bits of a value that one of `NARROW_FLOATS` holds exactly."""
    return int.from_bytes(struct.pack(">e" if type_ == HALF else ">f", value)[:2])


def tuple_type(members: Sequence[Type]) -> Struct:
    """The struct in which a function returns a tuple."""
    fields: Any = tuple((f"%{n}", member) for n, member in enumerate(members))
    return Struct(f"%tuple-{len(members)}-{'-'.join(map(str, members))}", fields)


def packet(element: Scalar | Struct, count: int, alignment: int) -> Packet:
    fields = tuple((f"e{n}", element) for n in range(count))
    return Packet(f"%packet-{count}-{element}-{alignment}", fields, alignment)


def is_tuple(type_: Type) -> bool:
    return isinstance(type_, Struct) and type_.name.startswith("%tuple-")


def power_above(value: int) -> int:
    """The least power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def vector_name(element: str, shape: tuple[int, ...]) -> str:
    if element in ("int", "float", "double", "real") and shape in ((2,), (3,), (4,)):
        return f"{element}{shape[0]}"
    return "-".join(map(str, ("vector" if len(shape) == 1 else "matrix", element, *shape)))


@cache
def vector(element: Scalar | Complex, *shape: int) -> Vector:
    """A vector of one size, or a matrix of two."""
    if len(shape) == 2:
        names = [f"m{row}_{column}" for row in range(shape[0]) for column in range(shape[1])]
    else:
        names = [*"xyzw"[: shape[0]]] if shape[0] <= 4 else [f"v{n}" for n in range(shape[0])]
    fields = tuple((name, element) for name in names)
    return Vector(vector_name(element.name, shape), fields, element, shape)


VOID = Void()
BOOL = Scalar("bool", "bool", 1, "bool")
INT = Scalar("int", "signed", 4, "int32")
UINT = Scalar("uint", "unsigned", 4, "uint32")
LONG = Scalar("long", "signed", 8, "int64")
ULONG = Scalar("ulong", "unsigned", 8, "uint64")
FLOAT = Scalar("float", "float", 4, "float32", digits=24)
DOUBLE = Scalar("double", "float", 8, "float64", digits=53)
INT8 = Scalar("int8", "signed", 1, "int8", widens_to=INT)
UINT8 = Scalar("uint8", "unsigned", 1, "uint8", widens_to=INT)
INT16 = Scalar("int16", "signed", 2, "int16", widens_to=INT)
UINT16 = Scalar("uint16", "unsigned", 2, "uint16", widens_to=INT)
HALF = Scalar("half", "float", 2, "float16", digits=11, widens_to=FLOAT)
BFLOAT16 = Scalar("bfloat16", "float", 2, "bfloat16", digits=8, widens_to=FLOAT)

NARROW_FLOATS = (HALF, BFLOAT16)  # the back ends hold these as their bits
SCALARS = (BOOL, INT8, UINT8, INT16, UINT16, INT, UINT, LONG, ULONG, *NARROW_FLOATS, FLOAT, DOUBLE)
# The types that operations work in. Operands of two of these are brought to the later one.
INTEGERS = (INT, UINT, LONG, ULONG)
REALS = (FLOAT, DOUBLE)
NUMBERS = (*INTEGERS, *REALS)
VECTORS = tuple(vector(element, n) for element in (INT, FLOAT, DOUBLE) for n in (2, 3, 4))
COMPLEX64, COMPLEX128 = COMPLEXES = tuple(
    Complex(f"complex{2 * part.bits}", (("real", part), ("imag", part)), part) for part in REALS
)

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

_BUILT_IN: tuple[Scalar | Struct, ...] = (*SCALARS, *VECTORS, *COMPLEXES, XORWOW_STATE)
NAMED = {t.name: t for t in _BUILT_IN}


def is_built_in_type(type_: Scalar | Struct) -> bool:
    """Whether its name needs no definition."""
    return isinstance(type_, Vector) or NAMED.get(type_.name) == type_
