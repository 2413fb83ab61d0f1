"""Makes the arrays of a launch reachable from its device, and brings the results back."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import NDArray

from clcuda.api.arrays import address_of
from clcuda.api.devices.host import host_view
from clcuda.api.devices.interface import Device, DeviceStream, View
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import REGIONS, Coherent, region_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.foreign import ForeignArrays
from clcuda.api.memory.mirrors import Mirrors

_COPIES_BEFORE_WARNING = 50


class Staging:
    """The views for work on one stream of one device. They are good until the `with` block ends.

    A clean exit copies back what was written, and waits for the device only if it has to copy.
    """

    def __init__(self, device: Device, stream: DeviceStream | None = None) -> None:
        self.device = device
        self.stream = stream or device.default_stream
        self._unsettled: list[Coherent] = []
        self._mirrors: Mirrors | None = None
        self._foreign: ForeignArrays | None = None
        self._kept: list[Buffer] = []
        self._as_arrays: set[MemoryBlock] = set()
        self._in_shared_gpu_memory: dict[int, tuple[Buffer, bool]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        mirrors, foreign, unsettled = self._mirrors, self._foreign, self._unsettled
        self._mirrors, self._foreign, self._unsettled, self._kept = None, None, [], []
        try:
            if foreign is not None:
                foreign.leave(succeeded=kind is None)
            if kind is None and mirrors is not None:
                mirrors.copy_back()
        finally:
            if mirrors is not None:
                mirrors.clear()  # or a traceback would keep their memory
        if kind is None or self.device.is_host:
            for block in unsettled:
                block._settle()

    def write_back(self) -> bool:
        """Bring the host arrays up to date now, and say whether the device has copies of any."""
        if self._mirrors is not None:
            self._mirrors.copy_back()
        return self._mirrors is not None

    def views(self, requests: Sequence[tuple[Buffer, bool]]) -> list[View]:
        """`view` of each buffer. Seen together, arrays that overlap in any way stay so."""
        if not self.device.is_host:
            arrays = [
                array
                for buffer, _ in requests
                if (array := self._host_array(buffer, False)) is not None
                and array.size
                and not region_of(array, buffer.name)
            ]
            if len(arrays) > 1:
                self._mirrored().expect(arrays)
        return [self.view(buffer, write) for buffer, write in requests]

    def view(self, buffer: Buffer, write: bool) -> View:
        """Where the device finds `buffer`, up to date. The strides may differ from its own."""
        if buffer.offset is not None:
            whole = self.view(describe(buffer.block, buffer.name), write)
            return whole.part(buffer.offset, buffer.shape, buffer.strides)
        if write and not buffer.writable:
            raise ValueError(f"{buffer.name} is read-only, but would be written")
        if write and buffer.on_write is not None:
            buffer.on_write()
        self._kept.append(buffer)
        if buffer.foreign is not None or (buffer.block is not None and buffer.block._home):
            self._check_shared_gpu_memory(buffer, write)
        if buffer.foreign is not None:
            self._foreign = self._foreign or ForeignArrays(self.stream)
            return self._foreign.view(buffer, write)
        array = self._host_array(buffer, write)
        if array is None:
            assert buffer.block is not None
            return self.block_view(buffer.block, write)
        if REGIONS and array.size and (region := region_of(array, buffer.name)):
            whole = self.block_view(region.block, write)
            return whole.part(address_of(array) - region.start, buffer.shape, buffer.strides)
        if self.device.is_host:
            return host_view(array, self.device)
        if not array.size:
            return View(self.device.allocate(0), 0, buffer.shape, buffer.strides)
        if buffer.block is not None:
            _count_forced_copy(buffer.block, buffer.name)
        return self._mirrored().view(array, buffer.name, write)

    def block_view(self, block: Coherent, write: bool) -> View:
        """`view` of a block that no array given to the same launch overlaps."""
        view = block._view(self.stream, write)
        if write or block._home is not None:
            self._unsettled.append(block)
        return view

    def _check_shared_gpu_memory(self, buffer: Buffer, write: bool) -> None:
        """Refuse two arrays over the same GPU memory that would be copied here separately."""
        for other, written in self._in_shared_gpu_memory.values():
            if other.block is buffer.block or not (write or written):
                continue
            homes = {each.block._home for each in (buffer, other) if each.block is not None}
            (a, b), (c, d) = buffer.extent, other.extent
            if homes != {self.device} and max(a, c) < min(b, d):
                raise ValueError(
                    f"{buffer.name} overlaps {other.name} in another device's memory, and one of "
                    "them is written: pass a copy"
                )
        if write or id(buffer) not in self._in_shared_gpu_memory:
            self._in_shared_gpu_memory[id(buffer)] = buffer, write

    def _host_array(self, buffer: Buffer, write: bool) -> NDArray[Any] | None:
        """The host array to stage: a block whose memory others hold travels as their arrays do."""
        block = buffer.block
        if block is None:
            return buffer.array_as_described()
        if block._freed:
            raise ValueError(f"{buffer.name} is a memory block that has been freed")
        if self.device.is_host and not REGIONS:
            return None
        with block._lock:
            # The last array that shares it may die at any moment, but the choice must stand.
            if block not in self._as_arrays:
                block._begin(write)
                if not block._lives_on_host():
                    return None
                self._as_arrays.add(block)
            return block._on_host(write)

    def _mirrored(self) -> Mirrors:
        self._mirrors = self._mirrors or Mirrors(self.stream)
        return self._mirrors


def _count_forced_copy(block: MemoryBlock, name: str) -> None:
    block._forced_copies += 1
    if block._forced_copies == _COPIES_BEFORE_WARNING:
        warnings.warn(
            f"{name} is a memory block that is copied to the GPU at every launch, because a host "
            "array shares its memory. Delete that array, take copies (block.numpy(copy=True), "
            "asblock(array, copy=True)), or put the launches under `with resident(block)`.",
            RuntimeWarning,
            stacklevel=2,
        )
