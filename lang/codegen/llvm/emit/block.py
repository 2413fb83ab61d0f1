"""Writes a block that has barriers: control flow for the whole block round loops over its gangs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clcuda.lang.analysis.usage import mentioned, written
from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.builder import Reg, constant, i32, lane_bits
from clcuda.lang.codegen.llvm.emit.context import SCRATCH
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.flow import Destination, Flow
from clcuda.lang.codegen.llvm.emit.gang import GangFlow
from clcuda.lang.codegen.llvm.optimize.barrier_regions import GangLoop, Regions
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL
from clcuda.lang.ir.walk import variable_of


class BlockFlow(Flow):
    """The mask has one word of lane bits for each gang."""

    uniform = Level.BLOCK

    def __init__(self, expressions: Expressions, regions: Regions) -> None:
        super().__init__(expressions)
        self.gangs = min(self.cx.layout.max_gangs, 128)
        self._word = constant(lane_bits(self.cx.layout.lanes), 0)
        self._regions = regions
        self._mask: Reg | None = None
        self._spills: dict[Reg, int] = {}

    @property
    def mask(self) -> Reg | None:
        return self._mask

    @mask.setter
    def mask(self, mask: Reg | None) -> None:
        self._mask = mask

    @property
    def everyone(self) -> Reg:
        layout = self.cx.layout
        return constant(self._word.element, (1 << layout.lanes) - 1, layout.max_gangs)

    def run(self) -> None:
        self.mask = None
        if self.cx.layout.ragged or self.cx.layout.fused:
            threads = self.new_slot()
            with self.b.count(i32(0), self.cx.gang_count()) as gang:
                self.cx.gang = gang
                self._set_bits(threads, self.cx.threads() or self.cx.active)
            self.resume(threads, None)
        self.body(self._regions.body)

    def guarded(self, mask: Reg, body: ir.Body) -> Iterator[None]:
        saved, self.mask = self.mask, self.b.op("and", mask, self.everyone)
        with self.b.when(self.b.any(self.mask)):
            yield
        self.mask = saved

    def _set_bits(self, slot: Reg, lanes: Reg) -> None:
        word = self.b.offset(slot, self.cx.gang, self._word.element)
        self.b.store(self.b.op("or", self.b.load(self._word, word), self.b.to_bits(lanes)), word)

    def condition(self, test: ir.Expr) -> Reg:
        holds = self.new_slot()
        for _ in self._each_gang((ir.Eval(test),)):
            self._set_bits(holds, self.expressions.vector(test))
        return self.b.load(self.everyone, holds)

    def simple(self, node: Any) -> None:
        assert isinstance(node, GangLoop)
        flow = GangFlow(self.expressions, self._regions.crossing)
        body = node.body
        while body and self._is_block_wide(body[0]):
            flow.simple(body[0])
            body = body[1:]
        if body:
            self._region(flow, body)

    def _is_block_wide(self, node: ir.Node) -> bool:
        if not isinstance(node, ir.Let | ir.Assign) or self.cx.usage.of(node).touches_memory:
            return False
        var = node.var if isinstance(node, ir.Let) else variable_of(node.place)
        if var is None or (var in self.cx.usage.assigned and var not in self._regions.crossing):
            return False  # each gang must start such a variable afresh
        return var in self._regions.recomputed or self._level(var) == Level.BLOCK

    def _level(self, var: ir.Var) -> Level:
        return self.cx.variances.variables[var].level

    def _region(self, flow: GangFlow, body: ir.Body) -> None:
        b, entered = self.b, self.mask
        exits = [label for label in self.destinations if label in self.cx.usage.of_body(body).exits]
        remaining = self.new_slot() if exits else None
        changed = written(body) & self._regions.crossing
        # Each gang starts from a block-wide variable's old value; any that finishes has the new.
        block_wide = [
            (like, slot, b.load(like, slot), b.slot(like))
            for var in mentioned(body)
            if var in changed and self._level(var) == Level.BLOCK
            for leaf in self.expressions.cell(var).slots
            for like, slot in leaf
        ]
        for _, _, old, committed in block_wide:
            b.store(old, committed)
        for _ in self._each_gang(body):
            for _, slot, old, _ in block_wide:
                b.store(old, slot)
            parked = {label: flow.new_slot() for label in exits}
            # A gang that leaves as one must jump: the assignments that it skips spare no lanes.
            done, levels = b.label("done"), self.cx.variances.labels
            flow.destinations = {
                label: Destination(done if levels[label] <= flow.uniform else None, slot)
                for label, slot in parked.items()
            }
            started, end = flow.mask, flow.new_slot() if exits else None
            flow.body(body, end)
            b.begin(done)
            flow.resume(end, started)
            for label, slot in parked.items():
                if waiting := self.destinations[label].parked:
                    self._set_bits(waiting, b.load(flow.everyone, slot))
            if remaining:
                self._set_bits(remaining, flow.active)
            for like, slot, _, committed in block_wide:
                new = b.select(b.any(flow.active), b.load(like, slot), b.load(like, committed))
                b.store(new, committed)
            for like, slot, spill in self._spilled(v for v in mentioned(body) if v in changed):
                value = b.load(like, slot)
                b.store(b.resize(value, "i8") if like.element == "i1" else value, spill, 1)
        for like, slot, _, committed in block_wide:
            b.store(b.load(like, committed), slot)
        self.resume(remaining, entered)

    def _each_gang(self, body: ir.Body) -> Iterator[None]:
        """Gives turns to write `body` in a loop over the gangs that have a thread on."""
        cx, b = self.cx, self.b
        summary = cx.usage.of_body(body)
        if self.mask:
            b.store(self.mask, words := b.slot(self.mask))
        with b.count(i32(0), cx.gang_count()) as gang:
            cx.enter_gang(gang)
            turns: Iterator[None] = iter([None])
            if self.mask:
                bits = b.load(self._word, b.offset(words, gang, self._word.element))
                lanes = b.from_bits(bits, cx.layout.lanes)
                turns = self.expressions.if_any(lanes, summary.size * summary.touches_memory)
            for _ in turns:
                for like, slot, spill in self._spilled(mentioned(body)):
                    stored = like._replace(element="i8") if like.element == "i1" else like
                    b.store(b.convert("trunc", b.load(stored, spill, 1), like.element), slot)
                yield
            cx.mask = None

    def _spilled(self, variables: Any) -> Iterator[tuple[Reg, Reg, Reg]]:
        """The type, the working slot and this gang's scratch address of each register."""
        cx, b = self.cx, self.b
        for var in variables:
            if var in self._regions.crossing and self._level(var) > Level.BLOCK:
                for like, slot in (
                    part for leaf in self.expressions.cell(var).slots for part in leaf
                ):
                    size = max(like.bits // 8, BOOL.size) * max(like.lanes, 1)
                    if slot not in self._spills:
                        self._spills[slot] = cx.unit.allocate(size * cx.layout.max_gangs)
                    start = b.offset(SCRATCH, self._spills[slot])
                    yield like, slot, b.offset(start, cx.gang, f"[{size} x i8]")
