"""An NVIDIA GPU as a device, and the part of that which HIP shares."""

from __future__ import annotations

import gc
import itertools
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import bytes_at
from clcuda.api.backends.cuda import compiler
from clcuda.api.backends.cuda.allocation import CudaAllocation, GuestAllocation
from clcuda.api.backends.cuda.context import (
    Context,
    Resource,
    architecture,
    as_int,
    attribute,
    start_driver,
)
from clcuda.api.backends.cuda.executable import build, load, one_source
from clcuda.api.backends.cuda.failures import Failures
from clcuda.api.backends.cuda.graph import CudaGraph
from clcuda.api.backends.cuda.graphics import map_buffer
from clcuda.api.backends.cuda.loans import Loans
from clcuda.api.backends.cuda.pool import Chunk, Pool
from clcuda.api.backends.cuda.streams import CudaEvent, CudaStream
from clcuda.api.devices.geometry import WIDEST, Limits
from clcuda.api.devices.interface import (
    Allocation,
    Device,
    Executable,
    Feature,
    Launch,
    Options,
    SharedBuffer,
    Sharing,
    Unit,
)
from clcuda.api.devices.registry import get_device
from clcuda.api.errors import Triple
from clcuda.api.interop.foreign import LEGACY_DEFAULT
from clcuda.driver_api import CudaError, driver, ffi
from clcuda.lang.codegen.c.cuda import CudaSource, emit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.lazy import cached_property

_INVALID_VALUE, _PORTABLE = 1, 1
_private_numbers = itertools.count(1)


class _Host(NamedTuple):
    """The library for which work is being queued."""

    stream: CudaStream
    allocate: Callable[[int], tuple[int, object]]


_host: ContextVar[_Host | None] = ContextVar("host library", default=None)


class DriverDevice(Device):
    """A GPU and one context on it, of CUDA's driver or of one that is modelled on it."""

    prepares_launches = has_shuffles = True
    packet_bytes = 16
    default_stream: CudaStream
    sharing: CudaSharing
    kind: str
    model: str
    arch: str
    _has_tensor_cores = False

    def __init__(self, ordinal: int, context: Context, total_memory: int) -> None:
        super().__init__(context.name)
        self.ordinal, self.context, self.total_memory = ordinal, context, total_memory
        context.free_memory = self._free_memory
        self._failures = Failures(context)
        self.pool = Pool(context, total_memory)
        self.default_stream = CudaStream(self, context, 0)
        self.sharing = CudaSharing(self)

    @abstractmethod
    def _translate(
        self, program: ir.Program, dense: frozenset[int], is_guarded: bool
    ) -> CudaSource:
        """The source that `_load` takes."""

    @abstractmethod
    def _load(self, text: str, options: Options) -> Resource:
        """Compile source into a module of this context."""

    @property
    def is_usable(self) -> bool:
        return self.context.usable

    @property
    def compute_units(self) -> int:
        return self.context.attribute("MULTIPROCESSOR_COUNT")

    @cached_property
    def tile_target(self) -> Any:
        from clcuda.lang.passes.tiles.gpu.target import Blocks, Hardware  # slow to import

        sizes = self.limits.threads, self.limits.shared_bytes, self.packet_bytes
        return Blocks(Hardware(*sizes, self.has_shuffles, self._has_tensor_cores))

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes and (host := _host.get()) is not None and host.stream.device is self:
            return GuestAllocation(self.pool, host.stream, *host.allocate(nbytes))
        return CudaAllocation(self, self.pool, self.pool.take(nbytes) if nbytes else Chunk(0, 0))

    def stream(self) -> CudaStream:
        stream = CudaStream.create(self, self.context)
        self.sharing.own_streams[stream.handle] = stream
        return stream

    def event(self, stream: CudaStream, timing: bool = False) -> CudaEvent:
        return stream.record(timing)

    def compile(self, program: ir.Program, options: Options) -> Executable:
        return build(program, options, self._translate, self._load, self._failures)

    def source(self, program: ir.Program, options: Options, block: Triple) -> str:
        return one_source([Unit(program, options, block)], self._translate)

    def graph(self, launches: Sequence[Launch]) -> Callable[[Any], None]:
        return CudaGraph(self.default_stream, launches).launch

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        # A private context would take the memory with it, from under the arrays that use it.
        primary = get_device(f"{self.kind}:{self.ordinal}")
        assert isinstance(primary, DriverDevice)
        context = primary.context
        pointer = context.call("cuMemHostAlloc", nbytes, _PORTABLE)
        owner = Resource(context, pointer, "cuMemFreeHost", wait=True)
        return bytes_at(as_int(pointer), nbytes, owner)

    def synchronize(self) -> None:
        self._wait()
        self.context.check()

    def _wait(self) -> None:
        with self.context.capture_lock, self.sharing.loans.ending():
            self.context.synchronize()

    def trim(self) -> None:
        """Return to the driver the memory that is kept for reuse."""
        if self.context.usable:
            self._wait()
        self.pool.trim()

    def close(self) -> None:
        self.context.close()
        self.pool.trim()
        self.sharing.loans.clear()

    def _free_memory(self) -> None:
        gc.collect()
        self.trim()


class CudaDevice(DriverDevice):
    kind = "cuda"
    features = frozenset(Feature)

    def __init__(self, ordinal: int, private: bool = False) -> None:
        start_driver()
        count = driver.cuDeviceGetCount()
        if not 0 <= ordinal < count:
            raise ValueError(f"there is no device cuda:{ordinal}: the driver offers {count} GPU(s)")
        name = f"cuda:{ordinal}" + (f"/private-{next(_private_numbers)}" if private else "")
        handle = driver.cuDeviceGet(ordinal)
        self.model, self.arch = driver.cuDeviceGetName(handle), architecture(handle)
        self._has_tensor_cores = int(self.arch.removeprefix("sm_")) >= 80
        total_memory = driver.cuDeviceTotalMem(handle)
        shared_bytes = attribute(handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.limits = Limits(shared_bytes=min(shared_bytes, WIDEST.shared_bytes))
        super().__init__(ordinal, Context(handle, name, private), total_memory)

    def _translate(
        self, program: ir.Program, dense: frozenset[int], is_guarded: bool
    ) -> CudaSource:
        return emit(program, dense, is_guarded)

    def _load(self, text: str, options: Options) -> Resource:
        return load(
            self.context, self.arch, compiler.image(text, self.arch, compiler.flags(options))
        )


class CudaSharing(Sharing):
    def __init__(self, device: DriverDevice) -> None:
        self.kind, self.ordinal = device.kind, device.ordinal
        # With no event that follows every stream, one on the default stream must do.
        self.recent_on_any_stream = device.context.has_context_events
        self.loans = Loans(
            device.context, None if self.recent_on_any_stream else device.default_stream
        )
        self.recent = self.loans.recent
        self.own_streams: weakref.WeakValueDictionary[int, CudaStream] = (
            weakref.WeakValueDictionary()
        )
        self._streams = {0: device.default_stream, LEGACY_DEFAULT: device.default_stream}
        self._device, self._context = device, device.context

    def stream(self, handle: int) -> CudaStream:
        # Another library may hand back a stream of ours, or reuse the handle of one that is gone.
        if (own := self.own_streams.get(handle)) is not None and own.keep():
            return own
        if handle not in self._streams:
            self._streams.setdefault(handle, CudaStream(self._device, self._context, handle))
        return self._streams[handle]

    def ordinal_of(self, address: int) -> int | None:
        cell, wanted = ffi.new("int *"), driver.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        try:
            self._context.call("cuPointerGetAttribute", cell, wanted, address)
        except CudaError as error:
            if error.code != _INVALID_VALUE:
                raise
            return None
        return int(cell[0])

    def borrow(self, address: int, owner: object) -> Allocation:
        return CudaAllocation(self._device, self._device.pool, Chunk(address, 0), owner)

    @contextmanager
    def as_guest(
        self, handle: int, allocate: Callable[[int], tuple[int, object]]
    ) -> Iterator[None]:
        stream, context = self.stream(handle), self._context
        is_captured = bool(stream.handle and context.call("cuStreamIsCapturing", stream.raw))
        with ExitStack() as undo:
            if is_captured:
                undo.enter_context(context.capture_lock)
                undo.callback(setattr, context, "capturing", False)
                undo.callback(setattr, stream, "is_captured", False)
                context.capturing = stream.is_captured = True
            else:
                context.check()  # the library's own waits never look for a failed kernel
            undo.callback(_host.reset, _host.set(_Host(stream, allocate)))
            yield

    def hold(self, owner: object, stream: CudaStream | None) -> None:
        if (host := _host.get()) is None or stream is not host.stream:
            self.loans.hold(owner, stream)

    def add_recent(self, arrays: Sequence[Any]) -> None:
        self.loans.add_recent(arrays)

    def make_all_wait(self, stream: CudaStream) -> None:
        stream.make_all_wait()

    def map_gl_buffer(self, name: int) -> SharedBuffer | None:
        if self.kind != "cuda":
            return None
        if not isinstance(self._device, CudaDevice):
            return None  # only NVIDIA's interop is bound
        return map_buffer(self, self._context, self._device.default_stream, name)


def context_of(device: Device, user: str) -> Context:
    """The context of an NVIDIA GPU, for `user`, which can work nowhere else."""
    if not isinstance(device, CudaDevice):
        text = f"it needs an NVIDIA GPU, but the current device is {device.name}"
        raise CudaError(user, None, "NO_DEVICE", text)
    return device.context
