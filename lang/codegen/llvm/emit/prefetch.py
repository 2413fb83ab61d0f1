"""Loads arrays into the cache early, since bounds checks leave fewer loads in flight."""

from __future__ import annotations

from contextlib import nullcontext

from clcuda.lang.codegen.llvm.analysis import arrays
from clcuda.lang.codegen.llvm.builder import Builder, Reg, i32
from clcuda.lang.codegen.llvm.emit import nontemporal
from clcuda.lang.codegen.llvm.emit.context import Context, Prefetch
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided
from clcuda.lang.codegen.llvm.target import CACHE_LINE
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.walk import walk

_VECTORS_AHEAD = 64
_WIDEST_ELEMENT = 8
_INTERLEAVED_BYTES_AHEAD = 1024  # each pass of such a loop reads a short run of memory
_RAGGED_BYTES_AHEAD, _RAGGED_LINES, _RAGGED_LEAST_BYTES = 1024, 3, 4 << 20
_STENCIL_BYTES_AHEAD = 2048
_STENCIL_LEAST_BYTES = 8 << 20  # a stencil over less is slowed by prefetching


def choose(cx: Context, routines: list[Routine]) -> dict[ir.Var, Prefetch]:
    """The parameters whose loads prefetch: in a kernel with no loop, or in a grid-stride loop.

    A prefetch costs as much as a load from the cache, so a small array gets one only if the kernel
    loads from that array at one place.
    """
    summary = cx.usage.of(routines[0])
    is_straight = not (summary.loops or summary.barrier)
    loops = [node for node in walk(routines) if node in cx.usage.interleaved]
    ahead = _VECTORS_AHEAD * 4 * max(cx.unit.target.float_lanes, 8)
    return {
        var: Prefetch(
            ahead if is_straight else _INTERLEAVED_BYTES_AHEAD,
            None if is_straight and count == 1 else cx.has_bytes(var, nontemporal.LEAST_BYTES),
        )
        for var, count in arrays.loads(routines if is_straight else loops).items()
        if var in cx.usage.parameters
    }


def before_load(cx: Context, pointer: Strided, prefetch: Prefetch) -> None:
    if cx.mask is None and cx.layout.segments == 1:
        with cx.b.when(prefetch.test) if prefetch.test else nullcontext():
            size = min(pointer.stride * cx.layout.length, prefetch.ahead // 2)
            _fetch(cx.b, pointer.bases[0], prefetch.ahead, size)


def before_row(cx: Context, var: ir.Var, pointer: Leaf) -> None:
    """The end of each ragged row is mispredicted, so the core itself never runs far ahead."""
    if isinstance(pointer, Reg):
        with cx.b.when(cx.has_bytes(var, _RAGGED_LEAST_BYTES)):
            _fetch(cx.b, pointer, _RAGGED_BYTES_AHEAD, _RAGGED_LINES * CACHE_LINE)


def of_gang(cx: Context, pointer: Leaf) -> None:
    """The lanes' elements, if they lie side by side."""
    if isinstance(pointer, Strided) and 0 < pointer.stride <= _WIDEST_ELEMENT:
        _fetch(cx.b, pointer.bases[0], 0, pointer.stride * cx.layout.length)


def before_append(cx: Context, pointer: Leaf) -> None:
    """Stores finish in order, and the core cannot foresee which of many runs goes on next."""
    if isinstance(pointer, Reg) and not pointer.lanes:
        _fetch(cx.b, pointer, CACHE_LINE, 1)


def _fetch(b: Builder, base: Reg, offset: int, size: int) -> None:
    for line in range(offset, offset + size, CACHE_LINE):
        b.call("llvm.prefetch.p0", None, b.offset(base, line), i32(0), i32(3), i32(1))


class StencilPrefetch:
    """Prefetches the furthest row of one array that a stencil uses. Earlier rows did the others.

    `pointers` are those of the stencil's accesses in the first gang of a fused row.
    """

    def __init__(self, cx: Context, var: ir.Var, pointers: list[Strided]) -> None:
        self._b = b = cx.b
        self._test = cx.has_bytes(var, _STENCIL_LEAST_BYTES)
        furthest, *others = (pointer.bases[0] for pointer in pointers)
        for other in others:
            furthest = b.select(b.compare("ugt", other, furthest), other, furthest)
        if bypasses_cache := cx.nontemporal.get(var):
            self._test = b.op("and", self._test, b.invert(bypasses_cache))
        self._start = b.offset(furthest, _STENCIL_BYTES_AHEAD)
        self._step = pointers[0].stride * cx.layout.lanes

    def before_gang(self, gang: Reg) -> None:
        b = self._b
        with b.when(self._test):
            place = b.offset(self._start, b.resize(gang, "i64"), f"[{self._step} x i8]")
            _fetch(b, place, 0, min(self._step, _STENCIL_BYTES_AHEAD // 2))
