"""The copies of one array, on the host and on GPUs, and which of them are current."""

from __future__ import annotations

import sys
import threading
import weakref
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, dense_strides
from clcuda.api.devices.interface import Device, View

if TYPE_CHECKING:
    from clcuda.api.backends.cuda.allocation import Allocation
    from clcuda.api.backends.cuda.device import CudaDevice

HOST = None


class HeldAddress(int):
    """An address that keeps its memory alive, so that `free` cannot pull it from under a kernel.

    A cache must not keep one, or a view that has one: `int` gives the bare address.
    """

    memory: object


def _held(address: int, memory: object) -> HeldAddress:
    held = HeldAddress(address)
    held.memory = memory
    return held


def _references_to_base(array: NDArray[Any]) -> int:
    return sys.getrefcount(array.base)


_UNSHARED = _references_to_base(np.zeros(1).view())


class Lease:
    """Lives as long as another library may use a GPU copy."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation


class Coherent:
    """An array that is copied to where it is needed, when the copy there is stale.

    Other code may hold the memory of one side, and write it unseen. While NumPy arrays share the
    host copy, no GPU copy is trusted between launches. While another library holds a GPU copy,
    that copy is the *home*: no other is trusted, and every write is carried to it.
    """

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._dtype = dtype
        self._shape = shape
        self._strides = dense_strides(shape, dtype.itemsize)
        self._nbytes = prod(shape) * dtype.itemsize
        self._writable = True
        self._freed = False
        self._lock = threading.RLock()
        # Never handed out itself: each view of it refers to its base, which is how they are seen.
        self._host: NDArray[Any] | None = None
        self._on_gpus: dict[CudaDevice, tuple[Allocation, View]] = {}
        self._current: set[CudaDevice | None] = set()  # empty while the contents are zeros
        self._home: CudaDevice | None = None
        self._lease: weakref.ref[Lease] | None = None
        self._permanent_lease: Lease | None = None
        self._residencies = 0
        self._watchers: list[weakref.ref[Any]] = []  # host arrays handed out while it is resident
        # Whether all elements have been written, or none, or else a flag for each.
        self._written: bool | NDArray[np.bool_] = False
        # The host copy's view, while a host kernel may read and write it with nothing to record.
        self._ready: View | None = None

    def _view(self, device: Device, stream: int, write: bool) -> View:
        """Bring `device`'s copy up to date for work on `stream`, and record a write to it.

        `_settle` must follow the work if other code may hold the memory; `Staging` sees to that.
        A device with a method `watch_unwritten(block, view)` keeps `_written` up to date itself.
        """
        if device.is_host and (ready := self._ready) is not None:
            return ready
        with self._lock:
            if device.is_host:
                host = self._on_host(write)
                view = View(_held(address_of(host), host), self._shape, self._strides)
            else:
                view = self._on_gpu(device, stream, write)[1]  # type: ignore[arg-type]
            if self._written is not True:
                if watch := getattr(device, "watch_unwritten", None):
                    watch(self, view)
                elif write:
                    self._written = True
            if (
                device.is_host
                and self._written is True
                and self._writable
                and self._home is None
                and len(self._current) == 1
            ):
                self._ready = view
            return view

    def _settled_view(self, device: CudaDevice, stream: int, write: bool) -> View | None:
        """`_view` on a GPU, if nothing has to be copied before the work or after it."""
        with self._lock:
            current = self._current
            if (
                device not in current
                or self._home is not None
                or (write and not (len(current) == 1 and self._written is True and self._writable))
                or (self._host is not None and self._is_exposed())
            ):
                return None
            allocation, view = self._on_gpus[device]
            allocation.use(stream, write)
            return view

    def _settle(self) -> None:
        """Carry a write to the memory that other code holds."""
        with self._lock:
            if self._freed:
                return
            if self._home is not None:
                if self._home not in self._current:
                    self._refresh(self._home, 0)
                self._on_gpus[self._home][0].publish()
            if HOST not in self._current and self._is_exposed():
                self._refresh_host()
                if self._residencies:  # a watcher may write, and be gone by the next launch
                    self._current = {HOST}

    def _location(self) -> tuple[object, int]:
        """The address by which other arrays could share this one's memory."""
        if (ready := self._ready) is not None:
            return "host", int(ready.address)
        with self._lock:
            if self._home is not None:
                return "gpu", self._on_gpus[self._home][0].address
            return (id(self), 0) if self._host is None else ("host", address_of(self._host))

    def _is_exposed(self) -> bool:
        """Whether the host copy must be current between launches."""
        if self._residencies:
            self._watchers = [watcher for watcher in self._watchers if watcher() is not None]
            return bool(self._watchers)
        return self._host_is_shared()

    def _host_is_shared(self) -> bool:
        host = self._host
        if host is None:
            return False
        if type(host.base) is not np.ndarray or not host.base.flags.owndata:
            return True  # another library's memory, whose users cannot be counted
        return _references_to_base(host) > _UNSHARED

    def _on_host(self, write: bool) -> NDArray[Any]:
        """The host copy, up to date."""
        self._begin(write)
        if HOST not in self._current:
            self._refresh_host()
        if write:
            self._current = {HOST}
        assert self._host is not None
        return self._host

    def _on_gpu(self, device: CudaDevice, stream: int, write: bool) -> tuple[Allocation, View]:
        """A GPU's copy, up to date for what `stream` runs next."""
        self._ready = None
        self._begin(write)
        if exposed := HOST in self._current and self._home is None and self._is_exposed():
            self._current = {HOST}
        if device not in self._current:
            self._refresh(device, stream)
        copy = self._on_gpus[device]
        copy[0].use(stream, write)
        if write:
            self._current = {device}
        elif exposed:
            self._current = {HOST}
        return copy

    def _begin(self, write: bool) -> None:
        if self._freed:
            raise ValueError("the memory block has been freed")
        if write and not self._writable:
            raise ValueError("the memory block is read-only, as the array that it was made from is")
        if self._home is not None:
            if self._home in self._current:
                self._current = {self._home}
            if self._lease is None or self._lease() is None:
                self._on_gpus[self._home][0].reclaim()
                self._home = None

    def _refresh_host(self) -> None:
        if self._host is None:
            self._host = aligned_zeros(self._shape, self._dtype)
        if source := next(iter(self._current), None):
            self._on_gpus[source][0].download(address_of(self._host), self._nbytes)
        self._current.add(HOST)

    def _refresh(self, device: CudaDevice, stream: int) -> None:
        if device not in self._on_gpus:
            self._attach(device.allocate(self._nbytes))
        target = self._on_gpus[device][0]
        peers = [place for place in self._current if place is not HOST]
        if HOST in self._current:
            peers = [place for place in peers if place.context.usable]
        if source := next(iter(peers), None):
            target.copy_from(self._on_gpus[source][0], self._nbytes, stream)
        elif self._current and self._host is not None:
            target.upload(address_of(self._host), self._nbytes, stream)
        else:
            target.zero(self._nbytes, stream)
        self._current.add(device)

    def _attach(self, allocation: Allocation) -> None:
        view = View(_held(allocation.address, allocation), self._shape, self._strides)
        self._on_gpus[allocation.device] = allocation, view
        allocation.device.tenants.add(self)

    def _lend(self, device: CudaDevice, stream: int) -> Lease:
        """Let another library use `device`'s copy, from `stream`, while the result lives."""
        with self._lock:
            self._begin(write=False)
            if self._home is None and self._host_is_shared():
                raise BufferError(
                    "a NumPy array shares this block's host memory, so its GPU memory cannot be "
                    "shared too: delete the array, or make the block with asblock(array, copy=True)"
                )
            allocation = self._on_gpu(device, stream, self._writable)[0]
            lease = (self._home and self._lease and self._lease()) or Lease(allocation)
            allocation.lend(stream)
            self._home, self._lease, self._written = device, weakref.ref(lease), True
            return lease

    def _gpu_to_lend(self, current: Device) -> CudaDevice | None:
        """Where another library should be given the data, or None for the host."""
        with self._lock:
            self._begin(write=False)
            if self._home is not None or current.is_host:
                return self._home
            return current  # type: ignore[return-value]

    def _evacuate(self, device: CudaDevice) -> None:
        """Give up the copy on a device that is closing, and keep its contents."""
        with self._lock:
            if device not in self._on_gpus:
                return
            if self._current == {device} or (self._home is device and device in self._current):
                self._current = {device}
                self._refresh_host()
            if self._home is device:
                self._home = self._permanent_lease = None
            self._current.discard(device)
            del self._on_gpus[device]

    def _release(self) -> None:
        with self._lock:
            if self._freed:
                raise ValueError("the memory block has been freed already")
            self._freed = True
            self._ready = self._host = self._home = None
            self._on_gpus, self._current, self._written = {}, set(), True
