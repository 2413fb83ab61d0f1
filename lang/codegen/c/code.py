"""Pieces of C text that know their precedence, and C's literals."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from clcuda.lang.ir.nodes import Number
from clcuda.lang.ir.types import BOOL, DOUBLE, FLOAT, HALF, INT, LONG, UINT, ULONG, Scalar

CHOICE, OR, AND, BIT_OR, BIT_XOR, BIT_AND, EQUALITY, ORDER, SHIFT, SUM, PRODUCT = range(11)
UNARY, POSTFIX = 11, 12

_LEVELS = {
    "||": OR, "&&": AND, "|": BIT_OR, "^": BIT_XOR, "&": BIT_AND, "==": EQUALITY, "!=": EQUALITY,
    "<": ORDER, ">": ORDER, "<=": ORDER, ">=": ORDER, "<<": SHIFT, ">>": SHIFT,
    "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "%": PRODUCT,
}  # fmt: skip
# Where C's own precedence surprises readers, an operand must bind at least this tightly.
_CLEAR = {
    OR: BIT_OR, BIT_OR: UNARY, BIT_XOR: UNARY, BIT_AND: UNARY, EQUALITY: SHIFT, SHIFT: UNARY,
}  # fmt: skip

SCALAR_NAMES = {
    "bool": "bool", "int8": "signed char", "uint8": "unsigned char", "int16": "short",
    "uint16": "unsigned short", "int": "int", "uint": "unsigned", "long": "long long",
    "ulong": "unsigned long long", "half": "Half", "float": "float", "double": "double",
}  # fmt: skip
_SUFFIXES = {INT: "", UINT: "u", LONG: "LL", ULONG: "ULL"}
_ESCAPES = {ord("\n"): r"\n", ord("\t"): r"\t", ord('"'): r"\"", ord("\\"): "\\\\"}


class Code(NamedTuple):
    """An expression whose C type is exactly that of its IR node."""

    text: str
    level: int = POSTFIX
    # The same value before its cast to int, if it is made of CUDA's unsigned coordinates.
    unsigned: Code | None = None

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def binary(left: Code, sign: str, right: Code) -> Code:
    level = _LEVELS[sign]
    least = _CLEAR.get(level, level)
    chained = left.level == level and level not in (EQUALITY, SHIFT)
    regrouped = right.level == level and level in (AND, OR)
    first = left.text if chained else left.within(least)
    second = right.text if regrouped else right.within(max(least, level + 1))
    return Code(f"{first} {sign} {second}", level)


def unary(sign: str, operand: Code) -> Code:
    doubled = sign == "-" and operand.text.startswith("-")
    return Code(sign + operand.within(POSTFIX if doubled else UNARY), UNARY)


def cast(to: Scalar, operand: Code) -> Code:
    return unary(f"({to.spelling(SCALAR_NAMES, 'CUDA')})", operand)


def call(function: str, *arguments: Code) -> Code:
    return Code(f"{function}({', '.join(argument.text for argument in arguments)})")


def literal(kind: Scalar, value: Number) -> Code:
    if kind == BOOL:
        return Code("true" if value else "false")
    if kind == HALF:
        return Code(f"Half{{0x{struct.pack('>e', value).hex()}}}")
    if kind in (FLOAT, DOUBLE):
        text = _real(kind, float(value))
    elif kind not in _SUFFIXES:
        return cast(kind, literal(INT, value))
    elif value < 0 and value == kind.limits[0]:  # its magnitude is no literal of this type
        return Code(f"{int(value) + 1}{_SUFFIXES[kind]} - 1", SUM)
    else:
        is_pattern = kind.kind == "unsigned" and value >= 1 << 31
        text = f"{int(value):{'#x' if is_pattern else 'd'}}{_SUFFIXES[kind]}"
    return Code(text, UNARY if text.startswith("-") else POSTFIX)


def initialiser(kind: Scalar, value: Number) -> Code:
    """`literal` as a constant expression of C, which the bit casts for inf and NaN are not."""
    if kind in (FLOAT, DOUBLE) and not math.isfinite(value):
        dividend = 0 if math.isnan(value) else math.copysign(1, value)
        return binary(literal(kind, dividend), "/", literal(kind, 0))
    return literal(kind, value)


def _real(kind: Scalar, value: float) -> str:
    suffix = "f" if kind == FLOAT else ""
    if not math.isfinite(value):
        if kind == FLOAT:
            return f"__uint_as_float(0x{struct.pack('>f', value).hex()})"
        return f"__longlong_as_double(0x{struct.pack('>d', value).hex()})"
    if kind == FLOAT:
        shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        value = next(short for short in shortened if _rounds_to(short, value))
    return f"{value!r}{suffix}"


def _rounds_to(decimal: float, single: float) -> bool:
    """Whether `decimal` reads as the float `single`, with room for its own rounding error."""
    if decimal == single:
        return True
    nearby = (math.nextafter(decimal, -math.inf), math.nextafter(decimal, math.inf))
    try:
        return struct.pack("<2f", *nearby) == struct.pack("<2f", single, single)
    except OverflowError:
        return False


def string(text: str) -> Code:
    """A string literal in plain ASCII, with no trigraph."""
    pieces = [
        _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in text.encode(errors="replace")
    ]
    body = "".join(pieces)
    while "??" in body:
        body = body.replace("??", r"?\?")
    return Code(f'"{body}"')
