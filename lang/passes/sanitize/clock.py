"""Logical time: which accesses barriers put in order, and whether all threads reach a barrier."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Exit, Label, Repeat
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import INT, LONG, Pointer
from clcuda.lang.limits import BLOCK_THREADS, WARP
from clcuda.lang.passes.sanitize.formulas import Term, active_lanes, long, require, when
from clcuda.lang.passes.sanitize.shadow import THREAD, TICK, Shadow, State
from clcuda.lang.passes.sanitize.summary import Summary

_THREAD_SHIFT = THREAD.bit_length() - 1


def count(start: Term, stop: Term | int, body: Callable[[Term], Code]) -> Code:
    """A loop, in the form that inlined code has."""
    counter, label = Term(var := ir.Var("counter", LONG)), Label()
    passes = (when(counter >= stop, [Exit(label)]), *body(counter), counter.becomes(counter + 1))
    return [ir.Let(var, start.node), Repeat(label, passes)]


def _coordinate(register: ir.Register, axis: int) -> Term:
    return Term(ir.Coordinate(INT, register, axis))


class Clock:
    """One routine's view of the time. An *epoch* runs from one barrier to the next.

    `opening` must start the routine. Any routine but the kernel has `epoch` as a parameter.
    """

    def __init__(self, summary: Summary, shadow: Shadow, is_kernel: bool = False) -> None:
        self._summary = summary
        self._shadow = shadow
        self.syncs_warps = summary.syncs_warps
        self.opening: Code = []
        x, y, z = (_coordinate("block-idx", axis).to(LONG) for axis in range(3))
        width, height = (_coordinate("grid-dim", axis).to(LONG) for axis in range(2))
        number = (x + (y + z * height) * width + 1).named("block", self.opening)
        self.block_mark = number.to(INT)
        self.start = (number * shadow.block_time).named("start", self.opening)
        self.epoch_var = ir.Var("epoch", LONG)
        self.epoch = Term(self.epoch_var)
        if is_kernel:
            self.opening.append(ir.Let(self.epoch_var, self.start.node))
        thread, step = Term(ir.Const(INT, 0)), 1
        for axis, extent in enumerate(summary.block):
            if extent > 1:
                thread += _coordinate("thread-idx", axis) * step
            step *= extent
        self._thread = thread.to(LONG)
        self.lane = self._thread & WARP - 1

    @property
    def now(self) -> Term:
        """This thread's stamp, with no site."""
        time = self.epoch
        if self.syncs_warps:
            time = time.apply("max", self._shadow.state[State.CLOCK])
        return time + self._thread * THREAD

    @property
    def has_partial_sync(self) -> Term:
        """Whether, since the last barrier, a syncwarp has joined only some lanes of a warp."""
        return self._shadow.state[State.PARTIAL_SYNC] >= self.epoch

    def is_before_barrier(self, stamp: Term, shared: bool) -> Term:
        """Whether `stamp` is void, or a barrier has followed it."""
        if shared:  # blocks take their turns at the same cells
            return stamp < self.epoch
        if not self._summary.has_barriers:
            return stamp.equals(0)
        return stamp.equals(0) | (stamp - self.start).within(self.epoch - self.start)

    def is_of_block(self, stamp: Term) -> Term:
        return (stamp - self.start).within(self._shadow.block_time)

    def _thread_of(self, stamp: Term) -> Term:
        return (stamp >> _THREAD_SHIFT) & BLOCK_THREADS - 1

    def is_own(self, stamp: Term) -> Term:
        return self.is_of_block(stamp) & self._thread_of(stamp).equals(self._thread)

    def is_of_warp(self, stamp: Term) -> Term:
        return self.is_of_block(stamp) & (self._thread_of(stamp) ^ self._thread).within(WARP)

    def is_ordered(self, stamp: Term, shared: Term) -> Term:
        """Whether the access that left `stamp` precedes this one in every possible run."""
        ordered = (shared & self.is_before_barrier(stamp, True)) | self.is_before_barrier(
            stamp, False
        )
        ordered |= self.is_own(stamp)
        if self.syncs_warps:
            met = self._met(self._thread_of(stamp) & WARP - 1).apply("max", self._warp_synced())
            ordered |= self.is_of_warp(stamp) & (stamp < met)
        return ordered

    def _warp_synced(self) -> Term:
        return self._shadow.state[(self._thread >> 5) + int(State.WARP_SYNCED)]

    def _met(self, lane: Term) -> Term:
        return self._shadow.state[self._thread * WARP + lane + int(State.LANES_SYNCED)]

    def no_missed_barrier(self, site: int | None = None) -> ir.Assert:
        """Fails in a thread that is here, or at barrier `site`, while others passed a barrier."""
        arrived = self._shadow.state[State.ARRIVED]
        here = long(-1 if site is None else site)
        return require(arrived < self.epoch + TICK, "barrier", arrived, here)

    def _advance(self, time: Term, out: Code) -> Term:
        time = (time + TICK).named("time", out)
        out.append(require(self.is_of_block(time), "time"))
        return time

    def barrier(self, node: Any, site: int) -> Code:
        state = self._shadow.state
        out: Code = [self.no_missed_barrier(site), node]
        if self.syncs_warps:  # all must read the clock before a warp moves it on
            latest = self.epoch.apply("max", state[State.CLOCK])
            out += [self.epoch.becomes(self._advance(latest, out)), node]
        else:
            out.append(self.epoch.becomes(self._advance(self.epoch, out)))
        return [*out, state[State.ARRIVED].becomes(self.epoch + self._thread * THREAD + site)]

    def warp_barrier(self) -> Code:
        state = self._shadow.state
        out: Code = []
        time = self._advance(self.epoch.apply("max", state[State.CLOCK]), out)
        lanes, merged = active_lanes(out), state[State.MERGED]

        def meet(lane: Term) -> Code:
            # What one of the lanes here knows of an absent lane, they all know now.
            target = ir.Address(Pointer(LONG), merged.node)
            latest = ir.Eval(ir.Op(LONG, "atomic-max", (target, self._met(lane).node)))
            learn = [merged.becomes(0), latest, self._met(lane).becomes(merged)]
            return [when(lanes.has_bit(lane), [self._met(lane).becomes(time)], learn)]

        whole = [self._warp_synced().becomes(time)]
        part = [state[State.PARTIAL_SYNC].becomes(time), *count(long(0), WARP, meet)]
        out.append(when((~lanes).equals(0), whole, part))
        return [*out, state[State.CLOCK].becomes(time)]
