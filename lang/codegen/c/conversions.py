"""Conversions between scalars, with the language's meaning where C's or the hardware's differs."""

from __future__ import annotations

from clcuda.lang.codegen.c.code import Code, binary, call, cast, literal
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir.types import BOOL, DOUBLE, FLOAT, HALF, INT, LONG, UINT, ULONG, Scalar

# The rounding built-ins that a conversion to an integer can do by itself.
ROUNDING_MODES = {"ffloor": "rd", "fceiling": "ru", "ftruncate": "rz", "fround": "rn"}

_INTRINSIC_NAMES = {INT: "int", UINT: "uint", LONG: "ll", ULONG: "ull"}


def convert(unit: Unit, value: Code, source: Scalar, target: Scalar) -> Code:
    if source == target:
        return value
    if source == HALF:
        return convert(unit, _from_half(unit, value), FLOAT, target)
    if target == HALF:
        # An integer that a float would round is past the largest half anyway.
        wide = DOUBLE if source == DOUBLE else FLOAT
        return _to_half(unit, convert(unit, value, source, wide), wide)
    if target == BOOL:
        return binary(value, "!=", Code("0"))
    if source.kind == "float" and target.is_integer:
        return _to_integer(unit, value, source, target)
    return cast(target, value)


def saturates_in_hardware(source: Scalar, target: Scalar) -> bool:
    """From or to 64 bits, the GPU turns NaN into the top bit rather than 0."""
    return source == FLOAT and target in (INT, UINT)


def intrinsic(source: Scalar, target: Scalar, mode: str = "rz") -> str:
    return f"__{source}2{_INTRINSIC_NAMES[target]}_{mode}"


def _to_integer(unit: Unit, value: Code, source: Scalar, target: Scalar) -> Code:
    if saturates_in_hardware(source, target):
        return call(intrinsic(source, target), value)
    if target in _INTRINSIC_NAMES:
        result = f"isnan(x) ? 0 : {intrinsic(source, target)}(x)"
    else:
        least, most = (literal(INT, limit).text for limit in target.limits)
        whole = _to_integer(unit, Code("x"), source, INT)
        result = cast(target, Code(f"max({least}, min({whole.text}, {most}))")).text
    return call(unit.helper(target, f"to_{target}", {"x": source}, f"return {result};"), value)


def _from_half(unit: Unit, value: Code) -> Code:
    instruction = 'asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));'
    name = unit.helper(FLOAT, "to_float", {"x": HALF}, "float wide;", instruction, "return wide;")
    return call(name, value)


def _to_half(unit: Unit, value: Code, source: Scalar) -> Code:
    register = "f" if source == FLOAT else "d"
    instruction = f'asm("cvt.rn.f16.f{source.bits} %0, %1;" : "=h"(h.bits) : "{register}"(x));'
    name = unit.helper(HALF, "to_half", {"x": source}, "Half h;", instruction, "return h;")
    return call(name, value)
