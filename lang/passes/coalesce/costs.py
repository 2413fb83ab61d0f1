"""Chooses how many threads share a pass, and which inner loops they share.

A cost is in the instructions that a warp issues. Only their sums are compared, so they are rough.
"""

from __future__ import annotations

from math import ceil, log2
from typing import Any, NamedTuple

from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.inequalities import Quantity, typical, varies
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.rows import Row, own_rows
from clcuda.lang.passes.coalesce.sectors import is_global, sectors, step_of
from clcuda.lang.passes.coalesce.space import BUSY_WARPS, Gpu, accesses_in, axes_of, passes_in
from clcuda.lang.passes.coalesce.splits import Split, split
from clcuda.lang.passes.loops import timings
from clcuda.lang.passes.loops.normal_form import loops_in
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule.layout import THREADS

_WIDTHS = (8, WARP, THREADS)
_SECTOR = 4  # to load one; twice that to store it
_SHARED = _SHUFFLE = 4
_PASS = 3  # of a loop
_WARP_MEETING, _BLOCK_MEETING = 4, 30
_EMULATED = 200  # a warp operation, on a device without shuffles
_START = 30  # of a thread
_UNKNOWN_PASSES = 8  # of a loop that does not count
_GAIN = 0.75  # of the cost with a thread for each pass, above which that stays


class Teams(NamedTuple):
    """`width` threads run each pass, and share the loops that have `splits`."""

    width: int
    threads: int
    splits: dict[ir.Var, Split]
    rows: list[Row]
    has_warp_operations: bool = True  # or else a team is a block, which uses only barriers


def can_fail(survey: Survey) -> bool:
    """Whether a thread may end early. One in a loop that does not count ends if any has failed."""
    is_checked = any(not node.in_bounds for node in survey.accesses)
    return is_checked or contains(survey.nest, (ir.Assert, ir.Loop))


def choose_teams(survey: Survey, gpu: Gpu, fast_math: bool, strip: ir.Var | None) -> Teams:
    """`strip` is the index of a loop that was parallel."""
    splits = {
        loop.index: found
        for loop in loops_in(axes_of(survey)[-1].loop.body)
        if (found := split(survey, survey.loops[loop.index], gpu, fast_math, loop.index is strip))
    }
    best = Teams(1, min(THREADS, gpu.threads), {}, [])
    if not splits:
        return best
    least, rows = _GAIN * _Estimate(survey, gpu, best).time(best), own_rows(survey, gpu)
    for width in _WIDTHS:
        # The threads of a block have no cheap way to notice that one of them has ended.
        if width > WARP and can_fail(survey):
            continue
        by_warps = gpu.has_shuffles or width < WARP or can_fail(survey)
        for kept in [[], rows] if rows else [[]]:
            estimate = _Estimate(survey, gpu, Teams(width, 0, splits, kept, by_warps))
            teams = _in_blocks(Teams(width, 0, estimate.chosen, kept, by_warps), gpu)
            if teams and teams.splits and (time := estimate.time(teams)) < least:
                best, least = teams, time
    fits = survey.launch.prover.proves(row.length * -1 + row.capacity for row in best.rows)
    assert fits
    return best


def _in_blocks(teams: Teams, gpu: Gpu) -> Teams | None:
    """In the largest blocks for which there is shared memory."""
    threads = min(THREADS if teams.has_warp_operations else teams.width, gpu.threads)
    while threads >= max(teams.width, WARP):
        if _shared_bytes(made := teams._replace(threads=threads)) <= gpu.block_bytes:
            return made
        threads //= 2
    return None


def _shared_bytes(teams: Teams) -> int:
    """For rows and for the values that heads pass on. What else is needed is small."""
    rows: Any = teams.rows
    passed: Any = [var for each in teams.splits.values() for var in each.passed]
    each_team = sum(row.spacing(teams.width) * row.first.type.size for row in rows)
    return (
        teams.threads * sum(x.type.size for x in passed) + teams.threads // teams.width * each_team
    )


class _Estimate:
    """The `cost` of a warp's passes, with those of the splits `chosen` that lower it."""

    def __init__(self, survey: Survey, gpu: Gpu, teams: Teams) -> None:
        self._survey, self._gpu, self._teams = survey, gpu, teams
        self._axis = axes_of(survey)[-1]
        self._kept = {row.storage for row in teams.rows}
        self._by_counter = {facts.counter: facts for facts in survey.loops.values()}
        self._meeting = _WARP_MEETING if teams.width <= WARP else _BLOCK_MEETING
        self._exchange = _SHUFFLE
        if not teams.has_warp_operations:
            self._meeting, self._exchange = _BLOCK_MEETING, _SHARED + _BLOCK_MEETING // 2
        elif not gpu.has_shuffles:
            self._meeting = self._exchange = _EMULATED
        self.chosen: dict[ir.Var, Split] = {}
        self.cost = _START + self._body(self._axis.loop.body, None, may_share=True)
        for row in teams.rows:
            stride = survey.launch.strides[array_of(row.first)][-1]
            each = _PASS + _SHARED + _SECTOR * self._touched(abs(stride), 1 << 30)
            self.cost += ceil(typical(row.length) / teams.width) * each * (2 + row.is_read)

    def time(self, teams: Teams) -> float:
        gpu = self._gpu
        warps = passes_in(axes_of(self._survey)) * teams.width / WARP
        blocks = gpu.unit_bytes // max(_shared_bytes(teams), 1)
        resident = min(BUSY_WARPS, max(blocks, 1) * teams.threads // WARP)
        return self.cost * max(warps / (gpu.units * resident), 1)

    def _body(self, body: Any, lanes: Quantity | None, may_share: bool = False) -> float:
        """`lanes` is the counter of the loop that the team shares here, if there is one."""
        total = 0.0
        for node in body:
            if isinstance(node, Counted):
                total += self._counted(self._survey.loops[node.index], lanes, may_share)
            elif isinstance(node, ir.Loop):
                # Every lane evaluates the test and the step, which so must read nothing new.
                control = accesses_in(self._survey, [node.test, *node.step])
                is_common = all(x.storage not in self._survey.written for x in control)
                inner = self._body(node.body, lanes, may_share and is_common)
                total += _UNKNOWN_PASSES * (inner + self._body([node.test, *node.step], lanes))
            elif isinstance(node, ir.Index):
                loads = [x for x in walk(node.indices) if isinstance(x, ir.Index)]
                total += sum(self._access(x, lanes) for x in (node, *loads))
            else:
                total += ceil(timings.latency(node) / 4) + self._body(
                    children(node), lanes, may_share
                )
        return total

    def _counted(self, facts: LoopFacts, lanes: Quantity | None, may_share: bool) -> float:
        loop, width = facts.loop, self._teams.width
        alone = facts.passes * (_PASS + self._body(loop.body, lanes, may_share))
        if not (may_share and (found := self._teams.splits.get(loop.index))):
            return alone
        each = _PASS + self._body(found.head, facts.counter)
        shared = self._meeting + len(found.reductions) * 2 * self._exchange * log2(width)
        if found.tail:
            passing = _SHARED * len(found.passed)
            each += 2 * self._meeting + passing
            shared += facts.passes * (_PASS + passing + self._body(found.tail, None))
        shared += ceil(facts.passes / width) * each
        if shared >= alone:
            return alone
        for inner in loops_in(loop.body):
            self.chosen.pop(inner.index, None)
        self.chosen[loop.index] = found
        return shared

    def _access(self, node: ir.Index, lanes: Quantity | None) -> float:
        survey, array = self._survey, array_of(node)
        if survey.launch.storage.get(array) in self._kept:
            return _SHARED
        if (access := survey.accesses.get(node)) is None:  # its index has moved to a head
            return _SECTOR * self._touched(0, 1 << 30)
        if not is_global(survey, access):
            return 1
        along = step_of(survey, access, lanes) if lanes else 0
        touched = self._touched(along, step_of(survey, access, self._axis.counter))
        return _SECTOR * touched * (1 + access.writes) / self._reuses(access, lanes)

    def _touched(self, along: float, between: float) -> float:
        """Sectors, given the bytes from one lane of a team to the next, and from team to team."""
        lanes = min(self._teams.width, WARP)
        return sectors(lanes, along) * sectors(WARP // lanes, between)

    def _reuses(self, access: Access, lanes: Quantity | None) -> float:
        """The passes for which one load serves, once the short loops round it are unrolled."""
        found = 1.0
        for counter in () if access.storage in self._survey.written else access.loops[::-1]:
            facts = self._by_counter.get(counter)
            if not facts or facts is self._axis or counter is lanes:
                break
            if not any(varies(index, counter) for index in access.indices):
                found *= max(facts.passes, 1)
            elif integer(facts.loop.count) is None:
                break
        return found
