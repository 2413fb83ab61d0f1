"""Memory blocks as other libraries see them, through DLPack and the CUDA array interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.arrays import array_at
from clcuda.api.devices.interface import View
from clcuda.api.devices.registry import current_device, gpu
from clcuda.api.devices.streams import LEGACY_DEFAULT
from clcuda.api.interop.dlpack import CPU, CUDA, open_capsule
from clcuda.api.memory.block import MemoryBlock, asblock

_NO_SYNCHRONISATION = -1


def dlpack_device(block: MemoryBlock) -> tuple[int, int]:
    device = block._gpu_to_lend(current_device())
    return (CPU, 0) if device is None else (CUDA, device.ordinal)


def dlpack_capsule(
    block: MemoryBlock,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """NumPy makes the capsule for GPU memory too: its deleter is safe on any thread and at exit."""
    block._refuse_in_capture()
    own = dlpack_device(block)
    kind, ordinal = wanted = own if dl_device is None else tuple(dl_device)
    if kind not in (CPU, CUDA):
        raise BufferError(f"a memory block cannot go to a device of DLPack type {int(kind)}")
    options: dict[str, Any] = {} if max_version is None else {"max_version": max_version}
    if copy or (block._home is not None and wanted != own):
        if copy is False:
            raise BufferError("the block is held on another device, so it cannot go without a copy")
        block = asblock(block, copy=True)
    if kind == CPU:
        if stream is not None:
            raise BufferError("host memory has no stream: stream must be None")
        return block.numpy().__dlpack__(**options)
    if stream is not None and (stream == 0 or stream < _NO_SYNCHRONISATION):
        raise BufferError(f"DLPack forbids stream={stream}; the default stream is 1")
    handle = 0 if stream is None or stream in (LEGACY_DEFAULT, _NO_SYNCHRONISATION) else stream
    np.empty(0, block.dtype).__dlpack__()  # refuses a struct before anything has moved
    device = block._gpu_to_lend(current_device())
    lease = block._lend(device if device and wanted == own else gpu(ordinal), handle)
    view = View(lease.allocation.address, block.shape, block._strides)
    capsule = array_at(view, block.dtype, lease, block._writable).__dlpack__(**options)
    tensor, _ = open_capsule(capsule)
    tensor.device_type, tensor.device_id, tensor.data = CUDA, ordinal, view.address
    return capsule


def cuda_array_interface(block: MemoryBlock) -> dict[str, Any]:
    device = block._gpu_to_lend(current_device())
    if device is None:
        raise AttributeError("a memory block has a __cuda_array_interface__ only on a GPU")
    block._refuse_in_capture()
    # Nothing tells us when the consumer is done, so the loan lasts as long as the block.
    lease = block._permanent_lease = block._lend(device, 0)
    return {
        "version": 3,
        "shape": block.shape,
        "typestr": block.dtype.str,
        "descr": block.dtype.descr,
        "strides": None,
        "data": (lease.allocation.address, not block._writable),
        "stream": LEGACY_DEFAULT,
    }
