"""Stops a loop that spins for a thread which cannot run until the loop ends."""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import i64
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.runtime.abi import Job, Site
from clcuda.lang.source import Span

_PASSES_BETWEEN_QUESTIONS = 1 << 16


class Watchdog:
    """Is made where the loop is entered."""

    def __init__(self, cx: Context, span: Span) -> None:
        self._cx = cx
        self._site = cx.unit.site(Site("wait", span))
        self._passes, self._since = cx.b.slot(i64(0)), cx.b.slot(i64(0))
        cx.b.store(i64(0), self._passes)
        cx.b.store(i64(0), self._since)

    def count_pass(self) -> None:
        cx, b = self._cx, self._cx.b
        b.store(passes := b.op("add", b.load(i64(0), self._passes), 1), self._passes)
        is_due = b.compare("eq", b.op("urem", passes, _PASSES_BETWEEN_QUESTIONS), 0)
        with b.when(is_due, likely=False):
            is_stuck = b.call(b.word(cx.job, Job.IS_STUCK, "ptr"), i64(0), cx.job, self._since)
            with b.when(b.compare("ne", is_stuck, 0)):
                cx.fault(self._site, cx.first_active())
