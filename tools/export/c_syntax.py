"""Names, types, strings and constants of the kernel language, as C."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from clcuda.lang.codegen.c.cuda.builtins import RESERVED
from clcuda.lang.codegen.c.names import Names, words
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import NARROW_FLOATS, Array, Scalar, Struct, Type, narrow_float_bits

_PLAIN = re.compile(rb"[ !#-9:->@-\[\]-~]")  # no quote, backslash or trigraph

_C_NAMES = {"bool": "bool", "float": "float", "double": "double"}
_C_NAMES |= {narrow.name: f"clcuda_{narrow}" for narrow in NARROW_FLOATS}


class Unexportable(ValueError):
    """Something that an exported library could not do as clcuda does."""


def string(text: str) -> str:
    """A literal that holds `text` and nothing else, whatever it is."""
    data = text.encode("utf-8", "replace").replace(b"\0", b"\\0")
    pieces = (chr(byte) if _PLAIN.match(bytes([byte])) else f"\\{byte:03o}" for byte in data)
    return '"' + "".join(pieces).replace("\\012", "\\n") + '"'


def braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(str(int(i)) if isinstance(i, int) else str(i) for i in items) + "}"


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A valid identifier for each of some parameters or fields."""
    used, result = set(taken), []
    for name in names:
        text = Names(RESERVED).identifier(name)
        while text in used or text.endswith("_t") or text.startswith("clcuda_"):
            text = f"{text}_" if not text.startswith("clcuda_") else f"v_{text}"
        used.add(text)
        result.append(text)
    return result


def field_names(struct: Struct) -> list[str]:
    return distinct(name for name, _ in struct.fields)


class Spelling:
    """The public names of one library, and the declarations of the types that it has met."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.declarations: list[str] = []
        self.layout_checks: list[str] = []
        self._types: dict[Type, str] = {}
        self._owners = {name: "the library's own function" for name in OWN_FUNCTIONS}

    def claim(self, name: str, owner: str) -> str:
        """The public name for `name`. Two things may not share one."""
        text = "_".join(words(name))
        if text in self._owners:
            raise Unexportable(
                f"{owner} and {self._owners[text]} would both be {self.prefix}_{text}; rename one"
            )
        self._owners[text] = owner
        return f"{self.prefix}_{text}"

    def type(self, type_: Type) -> str:
        if isinstance(type_, Scalar):
            if type_.is_integer:
                return f"{'u' * (type_.kind == 'unsigned')}int{type_.bits}_t"
            return type_.spelling(_C_NAMES, "export")
        if type_ not in self._types:
            assert isinstance(type_, Struct | Array), type_
            declare = self._struct(type_) if isinstance(type_, Struct) else self._array(type_)
            self._types[type_] = declare
        return self._types[type_]

    def constant(self, value: ir.Expr) -> str:
        """An initialiser made of `Const` and `Make`."""
        if isinstance(value, ir.Make):
            return braces(map(self.constant, value.fields))
        assert isinstance(value, ir.Const) and isinstance(value.type, Scalar)
        number, cast = value.value, f"({self.type(value.type)})"
        if value.type in NARROW_FLOATS:
            return f"{cast}{narrow_float_bits(value.type, number)}"
        if value.type.kind != "float":
            return f"{cast}{'-' * (number < 0)}{abs(int(number))}ull"
        if math.isfinite(number):
            return cast + float(number).hex()
        return cast + ("NAN" if math.isnan(number) else "-INFINITY"[number > 0 :])

    def _struct(self, struct: Struct) -> str:
        fields = [
            f"{self.type(member)} {name};"
            for name, (_, member) in zip(field_names(struct), struct.fields, strict=True)
        ]
        if struct.align > max(member.align for _, member in struct.fields):
            fields[0] = f"CLCUDA_ALIGNED({struct.align}) {fields[0]}"
        name = self.claim(struct.name, f"the type {struct}")
        self.declarations.append(f"typedef struct {{ {' '.join(fields)} }} {name};")
        self.layout_checks.append(f'_Static_assert(sizeof({name}) == {struct.size}, "{name}");')
        return name

    def _array(self, array: Array) -> str:
        element, rank = self.type(array.element), array.rank
        name = self.claim(f"array{rank}-{array.element}", f"the type {array}")
        maker = self.claim(f"dense{rank}-{array.element}", f"the maker of {array}")
        lengths = [f"n{axis}" for axis in range(rank)]
        strides = [" * ".join([*lengths[axis + 1 :], "size"]) for axis in range(rank)]
        self.declarations.append(
            f"typedef struct {{ {element} *data; int64_t shape[{rank}], strides[{rank}]; }} {name};"
            f"\nstatic inline {name} {maker}({element} *data, int64_t {', int64_t '.join(lengths)})"
            f" {{\n    const int64_t size = sizeof *data;"
            f"\n    {name} array = {{data, {braces(lengths)}, {braces(strides)}}};"
            "\n    return array;\n}"
        )
        return name


OWN_FUNCTIONS = ("error", "device", "use_device")
