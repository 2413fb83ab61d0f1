"""The copies of one array, on the host and on devices, and which of them are current."""

from __future__ import annotations

import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, bounds, bytes_at, dense_strides
from clcuda.api.devices.host import host_view
from clcuda.api.devices.interface import Allocation, Device, DeviceStream, View

HOST = None


def _references_to_base(array: NDArray[Any]) -> int:
    return sys.getrefcount(array.base)


_UNSHARED = _references_to_base(np.zeros(1).view())


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return bytes_at(address_of(array), array.nbytes, array).data


class Lease:
    """Lives as long as another library may use a device's copy."""

    def __init__(self, view: View) -> None:
        self.view = view


@dataclass(slots=True, eq=False, repr=False)
class Permit:
    """Says that work on `stream` can use a copy with nothing to transfer, wait for or record.

    It is revoked, by clearing `stream` and `view`, as soon as that is no longer so. The launch
    cache tests it in place of taking the block's lock.
    """

    stream: DeviceStream | None = None
    view: Any = None
    address: int | None = None


_REVOKED = Permit()


class Guard(ABC):
    """Work that is put off until a block may change. The block refers to it weakly."""

    follower: int | None = None  # the `id` of an observer whose launches need no notice

    @abstractmethod
    def before_change(self) -> None:
        """The block is about to be written, or handed to code that could write it unseen."""


@dataclass(eq=False)
class Region:
    """Host addresses that are resident on a device: their current contents are a block's."""

    start: int
    end: int
    block: Coherent
    locked: bool = False  # whether `resident` has made the host's array read-only


# For the whole process: any thread that uses a resident array must get the device's copy.
REGIONS: list[Region] = []


def region_of(array: NDArray[Any], name: str) -> Region | None:
    """The resident region that holds `array`."""
    if not REGIONS:
        return None
    start, end = bounds(array)
    for region in tuple(REGIONS):
        if region.start <= start and end <= region.end:
            return region
        if max(start, region.start) < min(end, region.end):
            raise ValueError(f"{name} is partly resident: give resident the whole array")
    return None


def is_locked(array: NDArray[Any]) -> bool:
    """Whether `array` is read-only for the host alone, because it is resident."""
    start, end = bounds(array)
    return any(r.locked and r.start <= start and end <= r.end for r in tuple(REGIONS))


class Coherent:
    """An array that is copied to where it is needed, when the copy there is stale.

    Host devices all use the host copy, and each other device has its own.

    Other code may hold the memory of one side, and write it unseen. While NumPy arrays share the
    host copy, no device's copy is trusted between launches. While another library holds a device's
    copy, that copy is the *home*: no other is trusted, and every write is carried to it.
    """

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._dtype = dtype
        self._shape = shape
        self._strides = dense_strides(shape, dtype.itemsize)
        self._nbytes = prod(shape) * dtype.itemsize
        self._writable = True
        self._on_write: Callable[[], object] | None = None  # tells the owner of borrowed memory
        self._freed = False
        self._lock = threading.RLock()
        # Never handed out itself: each view of it refers to its base, which is how they are seen.
        self._host: NDArray[Any] | None = None
        self._copies: dict[Device, View] = {}
        self._current: set[Device | None] = set()  # empty while the contents are zeros
        self._home: Device | None = None
        self._lease: weakref.ref[Lease] | None = None
        self._permanent_lease: Lease | None = None
        self._residencies = 0
        self._watchers: list[weakref.ref[Any]] = []  # host arrays handed out while it is resident
        # While it is resident: the host's bytes at the last copy, and whether they changed unseen.
        self._snapshot: bytes | None = None
        self._was_bypassed = False
        # Whether all elements have been written, or none, or else a flag for each.
        self._written: bool | NDArray[np.bool_] = False
        self._to_read = self._to_write = _REVOKED
        self._is_left_unset = False
        self._guards: tuple[weakref.ref[Guard], ...] = ()

    def _view(self, stream: DeviceStream, write: bool) -> View:
        """Bring a device's copy up to date for work on its `stream`, and record a write to it.

        `_settle` must follow the work if other code may hold the memory; `Staging` sees to that.
        """
        permit = self._to_write if write else self._to_read
        view: View = permit.view
        if permit.stream is stream:
            return view
        with self._lock:
            device = stream.device
            if device.is_host:
                view = host_view(self._on_host(write), device)
            else:
                view = self._on_device(stream, write)
            if self._written is not True and device.watch_unwritten(self, view):
                return view
            if write:
                self._written = True
            if self._is_private(device):
                self._revoke()
                self._to_read = Permit(stream, view, view.allocation.address)
                is_unwatched = not (self._on_write or self._residencies)
                self._to_write = self._to_read if write and is_unwatched else _REVOKED
            return view

    def _permit(self, stream: DeviceStream, write: bool) -> Permit:
        """A permit, if the copy is current and nothing has to be copied after the work."""
        with self._lock:
            device = stream.device
            if write and self._residencies:
                return _REVOKED
            if (HOST if device.is_host else device) in self._current and self._is_private(device):
                self._view(stream, write)
            return self._to_write if write else self._to_read

    def _revoke(self) -> None:
        permit, self._to_read, self._to_write = self._to_read, _REVOKED, _REVOKED
        permit.stream = None  # first: a launch that finds the stream has found the view already
        permit.view = None

    def _sees_every_write(self) -> bool:
        return self._home is None and not (self._residencies or self._host_is_shared())

    def _add_guard(self, guard: Guard) -> None:
        """It is told once, of the next change."""
        with self._lock:
            self._guards = (*[x for x in self._guards if x() is not None], weakref.ref(guard))
            self._revoke()

    def _tell_guards(self) -> None:
        while self._guards:
            guards = self._guards
            self._guards = guards[:-1]
            try:
                if guard := guards[-1]():
                    guard.before_change()
            except BaseException:  # so the change does not happen either
                self._guards = guards
                raise
            finally:
                self._revoke()

    @contextmanager
    def _changing_under(self, observer: object) -> Iterator[None]:
        """Tell the guards of a change, except those that learn of it from `observer`."""
        with self._lock:
            spared = [x for x in self._guards if getattr(x(), "follower", None) == id(observer)]
            self._guards = tuple([x for x in self._guards if x not in spared])
            try:
                self._tell_guards()
                yield
            finally:
                self._guards += tuple(spared)
                self._revoke()

    def _settle(self) -> None:
        """Carry a write to the memory that other code holds."""
        with self._lock:
            if self._freed:
                return
            if self._home is not None:
                if self._home not in self._current:
                    self._refresh(self._home.default_stream)
                self._copies[self._home].allocation.publish()
            if HOST not in self._current and (self._residencies or self._is_exposed()):
                self._refresh_host()
                # A watcher may write, and be gone by the next launch.
                if self._residencies and self._is_exposed():
                    self._current = {HOST}

    def _location(self) -> tuple[object, int]:
        """The address by which other arrays could share this one's memory."""
        with self._lock:
            if self._home is not None:
                return "gpu", self._copies[self._home].address
            return (id(self), 0) if self._host is None else ("host", address_of(self._host))

    def _is_private(self, device: Device) -> bool:
        """Whether no other code holds a copy that work on `device` would leave stale."""
        return self._home is None and (device.is_host or not self._is_exposed())

    def _is_exposed(self) -> bool:
        """Whether other code may write the host copy between launches."""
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

    def _lives_on_host(self) -> bool:
        """Whether it travels as a NumPy array does, since one shares its memory."""
        return not self._residencies and self._home is None and self._host_is_shared()

    def _on_host(self, write: bool) -> NDArray[Any]:
        """The host copy, up to date."""
        self._begin(write)
        if self._copies:
            self._revoke()
        if HOST not in self._current:
            self._refresh_host()
        if write:
            self._check_snapshot()
            self._current = {HOST}
        assert self._host is not None
        return self._host

    def _on_device(self, stream: DeviceStream, write: bool) -> View:
        """The copy on a device that is not the host, up to date for what `stream` runs next."""
        self._revoke()
        self._begin(write)
        if exposed := HOST in self._current and self._home is None and self._is_exposed():
            self._current = {HOST}
        if stream.device not in self._current:
            self._refresh(stream)
        view = self._copies[stream.device]
        view.allocation.use(stream, write)
        if write:
            self._current = {stream.device}
        elif exposed:
            self._current = {HOST}
        return view

    def _begin(self, write: bool) -> None:
        if self._freed:
            raise ValueError("the memory block has been freed")
        if write and not self._writable:
            raise ValueError("the memory block is read-only, as the array that it was made from is")
        if write and self._guards:
            self._tell_guards()
        if write and self._on_write is not None:
            self._on_write()
        if self._home is not None:
            if self._home in self._current:
                self._current = {self._home}
            if self._lease is None or self._lease() is None:
                self._copies[self._home].allocation.reclaim()
                self._home = None

    def _host_memory(self) -> NDArray[Any]:
        """The host copy, current or not. Its pages cost nothing until they are touched."""
        if self._host is None:
            self._host = aligned_zeros(self._shape, self._dtype)
        return self._host

    def _refresh_host(self) -> None:
        self._revoke()
        host = self._host_memory()
        self._check_snapshot()
        if source := next(iter(self._current), None):
            self._copies[source].allocation.download(address_of(host), self._nbytes)
        self._current.add(HOST)
        self._take_snapshot()

    def _take_snapshot(self) -> None:
        if self._residencies and self._host is not None:
            self._snapshot = bytes(_bytes_of(self._host))

    def _check_snapshot(self) -> None:
        """Note a write to host memory that came while a device's copy was trusted."""
        snapshot, self._snapshot = self._snapshot, None
        if snapshot is not None and self._host is not None and self._current != {HOST}:
            self._was_bypassed |= not snapshot.startswith(_bytes_of(self._host))

    def _refresh(self, stream: DeviceStream) -> None:
        device = stream.device
        if device not in self._copies:
            self._attach(device.allocate(self._nbytes))
        target = self._copies[device].allocation
        peers = [place for place in self._current if place is not HOST]
        if HOST in self._current:  # which is the better source, unless a GPU can reach another
            peers = [p for p in peers if p.is_usable and p.sharing and device.sharing]
        if source := next(iter(peers), None):
            target.copy_from(self._copies[source].allocation, self._nbytes, stream)
        elif self._current:
            self._check_snapshot()
            self._take_snapshot()
            target.upload(address_of(self._host_memory()), self._nbytes, stream)
        else:
            target.zero(self._nbytes, stream)
        self._current.add(device)

    def _leave_unset(self, device: Device) -> None:
        """Spare a new block its zeros on `device`, where a kernel is about to write all of it."""
        self._is_left_unset = True
        if not device.is_host and self._nbytes:
            self._attach(device.allocate(self._nbytes))
            self._current = {device}

    def _send_number(self, stream: DeviceStream) -> None:
        """If it is as small as a number and on the host, send it to a device with no wait."""
        device = stream.device
        with self._lock:
            is_waiting = self._current == {HOST} and not device.is_host
            if self._nbytes in (4, 8) and is_waiting and self._sees_every_write():
                view = self._copies.get(device) or self._attach(device.allocate(self._nbytes))
                view.allocation.put(self._host_memory().tobytes(), stream)
                self._current.add(device)

    def _attach(self, allocation: Allocation) -> View:
        view = self._copies[allocation.device] = View(allocation, 0, self._shape, self._strides)
        allocation.device.blocks.add(self)
        return view

    def _borrow(self, allocation: Allocation) -> None:
        """Make another library's memory the home of a new block."""
        allocation.lend()
        self._permanent_lease = Lease(self._attach(allocation))
        self._home, self._lease = allocation.device, weakref.ref(self._permanent_lease)
        self._current = {allocation.device}

    def _lend(self, stream: DeviceStream) -> Lease:
        """Let another library use a device's copy, from `stream`, while the result lives."""
        with self._lock:
            self._begin(write=False)
            if self._home is None and self._host_is_shared():
                raise BufferError(
                    "a NumPy array shares this block's host memory, so its GPU memory cannot be "
                    "shared too: delete the array, or make the block with asblock(array, copy=True)"
                )
            view = self._on_device(stream, self._writable)
            lease = (self._home and self._lease and self._lease()) or Lease(view)
            view.allocation.lend(stream)
            self._home, self._lease, self._written = stream.device, weakref.ref(lease), True
            return lease

    def _lend_permanently(self, device: Device) -> int:
        """The address on `device`, for a borrower that cannot say when it is done."""
        self._permanent_lease = self._lend(device.default_stream)
        return self._permanent_lease.view.address

    def _lender(self, current: Device) -> Device | None:
        """Where another library should be given the data, or None for the host."""
        with self._lock:
            self._begin(write=False)
            return self._home or (current if current.sharing else None)

    def _evacuate(self, device: Device) -> None:
        """Give up the copy on a device that is closing, and keep its contents."""
        with self._lock:
            if device not in self._copies:
                return
            self._revoke()
            if self._current == {device} or (self._home is device and device in self._current):
                self._current = {device}
                self._refresh_host()
            if self._home is device:
                self._home = self._permanent_lease = None
            self._current.discard(device)
            del self._copies[device]

    def _release(self) -> None:
        with self._lock:
            if self._freed:
                raise ValueError("the memory block has been freed already")
            self._freed = True
            self._revoke()
            self._host = self._home = None
            self._copies, self._current, self._written = {}, set(), True
