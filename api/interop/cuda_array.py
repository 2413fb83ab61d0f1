"""The reading of another library's arrays through `__cuda_array_interface__`."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from clcuda.api.arrays import checked_shape, dense_strides
from clcuda.api.devices.streams import LEGACY_DEFAULT
from clcuda.api.memory.buffer import Buffer, Foreign


def interface_of(value: Any, name: str) -> Mapping[str, Any] | None:
    try:
        interface: Mapping[str, Any] | None = getattr(value, "__cuda_array_interface__", None)
    except (BufferError, KeyError, RuntimeError, TypeError) as error:
        if hasattr(value, "__dlpack__"):
            return None
        raise TypeError(f"{name} cannot be shared: {error}") from error
    return interface


def describe(interface: Mapping[str, Any], owner: object, name: str) -> Buffer:
    try:
        shape = checked_shape(interface["shape"])
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V" and interface.get("descr"):
            dtype = descr_to_dtype(interface["descr"])
        pointer, read_only = interface["data"]
        address = operator.index(pointer or 0)
        strides = tuple(map(operator.index, interface.get("strides") or ()))
        stream = interface.get("stream")
        if strides and len(strides) != len(shape):
            raise ValueError("its strides do not match its shape")
        if not address and 0 not in shape:
            raise ValueError("its pointer is null")
        if stream is not None and operator.index(stream) <= 0:
            raise ValueError(f"its stream is {stream}, where the default stream must be 1 or 2")
        if interface.get("mask") is not None:
            raise ValueError("masks are not supported")
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TypeError(f"{name} has an unusable __cuda_array_interface__: {problem}") from None
    foreign = Foreign(address, owner, stream=0 if stream == LEGACY_DEFAULT else stream)
    strides = strides or dense_strides(shape, dtype.itemsize)
    return Buffer(name, dtype, shape, strides, not read_only, foreign=foreign)
