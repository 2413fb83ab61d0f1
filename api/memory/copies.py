"""Explicit copies between arrays of any kind, and memory blocks made from them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clcuda.api.arrays import bytes_at
from clcuda.api.devices.host import array_of
from clcuda.api.devices.interface import Device, View
from clcuda.api.devices.registry import get_device
from clcuda.api.devices.streams import stream_on
from clcuda.api.memory.block import MemoryBlock, block_over
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of
from clcuda.api.memory.foreign import adopted
from clcuda.api.memory.raw import DeviceMemory
from clcuda.api.memory.staging import Staging
from clcuda.api.memory.watchers import WATCHERS, report


def asblock(array: Any, copy: bool = False) -> MemoryBlock:
    """A memory block over the memory of any array, or with `copy`, over a copy of it.

    While other code holds a host array that the block shares, each GPU launch copies it in and
    out, so that both always agree.
    """
    if isinstance(array, MemoryBlock) and not copy:
        return array
    if isinstance(array, list | tuple):
        array = np.array(array)
    source = describe(array, "the argument of asblock")
    if copy and WATCHERS and kind_of(source.dtype) in "fc":
        block = MemoryBlock(source.dtype, source.shape)
        if _copied_on_tape(block, array, source.size):
            return block
    if copy:
        report((source.array, source.block), block := copy_of(source))
        return block
    if not source.contiguous:
        raise ValueError(
            "a memory block cannot share an array that is strided or not in C order: "
            "use asblock(array, copy=True)"
        )
    if source.array is not None:
        block = block_over(source.array, source.writable)
        block._on_write = source.on_write
        return block
    return adopted(source) if source.block is None else source.block


def copy_of(source: Buffer) -> MemoryBlock:
    """A new block with an array's contents, on the side where the array is."""
    if source.block is not None:
        source.block._refuse_in_capture()
    elif source.foreign is not None and source.contiguous:
        return adopted(source)._duplicate()
    if source.block is not None and source.block._best_device():
        return source.block._duplicate()
    block = MemoryBlock(source.dtype, source.shape)
    if source.size:
        with Staging(get_device("cpu")) as on_host:
            block[...] = array_of(on_host.view(source, False), source.dtype)
    return block


def restore(target: Buffer, copy: MemoryBlock) -> None:
    """Gives an array of any layout the contents that `copy_of` took from it."""
    source = describe(copy, "the copy")
    if target.block is not None and target.contiguous and target.size:
        _copy(target, _place(None, target), source, _place(None, source), target.size, None)
    elif target.size:
        with Staging(get_device("cpu")) as on_host:
            old = array_of(on_host.view(source, False), source.dtype)
            array_of(on_host.view(target, True), target.dtype)[...] = old


def memcpy(target: Any, source: Any, count: int | None = None, stream: Any = None) -> None:
    """Copy the first `count` elements, or all, between contiguous arrays of one dtype.

    Each may be raw memory, a block or any other array, on the host or on any device. A copy that
    involves the host is complete on return; any other is queued on `stream`.
    """
    into, out_of = describe(target, "the target"), describe(source, "the source")
    if into.dtype != out_of.dtype:
        raise TypeError(f"the target holds {into.dtype}, but the source holds {out_of.dtype}")
    if count is None and into.size != out_of.size:
        raise ValueError(
            f"the target has {into.size} elements and the source {out_of.size}: give a count"
        )
    count = into.size if count is None else operator.index(count)
    for buffer in (into, out_of):
        if not 0 <= count <= buffer.size:
            raise ValueError(f"cannot copy {count} elements: {buffer.name} has {buffer.size}")
        if buffer.block is not None:
            buffer.block._refuse_in_capture()
        if not buffer.contiguous:
            raise ValueError(f"{buffer.name} is strided or not in C order")
    if not into.writable:
        raise ValueError("the target is read-only")
    if count and not _copied_on_tape(target, source, count, stream):
        _copy(into, _place(target, into), out_of, _place(source, out_of), count, stream)
        report((out_of.array, out_of.block), (into.array, into.block))


def _copied_on_tape(target: Any, source: Any, count: int, stream: Any = None) -> bool:
    return any(watcher.copy(target, source, count, stream) for watcher in tuple(WATCHERS))


def _place(value: Any, buffer: Buffer) -> Device:
    """The device on which to read or write an array."""
    if buffer.foreign is not None:
        buffer.block, buffer.foreign = adopted(buffer), None
    if isinstance(value, DeviceMemory) and not value.device.is_host:
        return value.device
    if isinstance(value, DeviceMemory) or buffer.block is None:
        return get_device("cpu")
    return buffer.block._best_device() or get_device("cpu")


def _copy(
    target: Buffer, there: Device, source: Buffer, here: Device, count: int, stream: Any
) -> None:
    nbytes = count * target.dtype.itemsize
    queue = stream_on(stream, there)
    with Staging(get_device("cpu")) as on_host:

        def reach(buffer: Buffer, device: Device, write: bool) -> View:
            if device.is_host or buffer.block is None:
                return on_host.view(buffer, write)
            return buffer.block._view(queue if device is there else device.default_stream, write)

        out_of, into = reach(source, here, False), reach(target, there, True)
        if here.is_host and there.is_host:
            bytes_at(into.address, nbytes, target)[:] = bytes_at(out_of.address, nbytes, source)
        elif there.is_host:
            out_of.allocation.download(into.address, nbytes)
        elif here.is_host:
            into.allocation.upload(out_of.address, nbytes, queue)
        elif into.allocation is not out_of.allocation:
            (space, to), (other_space, start) = target.location, source.location
            if space != other_space or abs(to - start) >= nbytes:
                into.allocation.copy_from(out_of.allocation, nbytes, queue)
            elif to != start:
                raise ValueError("the target overlaps the source in GPU memory")
    for block in (source.block, target.block):
        if block is not None:
            block._settle()
