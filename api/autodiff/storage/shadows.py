"""Shadow memory: arrays laid out as the recorded ones are, and overlapping as they do.

Shadows hold derivatives, or copies on which a checkpoint runs launches again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.storage.layouts import ByteRange, Layout
from clcuda.api.devices.interface import View
from clcuda.api.devices.registry import current_device, get_device
from clcuda.api.launch.launcher import Session, current_capture
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.dtypes import kind_of


class Shadows:
    """One block for each storage, made on first use by `allocate(nbytes, zeroed)`.

    `as_block` will be asked for each of `results`, which share their storage with no other.
    """

    def __init__(
        self,
        storage: Mapping[Layout, ByteRange],
        allocate: Callable[[int, bool], MemoryBlock],
        results: Iterable[Layout] = (),
    ) -> None:
        self._storage = storage
        self._allocate = allocate
        self._blocks: dict[ByteRange, MemoryBlock] = {}
        self._seeds: dict[ByteRange, Buffer] = {}  # read in place until something writes
        self._reserved: set[ByteRange] = set()  # until their first use
        self._results = {storage[x]: x for x in results if self.fills_storage(x)}

    def view(self, layout: Layout, session: Session, write: bool) -> View:
        storage = self._storage[layout]
        if not write and storage in self._seeds:
            whole = session.view(self._seeds[storage], False)
        else:
            block = self._block(storage, session)
            block._send_number(session.stream)
            whole = session.block_view(block, write)
        return whole.part(layout.address - storage.start, layout.shape, layout.strides)

    def on_host(self, layout: Layout) -> NDArray[Any]:
        """The contents, to read and write. The array must not outlive the next launch."""
        storage = self._storage[layout]
        if not layout.nbytes:
            return np.zeros(layout.shape, layout.dtype)
        memory, offset = self._block(storage).numpy(), layout.address - storage.start
        return np.ndarray(layout.shape, layout.dtype, memory, offset, layout.strides)

    def as_block(self, layout: Layout) -> MemoryBlock:
        """The contents, in a block of their own."""
        if self._storage[layout] in self._results:
            return self._block(self._storage[layout])
        block = written_zeros(layout.dtype, layout.shape)
        with Session(current_device()) as session:
            views = self.view(layout, session, False), session.block_view(block, True)
            words.copy(session, *views, layout.dtype.itemsize)
        return block

    def reserve(self, layout: Layout) -> bool:
        """Whether nothing has touched this array yet. If so, the caller must write all of it."""
        if is_untouched := self._is_untouched(layout):
            self._reserved.add(self._storage[layout])
        return is_untouched

    def drop(self, storage: ByteRange) -> None:
        self._blocks.pop(storage, None)
        self._seeds.pop(storage, None)

    def seed(self, layout: Layout, seed: Buffer) -> None:
        """Add an array that has the layout's shape and dtype."""
        is_aligned = seed.block is not None or seed.address % 16 == 0
        is_captured = current_capture() is not None
        is_fixed = is_captured and seed.array is not None  # as a capture fixes a scalar argument
        if self._is_untouched(layout) and seed.contiguous and is_aligned and not is_fixed:
            self._seeds[self._storage[layout]] = seed
            return
        if is_captured and not is_fixed:
            raise RuntimeError(f"in a capture, {seed.name} must be the only one for its array")
        array = copy_of(seed).numpy() if seed.array is None else seed.array
        for total, part in zip(floats_of(self.on_host(layout)), floats_of(array), strict=True):
            total += part

    def fills_storage(self, layout: Layout) -> bool:
        return layout.is_dense and layout.byte_range == self._storage[layout]

    def _is_untouched(self, layout: Layout) -> bool:
        storage = self._storage[layout]
        is_new = not any(storage in x for x in (self._blocks, self._seeds, self._reserved))
        return is_new and self.fills_storage(layout)

    def _block(self, storage: ByteRange, session: Session | None = None) -> MemoryBlock:
        if storage not in self._blocks:
            seed = self._seeds.pop(storage, None)
            is_filled = seed is not None or storage in self._reserved
            self._reserved.discard(storage)
            if result := self._results.get(storage):
                block = written_zeros(result.dtype, result.shape)
            else:
                block = self._allocate(storage.end - storage.start, not is_filled)
            self._blocks[storage] = block
            device = session.device if session else current_device()
            if seed and seed.array is not None:
                device = get_device("cpu")
            if is_filled:
                block._leave_unset(device)
            if seed:
                with Session(device) as own:
                    target = own.block_view(block, True).part(0, seed.shape, seed.strides)
                    words.copy(own, own.view(seed, False), target, seed.dtype.itemsize)
        return self._blocks[storage]


def floats_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views of the floating-point fields of an array, or the array itself."""
    for name in array.dtype.names or ():
        yield from floats_of(array[name])
    if array.dtype.kind == "c":
        yield from (array.real, array.imag)
    elif kind_of(array.dtype) == "f":
        yield array
