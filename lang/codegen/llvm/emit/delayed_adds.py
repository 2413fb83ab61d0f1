"""Holds a gang's scattered additions to a private copy back for a few turns.

Lanes leave a vector through memory, and to read them straight back stalls every addition on the one
before. A few turns later it does not, which halves the time of a histogram.
"""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Reg, i32
from clcuda.lang.codegen.llvm.emit.context import Context

_TURNS = 8
SPARE = -1  # the element, just before a copy's first, that takes the additions of empty turns


class DelayedAdds:
    """A ring of the last turns' indices, and of their terms unless those are one constant."""

    def __init__(self, cx: Context, opcode: str, indices: Reg, term: Reg) -> None:
        self._cx, self._opcode = cx, opcode
        self._constant = term if term.is_constant and not term.lanes else None
        b = cx.b
        with b.prologue():
            self._turn = b.slot(i32(0))
            b.store(i32(0), self._turn)
            self._rings = [self._ring(indices.like(SPARE))]
            if not self._constant:
                self._rings.append(self._ring(term._replace(lanes=indices.lanes).like(0)))

    def _ring(self, empty: Reg) -> tuple[Reg, Reg]:
        b = self._cx.b
        ring = b.slot(empty, _TURNS)
        for turn in range(_TURNS):
            b.store(empty, b.offset(ring, turn, empty.type))
        return empty._replace(lanes=0), ring

    def _add(self, copy: Reg, rings: list[tuple[Reg, Reg]], position: Reg) -> None:
        b = self._cx.b
        index, *terms = (self._cx.at_lane(ring, position) for ring in rings)
        term = self._constant or terms[0]
        place = b.offset(copy, index, term.element)
        b.store(b.op(self._opcode, b.load(term, place), term), place)

    def push(self, copy: Reg, indices: Reg, term: Reg) -> None:
        """Makes the oldest turn's additions, and keeps these in their place. No lane may be off."""
        cx, b = self._cx, self._cx.b
        turn = b.load(i32(0), self._turn)
        b.store(b.op("urem", b.op("add", turn, 1), _TURNS), self._turn)
        first = b.resize(b.op("mul nuw", turn, indices.lanes), "i64")
        oldest = [(like, b.offset(ring, first, like.element)) for like, ring in self._rings]
        for lane in cx.each_lane(unroll=True):
            self._add(copy, oldest, lane)
        for value, (_, place) in zip((indices, term), oldest, strict=False):
            b.store(cx.lanes.vector(value), place)

    def drain(self, copy: Reg) -> None:
        with self._cx.b.count(i32(0), _TURNS * self._cx.layout.lanes) as position:
            self._add(copy, self._rings, position)
