"""Casts between scalar types, in forms that vectorise and call no support library."""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.codegen.llvm.builder import Builder, Reg
from clcuda.lang.codegen.llvm.emit.values import element_of
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir.types import BFLOAT16, BOOL, DOUBLE, FLOAT, HALF, LONG, Scalar


def cast(b: Builder, target: Target, x: Reg, source: Scalar, result: Scalar) -> Reg:
    native_half = target.is_arm or target.has("f16c")
    element = element_of(result)
    if source == result:
        return x
    if source == BFLOAT16:
        wide = b.convert("bitcast", b.op("shl", b.resize(x, "i32"), 16), "float")
        return cast(b, target, wide, FLOAT, result)
    if source == HALF:
        if native_half:
            x = b.convert("fpext", b.convert("bitcast", x, "half"), "float")
        return cast(b, target, x if native_half else _widen_half(b, x), FLOAT, result)
    if result == HALF:
        # Any integer that a float rounds is past the largest half already.
        x = _round_to_odd(b, x) if source == DOUBLE else cast(b, target, x, source, FLOAT)
        if native_half:
            return b.convert("bitcast", b.convert("fptrunc", x, "half"), "i16")
        return _narrow_to_half(b, x)
    if result == BFLOAT16:
        return _narrow_to_bfloat16(b, target, x, source)
    for kind in (source, result):
        if kind.widens_to == FLOAT:  # its bits would be taken for an integer below
            raise CompilerBug(f"the CPU has no conversion for the type {kind}")
    if result == BOOL:
        return b.compare("une" if x.is_float else "ne", x, 0)
    if not x.is_float:
        signed = source.kind == "signed"
        if result.kind == "float" and signed and _is_slow(target, x, x.bits):
            is_small = b.compare("ult", b.op("add", x, 1 << 31), 1 << 32)
            return _through_ints(b, is_small, lambda kind: _to_float(b, x, kind, element))
        if result.kind == "float":
            return b.convert("sitofp" if signed else "uitofp", x, element)
        return b.resize(x, element, signed)
    if result.kind == "float":
        return b.convert("fpext" if result == DOUBLE else "fptrunc", x, element)
    return _saturate(b, target, x, result)


def fitting_cast(b: Builder, target: Target, x: Reg, result: Scalar) -> Reg:
    """A float as an integer. A lane that does not fit gets any value."""
    opcode, element = "fptosi" if result.limits[0] else "fptoui", element_of(result)
    if result == LONG and _is_slow(target, x, result.bits):
        is_small = b.compare("olt", b.intrinsic("fabs", x), 2.0**31)
        whole = _through_ints(
            b, is_small, lambda kind: b.resize(b.convert(opcode, x, kind), element, signed=True)
        )
    else:
        whole = b.convert(opcode, x, element)
    return b.value(element, x.lanes, f"freeze {whole}")


def _is_slow(target: Target, x: Reg, bits: int) -> bool:
    return x.lanes > 1 and bits == 64 and not target.converts_longs


def _to_float(b: Builder, x: Reg, by_way_of: str, element: str) -> Reg:
    return b.convert("sitofp", b.resize(x, by_way_of), element)


def _through_ints(b: Builder, is_small: Reg, convert: Callable[[str], Reg]) -> Reg:
    """Most longs are small, and a processor that converts them one by one converts ints at once."""
    slot = None
    for small in b.either(b.all(is_small), likely=True):
        value = convert("i32" if small else "i64")
        b.store(value, slot := slot or b.slot(value))
    assert slot
    return b.load(value, slot)


def _saturate(b: Builder, target: Target, x: Reg, result: Scalar) -> Reg:
    """LLVM's own saturating conversion runs lane by lane on x86."""
    least, greatest = result.limits
    whole = fitting_cast(b, target, x, result)
    whole = b.select(b.compare("oge", x, float(greatest + 1)), whole.like(greatest), whole)
    if least:
        whole = b.select(b.compare("olt", x, float(least)), whole.like(least), whole)
    return b.select(b.compare("ord" if least else "ogt", x, 0), whole, 0)


def _round_to_odd(b: Builder, x: Reg) -> Reg:
    """A float that rounds to the same half as the double `x` does."""
    near = b.convert("fptrunc", x, "float")
    back = b.convert("fpext", near, "double")
    overshot = b.compare("ogt", b.intrinsic("fabs", back), b.intrinsic("fabs", x))
    bits = b.op("sub", b.convert("bitcast", near, "i32"), b.resize(overshot, "i32"))
    odd = b.op("or", bits, b.resize(b.compare("one", back, x), "i32"))
    return b.convert("bitcast", odd, "float")


def _narrow_to_bfloat16(b: Builder, target: Target, x: Reg, source: Scalar) -> Reg:
    near = _round_to_odd(b, x) if source == DOUBLE else cast(b, target, x, source, FLOAT)
    bits = b.convert("bitcast", near, "i32")
    if source.is_integer and source.size >= 4:  # round to odd here too, so as to make no tie
        back = cast(b, target, near, FLOAT, source)
        is_below = b.compare("slt" if source.kind == "signed" else "ult", x, back)
        overshot = b.op("xor", is_below, b.compare("olt", near, 0))
        odd = b.op("or", b.op("sub", bits, b.resize(overshot, "i32")), 1)
        bits = b.select(b.compare("ne", x, back), odd, bits)
    tie = b.op("and", b.op("lshr", bits, 16), 1)
    upper = b.op("lshr", b.op("add", b.op("add", bits, 0x7FFF), tie), 16)
    return b.resize(b.select(b.compare("ord", near, 0), upper, 0x7FC0), "i16")


def _widen_half(b: Builder, x: Reg) -> Reg:
    bits = b.resize(x, "i32")
    magnitude = b.op("shl", b.op("and", bits, 0x7FFF), 13)
    finite = b.op("fmul", b.convert("bitcast", magnitude, "float"), 2.0**112)
    special = b.compare("uge", magnitude, 0x7C00 << 13)
    wide = b.select(special, b.op("or", magnitude, 0x7F800000), b.convert("bitcast", finite, "i32"))
    return b.convert(
        "bitcast", b.op("or", wide, b.op("shl", b.op("and", bits, 0x8000), 16)), "float"
    )


def _narrow_to_half(b: Builder, x: Reg) -> Reg:
    size = b.intrinsic("fabs", x)
    bits = b.convert("bitcast", size, "i32")
    # Adding a half leaves a subnormal's rounded digits at the bottom of the sum.
    subnormal = b.convert("bitcast", b.op("fadd", size, 0.5), "i32")
    tie = b.op("and", b.op("lshr", bits, 13), 1)
    normal = b.op("lshr", b.op("add", b.op("add", bits, 0xFFF - (112 << 23)), tie), 13)
    half = b.select(
        b.compare("olt", size, 2.0**-14), subnormal, b.intrinsic("umin", normal, 0x7C00)
    )
    half = b.select(b.compare("ord", x, 0), half, 0x7E00)
    sign = b.op("and", b.op("lshr", b.convert("bitcast", x, "i32"), 16), 0x8000)
    return b.resize(b.op("or", half, sign), "i16")
