"""Memory blocks: host and device memory as one object."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from functools import partialmethod
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, array_at, bytes_at, checked_shape
from clcuda.api.devices.interface import Device
from clcuda.api.devices.registry import current_device, get_device, is_cuda
from clcuda.api.interop import cuda_array, dlpack
from clcuda.api.memory.coherence import HOST, REGIONS, Coherent, Guard, region_of
from clcuda.api.memory.dtypes import element_dtype, has_padding
from clcuda.api.memory.watchers import exports, reads, writes
from clcuda.lang.pickles import stored

SERIALS = itertools.count()
_PICKLE_FORMAT = 1
_ON_HOST = dlpack.CPU, 0
_BUFFER_FORMAT = 4  # PyBUF_FORMAT: the consumer wants the type of the elements


@stored
class MemoryBlock(Coherent):
    """An array of zeros, in C order, that follows the kernels that use it from device to device.

    `type` is a kernel type's name, such as "float" or "float4", or a NumPy dtype. Each side is
    allocated on first use, and data is copied only when a stale copy is about to be used.
    """

    def __init__(self, type: Any, shape: int | tuple[int, ...]) -> None:
        super().__init__(element_dtype(type), checked_shape(shape))
        self._serial = next(SERIALS)
        self._forced_copies = 0
        self._captures = 0  # how many open captures have recorded a launch on it
        self._separation: Guard | None = None  # while it is a copy that has been put off
        if self._nbytes >= 1 << 63:
            raise ValueError(f"a block of shape {self._shape} is larger than any memory")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @reads
    def numpy(self, copy: bool = False) -> NDArray[Any]:
        """The contents, as an array that shares the block's memory and stays up to date.

        While it or any view of it lives, each GPU launch copies the block in and out. It is
        read-only while another library holds the block's GPU memory. With `copy` the result is a
        snapshot, which costs later launches nothing.
        """
        with self._lock:
            if copy:
                return self._read().copy()
            array: NDArray[Any] = self._expose(self._read().view())
            if (resident := self._resident_block()) is not None:
                return _watched(array, resident)
            return array

    def sync(self, direction: str) -> None:
        """Make a copy now that would be made on demand: "host-to-device" or "device-to-host".

        Newer data is never overwritten with older.
        """
        if direction == "host-to-device":
            self._view(current_device().default_stream, False)
        elif direction == "device-to-host":
            with self._lock:
                self._on_host(write=False)
        else:
            raise ValueError(f'sync takes "host-to-device" or "device-to-host", not {direction!r}')

    def free(self) -> None:
        """Give up the memory. Arrays that share it keep their part alive."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._freed:
            self.free()

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a memory block with no axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    @reads
    def __getitem__(self, key: Any) -> Any:
        with self._lock:
            if self._home is not None and (element := self._fetch_element(key)) is not None:
                return element
            host = self._read()
            # Slices are views, and so is a struct element, which refers to the array indexed.
            item = (host.view() if self._dtype.names else host)[key]
            if isinstance(item, np.ndarray | np.void) and item.base is not None:
                if self._home is None and self._resident_block() is None:
                    return self._expose(item)
                return self.numpy()[key]
            return item

    @writes
    def __setitem__(self, key: Any, value: Any) -> None:
        with self._lock:
            self._refuse_in_capture()
            self._fetch_resident(write=True)
            whole = key is ... or (isinstance(key, slice) and key == slice(None))
            if whole and HOST not in self._current:
                self._replace(value)
            else:
                self._on_host(write=True)[key] = value
            if whole or (self._written is not True and _names_fields(key)):
                self._written = True
            elif self._written is not True:
                if self._written is False:
                    self._written = np.zeros(self._shape, np.bool_)
                self._written[key] = True
            if self._home is not None:
                self._settle()

    def _update(self, operation: np.ufunc, operand: Any) -> Self:
        # Left to NumPy, `block += array` would bind the name to a new array.
        values = self.numpy(copy=True)
        self[...] = operation(values, operand, out=values)
        return self

    __iadd__ = partialmethod(_update, np.add)
    __isub__ = partialmethod(_update, np.subtract)
    __imul__ = partialmethod(_update, np.multiply)
    __itruediv__ = partialmethod(_update, np.true_divide)

    def _fetch_element(self, key: Any) -> Any:
        """One scalar from GPU memory that another library may write, with no copy of the rest."""
        self._refuse_in_capture()
        self._begin(write=False)
        indices = key if isinstance(key, tuple) else (key,)
        if self._home is None or self._home not in self._current or self._dtype.names:
            return None
        if len(indices) != self.ndim or not all(
            type(index) is int and -size <= index < size
            for index, size in zip(indices, self._shape, strict=True)
        ):
            return None
        axes = zip(indices, self._shape, self._strides, strict=True)
        offset = sum(index % size * stride for index, size, stride in axes)
        cell = np.empty(1, self._dtype)
        self._copies[self._home].allocation.download(address_of(cell), cell.nbytes, offset)
        return cell[0]

    def _read(self) -> NDArray[Any]:
        self._refuse_in_capture()
        self._fetch_resident(write=False)
        return self._on_host(write=False)

    def _resident_block(self) -> Coherent | None:
        """The block, this or another, that keeps this one's host memory resident."""
        if not REGIONS or self._host is None or not self._nbytes:
            return None
        region = region_of(self._host, "the memory block")
        return region.block if region else None

    def _fetch_resident(self, write: bool) -> None:
        if (resident := self._resident_block()) is not None and resident is not self:
            with resident._lock:
                resident._on_host(write)

    def _refuse_in_capture(self) -> None:
        if self._captures:
            raise RuntimeError(
                "a capture records launches and runs none, so the host cannot use a block that "
                "they use, or a kernel's result, until the capture has ended"
            )

    def _best_device(self) -> Device | None:
        """The device on which the contents are best read or written, or None for the host."""
        if self._home is None and self._host_is_shared():
            return None
        return self._home or next((place for place in self._current if place is not HOST), None)

    def _duplicate(self) -> MemoryBlock:
        """A copy, made where the contents are."""
        twin = MemoryBlock(self._dtype, self._shape)
        if (device := self._best_device()) is None:
            twin[...] = self.numpy(copy=True)
        else:
            stream = device.default_stream
            source, target = self._view(stream, False), twin._view(stream, True)
            target.allocation.copy_from(source.allocation, self._nbytes, stream)
            self._settle()
        return twin

    def _replace(self, value: Any) -> None:
        """Overwrite every element without fetching the old ones."""
        self._begin(write=True)
        staged = np.empty(self._shape, self._dtype)
        staged[...] = value
        current, self._current = self._current, set()
        try:
            self._on_host(write=True)[...] = staged
        except BaseException:
            self._current = current
            raise

    def _expose(self, view: Any) -> Any:
        self._tell_guards()
        if self._home is not None:
            view.flags.writeable = False
        elif self._writable:
            self._check_snapshot()
            self._current, self._written = {HOST}, True
        return view

    @exports
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not copy and (dtype is None or dtype == self._dtype):
            return self.numpy()
        if copy is False:
            raise ValueError(f"a block of {self._dtype} cannot become {dtype} without a copy")
        with self._lock:
            return np.array(self._read(), dtype)

    def __buffer__(self, flags: int) -> memoryview:
        # From Python 3.12 NumPy tries this first, and turns to `__array__` only if it fails.
        if flags & _BUFFER_FORMAT and has_padding(self._dtype):
            raise BufferError(
                f"the buffer protocol would lose the padding of {self._dtype}; "
                "use np.asarray(block)"
            )
        return self.numpy().data

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._lender(current_device())
        sharing = device.sharing if device else None
        return (dlpack.GPU_TYPES[sharing.kind], sharing.ordinal) if sharing else _ON_HOST

    @exports
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        self._refuse_in_capture()
        block, own = self, self.__dlpack_device__()
        kind, ordinal = wanted = own if dl_device is None else tuple(dl_device)
        if kind not in (dlpack.CPU, *dlpack.GPU_KINDS):
            raise BufferError(f"a memory block cannot go to a device of DLPack type {int(kind)}")
        options: dict[str, Any] = {} if max_version is None else {"max_version": max_version}
        if copy or (self._home is not None and wanted != own):
            if copy is False:
                raise BufferError(
                    "the block is held on another device, so it cannot go without a copy"
                )
            block = self._duplicate()
        if kind == dlpack.CPU:
            if stream is not None:
                raise BufferError("host memory has no stream: stream must be None")
            return dlpack.export(block.numpy(), **options)
        handle = dlpack.consumer_stream(stream, gpu := dlpack.GPU_KINDS[kind])
        dlpack.export(np.empty(0, self._dtype))  # refuses a struct before anything has moved
        lender = block._lender(current_device()) if wanted == own else None
        device = lender or get_device(f"{gpu}:{ordinal}")
        assert device.sharing is not None
        lease = block._lend(device.sharing.stream(handle))
        address = lease.view.address
        outline = array_at(address, self._shape, self._strides, self._dtype, lease, block._writable)
        return dlpack.move_to_gpu(dlpack.export(outline, **options), gpu, ordinal, address)

    @property
    @exports
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if (device := self._lender(current_device())) is None or not is_cuda(device):
            raise AttributeError("a memory block has a __cuda_array_interface__ only on a CUDA GPU")
        self._refuse_in_capture()
        address = self._lend_permanently(device)
        return cuda_array.export(address, self._dtype, self._shape, self._writable)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _PICKLE_FORMAT, "data": self.numpy(copy=True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _PICKLE_FORMAT:
            raise ValueError(
                f"this memory block was pickled in format {state.get('format')}, and this version "
                f"of clcuda reads format {_PICKLE_FORMAT}: upgrade clcuda"
            )
        data = state["data"]
        MemoryBlock.__init__(self, data.dtype, data.shape)
        self[...] = data

    def __repr__(self) -> str:
        places = sorted("host" if place is HOST else place.name for place in self._current)
        state = "freed" if self._freed else f"on {', '.join(places)}" if places else "zeros"
        return f"<MemoryBlock {self._dtype} {self._shape}, {state}>"


def _names_fields(key: Any) -> bool:
    return isinstance(key, str) or (isinstance(key, list) and any(isinstance(k, str) for k in key))


def _watched(array: NDArray[Any], resident: Coherent) -> NDArray[Any]:
    """`array`, part of the `resident` block, as one that is kept current while it lives."""
    writable = array.flags.writeable
    anchor = bytes_at(address_of(array), array.nbytes, array, writable)
    with resident._lock:
        resident._on_host(write=writable)
        resident._watchers.append(weakref.ref(anchor))
    return np.ndarray(array.shape, array.dtype, anchor)


def written_zeros(dtype: Any, shape: int | tuple[int, ...]) -> MemoryBlock:
    """A block whose zeros count as written, so that the check device lets a kernel read them."""
    block = MemoryBlock(dtype, shape)
    block._written = True
    return block


def block_over(array: NDArray[Any], writable: bool = True) -> MemoryBlock:
    """A block whose host copy is `array`, which is in C order."""
    block = written_zeros(array.dtype, array.shape)
    block._host, block._current, block._writable = array.view(), {HOST}, writable
    return block
