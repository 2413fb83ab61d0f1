"""Writes a fused row that has an interior, whose gangs take the code that tests nothing."""

from __future__ import annotations

from collections.abc import Mapping

from clcuda.lang.codegen.llvm.builder import Reg, i32
from clcuda.lang.codegen.llvm.emit import grid, prefetch
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.gang import GangFlow
from clcuda.lang.codegen.llvm.emit.privatization import Tally
from clcuda.lang.codegen.llvm.optimize.barrier_regions import mentioned
from clcuda.lang.codegen.llvm.optimize.interiors import Interior
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine

# A shorter row does not repay finding its interior, unless that spares it gathers.
_LEAST_GANGS, _LEAST_GANGS_TO_SPARE = 40, 4
_NEVER = i32(-1)


def write(
    general: Expressions, kernel: Routine, interior: Interior, counted: Mapping[ir.Var, Tally]
) -> None:
    """The gangs run in order, so faults are met as they would be without the interior."""
    cx, b = general.cx, general.b
    low, high = _inner_gangs(cx, interior)
    b.store(i32(0), position := b.slot(low))
    b.begin(top := b.label("gangs"))
    gang = b.load(low, position)
    for is_inside in b.either(b.compare("eq", gang, low)):
        if is_inside:
            with cx.as_interior(interior.variances, interior.in_bounds):
                flow = GangFlow(expressions := Expressions(cx, {}, counted), set())
                _define(flow, interior.prelude, interior.body)
                ahead, edges = prefetch.find(expressions, interior)
                for edge in edges:
                    edge.fetch(b, high)
                with b.count(low, high) as inner:
                    cx.enter_gang(inner)
                    for front in ahead:
                        front.fetch(b, inner)
                    flow.body(interior.body)
            b.store(high, position)
        else:
            cx.enter_gang(gang)
            for _ in grid.under_threads(cx, cx.usage.of(kernel).size):
                GangFlow(general, set()).body(kernel.body)
            b.store(b.op("add nuw nsw", gang, 1), position)
    b.jump_unless(b.compare("uge", b.load(low, position), cx.gang_count()), top)


def _inner_gangs(cx: Context, interior: Interior) -> tuple[Reg, Reg]:
    """The first gang that lies wholly in the span, or `_NEVER`; and the one after the last."""
    b, lanes, span = cx.b, cx.layout.lanes, interior.span
    slots = b.slot(_NEVER), b.slot(_NEVER)
    for slot in slots:
        b.store(_NEVER, slot)
    least = _LEAST_GANGS_TO_SPARE if interior.spares_gathers else _LEAST_GANGS
    is_long = b.compare("uge", cx.gang_count(), least)
    with b.when(is_long), cx.as_interior(interior.variances, ()):
        expressions = Expressions(cx, {}, {})
        expressions.bound[span.width] = [b.resize(cx.fused_width, "i64")]
        _define(GangFlow(expressions, set()), interior.prelude, (span.first, span.end))
        end = b.intrinsic("smax", expressions.scalar(span.end), 0)
        first = b.intrinsic("smin", expressions.scalar(span.first), end)
        low = b.resize(b.op("udiv", b.op("add", first, lanes - 1), lanes), "i32")
        high = b.resize(b.op("udiv", end, lanes), "i32")
        b.store(b.select(b.compare("ult", low, high), low, _NEVER), slots[0])
        b.store(high, slots[1])
    return b.load(_NEVER, slots[0]), b.load(_NEVER, slots[1])


def _define(flow: GangFlow, prelude: tuple[ir.Let, ...], users: tuple[ir.Node, ...]) -> None:
    """Writes as much of the prelude as `users` need."""
    needed = mentioned(users)
    for definition in reversed(prelude):
        if definition.var in needed:
            needed |= mentioned(definition)
    for definition in prelude:
        if definition.var in needed:
            flow.simple(definition)
