"""Arrays that a kernel passes through once: an input is fetched ahead, an output skips the cache.

A store that skips the cache spares reading the line first. It is weakly ordered, so a kernel with
atomics or fences has none, and each worker ends with a fence of its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from clcuda.lang import ir
from clcuda.lang.builtins import BUILTINS
from clcuda.lang.cpu.builder import Builder, Reg, i32, i64
from clcuda.lang.cpu.context import Context, Fetch
from clcuda.lang.cpu.nodes import Routine
from clcuda.lang.cpu.speculation import is_stencil
from clcuda.lang.cpu.target import Target
from clcuda.lang.cpu.unit import Unit
from clcuda.lang.cpu.values import Rows
from clcuda.lang.types import Array, Pointer
from clcuda.lang.walk import walk

_LEAST_BYTES = 32 << 20  # a smaller array may still be in the cache when it is next read
_LEAST_BYTES_IN_ROWS = 8 << 20  # a stencil over less is slowed by fetching ahead
_ALIGNMENT = 16  # NumPy gives no more
_LINE = 64
_VECTORS_AHEAD = 64
_BYTES_AHEAD_IN_ROW = 2048
_BYTES_AHEAD_IN_STEP = 1024  # each pass of such a loop reads a short run of memory


def inputs(cx: Context, routines: list[Routine]) -> dict[ir.Var, Fetch]:
    """The array parameters to fetch ahead: in a kernel with no loop, or in a grid-stride loop.

    Fetching costs as much as loading from the cache, so it is done for a small array only if the
    kernel loads from that at one place.
    """
    usage = cx.usage
    summary = usage.of(routines[0])
    is_straight = not (summary.loops or summary.barrier)
    loops = [node for node in walk(routines) if node in usage.in_step]
    loads: Counter[ir.Var] = Counter()
    for node in walk(routines if is_straight else loops):
        match node:
            case ir.Index(base=ir.Ref(var=var)):
                loads[var] += 1
            case ir.Assign(place=ir.Index(base=ir.Ref(var=var))):
                loads[var] -= 1
    ahead = _VECTORS_AHEAD * 4 * max(cx.unit.target.float_lanes, 8)
    return {
        var: Fetch(
            ahead if is_straight else _BYTES_AHEAD_IN_STEP,
            None if is_straight and count == 1 else is_large(cx, var),
        )
        for var, count in loads.items()
        if count and var in usage.parameters
    }


def fetch_ahead(cx: Context, pointer: Rows, fetch: Fetch) -> None:
    if cx.mask is None and cx.layout.segments == 1:
        with cx.b.when(fetch.test) if fetch.test else nullcontext():
            for line in range(0, min(pointer.stride * cx.layout.length, fetch.ahead // 2), _LINE):
                _prefetch(cx.b, cx.b.offset(pointer.bases[0], fetch.ahead + line))


def _prefetch(b: Builder, place: Reg) -> None:
    b.call("llvm.prefetch.p0", None, place, i32(0), i32(3), i32(1))


class Front(NamedTuple):
    """Where a stencil's gangs, `size` bytes apart, fetch an array ahead if `test` holds."""

    start: Reg
    size: int
    test: Reg

    def fetch(self, b: Builder, gang: Reg) -> None:
        with b.when(self.test):
            place = b.offset(self.start, b.resize(gang, "i64"), f"[{self.size} x i8]")
            for line in range(0, min(self.size, _BYTES_AHEAD_IN_ROW // 2), _LINE):
                _prefetch(b, b.offset(place, line))


def has_fronts(target: Target) -> bool:
    """Whether stencils gain by them. AMD's processors fetch long rows as well by themselves."""
    return target.triple.startswith("x86_64") and not target.cpu.startswith("znver")


def front(cx: Context, var: ir.Var, pointers: Sequence[Rows]) -> Front:
    """Given the first gang's accesses. Earlier rows have fetched all but the furthest of them."""
    b, test = cx.b, is_large(cx, var, _LEAST_BYTES_IN_ROWS)
    furthest, *others = (pointer.bases[0] for pointer in pointers)
    for other in others:
        furthest = b.select(b.compare("ugt", other, furthest), other, furthest)
    if skips_cache := cx.streamed.get(var):
        test = b.op("and", test, b.invert(skips_cache))
    size = pointers[0].stride * cx.layout.lanes
    return Front(b.offset(furthest, _BYTES_AHEAD_IN_ROW), size, test)


def outputs(routines: list[Routine], unit: Unit) -> list[ir.Var]:
    """The array parameters that the kernel only stores to."""
    if not unit.target.triple.startswith("x86_64"):
        return []
    uses: Counter[ir.Var] = Counter()
    stored: dict[ir.Var, None] = {}
    for node in walk(routines):
        match node:
            case ir.Op(name=name) if name == "threadfence" or BUILTINS[name].effect == "atomic":
                return []
            case ir.If(then=body) if is_stencil(body):
                return []  # a masked store at each edge would wait for its line
            case ir.Ref(var=var):
                uses[var] += 1
            case ir.Dimension(array=ir.Ref(var=var)):
                uses[var] -= 1
            case ir.Assign(place=ir.Index(base=ir.Ref(var=var))):
                uses[var] -= 1
                stored[var] = None
    return [var for var in stored if var in unit.usage.parameters and not uses[var]]


def is_large(cx: Context, var: ir.Var, least: int = _LEAST_BYTES) -> Reg:
    assert isinstance(var.type, Array | Pointer)
    size = i64(getattr(var.type.element, "size", 0))
    for axis in range(var.type.rank if isinstance(var.type, Array) else 1):
        size = cx.b.op("mul", size, cx.request_word(cx.unit.words[var] + 1 + axis))
    return cx.b.compare("uge", size, least)


def store(b: Builder, value: Reg, pointer: Reg, large: Reg) -> None:
    """Stores all of a vector; past the cache if the array is `large` and `pointer` is aligned."""
    if value.bits * value.lanes < 8 * _LINE:
        b.store_lanes(value, pointer, None)
        return
    skew = b.op("and", b.convert("ptrtoint", pointer, "i64"), _ALIGNMENT - 1)
    for streams in b.either(b.op("and", large, b.compare("eq", skew, 0))):
        if not streams:
            b.store_lanes(value, pointer, None)
            continue
        step = 8 * _ALIGNMENT // value.bits
        for first in range(0, value.lanes, step):  # volatile keeps them in ascending order
            part = b.shuffle(value, range(first, first + step))
            place = b.offset(pointer, first * value.bits // 8)
            b.do(f"store volatile {part}, {place}, align {_ALIGNMENT}, !nontemporal !{{i32 1}}")


def finish(cx: Context) -> None:
    if cx.streamed:
        cx.b.call("llvm.x86.sse.sfence", None)
