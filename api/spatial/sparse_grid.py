"""A grid that keeps memory only for the blocks of cells that have been written."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterator
from copy import copy
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.api.algorithms.sums import scan
from clcuda.api.launch.launcher import is_taping
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe
from clcuda.api.program.decorators import defkernel, defkernelmacro, defstruct
from clcuda.api.spatial.cells import Cells, cells_of
from clcuda.api.spatial.page_table import PageTable, low_bits, zeros
from clcuda.api.spatial.rows import checked_rows

# A row of 16 fills a vector of the CPU, and shares one search of the table.
_BLOCKS = {2: (16, 16), 3: (4, 8, 16)}
_FIRST_CAPACITY = 16
_LONGEST = 2**31 - 1  # an axis, or the pool


@defkernelmacro
def _run_start(index: Any, most: Any) -> Any:
    return ["%run-start", index, ["int", most]]


@defkernelmacro
def _cell(position: Any, i: Any, j: Any, k: Any) -> Any:
    return ["%cell", position, i, j, k]


@defkernelmacro
def _cell_test(test: Any) -> Any:
    return ["%cell-test", test]


@defkernelmacro
def _cell_index(index: Any, axis: Any, rank: Any) -> Any:
    """Plain Python calls this too, with a number."""
    return index if isinstance(index, int) else ["%cell-index", index, axis, rank]


@defstruct
class SparseGrid:
    """An array of two or three axes that reads as zero, except in the blocks that are *active*.

    A write activates its block. Without a `capacity` in blocks the grid grows as it must; with
    one, a launch that needs more fails. `block` is a block's shape, in powers of two.
    """

    shape: Any
    values: cu.Pointer[Any]  # the pool of blocks
    _table: Any
    _zero: Any
    _has_vectors: cu.Const  # or matrices, which NumPy would share rather than copy
    _bits: cu.Const  # of a position in a block, along three axes
    _is_whole: cu.Const  # whether no block reaches past the grid's edge

    def __init__(
        self, dtype: Any, shape: Any, *, capacity: int | None = None, block: Any = None
    ) -> None:
        self.shape = tuple(map(operator.index, np.ravel(shape)))
        if len(self.shape) not in _BLOCKS or not all(0 < n <= _LONGEST for n in self.shape):
            raise ValueError(f"a sparse grid has 2 or 3 axes of 1 to {_LONGEST} cells, not {shape}")
        sides = _BLOCKS[len(self.shape)] if block is None else np.ravel(block)
        self.block = tuple(map(operator.index, sides))
        if len(self.block) != len(self.shape) or any(n < 1 or n & n - 1 for n in self.block):
            raise ValueError(f"a block needs a power of two for each axis, not {block}")
        self._cells: Cells = cells_of(dtype, len(self.shape))
        self._zero, self._grows = self._cells.zero, capacity is None
        self._has_vectors = np.ndim(self._zero) > 0
        self._bits = tuple(side.bit_length() - 1 for side in (1, *self.block)[-3:])
        pairs = list(zip(self.shape, self.block, strict=True))
        self._is_whole = not any(n % side for n, side in pairs)
        self._extents = tuple(-(-n // side) for n, side in pairs)
        first = _FIRST_CAPACITY if capacity is None else capacity
        self._table, self.values = self._allocate(first)

    # In kernels

    def __getitem__(self, cell: Any) -> Any:
        (i, j, k), (x, y, z) = self._three(cell), self._bits
        # On the CPU, a vector's lanes lie in one block or in two, and search once for each.
        first = _run_start(k, 1 << z) >> z
        if _cell_test(k - (first << z) < 1 << z):
            return self._read(self._table.find(i >> x, j >> y, first), i, j, k, first)
        return self._read(self._table.find(i >> x, j >> y, first + 1), i, j, k, first + 1)

    def _read(self, slot: Any, i: Any, j: Any, k: Any, column: Any) -> Any:
        if _cell_test(slot == 0 or not (self._is_whole or self._contains(i, j, k))):
            return self._zero.copy() if self._has_vectors else self._zero
        return self.values[_cell(self._position(slot, i, j, k, column), i, j, k)]

    def __element__(self, cell: Any) -> Any:
        (i, j, k), (x, y, z) = self._three(cell), self._bits
        slot = self._table.find(i >> x, j >> y, k >> z)
        if _cell_test(slot == 0 or not (self._is_whole or self._contains(i, j, k))):
            if not self._contains(i, j, k):
                raise IndexError("a write lies outside the sparse grid")
            self._table.activate(i >> x, j >> y, k >> z)
            slot = self._table.find(i >> x, j >> y, k >> z)
        return self.values[_cell(self._position(slot, i, j, k, k >> z), i, j, k)]

    def __prange__(self) -> Iterator[Any]:
        """The indices of each cell in the blocks that are active when the loop starts."""
        x, y, z = self._bits
        for n, row, at in cu.prange((len(self._table), 1 << x + y, 1 << z)):
            _, a, b, c = self._table.block(n)
            i, j = (int(a) << x) + (row >> y & (1 << x) - 1), (int(b) << y) + (row & (1 << y) - 1)
            k = (int(c) << z) + at
            if len(self.shape) == 3:
                i, j, k = _cell_index(i, 0, 3), _cell_index(j, 1, 3), _cell_index(k, 2, 3)
            else:
                j, k = _cell_index(j, 0, 2), _cell_index(k, 1, 2)
            if self._is_whole or self._contains(i, j, k):
                yield (i, j, k) if len(self.shape) == 3 else (j, k)

    def is_active(self, *cell: Any) -> Any:
        """Whether the cell with these indices lies in an active block."""
        (i, j, k), (x, y, z) = self._three(cell), self._bits
        return self._contains(i, j, k) and self._table.find(i >> x, j >> y, k >> z) != 0

    def _three(self, cell: Any) -> Any:
        """Three signed indices, of which a flat grid's first is 0."""
        if len(cell) != len(self.shape):
            raise IndexError("a sparse grid takes an index for each axis")
        zero = np.int32(0)
        return zero + cell[0] if len(self.shape) == 3 else zero, zero + cell[-2], zero + cell[-1]

    def _contains(self, i: Any, j: Any, k: Any) -> Any:
        is_inside = 0 <= j < self.shape[-2] and 0 <= k < self.shape[-1]
        return is_inside and 0 <= i < self.shape[0] if len(self.shape) == 3 else is_inside

    def _position(self, slot: Any, i: Any, j: Any, k: Any, column: Any) -> Any:
        """In `values`. `column` is the block's last coordinate."""
        x, y, z = self._bits
        row = ((slot - 1 << x) + low_bits(i, x) << y) + low_bits(j, y)
        return np.int32(row << z) + np.int32(k - (column << z))

    # On the host

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def active_blocks(self) -> int:
        return len(self._table)

    @property
    def capacity(self) -> int:
        return int(self._table.capacity)

    @property
    def nbytes(self) -> int:
        """All the memory that the grid holds on a device."""
        arrays = self.values, *vars(self._table).values()
        return sum(array.nbytes for array in arrays if isinstance(array, MemoryBlock))

    def __repr__(self) -> str:
        return f"<SparseGrid of {self.dtype}, {self.shape}, {self.active_blocks} active blocks>"

    @classmethod
    def from_dense(
        cls, array: Any, dtype: Any = None, *, keep: Any = None, **options: Any
    ) -> SparseGrid:
        """A grid with each block of `array` in which `keep` holds for some element.

        By default that is any element but zero. If `dtype` is a vector or a matrix, the array's
        last axes are its elements. The options are those of a new grid.
        """
        given = describe(array, "the dense array")
        own = np.ndim(cells_of(dtype, 2).zero) if dtype is not None and not given.dtype.names else 0
        shape = given.shape[: len(given.shape) - own]
        grid = cls(given.dtype if dtype is None else dtype, shape, **options)
        grid._cells.activate(array, grid, keep or grid._cells.is_nonzero)
        grid._cells.load(array, grid)
        return grid

    def to_dense(self, out: Any = None) -> Any:
        """The grid as a new NumPy array, or in `out`, which may be any array of its shape."""
        if out is None:
            out = np.zeros(self.shape + np.shape(self._zero), self._zero.dtype)
        elif (shape := describe(out, "out").shape)[: self.ndim] != self.shape:
            raise ValueError(f"out has the shape {shape}, but the grid has {self.shape}")
        else:
            self._cells.clear(out, self._zero)
        self._cells.store(out, self)
        return out

    def with_values(self, values: Any) -> SparseGrid:
        """A grid with the same active blocks, from an array like `values`, such as its gradient."""
        given = describe(values, "values")
        if (given.dtype, given.shape) != (self.dtype, self.values.shape):
            raise ValueError(f"values must be {len(self.values)} elements of {self.dtype}")
        grid = copy(self)
        grid.values = asblock(values)
        grid._resize(max(self.capacity, self.active_blocks))
        return grid

    def clear(self) -> None:
        """Drop every block. The memory stays, for the next writes."""
        _clear_blocks(self._table, self.values, self._zero, sum(self._bits), None)
        _empty(self._table)

    def prune(self, keep: Callable[[Any], Any] | None = None) -> None:
        """Drop each block in which `keep` holds for no element; by default, those of zeros."""
        kept = zeros(np.int32, self.active_blocks)
        _mark_kept(self._table, self.values, sum(self._bits), keep or self._cells.is_nonzero, kept)
        self._retain(kept)

    def drop(self, cells: Any) -> None:
        """Drop the blocks that hold these cells, which an array of indices has as its rows."""
        cells = checked_rows(cells, "cells", (self.ndim,), "iu", _LONGEST)
        kept = zeros(np.int32, self.active_blocks)
        _mark_others(self, cells, zeros(np.int32, len(self._table.owners) + 1), kept)
        self._retain(kept)

    def reserve(self, blocks: int) -> None:
        """Make the capacity at least this."""
        if operator.index(blocks) > self.capacity:
            self._resize(max(blocks, self.active_blocks))

    def trim(self) -> None:
        """Give up the memory that the active blocks do not need."""
        self._resize(max(self.active_blocks, 1), keeps_slots=False)

    def _allocate(self, capacity: int) -> tuple[PageTable, MemoryBlock]:
        if operator.index(capacity) < 1:
            raise ValueError(f"the capacity must be at least one block, not {capacity}")
        capacity, cells = min(capacity, math.prod(self._extents)), math.prod(self.block)
        if PageTable.slots_for(capacity) * cells > _LONGEST:
            raise MemoryError(f"a sparse grid cannot hold {capacity} blocks of {cells} cells")
        table = PageTable(self._extents, capacity)
        return table, zeros(self._cells.dtype, int(table.slots[0]) * cells)

    def _resize(self, capacity: int, keeps_slots: bool = True) -> None:
        """While blocks keep their slots, a tape takes the new `values` for the old ones, longer."""
        table, values = self._allocate(capacity)
        if self.active_blocks:
            adds = is_taping() and np.asarray(self._zero).dtype.kind in "fc"
            _copy_blocks(self._table, self.values, values, sum(self._bits), keeps_slots, adds)
            _relist(table, self._table.active, self.active_blocks, keeps_slots, None, None)
        self._table, self.values = table, values

    def _retain(self, kept: MemoryBlock) -> None:
        table, listed = self._table, asblock(self._table.active, copy=True)
        _clear_blocks(table, self.values, self._zero, sum(self._bits), kept)
        _empty(table)
        _relist(table, listed, len(kept), True, kept, scan(kept, exclusive=True, dtype=np.int32))

    # For launches that make the grid grow: see program/growth.py

    def _rebuilt(self, written: Container[int]) -> list[MemoryBlock] | None:
        table = self._table
        if id(table.count) not in written or self.capacity == math.prod(self._extents):
            return None
        return [table.entries, table.owners, table.active, *[self.values] * (not len(table))]

    def _is_full(self) -> bool:
        return bool(self._table.count[1])

    def _regrow(self, was_full: bool) -> None:
        self._resize(self.capacity * (4 if was_full else 1))

    def _settle(self) -> None:
        self._resize(self.active_blocks * 5 // 4, keeps_slots=False)


def _checked(grid: SparseGrid, cell: Any) -> Any:
    indices = np.asarray(cell)
    if indices.shape != (grid.ndim,) or indices.dtype.kind not in "iu":
        raise TypeError(f"this sparse grid takes {grid.ndim} integers as its index, not {cell!r}")
    return indices.astype(np.int64)


def _get(grid: SparseGrid, cell: Any) -> Any:
    (i, j, k), (x, y, z) = grid._three(_checked(grid, cell)), grid._bits
    if not grid.is_active(*_checked(grid, cell)):
        return grid._cells.value(grid._zero)
    slot = grid._table.find(i >> x, j >> y, k >> z)
    return grid._cells.value(grid.values[int(grid._position(slot, i, j, k, k >> z))])


def _set(grid: SparseGrid, cell: Any, value: Any) -> None:
    cell = tuple(_checked(grid, cell).tolist())
    if not grid._contains(*grid._three(np.array(cell))):
        raise IndexError(f"{cell} lies outside a sparse grid of shape {grid.shape}")
    _store(grid, cell, grid._cells.converted(value))


# Plain Python subscripts a grid with these. Kernels keep the methods that the class was made with.
for _name, _method in {"__getitem__": _get, "__setitem__": _set}.items():
    setattr(SparseGrid, _name, _method)


@defkernel
def _store(grid: Any, cell: Any, value: Any) -> None:
    grid[cell] = value


@defkernel(allow_races=["values"])
def _clear_blocks(table: PageTable, values: Any, zero: Any, bits: cu.Const, kept: Any) -> None:
    for n, at in cu.prange((len(table), 1 << bits)):
        if kept is None or kept[n] == 0:
            values[(int(table.block(n)[0]) - 1 << bits) + at] = zero


@defkernel
def _empty(table: PageTable) -> None:
    for at in cu.prange(len(table.owners)):
        if table.owners[at] != 0:
            table.entries[table.owners[at]], table.owners[at] = 0, 0
    table.count[0], table.count[1] = 0, 0


@defkernel(allow_races=["new"])  # each block has a slot of its own
def _copy_blocks(
    table: PageTable, old: Any, new: Any, bits: cu.Const, keeps_slots: bool, adds: cu.Const
) -> None:
    for n, at in cu.prange((len(table), 1 << bits)):
        source = int(table.block(n)[0]) - 1
        target = ((source if keeps_slots else n) << bits) + at
        new[target] = (
            new[target] + old[(source << bits) + at] if adds else old[(source << bits) + at]
        )


@defkernel
def _relist(
    table: PageTable, listed: Any, count: int, keeps_slots: bool, kept: Any, positions: Any
) -> None:
    """Fills an empty table with the listed blocks, or with those of them that are `kept`."""
    for n in cu.prange(count):
        if kept is None or kept[n] != 0:
            slot = listed[4 * n] if keeps_slots else np.uint32(n + 1)
            place = listed[4 * n + 1], listed[4 * n + 2], listed[4 * n + 3]
            table.assign(n if kept is None else positions[n], slot, *place)
            table.count[0] += 1


@defkernel
def _mark_kept(table: PageTable, values: Any, bits: cu.Const, keep: cu.Const, kept: Any) -> None:
    for n, at in cu.prange((len(kept), 1 << bits)):
        if keep(values[(int(table.block(n)[0]) - 1 << bits) + at]):
            kept[n] = 1


@defkernel
def _mark_others(grid: SparseGrid, cells: Any, is_named: Any, kept: Any) -> None:
    x, y, z = grid._bits
    for n in cu.prange(len(cells)):
        i = int(cells[n, 0]) if len(grid.shape) == 3 else 0
        is_named[grid._table.find(i >> x, int(cells[n, -2]) >> y, int(cells[n, -1]) >> z)] = 1
    for n in cu.prange(len(kept)):
        kept[n] = 1 - is_named[grid._table.block(n)[0]]
