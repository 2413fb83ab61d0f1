"""The shadow memory of one launch."""

from __future__ import annotations

import struct
from math import prod
from typing import Any

import numpy as np

from clcuda.api.arrays import address_of
from clcuda.api.backends.check.memories import Memories
from clcuda.api.devices.host import host_view
from clcuda.api.devices.interface import Argument
from clcuda.api.errors import Triple
from clcuda.lang.ir.types import round_up
from clcuda.lang.passes.sanitize.instrument import Instrumented
from clcuda.lang.passes.sanitize.lane_history import MOST_ROWS, ROW_WORDS
from clcuda.lang.passes.sanitize.shadow import (
    TICK,
    TIME_BITS,
    WRITTEN_BEFORE,
    WRITTEN_NOW,
    Region,
    State,
)
from clcuda.lang.passes.sanitize.summary import Summary, is_sized_at_launch

_LINE_CELLS = 16


def _zeros(count: int, dtype: type) -> Any:
    """Starts on a cache line. Pages that the kernel never touches cost nothing."""
    try:
        array: Any = np.zeros(count + _LINE_CELLS, dtype)
    except MemoryError:
        gibibytes = count * np.dtype(dtype).itemsize / 2**30
        raise MemoryError(
            f"no room for {gibibytes:.1f} GiB of the check device's shadow memory: "
            "check smaller arrays"
        ) from None
    return array[-address_of(array) % 64 // array.itemsize :][:count]


class Shadows:
    """`arguments` are those of the checked kernel's extra parameters."""

    def __init__(
        self,
        summary: Summary,
        code: Instrumented,
        memories: Memories,
        grid: Triple,
        shared_bytes: int,
        scratch_regions: int,
    ) -> None:
        if prod(grid) >= WRITTEN_BEFORE:
            raise ValueError(f"the check device takes fewer than {WRITTEN_BEFORE:,} blocks")
        self.memories = memories
        self.block_time = TICK << TIME_BITS - prod(grid).bit_length()
        cell_sizes = [
            code.coverage[var].cell_size for var in code.shared if is_sized_at_launch(var)
        ]
        self.shared_cells = code.fixed_cells + (shared_bytes // cell_sizes[0] if cell_sizes else 0)
        cells = round_up(self.shared_cells, _LINE_CELLS)
        for memory in memories.all:
            memory.first_cell, cells = cells, cells + round_up(memory.cells, _LINE_CELLS)
        self.state = _zeros(State.SIZE if summary.syncs_warps else State.CLOCK, np.int64)
        self._written = _zeros(cells, np.int32)
        self._load_written()

        own = len(summary.routines[0].params)
        first_item = 1 + len(summary.inputs) + len(code.shadow.parameters) + scratch_regions
        regions = np.zeros((first_item + memories.items, Region.SIZE), np.int64)
        self._values: dict[tuple[object, ...], Any] = {
            ("stamps",): _zeros(cells * code.planes, np.int64),
            ("written",): self._written,
            ("lane history",): _zeros(
                min(cells, MOST_ROWS) * ROW_WORDS * summary.syncs_warps, np.int64
            ),
            ("state",): self.state,
            ("regions",): regions.ravel(),
            ("cells",): cells,
            ("shared cells",): self.shared_cells,
            ("block time",): self.block_time,
        }
        for memory in memories.all:
            for array in memory.arrays:
                if array.item is None:
                    position = summary.inputs.index(array.var)
                    row = 1 + position + (position >= own) * len(code.shadow.parameters)
                else:
                    row = first_item + array.item
                races, watched = bool(memory.coverage(array).racing), bool(memory.blocks)
                regions[row] = memory.cell_of(array.start), memory.cell_size, races, watched
                self._values["first", array.var] = memory.cell_of(array.view.address)
                self._values["watched", array.var] = watched
                for axis, stride in enumerate(array.view.strides):
                    self._values["stride", array.var, axis] = stride // memory.cell_size
        self.arguments = [_argument(self._values[key]) for key in code.shadow.parameters]

    def _load_written(self) -> None:
        for memory in self.memories.all:
            if memory.blocks:
                cells = self._written[memory.first_cell :][: memory.cells]
                cells[:] = WRITTEN_BEFORE
                for block in memory.blocks:
                    cells[block.unwritten_cells(memory.start, memory.cells, memory.cell_size)] = 0

    def store_written(self) -> None:
        for memory in self.memories.all:
            for block in memory.blocks:
                cells = self._written[memory.first_cell :][: memory.cells]
                block.note_writes(memory.start, cells == WRITTEN_NOW, memory.cell_size)


def _argument(value: Any) -> Argument:
    if isinstance(value, np.ndarray):
        return host_view(value)
    return struct.pack("q", value)
