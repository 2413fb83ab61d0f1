"""Memory laid out as the recorded arrays are: for their derivatives, or to run launches again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.storage import words as bulk
from clcuda.api.autodiff.storage.layouts import Layout, Stretch
from clcuda.api.devices.interface import View
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe


class Shadows:
    """One block of zero bytes for each storage, from `allocate`, on first use.

    `allocate_dirty` gives bytes that may hold anything.
    """

    def __init__(
        self,
        storage: Mapping[Layout, Stretch],
        allocate: Callable[[int], MemoryBlock],
        allocate_dirty: Callable[[int], MemoryBlock] | None = None,
    ) -> None:
        self._storage = storage
        self._allocate = allocate
        self._allocate_dirty = allocate_dirty or allocate
        self._blocks: dict[Stretch, MemoryBlock] = {}
        self._lent: dict[Stretch, Buffer] = {}  # seeds, read in place until something writes

    def view(self, layout: Layout, session: Session, write: bool) -> View:
        storage = self._storage[layout]
        if not write and storage in self._lent:
            whole = session.view(self._lent[storage], False)
        else:
            whole = bulk.view_of(self._block(storage, session), session, write)
        return whole.part(layout.address - storage.start, layout.shape, layout.strides)

    def on_host(self, layout: Layout) -> NDArray[Any]:
        """The contents, to read and write. The array must not outlive the next launch."""
        storage = self._storage[layout]
        if not layout.nbytes:
            return np.zeros(layout.shape, layout.dtype)
        memory, offset = self._block(storage).numpy(), layout.address - storage.start
        return np.ndarray(layout.shape, layout.dtype, memory, offset, layout.strides)

    def reserve(self, layout: Layout) -> bool:
        """Whether nothing has touched this array yet. If so, the caller must write all of it."""
        storage = self._storage[layout]
        if is_free := self._is_new(storage) and self._fills(layout):
            self._blocks[storage] = self._allocate_dirty(layout.nbytes)
        return is_free

    def drop(self, storage: Stretch) -> None:
        self._blocks.pop(storage, None)
        self._lent.pop(storage, None)

    def seed(self, layout: Layout, seed: Buffer) -> None:
        """Add an array that has the layout's shape and dtype."""
        storage = self._storage[layout]
        is_aligned = seed.block is not None or seed.address % 16 == 0
        if self._is_new(storage) and self._fills(layout) and seed.contiguous and is_aligned:
            self._lent[storage] = seed
            return
        if seed.array is None:
            seed = describe(
                np.array(copy_of(seed) if seed.block is None else seed.block), seed.name
            )
        assert seed.array is not None
        for total, part in zip(*map(floats_of, (self.on_host(layout), seed.array)), strict=True):
            total += part

    def take(self, layouts: Sequence[Layout], on_host: Sequence[bool]) -> list[Any]:
        """Each one's contents, as an array or a block that shares no memory with another."""
        results: list[Any] = []
        for layout, wants_array in zip(layouts, on_host, strict=True):
            storage = self._storage[layout]
            if wants_array:
                array = self.on_host(layout)
                is_alone = sum(self._storage[other] == storage for other in layouts) == 1
                results.append(array if is_alone and self._fills(layout) else array.copy())
                continue
            block = bulk.zeros(layout.dtype, layout.shape)
            with Session(current_device()) as session:
                views = self.view(layout, session, False), bulk.view_of(block, session, True)
                bulk.copy(session, *views, layout.dtype.itemsize)
            results.append(block)
        return results

    def _is_new(self, storage: Stretch) -> bool:
        return storage not in self._blocks and storage not in self._lent

    def _fills(self, layout: Layout) -> bool:
        return layout.is_dense and layout.stretch == self._storage[layout]

    def _block(self, storage: Stretch, session: Session | None = None) -> MemoryBlock:
        if storage not in self._blocks:
            block = self._blocks[storage] = self._allocate(storage.end - storage.start)
            if seed := self._lent.pop(storage, None):
                with Session(session.device if session else current_device()) as own:
                    target = bulk.view_of(block, own, True)
                    source = own.view(seed, False)
                    size = 4 if block.size % 4 == 0 else 1
                    words = {"shape": (block.size // size,), "strides": (size,)}
                    bulk.copy(own, source._replace(**words), target._replace(**words), size)  # type: ignore[arg-type]
        return self._blocks[storage]


def floats_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views of the floating-point fields of an array, or the array itself."""
    for name in array.dtype.names or ():
        yield from floats_of(array[name])
    if array.dtype.kind == "f":
        yield array
