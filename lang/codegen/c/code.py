"""Pieces of C text that know their precedence, and C's literals."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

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

_ESCAPES = {ord("\n"): r"\n", ord("\t"): r"\t", ord('"'): r"\"", ord("\\"): "\\\\"}


class Code(NamedTuple):
    """An expression whose C type is exactly that of its IR node."""

    text: str
    level: int = POSTFIX
    # The same bits before their cast to a signed type: a coordinate, or arithmetic that may wrap.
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


def call(function: str, *arguments: Code) -> Code:
    return Code(f"{function}({', '.join(argument.text for argument in arguments)})")


def decimal(value: float, is_single: bool) -> str:
    """The shortest literal for a finite float or double."""
    if is_single:
        shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        value = next(short for short in shortened if _rounds_to(short, value))
    return f"{value!r}{'f' * is_single}"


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
