"""The compiler's stated limits, and room on the stack for anything within them."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

NESTING = 2_000  # lists within lists; a macro call counts as one more level
FORMS = 250_000  # in one definition, counted as it expands
MACRO_STEPS = 1_000_000  # of the evaluator, for one definition
MACRO_DEPTH = 5_000  # evaluations in progress at once
SEQUENCE_LENGTH = 100_000  # of a list or a string that a macro builds
INTEGER_BITS = 4_096
BLOCK_NESTING = 500  # branches and loops within one another
EXPRESSION_DEPTH = 48  # deeper expressions are split, not refused
CALL_DEPTH = 200  # distinct functions in a chain of calls
TYPE_NESTING = 16  # pointers to pointers, structs within structs
STRUCT_BYTES = 4_096
ARRAY_RANK = 8
TILE_SIZE = 32  # along each axis, where neither the kernel nor a device chooses
SHORT_SUM = 1024  # the most terms of a view that are added one after another in float32
VECTOR_ELEMENTS = 144  # of a vector or a matrix, each of which takes a register
LOCAL_BYTES = 512 * 1024  # of one local array
SHARED_BYTES = 48 * 1024  # of the shared arrays of fixed size that a kernel reaches
PRINT_ARGUMENTS = 32
WARP = 32  # threads, on every device
BLOCK_THREADS = 1024
BLOCK = (BLOCK_THREADS, BLOCK_THREADS, 64)  # threads along each axis
GRID = (2**31 - 1, 65535, 65535)  # blocks along each axis
USUAL_BLOCKS = 1 << 21  # with fewer along x, a thread's index in the grid has 31 bits
EXTENT = 2**62  # of an array's axis; only one that repeats a single byte could be longer
# A checked pointer that cannot be traced to one array is a region's number above a byte offset.
OFFSET_BITS = 44

_FRAMES = 40_000
_lock = allocate_lock()
_users: list[int] = []  # the recursion limit that each user found


class VectorUnit(NamedTuple):
    """A core's vector registers: how many there are, and the bytes of each."""

    registers: int
    size: int


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Lets a pass recurse over any forms or IR within the limits. Threads may overlap in it."""
    with _lock:
        _users.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_users[-1], _FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_users.pop())
