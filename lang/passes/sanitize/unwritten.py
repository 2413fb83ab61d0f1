"""Finds reads of cells that nothing has written.

The first such read is only noted, and reported when the launch ends: if the write comes later
with no barrier between, the fault is a race, and the report should show both accesses.
"""

from __future__ import annotations

from clcuda.lang.ir.rewriter import Code
from clcuda.lang.passes.sanitize.clock import Clock
from clcuda.lang.passes.sanitize.formulas import Term, when
from clcuda.lang.passes.sanitize.shadow import WRITTEN_NOW, Shadow, State


def mark(shadow: Shadow, clock: Clock, cell: Term, shared: bool) -> Code:
    return [shadow.written[cell].becomes(clock.block_mark if shared else WRITTEN_NOW)]


def test(shadow: Shadow, clock: Clock, cell: Term, stamp: Term) -> Code:
    first = shadow.state[State.UNWRITTEN_STAMP]
    note = [first.becomes(stamp), shadow.state[State.UNWRITTEN_CELL].becomes(cell)]
    return [when(shadow.written[cell] < clock.block_mark, [when(first.equals(0), note)])]
