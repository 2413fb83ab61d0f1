"""Temporary copies of host arrays on a device, in which arrays that overlap still overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import address_of, array_at, bounds, may_share, overlapping
from clcuda.api.devices.interface import Allocation, DeviceStream, View

_WIDEST_ALIGNMENT = 16


@dataclass(eq=False)
class _Mirror:
    """A copy of the host's bytes from `start` to `end`, or of one array with its gaps closed."""

    allocation: Allocation
    start: int
    end: int
    padding: int = 0
    packed: NDArray[Any] | None = None
    users: list[tuple[NDArray[Any], str, bool]] = field(default_factory=list)

    def view(self, array: NDArray[Any]) -> View | None:
        if self.packed is not None:
            if _layout(array) != _layout(self.users[0][0]):
                return None
            return View(self.allocation, 0, array.shape, self.packed.strides)
        start, end = bounds(array)
        if start < self.start or self.end < end:
            return None
        offset = self.padding + address_of(array) - self.start
        return View(self.allocation, offset, array.shape, array.strides)


class Mirrors:
    """The host arrays of one piece of work on one stream."""

    def __init__(self, stream: DeviceStream) -> None:
        self._device = stream.device
        self._stream = stream
        self._mirrors: list[_Mirror] = []

    def expect(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Copy each group of overlapping arrays as one stretch of memory."""
        for start, end, members in overlapping((*bounds(array), array) for array in arrays):
            distinct = list({_layout(array): array for array in members}.values())
            if any(may_share(a, b) for i, a in enumerate(distinct) for b in distinct[:i]):
                self._copy_stretch(start, end, start % _WIDEST_ALIGNMENT)

    def view(self, array: NDArray[Any], name: str, write: bool) -> View:
        found = next((m for m in self._mirrors if m.view(array)), None)
        for mirror in self._mirrors:
            for other, other_name, written in mirror.users if mirror is not found else ():
                if (write or written) and may_share(array, other):
                    raise ValueError(
                        f"{name} overlaps {other_name}, and one of them is written: pass a copy"
                    )
        mirror = found or self._copy(array, write)
        mirror.users.append((array, name, write))
        view = mirror.view(array)
        assert view is not None
        return view

    def copy_back(self) -> None:
        """Store what was written in the arrays, and leave the bytes between their elements."""
        for mirror in self._mirrors:
            written = {_layout(array): array for array, _, write in mirror.users if write}
            for array in written.values():
                self._copy_back(mirror, array)

    def clear(self) -> None:
        # In this order the pool hands the same addresses out again, which spares a graph a rebuild.
        for mirror in reversed(self._mirrors):
            mirror.allocation.release()
        self._mirrors.clear()

    def _copy(self, array: NDArray[Any], write: bool) -> _Mirror:
        start, end = bounds(array)
        if end - start <= 2 * array.nbytes or (write and 0 in array.strides):
            return self._copy_stretch(start, end, 0)
        packed = np.ascontiguousarray(array)
        mirror = _Mirror(self._device.allocate(packed.nbytes), start, end, packed=packed)
        self._mirrors.append(mirror)
        mirror.allocation.upload(address_of(packed), packed.nbytes, self._stream)
        return mirror

    def _copy_stretch(self, start: int, end: int, padding: int) -> _Mirror:
        mirror = _Mirror(self._device.allocate(padding + end - start), start, end, padding)
        self._mirrors.append(mirror)
        mirror.allocation.upload(start, end - start, self._stream, padding)
        return mirror

    def _copy_back(self, mirror: _Mirror, array: NDArray[Any]) -> None:
        if mirror.packed is not None:
            mirror.allocation.download(address_of(mirror.packed), mirror.packed.nbytes)
            array[...] = mirror.packed
            return
        start, end = bounds(array)
        offset = mirror.padding + start - mirror.start
        if array.flags.forc:
            mirror.allocation.download(start, end - start, offset)
            return
        stretch = np.empty(end - start, np.uint8)
        mirror.allocation.download(address_of(stretch), end - start, offset)
        first = address_of(stretch) + address_of(array) - start
        array[...] = array_at(first, array.shape, array.strides, array.dtype, stretch)


def _layout(array: NDArray[Any]) -> tuple[object, ...]:
    return address_of(array), array.shape, array.strides, array.itemsize
