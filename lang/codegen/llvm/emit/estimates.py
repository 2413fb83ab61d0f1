"""Quotients and roots from AVX-512's estimates, several times faster than from its divider.

A last step on the remainder makes a result exact where it can be, and else right to about its last
bit. At zero and infinity the steps give NaN, and the estimate itself is right.
"""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Builder, Reg, constant
from clcuda.lang.codegen.llvm.target import Target

_BITS = 512
_OWN_ROOTS = constant("i32", 0b10_0110_0000)  # LLVM's classes of both zeros and of infinity


def apply_to(target: Target, x: Reg) -> bool:
    return target.has("avx512f") and x.is_float and x.lanes * x.bits >= _BITS


def _estimate(b: Builder, name: str, x: Reg) -> Reg:
    """Right to 14 bits."""
    lanes, suffix = _BITS // x.bits, "ps" if x.element == "float" else "pd"
    parts = [b.shuffle(x, range(start, start + lanes)) for start in range(0, x.lanes, lanes)]
    name, every = f"llvm.x86.avx512.{name}14.{suffix}.512", constant(f"i{lanes}", -1)
    return b.concatenate([b.call(name, part, part, part, every) for part in parts])


def _remainder(b: Builder, whole: Reg | float, x: Reg, y: Reg) -> Reg:
    return b.intrinsic("fma", b.value(x.element, x.lanes, f"fneg {x}"), y, whole)


def _unless_nan(b: Builder, refined: Reg, rough: Reg) -> Reg:
    return b.select(b.compare("ord", refined, 0), refined, rough)


def quotient(b: Builder, x: Reg, y: Reg) -> Reg:
    inverse = _estimate(b, "rcp", y)
    if x.element == "double":
        better = b.intrinsic("fma", inverse, _remainder(b, 1.0, y, inverse), inverse)
        inverse = _unless_nan(b, better, inverse)
    rough = b.op("fmul", x, inverse)
    return _unless_nan(b, b.intrinsic("fma", _remainder(b, x, rough, y), inverse, rough), rough)


def root(b: Builder, x: Reg) -> Reg:
    inverse = _estimate(b, "rsqrt", x)
    rough, half = b.op("fmul", x, inverse), b.op("fmul", inverse, 0.5)
    if x.element == "double":
        error = _remainder(b, 0.5, rough, half)
        rough, half = (b.intrinsic("fma", each, error, each) for each in (rough, half))
    refined = b.intrinsic("fma", _remainder(b, x, rough, rough), half, rough)
    return b.select(
        b.call(f"llvm.is.fpclass.{x.mangled}", Reg("i1", x.lanes, ""), x, _OWN_ROOTS), x, refined
    )


def inverse_root(b: Builder, x: Reg) -> Reg:
    better = rough = _estimate(b, "rsqrt", x)
    for _ in range(1 if x.element == "float" else 2):
        error = _remainder(b, 1.0, b.op("fmul", x, better), better)
        better = b.intrinsic("fma", b.op("fmul", better, 0.5), error, better)
    return b.select(b.compare("ord", error, 0), better, rough)
