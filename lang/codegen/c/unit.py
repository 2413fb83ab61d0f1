"""What stands at file scope, gathered as the functions need it: types, tables and helpers."""

from __future__ import annotations

import textwrap

from clcuda.lang.codegen.c.code import SCALAR_NAMES, initialiser
from clcuda.lang.codegen.c.names import Names, words
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    DOUBLE,
    HALF,
    Array,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Type,
    Vector,
)

_ARRAY = """\
template <typename T> struct array{rank} {{
    T *data;
    long long shape[{rank}], strides[{rank}];  // strides are in bytes
    __device__ T &operator()({indices}) const {{
        return *(T *)((char *)data + {offset});
    }}
}};"""
_DOUBLE4 = "struct __align__(16) double4 { double x, y, z, w; };  // CUDA 13 deprecates its own"


class Unit:
    """The declarations of one translation unit, each after those that it uses."""

    def __init__(self) -> None:
        self.names = Names()
        self.names.lasting("Half")
        self.declarations: dict[str, None] = {}
        self._structs: dict[Struct, str] = {}
        self._fields: dict[Struct, dict[str, str]] = {}
        self._tables: dict[tuple[str, str], str] = {}

    def require(self, declaration: str) -> None:
        self.declarations[declaration] = None

    def helper(self, result: Type, name: str, params: dict[str, Type], *body: str) -> str:
        """Define an overload of the device function `name`, and give that name."""
        listed = ", ".join(self.declare(kind, param) for param, kind in params.items())
        lines = "".join(f"    {line}\n" for line in body)
        self.require(f"static __device__ {self.declare(result, name)}({listed}) {{\n{lines}}}")
        return name

    def spell(self, kind: Type) -> str:
        match kind:
            case Scalar():
                if kind == HALF:
                    self.require("struct Half { unsigned short bits; };")
                return kind.spelling(SCALAR_NAMES, "CUDA")
            case Vector():
                if (kind.element, kind.count) == (DOUBLE, 4):
                    self.require(_DOUBLE4)
                return kind.name
            case Struct():
                return self._structs.get(kind) or self._define(kind)
            case Pointer(element) | FixedArray(element):
                return self.declare(element, "*")
            case Array(element, rank):
                indices = ", ".join(f"long long i{axis}" for axis in range(rank))
                offset = " + ".join(f"i{axis} * strides[{axis}]" for axis in range(rank))
                self.require(_ARRAY.format(rank=rank, indices=indices, offset=offset))
                return f"array{rank}<{self.spell(element)}>"
        return "void"

    def declare(self, kind: Type, name: str) -> str:
        if isinstance(kind, FixedArray) and kind.shape:
            return self.declare(kind.element, name + "".join(f"[{n}]" for n in kind.shape))
        spelling = self.spell(kind)
        return spelling + name if spelling.endswith("*") else f"{spelling} {name}"

    def field(self, kind: Struct, name: str) -> str:
        self.spell(kind)
        return name if isinstance(kind, Vector) else self._fields[kind][name]

    def table(self, table: ir.Table) -> str:
        assert isinstance(table.type, FixedArray) and isinstance(table.type.element, Scalar)
        element = table.type.element
        items = ", ".join(initialiser(element, value).text for value in table.values)
        key = (element.name, items)
        if key not in self._tables:
            name = self._tables[key] = self.names.lasting("table")
            rows = "\n    ".join(textwrap.wrap(items, 96, break_on_hyphens=False))
            head = self.declare(table.type, name)
            self.require(f"static __device__ const {head} = {{\n    {rows}\n}};")
        return self._tables[key]

    def _define(self, kind: Struct) -> str:
        # Only types have capitals, and one letter alone could be a macro.
        name = "".join(word.capitalize() for word in words(kind.name))
        name = self._structs[kind] = self.names.lasting(name + "Struct" * name.isupper())
        members = Names()
        fields = self._fields[kind] = {field: members.local(field) for field, _ in kind.fields}
        lines = "".join(f"    {self.declare(t, fields[field])};\n" for field, t in kind.fields)
        self.require(f"struct {name} {{\n{lines}}};")
        return name
