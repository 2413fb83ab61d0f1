"""The memory that compiled kernels share with their host. Every field is a 64-bit word.

A kernel is `void kernel(job *, int64 role)`. Each thread that calls it claims chunks of blocks
until none is left; the launching thread's role is 0.
It calls the job's `poll(job, role)` whenever its fuel, a rough count of operations, runs out;
`poll` gives more fuel, or 0 to stop.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import Array, Pointer, Type, round_up
from clcuda.lang.source import Span

WORD = 8
ENTRY = "clcuda_kernel"
MAX_DEPTH = 256
MAX_DETAILS = 8
MAX_SHARES = 16
LINE_WORDS = 8
FIRST_FUEL = 40_000  # a few microseconds: a launch that ends sooner is not worth sharing


class Request(IntEnum):
    """One launch, never written by the kernel. The parameters, then the globals, follow."""

    ENTRY = 0
    GRID = 1
    BLOCK = 4
    SHARED_BYTES = 7
    REGIONS = 8
    REGION_COUNT = 9
    ARGUMENTS = 10


class Job(IntEnum):
    """A launch in progress. `Fault` follows, at `FAULT`."""

    REQUEST = 0
    THREADS = 1
    POLL = 2
    PRINT = 3  # void print(job *, int64 site, int64 *values)
    STOP = 4
    BLOCKS = 5
    IS_STUCK = 6  # int64 is_stuck(job *, int64 *since), which a loop that spins asks
    OFFERED = 7  # whether the pool's workers have it
    CLAIMED = 8  # how many blocks are taken; on a cache line of its own
    FAULT = 16
    SHARES = 40  # the same for each share of the grid, a cache line apart
    SIZE = SHARES + MAX_SHARES * LINE_WORDS


class Stop(IntEnum):
    RUNNING = 0
    FAULTED = 1
    INTERRUPTED = 2
    OUT_OF_MEMORY = 3


class Fault(IntEnum):
    """The first fault of a launch. The same words open each running thread's frame."""

    SITE = 0
    LANE = 1
    INDEX = 2
    LENGTH = 3
    BLOCK = 4
    GANG = 7
    ROW = 8
    REGION = 9
    DETAILS = 10
    SIZE = DETAILS + MAX_DETAILS


class Frame(IntEnum):
    JOB = Fault.SIZE
    ROLE = JOB + 1
    FUEL = JOB + 2
    STOPPED = JOB + 3
    SIZE = JOB + 4


class Entry(IntEnum):
    """One row of the table of regions. Region 0 is empty: the null pointer's."""

    BASE = 0
    BYTES = 1
    KIND = 2
    GANG_STRIDE = 3
    SIZE = 4


class Kind(IntEnum):
    HOST = 0  # the base is an address
    SHARED = 1  # the base is an offset into the worker's scratch memory
    PRIVATE = 2  # the same, with the gang's lanes interleaved


class Scratch(NamedTuple):
    """A region that the kernel owns. A size of None is the launch's shared bytes."""

    name: str
    offset: int
    size: int | None
    kind: Kind
    gang_stride: int = 0


class Site(NamedTuple):
    """A place that can fault or print. `text` is the array's name, the message or the format.

    An "index" site with no name reports a region. `axis` is None for an array with one axis.
    """

    kind: Literal["index", "assert", "depth", "wait", "print"]
    span: Span
    text: str = ""
    axis: int | None = None
    types: tuple[Type, ...] = ()


def words(parameter: Type) -> int:
    """A pointer is its address and length; an array, its address, shape and byte strides."""
    if isinstance(parameter, Pointer):
        return 2
    if isinstance(parameter, Array):
        return 1 + 2 * parameter.rank
    return round_up(size_of(parameter), WORD) // WORD
