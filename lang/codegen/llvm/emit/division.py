"""Division of integers. No processor divides vectors of them, so those go by way of doubles.

Each is a product with the divisor's inverse, which LLVM works out once if the divisor is invariant.
A quotient by zero is zero, and the least integer over -1 wraps.
"""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Builder, Reg, constant
from clcuda.lang.codegen.llvm.target import Target

_EXACT_BITS = 49  # of a dividend whose one product with the inverse is close enough
_JUST_BELOW_ONE = 1 - 2.0**-50  # outweighs five roundings


def _known(x: Reg) -> int | None:
    text = x.name.removeprefix(f"splat ({x.element} ").removesuffix(")")
    return int(text) if text.lstrip("-").isdigit() else None


class Division:
    """`sign` is "s" or "u". The quotient is rounded down if it `floors`, and else towards zero."""

    def __init__(self, b: Builder, target: Target, sign: str, floors: bool) -> None:
        self._b = b
        self._target = target
        self._sign = sign
        self._floors = floors and sign == "s"

    def remainder(self, x: Reg, y: Reg) -> Reg:
        b = self._b
        if x.lanes or _known(y) is not None:
            return b.op("sub", x, b.op("mul", self.quotient(x, y), y))
        # The instruction gives the remainder too, which shortens a chain such as Euclid's.
        rest = b.op(self._sign + "rem", x, b.select(self._may_trap(y), y.like(1), y))
        if self._floors:
            differs = b.compare("slt", b.op("xor", x, y), 0)
            is_off = b.op("and", b.compare("ne", rest, 0), differs)
            rest = b.select(is_off, b.op("add", rest, y), rest)
        return b.select(b.compare("eq", y, 0), x, rest)

    def quotient(self, x: Reg, y: Reg) -> Reg:
        b, known = self._b, _known(y)
        if not x.lanes or (known and (x.bits <= 32 or known.bit_count() == 1)):
            return self._by_instruction(x, y)
        if x.bits == 32:
            return self._of_small(x, y)
        result, converts = b.slot(x), self._target.converts_longs
        if converts:
            size = b.intrinsic("abs", x, constant("i1", 0)) if self._sign == "s" else x
            is_small = b.compare("ult", size, 1 << _EXACT_BITS)
        else:
            is_small = b.compare("ult", b.op("or", x, y), 1 << 31)
        for small in b.either(b.all(is_small)):
            if converts:
                found = self._of_small(x, y) if small else self._floored(x, y, self._of_large(x, y))
            elif small:
                natural = Division(b, self._target, "s", floors=False)
                narrow_y = constant("i32", known, y.lanes) if known else b.resize(y, "i32")
                found = b.resize(natural.quotient(b.resize(x, "i32"), narrow_y), "i64")
            else:
                found = self._by_instruction(x, y)
            b.store(found, result)
        return b.load(x, result)

    def _by_instruction(self, x: Reg, y: Reg) -> Reg:
        b, known = self._b, _known(y)
        if self._floors and known and known > 0:
            sign = b.op("ashr", x, x.bits - 1)
            return b.op("xor", b.op("udiv", b.op("xor", x, sign), y), sign)
        if known not in (None, 0, -1):
            return self._floored(x, y, b.op(self._sign + "div", x, y))
        safe = b.select(self._may_trap(y), y.like(1), y)
        return self._floored(x, y, self._unless_trapping(x, y, b.op(self._sign + "div", x, safe)))

    def _floored(self, x: Reg, y: Reg, truncated: Reg) -> Reg:
        if not self._floors:
            return truncated
        b = self._b
        rest = b.op("sub", x, b.op("mul", truncated, y))
        inexact = b.op("and", b.compare("ne", rest, 0), b.compare("slt", b.op("xor", rest, y), 0))
        return b.op(
            "sub", truncated, b.resize(b.op("and", inexact, b.compare("ne", y, 0)), x.element)
        )

    def _may_trap(self, y: Reg) -> Reg:
        """Whether a divisor is 0, or is -1, which overflows under the least integer."""
        b = self._b
        return (
            b.compare("ult", b.op("add", y, 1), 2) if self._sign == "s" else b.compare("eq", y, 0)
        )

    def _unless_trapping(self, x: Reg, y: Reg, quotient: Reg) -> Reg:
        b = self._b
        return b.select(self._may_trap(y), b.op("and", b.op("sub", x.like(0), x), y), quotient)

    def _real(self, x: Reg) -> Reg:
        return self._b.convert(self._sign + "itofp", x, "double")

    def _whole(self, x: Reg, like: Reg) -> Reg:
        return self._b.convert(f"fpto{self._sign}i", x, like.element)

    def _of_small(self, x: Reg, y: Reg) -> Reg:
        """Half a unit more in the dividend keeps the product clear of every whole number."""
        if self._floors and self._target.is_x86 and not self._target.has("sse4.1"):
            truncating = Division(self._b, self._target, self._sign, floors=False)
            return self._floored(x, y, truncating.quotient(x, y))  # `floor` would be a call
        b, dividend = self._b, self._real(x)
        inverse = b.op("fdiv", dividend.like(1), self._real(y))
        if self._floors:
            half = b.op("fmul", b.intrinsic("fabs", inverse), 0.5)
            real = b.intrinsic("floor", b.intrinsic("fmuladd", dividend, inverse, half))
        else:
            half = b.intrinsic("copysign", dividend.like(0.5), dividend)
            real = b.op("fmul", b.op("fadd", dividend, half), inverse)
        return self._unless_trapping(x, y, self._whole(real, x))

    def _of_large(self, x: Reg, y: Reg) -> Reg:
        """Two estimates that never overshoot leave the truncated quotient at most one short."""
        b, divisor = self._b, self._real(y)
        inverse = b.op("fdiv", divisor.like(_JUST_BELOW_ONE), divisor)
        total, rest = x.like(0), x
        for _ in range(2):
            part = self._whole(b.op("fmul", self._real(rest), inverse), x)
            total, rest = b.op("add", total, part), b.op("sub", rest, b.op("mul", part, y))
        sizes, one = [rest, y], x.like(1)
        if self._sign == "s":
            sizes = [b.intrinsic("abs", each, constant("i1", 0)) for each in sizes]
            one = b.op("or", b.op("ashr", b.op("xor", x, y), 63), 1)
        total = b.select(b.compare("uge", *sizes), b.op("add", total, one), total)
        return self._unless_trapping(x, y, total)
