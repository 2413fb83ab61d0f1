"""How a block's threads are laid on the lanes of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcuda.lang.codegen.llvm.runtime.abi import Fault
from clcuda.lang.ir.inlined import Shape
from clcuda.lang.ir.types import power_above
from clcuda.lang.limits import BLOCK_THREADS, WARP

FUSED_THREADS = 4096
_MAX_SEGMENTS = 4  # each segment repeats the scalar address code


class Layout(NamedTuple):
    """A gang is `segments` runs of `length` lanes, each run along x within one row of the block.

    Strided are padded to whole runs. With `linear`, threads instead fill the lanes in CUDA's order
    whatever the rows. `block` is None when the block's shape is known only at launch. With
    `fused`, a row runs on through up to `fused_blocks` neighbouring blocks, one row at a time.
    """

    block: Shape | None
    length: int
    segments: int
    linear: bool = False
    fused: bool = False

    @property
    def lanes(self) -> int:
        return self.length * self.segments

    def __str__(self) -> str:
        if self.lanes == 1:
            return "a thread at a time"
        rows = f", from {self.segments} rows" if self.segments > 1 else ""
        return f"{self.lanes} threads to a vector{rows}{', across blocks' * self.fused}"

    def row_segments(self, block: Shape) -> int:
        return -(-block[0] // self.length)

    def gangs(self, block: Shape) -> int:
        x, y, z = block
        if self.linear:
            return -(-x * y * z // self.lanes)
        return -(-self.row_segments(block) * y * z // self.segments)

    @property
    def max_gangs(self) -> int:
        if self.fused:
            return FUSED_THREADS // self.lanes
        return self.gangs(self.block or (1, BLOCK_THREADS, 1))

    @property
    def fused_blocks(self) -> int:
        return FUSED_THREADS // self.block[0] if self.block else 1

    @property
    def ragged(self) -> bool:
        """Whether some lane may hold no thread."""
        if self.block is None:
            return True
        x, y, z = self.block
        return (
            x % self.lanes != 0 if self.fused else self.gangs(self.block) * self.lanes != x * y * z
        )

    def locate(self, block: Shape, fault: Sequence[int]) -> tuple[Shape, Shape]:
        """The block and the thread of a fault's record."""
        position = fault[Fault.GANG] * self.lanes + fault[Fault.LANE]
        width = block[0] if self.linear or self.fused else self.row_segments(block) * self.length
        row, x = divmod(position, width)
        across, y, z = fault[Fault.BLOCK : Fault.BLOCK + 3]
        if self.fused:
            across, row = across + row, fault[Fault.ROW]
        return (across, y, z), (x, row % block[1], row // block[1])


def choose_layout(block: Shape | None, lanes: int, warps: bool) -> Layout:
    """The layout with about `lanes` lanes; with `warps`, a gang is exactly a warp."""
    lanes = WARP if warps else lanes
    if block is None:
        return Layout(None, lanes, 1, linear=warps)
    x, y, z = block
    if not warps:
        lanes = min(lanes, power_above(x * y * z))
    if y * z == 1:
        return Layout(block, lanes, 1)
    length = min(x & -x, lanes)
    if length < min(lanes, WARP // _MAX_SEGMENTS):
        if warps or x < 3:
            return Layout(block, lanes, 1, linear=True)
        length = min(lanes, power_above(x))
    return Layout(block, length, min(lanes // length, _MAX_SEGMENTS))
