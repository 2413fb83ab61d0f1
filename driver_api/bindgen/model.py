"""C types as the generator sees them, and their spelling."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import _cffi_backend

from clcuda.driver_api.bindgen import target


@dataclass(frozen=True)
class Primitive:
    name: str
    size: int
    align: int
    signed: bool
    floating: bool


@dataclass(frozen=True)
class Void:
    name: str = "void"


@dataclass(frozen=True)
class Unsupported:
    """A type that cffi lacks. A pointer to one is bound as `void *`."""

    reason: str


@dataclass(frozen=True, eq=False)
class Const:
    of: "Type"


@dataclass(frozen=True, eq=False)
class Pointer:
    of: "Type"


@dataclass(frozen=True, eq=False)
class Array:
    of: "Type"
    length: int | None


@dataclass(frozen=True, eq=False)
class Function:
    of: "Type"  # the result
    parameters: tuple[tuple[str | None, "Type"], ...]
    variadic: bool


@dataclass(frozen=True, eq=False)
class Alias:
    """A typedef. One with an alignment of its own is spelled as its target."""

    name: str
    of: "Type"
    align: int | None = None

    @cached_property
    def weight(self) -> int:
        return weight(self.of) + 1


@dataclass(eq=False)
class Enum:
    tag: str | None
    base: Primitive
    values: dict[str, int] = field(default_factory=dict)
    packed: bool = False
    problem: str | None = None
    keyword: str = "enum"


@dataclass(frozen=True)
class Field:
    name: str | None
    type: "Type"
    bit_offset: int
    width: int | None


@dataclass(eq=False)
class Record:
    """A struct or a union. It is opaque until it has fields, and also if it has a problem."""

    tag: str | None
    keyword: str
    fields: list[Field] | None = None
    size: int = 0
    align: int = 1
    natural_align: int = 1  # as it would be without attributes and pragmas
    natural_offsets: bool = True
    depth: int = 0
    problem: str | None = None


Type = Primitive | Void | Unsupported | Const | Pointer | Array | Function | Alias | Enum | Record

VA_LIST = Unsupported("va_list has no portable layout")


@cache
def primitive(name: str) -> Primitive:
    ctype = _cffi_backend.new_primitive_type(name)
    unsigned = name.startswith(("u", "size_t", "_Bool", "char16", "char32"))
    unsigned |= name in ("char", "wchar_t") and not target.char_is_signed()
    floating = "float" in name or "double" in name
    size, align = _cffi_backend.sizeof(ctype), _cffi_backend.alignof(ctype)
    return Primitive(name, size, align, not unsigned, floating)


def bare(ctype: Type) -> Type:
    """Look through typedefs and qualifiers."""
    while isinstance(ctype, Alias | Const):
        ctype = ctype.of
    return ctype


def element(ctype: Type) -> Type:
    """Look through arrays as well."""
    while isinstance(ctype, Alias | Const | Array):
        ctype = ctype.of
    return ctype


def is_const(ctype: Type) -> bool:
    while isinstance(ctype, Alias | Array):
        ctype = ctype.of
    return isinstance(ctype, Const)


def weight(ctype: Type) -> int:
    """Return the number of parts that the type has with every typedef written out."""
    match ctype:
        case Alias():
            return ctype.weight
        case Function():
            return 1 + weight(ctype.of) + sum(weight(part) for _, part in ctype.parameters)
        case Const() | Pointer() | Array():
            return 1 + weight(ctype.of)
    return 1


def spell(ctype: Type, name: str = "") -> str:
    """Return the C declaration of `name` with this type, or the type alone."""
    match ctype:
        case Const(of=Pointer() as pointer):
            return spell(pointer, f"const {name}".strip())
        case Const():
            return f"const {spell(ctype.of, name)}"
        case Pointer() if isinstance(element(ctype.of), Unsupported):
            return f"void *{name}"
        case Pointer():
            return spell(ctype.of, f"*{name}")
        case Array() | Function():
            name = f"({name})" if name.startswith("*") else name
            if isinstance(ctype, Array):
                return spell(ctype.of, f"{name}[{'' if ctype.length is None else ctype.length}]")
            parts = [spell(part) for _, part in ctype.parameters] + ["..."] * ctype.variadic
            return spell(ctype.of, f"{name}({', '.join(parts) or 'void'})")
        case Alias() if ctype.align:
            return spell(ctype.of, name)
        case Enum() if ctype.packed or not ctype.values:
            return spell(ctype.base, name)
        case Enum() | Record():
            return f"{ctype.keyword} {ctype.tag or '(unnamed)'} {name}".strip()
        case Unsupported():
            return f"void {name}".strip()
    return f"{ctype.name} {name}".strip()
