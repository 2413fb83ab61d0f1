"""Arrays that a kernel passes through once: an input is fetched ahead, an output skips the cache.

A store that skips the cache spares reading the line first. It is weakly ordered, so a kernel with
atomics or fences has none, and each worker ends with a fence of its own.
"""

from __future__ import annotations

from collections import Counter
from contextlib import nullcontext

from clcuda.lang.codegen.llvm.builder import Builder, Reg, i32, i64
from clcuda.lang.codegen.llvm.emit.context import Context, Fetch
from clcuda.lang.codegen.llvm.emit.speculation import is_stencil
from clcuda.lang.codegen.llvm.emit.unit import Unit
from clcuda.lang.codegen.llvm.emit.values import Rows
from clcuda.lang.codegen.llvm.target import Target
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import Array, Pointer
from clcuda.lang.ir.walk import walk

Fills = tuple[tuple[int, int], ...]

_LEAST_BYTES = 32 << 20  # a smaller array may still be in the cache when it is next read
_LEAST_BYTES_FILLED = 16 << 20  # a derivative shares the cache with what it was derived from
_ALIGNMENT = 16  # NumPy gives no more
_LINE = 64
_VECTORS_AHEAD = 64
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
            size = min(pointer.stride * cx.layout.length, fetch.ahead // 2)
            prefetch(cx.b, pointer.bases[0], fetch.ahead, size)


def prefetch(b: Builder, base: Reg, offset: int, size: int) -> None:
    for line in range(offset, offset + size, _LINE):
        b.call("llvm.prefetch.p0", None, b.offset(base, line), i32(0), i32(3), i32(1))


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


def gains_by_filling(target: Target) -> bool:
    """Whether arrays too small for `outputs` are known to be filled sooner past the cache."""
    return target.is_zen_4_or_5


def filled(cx: Context, params: tuple[ir.Var, ...], pairs: Fills) -> dict[ir.Var, Reg]:
    """The arrays whose stores in a stencil's interior may skip the cache, and whether they do."""
    b, found = cx.b, {}
    for array, flag in pairs if gains_by_filling(cx.unit.target) else ():
        is_new = b.compare("sgt", cx.request_word(cx.unit.words[params[flag]], "i32"), 0)
        found[params[array]] = b.op("and", is_new, is_large(cx, params[array], _LEAST_BYTES_FILLED))
    return found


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
    if cx.streamed or cx.filled:
        cx.b.call("llvm.x86.sse.sfence", None)
