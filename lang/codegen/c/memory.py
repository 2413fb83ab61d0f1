"""Accesses that other threads must see: loads and stores that pass every cache."""

from __future__ import annotations

from dataclasses import replace

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir.types import NARROW_FLOATS, UINT16, VOID, Pointer, Storable, Struct, Type


def load_uncached(unit: Unit, kind: Type, pointer: Code) -> Code:
    """A load through a pointer of type `kind`. C++ copies a volatile struct only by fields."""
    assert isinstance(kind, Pointer) and not isinstance(kind.element, Pointer)
    loads = [load_uncached(unit, part, Code(f"&p->{name}")) for name, part in _fields(unit, kind)]
    value = unit.construct(kind.element, loads).text if loads else _volatile(unit, kind)
    return call(
        unit.helper(kind.element, "load_uncached", {"p": kind}, f"return {value};"), pointer
    )


def store_uncached(unit: Unit, kind: Type, pointer: Code, value: Code) -> Code:
    assert isinstance(kind, Pointer)
    body = [
        store_uncached(unit, part, Code(f"&p->{name}"), Code(f"a.{name}")).text + ";"
        for name, part in _fields(unit, kind)
    ] or [f"{_volatile(unit, kind)} = a;"]
    name = unit.helper(VOID, "store_uncached", {"p": kind, "a": kind.element}, *body)
    return call(name, pointer, value)


def _volatile(unit: Unit, kind: Pointer) -> str:
    return f"*(volatile {unit.spell(kind)})p"


def _fields(unit: Unit, kind: Pointer) -> list[tuple[str, Pointer]]:
    """The C name of each field behind a pointer, and the type of a pointer to it."""
    fields: list[tuple[str, Storable]] = [("bits", UINT16)] if kind.element in NARROW_FLOATS else []
    if isinstance(kind.element, Struct):
        fields = [(unit.field(kind.element, name), part) for name, part in kind.element.fields]
    return [(name, replace(kind, element=part)) for name, part in fields]
