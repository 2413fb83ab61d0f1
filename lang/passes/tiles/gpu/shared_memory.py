"""Lays tiles out in shared memory, and puts a barrier wherever one thread may meet another's work.

Code first says what it is about to use, with a `Touch`. Regions whose uses do not overlap in time
then share their bytes, and each `Touch` becomes a barrier or nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from math import lcm, prod
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref
from clcuda.lang.ir.types import INT, FixedArray, round_up
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.tiles.gpu.integers import (
    ZERO,
    joined,
    log2,
    masked,
    moved_bits,
    number,
    plus,
    times,
)

BARRIER = ir.Eval(op("syncthreads"))
_PIECE, _ALL_BANKS = 16, 128  # bytes
# For each number of pieces in a row: which bits of the row's number flip which of a piece's.
# Eight rows then have the same piece in different banks, and four rows the same two pieces.
_SWIZZLES = {2: [(2, 0)], 4: [(1, 0), (2, 1)], 8: [(0, 1), (1, 2), (2, 0)]}
# Further flips, after which every fourth row has different banks too, and so has every eighth.
_FOR_COLUMNS = [(3, 1), (4, 2), (5, 0)]


class Region:
    """A tile in shared memory. The last two of its sizes are powers of two."""

    def __init__(
        self, name: str, memory: ir.Var, shape: Sequence[int], by_columns: bool = False
    ) -> None:
        assert isinstance(memory.type, FixedArray)
        self.memory, self.shape, self.element = memory, (*shape,) or (1,), memory.type.element
        self.start = ir.Var(f"{name}-start", INT)
        self.size = prod(shape) * self.element.size
        self._swizzles: list[list[tuple[int, int]]] = []
        if len(shape) > 1 and _PIECE % self.element.size == 0:
            pieces = min(shape[-1] * self.element.size, _ALL_BANKS) // _PIECE
            low = log2(_PIECE // self.element.size)
            flips = [_SWIZZLES.get(pieces, []), _FOR_COLUMNS * (by_columns and pieces == 8)]
            self._swizzles = [[(bit, low + to) for bit, to in each] for each in flips if each]

    def at(self, varying: Sequence[ir.Expr], fixed: Sequence[ir.Expr] = ()) -> ir.Index:
        """The element at the sum of two sets of coordinates, which have no bit in common.

        Where `fixed` become constants, all but a few of the addresses differ only by a constant.
        """
        parts = [[*part] or [ZERO] * len(self.shape) for part in (varying, fixed)]
        rows = [
            plus(*(times(x, prod(self.shape[axis + 1 :])) for axis, x in enumerate(part[:-1])))
            for part in parts
        ]
        for part in parts:
            part[-1] = joined("xor", part[-1], *(moved_bits(part[-2], x) for x in self._swizzles))
        flipped = sum({1 << bit for moves in self._swizzles for _, bit in moves})
        column = joined("xor", parts[0][-1], masked(parts[1][-1], flipped))
        rest = plus(rows[1], masked(parts[1][-1], ~flipped))
        offset = plus(ref(self.start), rows[0], column, rest)
        return ir.Index(self.element, ref(self.memory), (offset,), in_bounds=True)


class Uses(NamedTuple):
    """Each memory is a `Region`, or the name of some global memory."""

    reads: frozenset[Hashable] = frozenset()
    writes: frozenset[Hashable] = frozenset()
    atomics: frozenset[Hashable] = frozenset()

    def __or__(self, other: Uses) -> Uses:
        return Uses(*map(frozenset.union, self, other))


class Touch(ir.Node):
    """The block is about to make `uses`. The `kept` regions must exist here too."""

    uses: Uses
    kept: frozenset[Hashable] = frozenset()


def touch(
    reads: Iterable[Hashable] = (), writes: Iterable[Hashable] = (), kept: Iterable[Hashable] = ()
) -> Any:
    return Touch(Uses(frozenset(reads), frozenset(writes)), frozenset(kept))


def addresses(body: ir.Body) -> dict[Region, int]:
    """The first byte of each region."""
    lives: dict[Region, list[int]] = {}
    loops: list[tuple[int, int]] = []
    clock = count()

    def visit(statements: Sequence[Any]) -> None:
        for node in statements:
            now = next(clock)
            if isinstance(node, Touch):
                regions = (x for x in node.kept.union(*node.uses) if isinstance(x, Region))
                for region in sorted(regions, key=lambda x: (-x.size, x.start.name)):
                    lives.setdefault(region, [now, now])[1] = now
            elif isinstance(node, ir.If):
                visit(node.then + node.otherwise)
            elif isinstance(node, ir.Loop):
                visit(node.body)
                loops.append((now, next(clock)))

    visit(body)
    for life in lives.values():  # what exists before a loop and is used in it lasts to its end
        life[1] = max([life[1], *(end for start, end in loops if life[0] < start < life[1])])
    starts: dict[Region, int] = {}
    for region, (first, _) in lives.items():
        start = 0
        for other in sorted((x for x in starts if lives[x][1] >= first), key=starts.__getitem__):
            if starts[other] < start + region.size and start < starts[other] + other.size:
                start = round_up(starts[other] + other.size, lcm(_ALL_BANKS, region.element.size))
        starts[region] = start
    return starts


def with_barriers(body: ir.Body, starts: dict[Region, int]) -> ir.Body:
    """Plain IR, which a block may run again at once. It declares the regions."""

    def meet(ours: Iterable[Any], theirs: Iterable[Any]) -> bool:
        return any(
            starts[a] < starts[b] + b.size and starts[b] < starts[a] + a.size
            if a in starts and b in starts
            else a == b
            for a in ours
            for b in theirs
        )

    def visit(statements: Sequence[Any], pending: Uses) -> tuple[ir.Body, Uses]:
        out: list[ir.Stmt] = []
        for node in statements:
            if isinstance(node, Touch):
                reads, writes, atomics = node.uses
                if (
                    meet(reads, pending.writes | pending.atomics)
                    or meet(writes, frozenset().union(*pending))
                    or meet(atomics, pending.reads | pending.writes)
                ):
                    out, pending = [*out, BARRIER], Uses()
                pending |= node.uses
                continue
            if node is BARRIER:
                pending = Uses()
            elif isinstance(node, ir.If):
                (then, ours), (otherwise, theirs) = (
                    visit(arm, pending) for arm in (node.then, node.otherwise)
                )
                node, pending = replace(node, then=then, otherwise=otherwise), ours | theirs
            elif isinstance(node, ir.Loop):
                inner, after = visit(node.body, pending)
                while pending != (pending := pending | after):
                    inner, after = visit(node.body, pending)
                node = replace(node, body=inner)
            out.append(node)
        return tuple(out), pending

    made, pending = visit(body, Uses())
    # The next pass has the same regions and the same tiles in global memory.
    is_reused = any(isinstance(x, Region | ir.Var) for x in frozenset().union(*pending))
    memories = [ir.Let(x, None) for x in dict.fromkeys(region.memory for region in starts)]
    places = [ir.Let(x.start, number(start // x.element.size)) for x, start in starts.items()]
    return *memories, *places, *made, *[BARRIER] * is_reused
