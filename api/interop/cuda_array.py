"""The CUDA array interface: reading another library's, and making one."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from clcuda.api.arrays import checked_shape, dense_strides
from clcuda.api.interop.foreign import LEGACY_DEFAULT, Foreign


def interface_of(value: Any, name: str) -> Mapping[str, Any] | None:
    try:
        interface: Mapping[str, Any] | None = getattr(value, "__cuda_array_interface__", None)
    except (BufferError, KeyError, RuntimeError, TypeError) as error:
        if hasattr(value, "__dlpack__"):
            return None
        raise TypeError(f"{name} cannot be shared: {error}") from error
    return interface


def read(interface: Mapping[str, Any], owner: object, name: str) -> Foreign:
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
    strides = strides or dense_strides(shape, dtype.itemsize)
    return Foreign(dtype, shape, strides, not read_only, address, owner, stream=stream)


def export(
    address: int, dtype: np.dtype[Any], shape: tuple[int, ...], writable: bool
) -> dict[str, Any]:
    """The interface of an array in C order, which is ready on the default stream."""
    return {
        "version": 3,
        "shape": shape,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "strides": None,
        "data": (address, not writable),
        "stream": LEGACY_DEFAULT,
    }
