"""Lowers `Check` nodes. One scalar test covers a whole segment of lane-affine indices."""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Reg, i32, i64
from clcuda.lang.codegen.llvm.emit.context import STOP, Context
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided
from clcuda.lang.codegen.llvm.runtime.abi import Fault, Site
from clcuda.lang.codegen.llvm.runtime.support import FRAME, define_strided_fault
from clcuda.lang.ir import nodes as ir


def lower(
    cx: Context, check: ir.Check, index: Leaf, length: Reg, region: Reg | None = None
) -> None:
    """Fault unless each active lane's signed `index` is below `length`, a long."""
    b = cx.b
    first = index.bases[0] if isinstance(index, Strided) else index
    site = cx.unit.site(Site("index", check.span, check.array, check.axis))
    limit = b.intrinsic("umin", length, 1 << 31) if first.bits == 32 else length
    if isinstance(index, Strided):
        _lower_strided(cx, index, length, limit, site, region)
        return
    bad = _outside(cx, index, limit)
    with b.when(b.any(bad) if bad.lanes else bad, likely=False):
        lane = b.first_lane(b.to_bits(bad)) if bad.lanes else cx.first_active()
        facts = [b.extract(fact, lane) if fact.lanes else fact for fact in (index, length)]
        if region:
            b.set_word(FRAME, Fault.REGION, b.extract(region, lane) if region.lanes else region)
        cx.fault(site, lane, facts)


def lower_wrapping(cx: Context, check: ir.Check, index: Reg, length: Reg) -> Reg:
    """Checks an index that counts from the end if it is negative, and gives it as counted.

    Few are negative, so the one comparison that a check needs anyway sees to both.
    """
    b = cx.b
    b.store(index, result := b.slot(index))
    bad = _outside(cx, index, b.intrinsic("umin", length, 1 << 31) if index.bits == 32 else length)
    with b.when(b.any(bad) if bad.lanes else bad, likely=False):
        extent = b.resize(length, index.element)
        from_end = b.op("add", index, cx.lanes.vector(extent) if index.lanes else extent)
        b.store(counted := b.select(b.compare("slt", index, 0), from_end, index), result)
        lower(cx, check, counted, length)
    return b.load(index, result)


def _outside(cx: Context, index: Reg, limit: Reg) -> Reg:
    limit = cx.b.resize(limit, index.element)
    bad = cx.b.compare("uge", index, cx.lanes.vector(limit) if index.lanes else limit)
    return cx.narrowed(bad) if bad.lanes else bad


def _lower_strided(
    cx: Context, index: Strided, length: Reg, limit: Reg, site: int, region: Reg | None
) -> None:
    b, width = cx.b, cx.layout.length
    span = index.stride * (width - 1)
    for segment, base in enumerate(index.bases):
        base = b.resize(base, "i64", signed=True)
        if cx.mask is None or cx.bailout:
            bits = i64((1 << width) - 1)
            lowest = b.op("add", base, min(span, 0))
            bad = b.compare("uge", lowest, b.intrinsic("usub.sat", limit, abs(span)))
            if cx.bailout:
                b.jump_unless(b.invert(bad), cx.bailout, likely=True)
                continue
        else:
            # The indices run one way, so the first and the last active lanes decide.
            bits = b.op("and", b.op("lshr", b.to_bits(cx.mask), segment * width), (1 << width) - 1)
            last = b.op("xor", b.intrinsic("ctlz", bits, Reg("i1", 0, "0")), bits.bits - 1)
            ends = [
                b.op("add", base, b.op("mul", b.resize(lane, "i64"), index.stride))
                for lane in (b.first_lane(bits), last)
            ]
            outside = b.compare("uge", b.intrinsic("umax", *ends), limit)
            bad = b.op("and", outside, b.compare("ne", bits, 0))
        with b.when(bad, likely=False):
            if region:
                b.set_word(FRAME, Fault.REGION, region)
            bits = b.resize(bits, "i64")
            facts = (i32(site), i32(segment * width), bits, base, i64(index.stride), length, limit)
            b.call(define_strided_fault(b.module), None, FRAME, *facts, declare=False)
            b.jump(STOP)
