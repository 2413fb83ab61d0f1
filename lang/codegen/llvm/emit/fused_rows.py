"""Writes a fused row that has an interior, whose gangs take the code that tests nothing."""

from __future__ import annotations

from collections.abc import Mapping

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.usage import needed_definitions
from clcuda.lang.codegen.llvm.builder import Reg, i32
from clcuda.lang.codegen.llvm.emit import grid
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.gang import GangFlow
from clcuda.lang.codegen.llvm.emit.prefetch import StencilPrefetch
from clcuda.lang.codegen.llvm.emit.privatization import PrivateCopy
from clcuda.lang.codegen.llvm.emit.values import Strided
from clcuda.lang.codegen.llvm.optimize.interiors import Interior
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.walk import walk

# A shorter row does not repay finding its interior, unless that spares it gathers.
_LEAST_GANGS, _LEAST_GANGS_TO_SPARE = 40, 4
_NEVER = i32(-1)


def write(
    general: Expressions, kernel: Routine, interior: Interior, copies: Mapping[ir.Var, PrivateCopy]
) -> None:
    """The gangs run in order, so faults are met as they would be without the interior."""
    cx, b = general.cx, general.b
    low, high = _inner_gangs(cx, interior)
    b.store(i32(0), position := b.slot(low))
    b.begin(top := b.label("gangs"))
    gang = b.load(low, position)
    for is_inside in b.either(b.compare("eq", gang, low)):
        if is_inside:
            with cx.as_interior(interior.variances):
                flow = GangFlow(expressions := Expressions(cx, {}, copies), set())
                _define(flow, interior.prelude, interior.body)
                prefetches = _prefetches(expressions, interior) if cx.unit.target.is_x86 else []
                with b.count(low, high) as inner:
                    cx.enter_gang(inner)
                    for prefetch in prefetches:
                        prefetch.before_gang(inner)
                    flow.body(interior.body)
            b.store(high, position)
        else:
            cx.enter_gang(gang)
            for _ in grid.under_threads(cx, cx.usage.of(kernel).size):
                GangFlow(general, set()).body(kernel.body)
            b.store(b.op("add nuw nsw", gang, 1), position)
    b.jump_unless(b.compare("uge", b.load(low, position), cx.gang_count()), top)


def _prefetches(expressions: Expressions, interior: Interior) -> list[StencilPrefetch]:
    starts: dict[ir.Var, list[Strided]] = {}
    expressions.cx.gang = i32(0)
    for node in walk(interior.body):
        if isinstance(node, ir.Index) and node in interior.affine_elements:
            pointer = expressions.places.locate(node).pointer
            if isinstance(pointer, Strided) and pointer.stride == size_of(node.type):
                starts.setdefault(array_of(node), []).append(pointer)
    if all(len(pointers) == 1 for pointers in starts.values()):
        return []  # each load does its own prefetching
    return [StencilPrefetch(expressions.cx, var, pointers) for var, pointers in starts.items()]


def _inner_gangs(cx: Context, interior: Interior) -> tuple[Reg, Reg]:
    """The first gang that lies wholly in the interior, or `_NEVER`; and the one after the last."""
    b, lanes, threads = cx.b, cx.layout.lanes, interior.threads
    slots = b.slot(_NEVER), b.slot(_NEVER)
    for slot in slots:
        b.store(_NEVER, slot)
    least = _LEAST_GANGS_TO_SPARE if interior.spares_gathers else _LEAST_GANGS
    is_long = b.compare("uge", cx.gang_count(), least)
    with b.when(is_long), cx.as_interior(interior.variances):
        expressions = Expressions(cx, {}, {})
        expressions.bound[threads.width] = [b.resize(cx.fused_width, "i64")]
        _define(GangFlow(expressions, set()), interior.prelude, (threads.first, threads.end))
        end = b.intrinsic("smax", expressions.scalar(threads.end), 0)
        first = b.intrinsic("smin", expressions.scalar(threads.first), end)
        low = b.resize(b.op("udiv", b.op("add", first, lanes - 1), lanes), "i32")
        high = b.resize(b.op("udiv", end, lanes), "i32")
        b.store(b.select(b.compare("ult", low, high), low, _NEVER), slots[0])
        b.store(high, slots[1])
    return b.load(_NEVER, slots[0]), b.load(_NEVER, slots[1])


def _define(flow: GangFlow, prelude: tuple[ir.Let, ...], users: tuple[ir.Node, ...]) -> None:
    """Writes as much of the prelude as `users` need."""
    for definition in needed_definitions(prelude, users):
        flow.simple(definition)
