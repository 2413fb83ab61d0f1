"""`resident`: host arrays that stay on a device for a stretch of code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from clcuda.api.arrays import bounds, bytes_at
from clcuda.api.devices.registry import current_device
from clcuda.api.memory.block import block_over
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import HOST, REGIONS, Region, region_of
from clcuda.api.memory.describe import describe


@contextmanager
def resident(*arrays: Any) -> Iterator[None]:
    """Keep arrays on the GPU for the `with` block: each is uploaded once.

    What a launch writes is copied back, so the host can read it at once. The NumPy arrays named are
    read-only meanwhile, and a change through another view is an error at the end.
    """
    buffers = [describe(array, f"array {i + 1} of resident") for i, array in enumerate(arrays)]
    for buffer in buffers:
        if buffer.array is not None and not buffer.array.flags.forc:
            raise ValueError(f"{buffer.name} is strided: name the whole array that it is a view of")
    with ExitStack() as stack:
        if not current_device().is_host:
            for buffer in sorted(buffers, key=lambda buffer: -buffer.nbytes):
                if buffer.size and buffer.foreign is None:
                    _enter(buffer, stack)
        yield


def _enter(buffer: Buffer, stack: ExitStack) -> None:
    block, array = buffer.block, buffer.array
    if block is not None:
        if block._home is not None or not block._host_is_shared():
            return  # it stays on the GPU anyway
        with block._lock:
            array = block._on_host(write=block._writable and not block._residencies)
    assert array is not None
    if region_of(array, buffer.name):
        return
    start, end = bounds(array)
    if block is None:
        block = block_over(bytes_at(start, end - start, array))
    region = Region(start, end, block)
    block._residencies += 1
    REGIONS.append(region)
    stack.callback(_leave, region, buffer.name)
    if buffer.array is not None and array.flags.writeable:
        # Over some libraries' memory NumPy would refuse to set the flag again: find out first.
        with suppress(ValueError):
            array.setflags(write=True)
            array.setflags(write=False)
            region.locked = True
            stack.callback(array.setflags, write=True)


def _leave(region: Region, name: str) -> None:
    block = region.block
    with block._lock:
        REGIONS.remove(region)
        block._residencies -= 1
        block._revoke()
        block._settle()
        block._check_snapshot()
        if HOST in block._current and block._home is None:
            block._current = {HOST}
        was_bypassed, block._was_bypassed = block._was_bypassed, False
    if was_bypassed:
        raise RuntimeError(
            f"{name} was written on the host while its contents were on the device, so kernels "
            "missed the write or their results replaced it; write through cu.asblock(array), "
            "or after the `with` block"
        )
