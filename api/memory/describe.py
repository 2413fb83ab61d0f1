"""Recognises the kinds of array: NumPy's, memory blocks, and those that speak a protocol."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.interop import cuda_array, dlpack
from clcuda.api.interop.foreign import Foreign
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import is_locked
from clcuda.api.memory.raw import RawMemory


def describe(value: Any, name: str) -> Buffer:
    """The layout and the place of any array, with no copy. Errors call the array `name`."""
    if isinstance(value, np.ndarray):
        return _of_ndarray(value, name)
    if isinstance(value, MemoryBlock):
        if value._freed:
            raise ValueError(f"{name} is a memory block that has been freed")
        return Buffer(
            name, value._dtype, value._shape, value._strides, value._writable, block=value
        )
    if isinstance(value, Buffer):
        return value
    if isinstance(value, RawMemory):
        return describe(value._contents(name), name)
    if isinstance(value, np.generic):
        raise _not_an_array(value, name)
    try:
        memory = memoryview(value)
    except (TypeError, BufferError, ValueError):
        pass
    else:
        return _of_ndarray(np.asarray(memory), name)
    interface = cuda_array.interface_of(value, name)
    has_dlpack = hasattr(value, "__dlpack__")
    # Before version 3 the interface cannot name a stream, and DLPack can.
    # It has no name for bfloat16 either, which libraries give as two raw bytes.
    if interface is not None and not (
        has_dlpack and (interface.get("stream") is None or interface.get("typestr") == "<V2")
    ):
        return _of_foreign(cuda_array.read(interface, value, name), name)
    if has_dlpack:
        return _of_dlpack(value, name)
    if hasattr(value, "__array_interface__"):
        return _of_ndarray(np.asarray(value), name)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        buffer = _of_ndarray(array, name)
        # What `__array__` gives may be a copy, where a write would be lost.
        buffer.writable &= not array.size or np.may_share_memory(array, np.asarray(value))
        return buffer
    raise _not_an_array(value, name)


def _of_ndarray(array: NDArray[Any], name: str) -> Buffer:
    given = array
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            raise ValueError(
                f"{name} has masked elements, and kernels see no mask; "
                "pass its .filled(value), .compressed() or .data"
            )
        array = np.asarray(array)
    if array.dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, which kernels cannot use")
    writable = array.flags.writeable or is_locked(array)
    return Buffer(name, array.dtype, array.shape, array.strides, writable, array, given=given)


def _of_dlpack(value: Any, name: str) -> Buffer:
    if isinstance(found := dlpack.read(value, name), Foreign):
        buffer = _of_foreign(found, name)
    else:
        buffer = Buffer(name, found.dtype, found.shape, found.strides, found.flags.writeable, found)
    buffer.on_write = dlpack.write_notice(value)
    return buffer


def _of_foreign(found: Foreign, name: str) -> Buffer:
    return Buffer(name, found.dtype, found.shape, found.strides, found.writable, foreign=found)


def _not_an_array(value: object, name: str) -> TypeError:
    return TypeError(
        f"{name} must be an array (NumPy's, a memory block, or one with DLPack, the CUDA array "
        f"interface or the buffer protocol), not {type(value).__name__}"
    )
