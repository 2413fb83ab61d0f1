"""Each lane's latest access to a cell that several lanes of a warp use.

Two stamps stand for any number of threads only while barriers order all of a warp or none of it.
A syncwarp may join any of its lanes, so a kernel that has one also keeps a row of stamps, one for
each lane. Rows matter only until the next warp runs, so cells take turns at a few of them.
"""

from __future__ import annotations

from clcuda.lang.ir.rewriter import Code
from clcuda.lang.limits import WARP
from clcuda.lang.passes.sanitize.accesses import Kind
from clcuda.lang.passes.sanitize.formulas import Term
from clcuda.lang.passes.sanitize.shadow import Shadow

_ROW_BITS = 16
_SKEW = 40_503  # keeps apart the same index of arrays whose lengths are powers of two
MOST_ROWS = 1 << _ROW_BITS
ROW_WORDS = len(Kind) * WARP * 2  # a stamp, and the cell that it is for


def _entry(shadow: Shadow, cell: Term, plane: Term, lane: Term) -> tuple[Term, Term]:
    row = cell + (cell >> _ROW_BITS) * _SKEW
    at = (row & MOST_ROWS - 1) * ROW_WORDS + (plane * WARP + lane * 2)
    return shadow.lane_history[at], shadow.lane_history[at + 1]


def remember(shadow: Shadow, cell: Term, plane: Term, lane: Term, stamp: Term) -> Code:
    """`plane` is the first of the two for the kind of access."""
    kept, owner = _entry(shadow, cell, plane, lane)
    return [kept.becomes(stamp), owner.becomes(cell)]


def recall(shadow: Shadow, cell: Term, plane: Term, lane: Term) -> Term:
    kept, owner = _entry(shadow, cell, plane, lane)
    return owner.equals(cell).pick(kept, 0)
