"""Memory that stays where it is allocated, and explicit copies."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, array_at, bytes_at, checked_shape
from clcuda.api.devices.interface import Device
from clcuda.api.devices.registry import current_device, get_device, gpu
from clcuda.api.devices.streams import stream_handle
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import element_dtype
from clcuda.api.memory.staging import Staging

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.allocation import Allocation
    from clcuda.api.backends.cuda.device import CudaDevice

_PORTABLE = 1


class RawMemory(ABC):
    """Zeros, allocated at once."""

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        self.dtype = element_dtype(type)
        self.shape = checked_shape(shape)
        self._freed = False

    @abstractmethod
    def _describe(self, name: str) -> Buffer: ...

    @abstractmethod
    def _drop(self) -> None: ...

    def _check(self, name: str = "this") -> None:
        if self._freed:
            raise ValueError(f"{name} is {type(self).__name__} that has been freed")

    def free(self) -> None:
        """Give up the memory, as soon as no array shares it and no kernel uses it."""
        if self._freed:
            raise ValueError(f"the {type(self).__name__} has been freed already")
        self._freed = True
        self._drop()

    def __len__(self) -> int:
        return self.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._freed:
            self.free()


class HostMemory(RawMemory):
    """Host memory. If `pinned` and a GPU is current, it is page-locked, which speeds copies up."""

    def __init__(self, type: Any, shape: int | tuple[int, ...], pinned: bool = False) -> None:
        super().__init__(type, shape)
        device = current_device()
        self._array = aligned_zeros(self.shape, self.dtype)
        if pinned and not device.is_host and self._array.size:
            self._array = _pinned_like(self._array, device)

    @property
    def address(self) -> int:
        return address_of(self.numpy())

    def numpy(self) -> NDArray[Any]:
        """An array over the memory."""
        self._check()
        return self._array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self.numpy()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numpy()[key] = value

    def _describe(self, name: str) -> Buffer:
        self._check(name)
        return describe(self.numpy(), name)

    def _drop(self) -> None:
        self._array = np.empty(0, self.dtype)


def _pinned_like(array: NDArray[Any], device: Device) -> NDArray[Any]:
    from clcuda.api.backends.cuda.context import Resource, as_int

    # A private context would take the memory with it, from under the arrays that use it.
    context = gpu(cast("CudaDevice", device).ordinal).context
    pointer = context.call("cuMemHostAlloc", array.nbytes, _PORTABLE)
    owner = Resource(context, pointer, "cuMemFreeHost", wait=True)
    memory = bytes_at(as_int(pointer), array.nbytes, owner)
    memory[:] = 0
    return np.ndarray(array.shape, array.dtype, memory)


class DeviceMemory(RawMemory):
    """Memory on the current device, which only kernels and `memcpy` can reach."""

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        super().__init__(type, shape)
        self.device = current_device()
        self._block = MemoryBlock(self.dtype, self.shape)
        self._block._view(self.device, 0, False)

    @property
    def address(self) -> int:
        """The pointer, for other code to read and write through."""
        self._check()
        block = self._block
        if self.device.is_host:
            self._exposed: NDArray[Any] | None = block.numpy()  # keeps the block coherent with it
            return address_of(self._exposed)
        block._permanent_lease = block._lend(cast("CudaDevice", self.device), 0)
        return block._permanent_lease.allocation.address

    def _describe(self, name: str) -> Buffer:
        self._check(name)
        return self._block._describe(name)

    def _drop(self) -> None:
        self._block.free()
        self._block._permanent_lease = self._exposed = None


def memcpy(target: Any, source: Any, count: int | None = None, stream: Any = None) -> None:
    """Copy the first `count` elements, or all, between contiguous arrays of one dtype.

    Each may be raw memory, a block or any other array, on the host or on any GPU. A copy that
    involves the host is complete on return; one between GPUs is queued on `stream`.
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
    if count:
        _copy(into, _place(target, into), out_of, _place(source, out_of), count, stream)


def _place(value: Any, buffer: Buffer) -> CudaDevice | None:
    """The GPU on which to read or write an array, or None for the host."""
    if isinstance(value, DeviceMemory):
        return None if value.device.is_host else cast("CudaDevice", value.device)
    if buffer.foreign is not None:
        from clcuda.api.memory.foreign import adopted

        buffer.block, buffer.foreign = adopted(buffer), None
    block = buffer.block
    if block is None or (block._home is None and block._host_is_shared()):
        return None
    return block._home or next((place for place in block._current if place is not None), None)


def _copy(
    target: Buffer,
    target_gpu: CudaDevice | None,
    source: Buffer,
    source_gpu: CudaDevice | None,
    count: int,
    stream: Any,
) -> None:
    nbytes = count * target.dtype.itemsize
    handle = stream_handle(stream, target_gpu or current_device())
    with Staging(get_device("cpu")) as on_host:

        def reach(buffer: Buffer, place: CudaDevice | None, write: bool) -> Allocation | int:
            if place is None or buffer.block is None:
                return on_host.view(buffer, write).address
            with buffer.block._lock:
                queue = handle if place is target_gpu else 0
                buffer.block._view(place, queue, write)
                return buffer.block._on_gpus[place][0]

        out_of, into = reach(source, source_gpu, False), reach(target, target_gpu, True)
        if isinstance(into, int) and isinstance(out_of, int):
            bytes_at(into, nbytes, target)[:] = bytes_at(out_of, nbytes, source)
        elif isinstance(into, int):
            cast("Allocation", out_of).download(into, nbytes)
        elif isinstance(out_of, int):
            into.upload(out_of, nbytes, handle)
        elif into.address != out_of.address:
            if abs(into.address - out_of.address) < nbytes:
                raise ValueError("the target overlaps the source in GPU memory")
            into.copy_from(out_of, nbytes, handle)
    for block in (source.block, target.block):
        if block is not None:
            block._settle()


def copy_into(block: MemoryBlock, source: Buffer) -> None:
    """Fill a new block with an array of its shape, on the side where the array is."""
    if source.block is not None:
        source.block._refuse_in_capture()
    if not source.size:
        return
    if source.contiguous and (place := _place(None, source)) is not None:
        _copy(block._describe("the copy"), place, source, place, source.size, None)
        return
    with Staging(get_device("cpu")) as on_host:
        view = on_host.view(source, False)
        block[...] = array_at(view, source.dtype, source)
