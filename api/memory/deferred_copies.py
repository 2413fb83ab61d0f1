"""A copy of a block that is made only when one of the two is about to change."""

from __future__ import annotations

import weakref

from clcuda.api.devices.interface import Device
from clcuda.api.memory.block import MemoryBlock, written_zeros
from clcuda.api.memory.coherence import Guard


def deferred_copy(block: MemoryBlock) -> MemoryBlock | None:
    """None unless the contents are in a device's own memory, where every write is seen."""
    with block._lock:
        device = block._best_device()
        if device is None or not block._sees_every_write():
            return None
        twin = written_zeros(block.dtype, block.shape)
        twin._attach(block._view(device.default_stream, False).allocation)
        twin._current = {device}
        twin._separation = separation = _Separation(twin, device)
        block._add_guard(separation)
        twin._add_guard(separation)
    return twin


class _Separation(Guard):
    def __init__(self, twin: MemoryBlock, device: Device) -> None:
        self._twin, self._device = weakref.ref(twin), device

    def before_change(self) -> None:
        if (twin := self._twin()) is None:
            return
        with twin._lock:
            if twin._separation is self and (shared := twin._copies.get(self._device)):
                own = self._device.allocate(twin.nbytes)
                own.copy_from(shared.allocation, twin.nbytes, self._device.default_stream)
                twin._revoke()
                twin._attach(own)
            twin._separation = None
