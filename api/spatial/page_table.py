"""Which block of a pool holds each active part of a sparse grid.

The table is a radix tree in one array: a node of zeros, the top level, and a pool of nodes. An
entry holds its child's position, or at the lowest level a block's *slot* in the pool of values.
An absent child is 0, which is the node of zeros or a spare block, so a search needs no branch.
The top level has a border of absent children, to which places outside the grid lead.

Passes that race to fill an entry must agree on a slot without waiting for one another. They all
try the slots in an order that follows from the entry. Each stops at the first that is free, which
it marks as the entry's, or that another has marked so.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

import clcuda.api as cu
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.program.decorators import defkernel, defstruct

_NODE = 512  # entries
_SMALL_TOP = 2**15
_GOLDEN = (math.sqrt(5) - 1) / 2
Words: TypeAlias = cu.Array[cu.uint32, 1]


@defstruct
class PageTable:
    """For a grid of `extents` blocks along two or three axes, with `capacity` of them active.

    Its methods take three coordinates, of which a flat grid's first is 0.
    """

    entries: Words
    owners: Words  # for each slot and then each node, the entry that points to it, or 0
    active: Words  # each active block's slot and coordinates, in the order of their activation
    count: cu.Array[cu.int32, 1]  # of them; and 1 if a launch has run out of blocks
    capacity: np.int32
    slots: Any  # how many there are, and the step by which a search goes through them
    nodes: Any  # likewise
    top: Any  # the shape of the top level, without its border
    bits: cu.Const  # of a position in a node, along each axis
    levels: cu.Const  # below the top, counting down to 0

    def __init__(self, extents: tuple[int, ...], capacity: int) -> None:
        self.bits = (3, 3, 3) if len(extents) == 3 else (0, 4, 5)
        top, depth, nodes = (1, *extents)[-3:], 0, 0
        while math.prod(top) > max(_SMALL_TOP, _NODE * capacity):  # while nodes save memory
            top = tuple(-(-extent >> bits) for extent, bits in zip(top, self.bits, strict=True))
            depth, nodes = depth + 1, nodes + min(math.prod(top), capacity)
        self.levels, self.top = tuple(reversed(range(depth))), tuple(map(np.uint32, top))
        self.capacity, self.slots, self.nodes = np.int32(capacity), _pool(capacity), _pool(nodes)
        slots, nodes = int(self.slots[0]), int(self.nodes[0])
        bordered = (top[0] + (len(extents) == 3)) * (top[1] + 1) * (top[2] + 1)
        self.entries = zeros(np.uint32, _NODE + bordered + _NODE * nodes)
        self.owners, self.active = zeros(np.uint32, slots + nodes), zeros(np.uint32, 4 * slots)
        self.count = zeros(np.int32, 2)

    def __len__(self) -> int:
        return int(self.count[0])

    def block(self, n: Any) -> Any:
        """The slot and the coordinates of an active block."""
        active = self.active
        return active[4 * n], active[4 * n + 1], active[4 * n + 2], active[4 * n + 3]

    def list_block(self, n: Any, slot: Any, i: Any, j: Any, k: Any) -> None:
        active = self.active
        active[4 * n], active[4 * n + 1], active[4 * n + 2], active[4 * n + 3] = slot, i, j, k

    def find(self, i: Any, j: Any, k: Any) -> Any:
        """The slot of the block with these coordinates, or 0."""
        child = self.entries[self._top_entry(i, j, k)]
        for level in self.levels:
            child = self.entries[child + self._within_node(level, i, j, k)]
        return child

    def activate(self, i: Any, j: Any, k: Any) -> None:
        """Gives a slot to a block inside the grid, which had none when this pass last looked.

        A slot is listed as soon as it is marked, so that a launch that fails leaves none lost.
        """
        entry, n = self._leaf_entry(i, j, k), np.int32(0)
        for at, is_first in self._claim(entry, np.uint32(0), *self.slots):
            if is_first:
                n = cu.atomic_add(self.count[0], 1)
                self.list_block(n, at + 1, i, j, k)
            _publish(self.entries, entry, at + 1)
        if n >= self.capacity:
            self._fail()

    def assign(self, n: Any, slot: Any, i: Any, j: Any, k: Any) -> None:
        """Makes a block the n-th active one, with a slot that no other has."""
        entry = self._leaf_entry(i, j, k)
        _publish(self.entries, entry, slot)
        _publish(self.owners, slot - 1, entry)
        self.list_block(n, slot, i, j, k)

    def _top_entry(self, i: Any, j: Any, k: Any) -> Any:
        (x, y, z), (deep, high, wide), depth = self.bits, self.top, len(self.levels)
        plane = _bordered(i >> x * depth, deep) if x else np.uint32(0)
        row = plane * (high + 1) + _bordered(j >> y * depth, high)
        return _NODE + row * (wide + 1) + _bordered(k >> z * depth, wide)

    def _within_node(self, level: Any, i: Any, j: Any, k: Any) -> Any:
        x, y, z = self.bits
        row = (low_bits(i >> x * level, x) << y) + low_bits(j >> y * level, y)
        return (row << z) + low_bits(k >> z * level, z)

    def _leaf_entry(self, i: Any, j: Any, k: Any) -> Any:
        """The position of a block's entry, with the nodes above it made."""
        entry = self._top_entry(i, j, k)
        for level in self.levels:
            node = self.entries[entry]
            if node == 0:
                for at, _ in self._claim(entry, self.slots[0], *self.nodes):
                    node = np.uint32(len(self.entries)) - _NODE * (at + 1)
                _publish(self.entries, entry, node)
            entry = node + self._within_node(level, i, j, k)
        return entry

    def _claim(self, entry: Any, first: Any, size: Any, step: Any) -> Iterator[Any]:
        """Once, a place in a pool for the entry's child, and whether this pass marked it."""
        at, left = entry % size, size  # neighbouring blocks then tend to be neighbours in memory
        while True:
            owner = cu.atomic_cas(self.owners[first + at], 0, entry)
            if owner == 0 or owner == entry:
                yield at, owner == 0
                left = np.uint32(0)
            elif left == 1:
                self._fail()
            if left == 0:
                break
            at, left = at + step if at + step < size else at + step - size, left - 1

    def _fail(self) -> None:
        cu.atomic_or(self.count[1], 1)
        raise MemoryError("the sparse grid is full; give it a larger capacity, or call reserve")

    @staticmethod
    def slots_for(capacity: int) -> int:
        """Some are to spare, so that the search for a free one is short."""
        return capacity + capacity // 7 + 1


def zeros(dtype: Any, size: int) -> MemoryBlock:
    """A block whose zeros are meant to be read, so that the check device allows it."""
    block = MemoryBlock(dtype, size)
    block._written = True
    return block


def low_bits(coordinate: Any, count: Any) -> Any:
    return np.uint32(coordinate & (1 << count) - 1)


def _bordered(coordinate: Any, extent: Any) -> Any:
    return np.uint32(coordinate) if (coordinate >= 0) & (coordinate < extent) else extent


def _pool(capacity: int) -> tuple[np.uint32, np.uint32]:
    """A size, and a step that visits every place."""
    size = PageTable.slots_for(capacity)
    step = next(x for x in itertools.count(round(size * _GOLDEN)) if math.gcd(x, size) == 1)
    return np.uint32(size), np.uint32(step)


@defkernel(allow_races=["words"])  # a pass that reads the old 0 only goes the long way round
def _publish(words: Words, position: np.uint32, value: np.uint32) -> None:
    words[position] = value
