"""Writes barrier-free statements for one gang."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.nodes import RowStart, Work
from clcuda.lang.codegen.llvm.builder import Reg, constant, i64
from clcuda.lang.codegen.llvm.emit import outlined, prefetch, speculation, vector_adds
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.flow import Flow
from clcuda.lang.codegen.llvm.emit.values import Value, zero
from clcuda.lang.codegen.llvm.optimize.outlining import Outlined, outline
from clcuda.lang.codegen.llvm.runtime.abi import Fault, Job, Site
from clcuda.lang.codegen.llvm.runtime.support import FRAME
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import field_leaves, size_of, split_fields
from clcuda.lang.ir.types import Struct
from clcuda.lang.ir.walk import walk

_SPECULATED_NODES = 24  # cheaper to run with no lane on than to branch round
_NODES_AN_ACCESS = 200  # with more arithmetic than this, masked accesses cost too little to matter


class GangFlow(Flow):
    uniform = Level.GANG

    def __init__(self, expressions: Expressions, crossing: set[ir.Var]) -> None:
        super().__init__(expressions)
        self._crossing = crossing

    @property
    def mask(self) -> Reg | None:
        return self.cx.mask

    @mask.setter
    def mask(self, mask: Reg | None) -> None:
        self.cx.mask = mask

    @property
    def everyone(self) -> Reg:
        return constant("i1", 1, self.cx.layout.lanes)

    def condition(self, test: ir.Expr) -> Reg:
        return self.expressions.vector(test)

    def guarded(self, mask: Reg, body: ir.Body) -> Iterator[None]:
        summary = self.cx.usage.of_body(body)
        jumps = any(self.destinations[label].direct for label in summary.exits)
        if summary.touches_memory or summary.loops or jumps or summary.size > _SPECULATED_NODES:
            for _ in self.expressions.if_any(mask, summary.size * self._repays_copy(body)):
                yield from speculation.attempts(self.cx, body)
        else:
            with self.cx.under(mask):
                yield

    def if_coherent(self, test: ir.Expr, value: bool, body: ir.Body) -> Iterator[bool]:
        if self._repays_copy(body):
            yield from self.expressions.if_coherent(test, value, self.cx.usage.of_body(body).size)
        else:
            yield False

    def _repays_copy(self, body: ir.Body) -> bool:
        """Whether to write it again for when all lanes are on. A mask slows only its accesses."""
        summary = self.cx.usage.of_body(body)
        if summary.loops or summary.size <= _NODES_AN_ACCESS:
            return summary.touches_memory
        accesses = sum(isinstance(node, ir.Index) for node in walk(body))
        return summary.size <= _NODES_AN_ACCESS * accesses

    def arranged(self, body: ir.Body) -> ir.Body:
        body = outline(body, self.cx.usage, self._crossing)
        return vector_adds.grouped(self.expressions, body) if self.expressions.copies else body

    def _write_outlined(self, expressions: Expressions, body: ir.Body) -> None:
        GangFlow(expressions, self._crossing).body(body)

    def simple(self, node: Any) -> None:
        match node:
            case Outlined():
                outlined.call(self.expressions, node, self._bind, self._write_outlined)
            case vector_adds.VectorAdd():
                vector_adds.write(self.expressions, node)
            case ir.Let(var, value):
                self._declare(var, value)
            case ir.Assign():
                self._assign(node)
            case ir.Eval(value):
                self.expressions.evaluate(value, used=False)
            case Work(amount, polls):
                self.cx.burn(self.expressions.scalar(amount), polls)
            case RowStart(place):
                pointer = self.expressions.places.locate(place).pointer
                prefetch.before_row(self.cx, array_of(place), pointer)
            case ir.Prefetch(place):
                prefetch.of_gang(self.cx, self.expressions.places.locate(place).pointer)
            case ir.Print():
                self._print(node)
            case ir.Assert():
                self._assert(node)

    def _declare(self, var: ir.Var, initial: ir.Expr | None) -> None:
        cx, ex = self.cx, self.expressions
        if var in ex.recomputed:
            return
        if var in cx.usage.private:
            if initial is None:
                ex.access.clear(ex.places.start(var), cx.unit.private_bytes(var))
            else:
                self._assign(ir.Assign(ir.Ref(var.type, var), initial))
            return
        self._bind(ex, var, ex.evaluate(initial) if initial else zero(var.type))

    def _bind(self, ex: Expressions, var: ir.Var, value: Value) -> None:
        if var in self.cx.usage.assigned or var in self._crossing:
            ex.cell(var).write(value)
        else:
            ex.bound[var] = value

    def _assign(self, node: ir.Assign) -> None:
        cx, ex, place = self.cx, self.expressions, node.place
        if ex.in_memory(place):
            size = size_of(split_fields(place)[0].type)
            value, location = ex.evaluate(node.value), ex.places.locate(place)
            if isinstance(place, ir.Index) and cx.appended and array_of(place) in cx.appended:
                prefetch.before_append(cx, location.pointer)
            ex.access.store(location, place.type, value, size)
            return
        first = 0
        while isinstance(place, ir.Field):
            assert isinstance(place.value.type, Struct)
            first += field_leaves(place.value.type, place.name).start
            place = place.value
        assert isinstance(place, ir.Ref)
        mask = cx.mask if node in cx.variances.blended else None
        ex.cell(place.var).write(ex.evaluate(node.value), first, mask)

    def _print(self, node: ir.Print) -> None:
        cx, b = self.cx, self.b
        types = tuple(arg.type for arg in node.args)
        site = cx.unit.site(Site("print", node.span, node.format, types=types))
        stored = [cx.by_lane(self.expressions.evaluate(arg)[0]) for arg in node.args]
        buffer = b.slot(i64(0), len(stored) + 1)
        for lane in cx.each_lane():
            for position, part in enumerate(stored):
                b.set_word(buffer, position, cx.at_lane(part, lane))
            b.call(b.word(cx.job, Job.PRINT, "ptr"), None, cx.job, i64(site), buffer)
        cx.burn(100_000)

    def _assert(self, node: ir.Assert) -> None:
        cx, b = self.cx, self.b
        failed = cx.narrowed(b.invert(self.condition(node.test)))
        with b.when(b.any(failed), likely=False), cx.under(failed), cx.as_fallback(True):
            lane = cx.first_active()
            for position, detail in enumerate(node.details):
                value = b.extract(self.expressions.vector(detail), lane)
                b.set_word(FRAME, Fault.DETAILS + position, value)
            cx.fault(cx.unit.site(Site("assert", node.span, node.message)), lane)
