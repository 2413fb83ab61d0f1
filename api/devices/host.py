"""What the devices have in common whose kernels use the process's own memory and run at once."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, aligned_zeros, array_at, bytes_at
from clcuda.api.devices.interface import Allocation, Device, DeviceEvent, DeviceStream, Users, View
from clcuda.api.devices.registry import get_device

_NO_USERS = Users()


class HostEvent(DeviceEvent):
    done = True

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def seconds_since(self, start: HostEvent) -> float:
        return self._time - start._time


class HostStream(DeviceStream):
    done = True

    def synchronize(self) -> None:
        pass


class HostAllocation(Allocation):
    """The memory of a NumPy array, which stays alive for as long as a kernel has this."""

    address: int
    users = _NO_USERS

    def __init__(self, device: Device, array: NDArray[Any]) -> None:
        self.device, self.address, self._array = device, address_of(array), array

    def use(self, stream: DeviceStream, write: bool) -> None:
        pass

    def _write(self, data: NDArray[np.uint8], offset: int, stream: object) -> None:
        bytes_at(self.address + offset, data.size, self)[:] = data

    def _read(self, data: NDArray[np.uint8], offset: int, stream: object) -> None:
        data[:] = bytes_at(self.address + offset, data.size, self)

    def _copy(self, source: HostAllocation, nbytes: int, stream: object) -> None:
        self._write(bytes_at(source.address, nbytes, source), 0, stream)

    def _zero(self, nbytes: int, stream: object) -> None:
        bytes_at(self.address, nbytes, self)[:] = 0


class HostDevice(Device):
    """It has one stream, which is always idle, and events that only keep time."""

    is_host = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.default_stream = HostStream(self)

    def allocate(self, nbytes: int) -> Allocation:
        return HostAllocation(self, aligned_zeros((nbytes,), np.dtype(np.uint8)))

    def stream(self) -> DeviceStream:
        return self.default_stream

    def event(self, stream: DeviceStream, timing: bool = False) -> DeviceEvent:
        return HostEvent()

    def synchronize(self) -> None:
        pass


def host_view(array: NDArray[Any], device: Device | None = None) -> View:
    """An array as a host device takes it, in place. The view keeps the array alive."""
    return View(HostAllocation(device or get_device("cpu"), array), 0, array.shape, array.strides)


def array_of(view: View, dtype: np.dtype[Any], writable: bool = True) -> NDArray[Any]:
    """A host device's view as a NumPy array, which keeps the memory alive."""
    return array_at(view.address, view.shape, view.strides, dtype, view.allocation, writable)
