"""Finds data races, by keeping the stamps of earlier accesses to each cell.

Two stamps of each kind are enough. The first stays until an access that is ordered after it takes
its place; the second is of an access unordered with the first. An access that races with any
earlier one then races with one of the two, in whichever order the threads have run. A syncwarp of
some lanes is the exception, which `lane_history` covers.

The usual cases are decided in line by a few vector operations; `slow_path` deals with the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.rewriter import Code
from clcuda.lang.ir.types import BOOL, LONG, VOID
from clcuda.lang.limits import WARP
from clcuda.lang.passes.sanitize import lane_history
from clcuda.lang.passes.sanitize.accesses import Kind
from clcuda.lang.passes.sanitize.clock import Clock, count
from clcuda.lang.passes.sanitize.formulas import FALSE, Term, all_of, long, require, when
from clcuda.lang.passes.sanitize.shadow import (
    HAS_SECOND,
    THREAD,
    TICK,
    VARIED_IN_BLOCK,
    VARIED_IN_EPOCH,
    VARIED_IN_PHASE,
    Shadow,
)
from clcuda.lang.passes.sanitize.summary import Summary

SLOW_PATH = "slow_path"


class CellAccess(NamedTuple):
    """For a write, `changed` says that the cell held another value, and `lost` that it still does:
    another lane stored there at the same moment."""

    kind: Kind
    cell: Term
    stamp: Term
    changed: Term = FALSE
    lost: Term = FALSE


def _conflicting(kind: Kind, present: Iterable[Kind]) -> list[Kind]:
    return [other for other in sorted(present) if kind.races_with(other)]


def planes_against(kind: Kind, present: Iterable[Kind]) -> Term:
    """A bit for each plane whose stamps an access of this kind must be ordered after."""
    return long(sum(3 << 2 * other for other in _conflicting(kind, present)))


def call_slow_path(clock: Clock, access: CellAccess, own: Term, against: Term) -> ir.Eval:
    args = (access.cell, access.stamp, own, against, access.changed, access.lost, clock.epoch)
    return ir.Eval(ir.Call(VOID, SLOW_PATH, tuple(arg.node for arg in args)))


def call_slow_path_for(clock: Clock, access: CellAccess, racing: frozenset[Kind]) -> ir.Eval:
    return call_slow_path(clock, access, long(2 * access.kind), planes_against(access.kind, racing))


def _variation(clock: Clock, previous: Term, changed: Term) -> Term:
    """The flags of a write that takes the place of `previous`, which is of this block or void."""
    both = VARIED_IN_BLOCK | VARIED_IN_EPOCH
    kept = (previous >= clock.epoch).pick(long(both), VARIED_IN_BLOCK)
    if clock.syncs_warps:
        kept |= (previous ^ clock.now).within(TICK).pick(long(VARIED_IN_PHASE), 0)
    return changed.pick(long(-1), previous) & previous.equals(0).pick(long(0), kept)


def record(
    shadow: Shadow, clock: Clock, access: CellAccess, racing: frozenset[Kind], shared: bool
) -> Code:
    """Tests an access to a known array against the stamps of its cell, and leaves its own."""
    kind, cell, stamp, changed, lost = access
    out: Code = []
    involved = {kind, *_conflicting(kind, racing)}
    found = {k: shadow.plane(k, cell).named("found", out) for k in sorted(involved)}
    ordered = all_of(
        clock.is_before_barrier(old, shared) | (old ^ stamp).within(HAS_SECOND)
        for old in found.values()
    ).named("ordered", out)
    mine = stamp | _variation(clock, found[kind], changed) if kind == Kind.WRITE else stamp
    mine, own = mine.named("mine", out), shadow.plane(kind, cell)
    out.append(when(ordered, [own.becomes(mine)]))
    slow = call_slow_path_for(clock, access._replace(changed=changed & ~ordered), racing)
    # Of lanes that stamp one cell together, only one finds its own stamp there.
    unsure = ~ordered | own.differs(mine) | lost
    out.append(when(unsure, [slow]))
    if kind == Kind.WRITE:
        return out
    # If two threads of this block, or warp, have just done the same, a third passes as they did.
    second = shadow.stamps[cell + shadow.cells * (2 * kind + 1)]
    if not clock.syncs_warps:
        return [when(~(second ^ stamp).within(TICK), out)]
    third = (second ^ stamp).within(THREAD * WARP) & ~clock.has_partial_sync
    return [
        when(third, lane_history.remember(shadow, cell, long(2 * kind), clock.lane, stamp), out)
    ]


def slow_path(summary: Summary, shadow: Shadow, planes: int) -> Routine:
    clock = Clock(summary, shadow)
    params = [ir.Var(name, LONG) for name in ("cell", "stamp", "own", "against")]
    params += [ir.Var("changed", BOOL), ir.Var("lost", BOOL)]
    cell, stamp, own, against, changed, lost = map(Term, params)
    out = clock.opening
    shared = (cell < shadow.shared_cells).named("shared", out)
    writes = own.equals(0)

    def compare(plane: Term, earlier: Term) -> Code:
        code: Code = []
        old = earlier.named("old", code)
        varied = clock.is_of_block(old).pick(long(VARIED_IN_EPOCH), VARIED_IN_BLOCK)
        if summary.syncs_warps:
            varied = clock.is_of_warp(old).pick(long(VARIED_IN_PHASE), varied)
        same_value = writes & (plane < 2) & ~changed & (old & varied).equals(0)
        code.append(require(clock.is_ordered(old, shared) | same_value, "race", cell, stamp, old))
        return [when(against.has_bit(plane), code)]

    def compare_lanes(kind: Term) -> Code:
        plane = kind * 2
        return count(
            long(0), WARP, lambda n: compare(plane, lane_history.recall(shadow, cell, plane, n))
        )

    out += count(long(0), planes, lambda n: compare(n, shadow.stamps[cell + n * shadow.cells]))
    if summary.syncs_warps:
        out.append(when(clock.has_partial_sync, count(long(0), planes // 2, compare_lanes)))
    at = (cell + own * shadow.cells).named("at", out)
    first, second = shadow.stamps[at], shadow.stamps[at + shadow.cells]
    old = first.named("old", out)
    has_second = (old >= clock.epoch).pick(old & HAS_SECOND, 0)
    mine = stamp | has_second | _variation(clock, old, changed)
    out.append(when(clock.is_ordered(old, shared), [first.becomes(mine)]))
    kept = first.named("kept", out)
    joins: Code = [second.becomes(stamp), first.becomes(kept | HAS_SECOND)]
    if summary.syncs_warps:
        joins += lane_history.remember(shadow, cell, own, clock.lane, stamp)
    out.append(when(~clock.is_own(kept), joins))
    out.append(require(~lost, "race", cell, stamp, clock.is_own(kept).pick(second, kept)))
    return Routine(SLOW_PATH, (*params, clock.epoch_var), None, tuple(out))
