"""The use of GPU memory that another library owns: its device, its stream and its lifetime."""

from __future__ import annotations

import weakref
from typing import cast

import numpy as np

from clcuda.api.arrays import extent
from clcuda.api.backends.cuda.allocation import Allocation
from clcuda.api.backends.cuda.device import CudaDevice
from clcuda.api.backends.cuda.pool import Chunk
from clcuda.api.devices.interface import Device, View
from clcuda.api.devices.registry import current_device, gpu
from clcuda.api.devices.streams import LEGACY_DEFAULT
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer, Foreign
from clcuda.api.memory.coherence import Lease
from clcuda.driver_api import CudaError, driver, ffi

_INVALID_VALUE = 1


def _ordinal(foreign: Foreign, name: str, device: Device) -> int:
    if foreign.ordinal is None:
        context = (gpu(0) if device.is_host else cast(CudaDevice, device)).context
        cell = ffi.new("int *")
        attribute = driver.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        try:
            context.call("cuPointerGetAttribute", cell, attribute, foreign.address)
        except CudaError as error:
            if error.code != _INVALID_VALUE:
                raise
            raise ValueError(f"{name} points at memory that is on no GPU") from None
        foreign.ordinal = int(cell[0])
    return foreign.ordinal


def adopt(block: MemoryBlock, source: Buffer) -> None:
    """Make the memory of `source`, from its lowest byte, the home of a new block."""
    foreign = source.foreign
    assert foreign is not None
    block._writable, block._written = source.writable, True
    if not source.size:
        return
    device = gpu(_ordinal(foreign, source.name, current_device()))
    start, _ = extent(foreign.address, source.shape, source.strides, source.dtype.itemsize)
    allocation = Allocation(device, Chunk(start, block.nbytes), foreign.owner)
    allocation.lend()
    block._attach(allocation)
    block._permanent_lease = Lease(allocation)
    block._home, block._lease = device, weakref.ref(block._permanent_lease)
    block._current = {device}


def adopted(source: Buffer) -> MemoryBlock:
    block = MemoryBlock(source.dtype, source.shape)
    adopt(block, source)
    return block


class Visitors:
    """The foreign arrays of one piece of work on one stream."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._owners: list[object] = []
        self._their_streams: set[int] = set()
        self._has_unnamed_stream = False
        self._on_host: list[tuple[int, int, MemoryBlock, str, bool]] = []

    def view(self, buffer: Buffer, write: bool) -> View:
        foreign = buffer.foreign
        assert foreign is not None
        if not buffer.size:
            return View(0, buffer.shape, buffer.strides)
        if self._device.is_host:
            return self._downloaded(buffer, foreign, write)
        device = cast(CudaDevice, self._device)
        ordinal = _ordinal(foreign, buffer.name, device)
        if ordinal != device.ordinal:
            raise ValueError(
                f"{buffer.name} is on cuda:{ordinal}, but the kernel runs on {device.name}: "
                "launch it there, or pass asblock(array), which follows it"
            )
        self._owners.append(foreign.owner)
        theirs = foreign.stream
        if foreign.hand_over is not None and (self._stream or foreign.used):
            self._owners.append(foreign.hand_over(self._stream or LEGACY_DEFAULT))
        foreign.used = True
        self._has_unnamed_stream |= theirs is None
        if theirs is not None and theirs != self._stream and theirs not in self._their_streams:
            device.context.wait(self._stream, device.context.event(theirs))
            self._their_streams.add(theirs)
        return View(foreign.address, buffer.shape, buffer.strides)

    def leave(self, succeeded: bool) -> None:
        """Order the owners' later work after ours, and keep their memory until ours is done."""
        for _, _, block, _, written in self._on_host:
            if written:
                block._settle()
        if self._owners:
            device = cast(CudaDevice, self._device)
            if not succeeded:
                device.context.retire(self._owners)
                return
            device.hold(self._owners, self._stream)
            if self._has_unnamed_stream:
                device.context.make_all_wait(self._stream)
            for theirs in self._their_streams:
                device.context.wait(theirs, device.context.event(self._stream))

    def _downloaded(self, buffer: Buffer, foreign: Foreign, write: bool) -> View:
        start, end = extent(foreign.address, buffer.shape, buffer.strides, buffer.dtype.itemsize)
        found = next((e for e in self._on_host if e[0] <= start and end <= e[1]), None)
        for first, last, block, name, written in self._on_host:
            overlaps = max(first, start) < min(last, end)
            if overlaps and (write or written) and (found is None or block is not found[2]):
                raise ValueError(
                    f"{buffer.name} overlaps {name} in GPU memory, and one is written: pass a copy"
                )
        if found is None:
            block = MemoryBlock(np.uint8, end - start)
            adopt(block, buffer)
            block._writable = True
        else:
            start, end, block = found[:3]
        self._on_host.append((start, end, block, buffer.name, write))
        address = block._view(self._device, 0, write).address + foreign.address - start
        return View(address, buffer.shape, buffer.strides)
