"""Which thread holds which element of a tile. Every size here is a power of two.

Each bit of a thread's number gives one bit of one coordinate. The coordinates' other bits count
the elements that the thread holds, which are its *registers*.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op
from clcuda.lang.passes.tiles.gpu.integers import THREAD, log2, masked, moved_bits

LANE_BITS = 5
FRAGMENT = 16  # the side of the least matrix that a warp gives its tensor core
Bit = tuple[int, int]  # an axis, and a bit of the coordinate along it


class Layout(NamedTuple):
    """`threads` has what each bit of a thread's number gives; None if it makes no difference."""

    sizes: tuple[int, ...]
    threads: tuple[Bit | None, ...]

    def along(self, axes: Sequence[int | None]) -> Layout:
        """The layout whose axes are these of ours. None stands for a new axis of size 1."""
        sizes = tuple(1 if axis is None else self.sizes[axis] for axis in axes)
        bits = (x if x and x[0] in axes else None for x in self.threads)
        return Layout(sizes, tuple(x and (axes.index(x[0]), x[1]) for x in bits))

    @property
    def lane_axis(self) -> int:
        """The axis along which the first two lanes differ."""
        return self.threads[0][0] if self.threads and self.threads[0] else 0

    def _moves(self, axis: int) -> list[tuple[int, int]]:
        return [(at, x[1]) for at, x in enumerate(self.threads) if x and x[0] == axis]

    def registers(self, axis: int) -> int:
        return self.sizes[axis] >> len(self._moves(axis))

    def run(self, axis: int) -> int:
        """How many neighbours along an axis one thread holds."""
        return min([1 << bit for _, bit in self._moves(axis)], default=self.sizes[axis])

    def warp_run(self, axis: int, packet: int) -> int:
        """How many neighbours a warp reaches at once, if each lane takes up to `packet`."""
        run = min(packet, self.run(axis))
        while (axis, log2(run)) in self.threads[:LANE_BITS]:
            run *= 2
        return run

    def thread_part(self, axis: int) -> ir.Expr:
        """The coordinate of the thread's first register."""
        return moved_bits(THREAD, self._moves(axis))

    def register_part(self, axis: int, register: ir.Expr) -> ir.Expr:
        """How far a register lies from the thread's first."""
        taken = {bit for _, bit in self._moves(axis)}
        free = [bit for bit in range(log2(self.sizes[axis])) if bit not in taken]
        return moved_bits(register, enumerate(free))

    def is_owner(self) -> list[ir.Expr]:
        """Tests that pass in just one of the threads that hold the same elements."""
        copies = sum(1 << at for at, bit in enumerate(self.threads) if bit is None)
        return [op("=", masked(THREAD, copies), 0)] if copies else []


def _bits(sizes: Sequence[int], axis: int, first: int = 0) -> list[Bit]:
    return [(axis, bit) for bit in range(first, log2(sizes[axis]))]


def _dealt(sizes: Sequence[int], threads: int, bits: Iterable[Bit]) -> Layout:
    chosen = [*dict.fromkeys(bits), *[None] * log2(threads)]
    return Layout(tuple(sizes), tuple(chosen[: log2(threads)]))


def coalesced(
    sizes: Sequence[int], threads: int, axis: int | None, run: int, lanes: int = LANE_BITS
) -> Layout:
    """The first `lanes` bits take neighbouring runs along `axis`, and the next take other rows."""
    near = [] if axis is None else _bits(sizes, axis, log2(run))
    others = (_bits(sizes, other) for other in reversed(range(len(sizes))) if other != axis)
    return _dealt(sizes, threads, chain(near[:lanes], *others, near))


def for_tensor_cores(
    sizes: Sequence[int], threads: int, row: int, column: int, by_rows: bool
) -> Layout:
    """That of the sums of `mma`. Warps share out the rows first if `by_rows`, else a square."""
    lanes = [(column, 1), (column, 2), (row, 0), (row, 1), (row, 2)]
    warps = _bits(sizes, row, log2(FRAGMENT)) + _bits(sizes, column, log2(FRAGMENT))
    if not by_rows:
        warps.sort(key=lambda bit: -sizes[bit[0]] >> bit[1])
    return _dealt(sizes, threads, lanes + warps)


def as_left_operand(sums: Layout, row: int, column: int, inner: int) -> Layout:
    """The layout in which `mma` takes its left operand from registers, over the same axes."""
    bits = [
        (inner, x[1]) if x and x[0] == column and at < LANE_BITS else x
        for at, x in enumerate(sums.threads)
    ]
    return sums._replace(threads=tuple(bits))


def for_outer_products(
    sizes: Sequence[int], threads: int, row: int, column: int, runs: tuple[int, int]
) -> Layout:
    """Each thread sums a small square. `runs` has the neighbours that it wants along each side."""
    rows, columns = _bits(sizes, row, log2(runs[0])), _bits(sizes, column, log2(runs[1]))
    rest = sorted(rows[2:] + columns[3:], key=lambda bit: -sizes[bit[0]] >> bit[1])
    spare = _bits(sizes, row)[::-1] + _bits(sizes, column)[::-1]
    return _dealt(sizes, threads, columns[:3] + rows[:2] + rest + spare)
