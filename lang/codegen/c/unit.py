"""What stands at file scope, gathered as the functions need it: types, tables and helpers."""

from __future__ import annotations

import math
import struct
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from clcuda.lang.codegen.c.code import POSTFIX, SUM, UNARY, Code, binary, call, decimal, unary
from clcuda.lang.codegen.c.names import Names, words
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    BOOL,
    FLOAT,
    INT,
    LONG,
    NARROW_FLOATS,
    REALS,
    UINT,
    ULONG,
    Array,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Type,
    narrow_float_bits,
)


class Unit(ABC):
    """The declarations of one translation unit, each after those that it uses.

    A dialect sets the attributes below, and extends `spell` with its arrays and vectors.
    """

    name: str
    scalars: Mapping[str, str]  # each scalar type's spelling, by its name
    long_suffix: str  # of a 64-bit literal
    bit_casts: Mapping[str, str]  # the function that makes each float type from its bits
    reserved: str  # a pattern for the names that no variable may have
    function_prefix: str
    table_prefix: str
    struct_prefix = ""

    def __init__(self) -> None:
        self.names = Names(self.reserved)
        for narrow in NARROW_FLOATS:
            self.names.lasting(narrow.name.capitalize())
        self.declarations: dict[str, None] = {}
        self._structs: dict[Struct, str] = {}
        self._fields: dict[Struct, dict[str, str]] = {}
        self._tables: dict[tuple[str, str], str] = {}

    @abstractmethod
    def construct(self, kind: Scalar | Struct, fields: Sequence[Code]) -> Code:
        """A struct, a vector or a narrow float from its fields."""

    def require(self, declaration: str) -> None:
        self.declarations[declaration] = None

    def helper(self, result: Type, name: str, params: Mapping[str, Type], *body: str) -> str:
        """Define an overload of the device function `name`, and give the name to call it by."""
        listed = ", ".join(self.declare(kind, param) for param, kind in params.items())
        lines = "".join(f"    {line}\n" for line in body)
        self.require(f"{self.function_prefix}{self.declare(result, name)}({listed}) {{\n{lines}}}")
        return name

    def spell(self, kind: Type) -> str:
        match kind:
            case Scalar():
                if kind in NARROW_FLOATS:
                    self.require(f"struct {kind.name.capitalize()} {{ unsigned short bits; }};")
                return kind.spelling(self.scalars, self.name)
            case Struct():
                return self._structs.get(kind) or self._define(kind)
            case Pointer(element) | FixedArray(element):
                return self.declare(element, "*")
        assert not isinstance(kind, Array)
        return "void"

    def declare(self, kind: Type, name: str) -> str:
        if isinstance(kind, FixedArray) and kind.shape:
            return self.declare(kind.element, name + "".join(f"[{n}]" for n in kind.shape))
        spelling = self.spell(kind)
        return spelling + name if spelling.endswith("*") else f"{spelling} {name}"

    def field(self, kind: Struct, name: str) -> str:
        self.spell(kind)
        return self._fields[kind][name] if kind in self._fields else name

    def cast(self, to: Type, operand: Code) -> Code:
        return unary(f"({self.spell(to)})", operand)

    def literal(self, kind: Scalar, value: ir.Number) -> Code:
        suffixes = {INT: "", UINT: "u", LONG: self.long_suffix, ULONG: f"U{self.long_suffix}"}
        if kind == BOOL:
            return Code("true" if value else "false")
        if kind in NARROW_FLOATS:
            return self.construct(kind, [Code(f"{narrow_float_bits(kind, value):#06x}")])
        if kind in REALS and not math.isfinite(value):
            bits = struct.pack(">f" if kind == FLOAT else ">d", value).hex()
            return call(kind.spelling(self.bit_casts, self.name), Code(f"0x{bits}"))
        if kind in REALS:
            text = decimal(float(value), is_single=kind == FLOAT)
        elif kind not in suffixes:
            return self.cast(kind, self.literal(INT, value))
        elif value < 0 and value == kind.limits[0]:  # its magnitude is no literal of this type
            return Code(f"{int(value) + 1}{suffixes[kind]} - 1", SUM)
        else:
            is_pattern = kind.kind == "unsigned" and value >= 1 << 31
            text = f"{int(value):{'#x' if is_pattern else 'd'}}{suffixes[kind]}"
        return Code(text, UNARY if text.startswith("-") else POSTFIX)

    def table(self, table: ir.Table) -> str:
        assert isinstance(table.type, FixedArray) and isinstance(table.type.element, Scalar)
        element = table.type.element
        items = ", ".join(self._initialiser(element, value).text for value in table.values)
        key = (element.name, items)
        if key not in self._tables:
            name = self._tables[key] = self.names.lasting("table")
            rows = "\n    ".join(textwrap.wrap(items, 96, break_on_hyphens=False))
            head = self.declare(table.type, name)
            self.require(f"{self.table_prefix}{head} = {{\n    {rows}\n}};")
        return self._tables[key]

    def _initialiser(self, kind: Scalar, value: ir.Number) -> Code:
        """`literal` as a constant expression of C, which the bit casts for inf and NaN are not."""
        if kind in REALS and not math.isfinite(value):
            dividend = 0 if math.isnan(value) else math.copysign(1, value)
            return binary(self.literal(kind, dividend), "/", self.literal(kind, 0))
        return self.literal(kind, value)

    def _define(self, kind: Struct) -> str:
        # Only types have capitals, and one letter alone could be a macro.
        name = "".join(word.capitalize() for word in words(kind.name))
        name = self.names.lasting(name + "Struct" * name.isupper())
        self._structs[kind] = self.struct_prefix + name
        members = Names(self.reserved)
        fields = self._fields[kind] = {field: members.local(field) for field, _ in kind.fields}
        lines = "".join(f"    {self.declare(t, fields[field])};\n" for field, t in kind.fields)
        is_natural = kind.align == max(member.align for _, member in kind.fields)
        aligned = "" if is_natural else f" __attribute__((aligned({kind.align})))"
        self.require(f"struct{aligned} {name} {{\n{lines}}};")
        return self._structs[kind]
