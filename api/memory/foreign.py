"""The use of GPU memory that another library owns: its device, its stream and its lifetime."""

from __future__ import annotations

import numpy as np

from clcuda.api.devices.interface import Device, DeviceStream, Sharing, View
from clcuda.api.devices.registry import current_device, get_device
from clcuda.api.interop.foreign import DEFAULT_STREAMS, Foreign
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.buffer import Buffer


def _sharing_of(name: str) -> Sharing:
    sharing = get_device(name).sharing
    assert sharing is not None
    return sharing


def _place(foreign: Foreign, name: str, device: Device) -> str:
    """The name of the GPU that holds the array."""
    if foreign.ordinal is None:
        sharing = device.sharing or _sharing_of("cuda:0")
        foreign.kind, foreign.ordinal = sharing.kind, sharing.ordinal_of(foreign.address)
    if foreign.ordinal is None:
        raise ValueError(f"{name} points at memory that is on no GPU")
    return f"{foreign.kind}:{foreign.ordinal}"


def adopted(source: Buffer, as_bytes: bool = False) -> MemoryBlock:
    """A block whose home is the memory of a contiguous array, or all the bytes that any spans."""
    foreign, (start, end) = source.foreign, source.extent
    assert foreign is not None
    block = written_zeros(*((np.uint8, end - start) if as_bytes else (source.dtype, source.shape)))
    block._writable = source.writable or as_bytes
    block._on_write = source.on_write
    if source.size:
        sharing = _sharing_of(_place(foreign, source.name, current_device()))
        block._borrow(sharing.borrow(start, foreign.owner))
    return block


class ForeignArrays:
    """The foreign arrays of one piece of work on one stream."""

    def __init__(self, stream: DeviceStream) -> None:
        self._stream = stream
        self._owners: list[object] = []
        self._their_streams: set[DeviceStream] = set()
        self._has_unnamed_stream = False
        self._copied: list[tuple[int, int, MemoryBlock, str, bool]] = []

    def view(self, buffer: Buffer, write: bool) -> View:
        """The array in place on its own GPU, or a copy of it on a device that shares nothing."""
        foreign, stream, device = buffer.foreign, self._stream, self._stream.device
        assert foreign is not None
        if not buffer.size:
            return View(device.allocate(0), 0, buffer.shape, buffer.strides)
        if (sharing := device.sharing) is None:
            return self._copy(buffer, write)
        place = _place(foreign, buffer.name, device)
        if place != f"{sharing.kind}:{sharing.ordinal}":
            raise ValueError(
                f"{buffer.name} is on {place}, but the kernel runs on {device.name}: "
                "launch it there, or pass asblock(array), which follows it"
            )
        self._owners.append(foreign.owner)
        if foreign.hand_over is not None and (stream.handle or foreign.used):
            self._owners.append(foreign.hand_over(stream.handle or DEFAULT_STREAMS[sharing.kind]))
        foreign.used = True
        if foreign.stream is None:
            self._has_unnamed_stream = True
        elif (theirs := sharing.stream(foreign.stream)) not in {stream, *self._their_streams}:
            stream.wait(device.event(theirs))
            self._their_streams.add(theirs)
        return View(sharing.borrow(foreign.address, None), 0, buffer.shape, buffer.strides)

    def leave(self, succeeded: bool) -> None:
        """Order the owners' later work after ours, and keep their memory until ours is done."""
        for _, _, block, _, written in self._copied:
            if written:
                block._settle()
        stream, device = self._stream, self._stream.device
        if not self._owners or device.sharing is None:
            return
        device.sharing.hold(self._owners, stream if succeeded else None)
        if succeeded:
            if self._has_unnamed_stream:
                device.sharing.make_all_wait(stream)
            for theirs in self._their_streams:
                theirs.wait(device.event(stream))

    def _copy(self, buffer: Buffer, write: bool) -> View:
        start, end = buffer.extent
        found = next((e for e in self._copied if e[0] <= start and end <= e[1]), None)
        for first, last, block, name, written in self._copied:
            overlaps = max(first, start) < min(last, end)
            if overlaps and (write or written) and (found is None or block is not found[2]):
                raise ValueError(
                    f"{buffer.name} overlaps {name} in GPU memory, and one is written: pass a copy"
                )
        start, end, block = found[:3] if found else (start, end, adopted(buffer, as_bytes=True))
        self._copied.append((start, end, block, buffer.name, write))
        whole = block._view(self._stream, write)
        return whole.part(buffer.address - start, buffer.shape, buffer.strides)
