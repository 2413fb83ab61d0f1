"""The shadow memory that a checked kernel shares with its host.

Memory is cut into *cells*; those of shared memory come first. `stamps` holds, for each kind of
access, two planes with a word for each cell: who made such an access, and someone else who made
one unordered with it. `written` has an int for each cell.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import INT, LONG, Pointer, Type
from clcuda.lang.limits import BLOCK_THREADS, WARP
from clcuda.lang.passes.sanitize.accesses import Kind
from clcuda.lang.passes.sanitize.formulas import Term
from clcuda.lang.source import Span

# A stamp, from its low bits up: the site, four flags, the thread, then the time. The time counts
# the block's barriers, below one more than the block's number.
MAX_SITES = 1 << 14
VARIED_IN_BLOCK = 1 << 14  # the block has stored different values here
VARIED_IN_EPOCH = 1 << 15  # it has since the last barrier
VARIED_IN_PHASE = 1 << 16  # it has since the last barrier or syncwarp
HAS_SECOND = 1 << 17  # the second plane holds a stamp too
THREAD = 1 << 18
TICK = THREAD * BLOCK_THREADS
TIME_BITS = 35

# In `written`, a shared cell holds one more than the number of the last block that wrote it.
WRITTEN_NOW = 2**31 - 1
WRITTEN_BEFORE = WRITTEN_NOW - 1


class State(IntEnum):
    """The words of `state`."""

    ARRIVED = 0  # the stamp of a thread that has passed the latest barrier
    UNWRITTEN_STAMP = 1  # the first read of something unwritten
    UNWRITTEN_CELL = 2
    CLOCK = 3  # the time of the latest syncwarp
    MERGED = 4
    PARTIAL_SYNC = 5  # the time of the latest syncwarp that some lanes missed
    WARP_SYNCED = 6  # for each warp, the time of its latest syncwarp of all lanes
    LANES_SYNCED = WARP_SYNCED + WARP  # for each thread and lane, that of their latest together
    SIZE = LANES_SYNCED + BLOCK_THREADS * WARP


class Region(IntEnum):
    """A row of `regions`, for the CPU back end's region of that number. Zeros mean unchecked."""

    FIRST_CELL = 0
    CELL_SIZE = 1
    RACES = 2
    WATCHED = 3
    SIZE = 4


class Coverage(NamedTuple):
    """How an array is checked. `racing` are the kinds of access to its memory, if they can race."""

    cell_size: int
    racing: frozenset[Kind]
    reads_unwritten: bool


class Site(NamedTuple):
    """An access or, with no kind, a barrier."""

    span: Span
    kind: Kind | None = None
    var: ir.Var | None = None


class Shadow:
    """The extra parameters of a checked kernel. Each is added when it is first asked for."""

    def __init__(self) -> None:
        self.parameters: dict[tuple[object, ...], ir.Var] = {}
        self.stamps = self.parameter("stamps", type_=Pointer(LONG))
        self.written = self.parameter("written", type_=Pointer(INT))
        self.lane_history = self.parameter("lane history", type_=Pointer(LONG))
        self.state = self.parameter("state", type_=Pointer(LONG))
        self.regions = self.parameter("regions", type_=Pointer(LONG))
        self.cells = self.parameter("cells")
        self.shared_cells = self.parameter("shared cells")
        self.block_time = self.parameter("block time")  # from one block's stamps to the next's

    def parameter(self, name: str, *of: object, type_: Type = LONG) -> Term:
        return Term(self.parameters.setdefault((name, *of), ir.Var(name, type_, "global")))

    def plane(self, kind: Kind, cell: Term) -> Term:
        """The first of the kind's two stamps for `cell`."""
        return self.stamps[cell + self.cells * (2 * kind) if kind else cell]
