"""DLPack: its structures, reading another library's capsule, and making one for GPU memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.arrays import array_at, bfloat16_dtype, dense_strides
from clcuda.api.interop.foreign import DEFAULT_STREAMS, Foreign

CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST, _CUDA_MANAGED = 1, 2, 3, 10, 11, 13
GPU_TYPES = {"cuda": _CUDA, "hip": _ROCM}  # by our name for the kind of device
GPU_KINDS = {number: kind for kind, number in GPU_TYPES.items()}
_READ_ONLY, _COPIED = 1, 2
_NO_SYNCHRONISATION = -1
_BFLOAT = 4
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
# Their arrays are immutable, and their capsules do not always say so.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, since other libraries set the types of `ctypes.pythonapi`'s.
_holds = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: object) -> tuple[_Tensor, int]:
    """The tensor in a capsule, in place, and its flags."""
    if _holds(capsule, b"dltensor"):
        return _Tensor.from_address(_pointer(capsule, b"dltensor")), 0
    if not _holds(capsule, b"dltensor_versioned"):
        raise BufferError("__dlpack__ gave no unused DLPack capsule")
    versioned = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"DLPack version {versioned.major} is not supported")
    return versioned.tensor, versioned.flags


def read(value: Any, name: str) -> NDArray[Any] | Foreign:
    """The capsule is kept unconsumed, so its own destructor releases the memory at the end."""
    library = type(value).__module__.partition(".")[0]
    is_tensor = _is_tensor(value)
    try:
        number, ordinal = value.__dlpack_device__()
        kind = "cuda" if number == _CUDA_MANAGED else GPU_KINDS.get(number)
        if not kind and number not in (CPU, _CUDA_HOST, _ROCM_HOST):
            raise BufferError(
                f"it is on a device of DLPack type {int(number)}, not a CPU, CUDA or ROCm one"
            )
        if is_tensor and value.is_neg():
            raise BufferError("its negation is pending: call resolve_neg()")
        capsule = _capsule(value, DEFAULT_STREAMS[kind] if kind else None)
        tensor, flags = _open(capsule)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(f"{name} cannot be shared: {error}") from error
    dtype = _dtype(tensor, name)
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.ndim and tensor.strides:
        strides = tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim])
    address = (tensor.data or 0) + tensor.byte_offset
    writable = not flags & (_READ_ONLY | _COPIED) and library not in _IMMUTABLE_LIBRARIES
    owner = value, capsule
    if not kind:
        return array_at(address, shape, strides, dtype, owner, writable)
    # DLPack does not say where the producer will queue its next work, but PyTorch can be asked.
    stream = sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream if is_tensor else None
    hand_over = partial(_capsule, value)
    return Foreign(
        dtype, shape, strides, writable, address, owner, ordinal, stream, hand_over, kind
    )


def write_notice(value: Any) -> Callable[[], object] | None:
    """What to call when `value` is written: PyTorch must know, as it may have saved the tensor."""
    if not _is_tensor(value):
        return None
    return partial(sys.modules["torch"].autograd.graph.increment_version, value)


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def consumer_stream(stream: int | None, kind: str) -> int:
    """The handle of the stream that a consumer names, 0 for the default."""
    forbidden, default = (0,) if kind == "cuda" else (1, 2), DEFAULT_STREAMS[kind]
    if stream is not None and (stream in forbidden or stream < _NO_SYNCHRONISATION):
        raise BufferError(f"DLPack forbids stream={stream}; the default stream is {default}")
    return 0 if stream is None or stream == _NO_SYNCHRONISATION else stream


def export(array: NDArray[Any], **options: Any) -> object:
    """NumPy's capsule for an array, or for one of bfloat16, which NumPy would refuse."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _open(capsule)[0].code = _BFLOAT
    return capsule


def move_to_gpu(capsule: object, kind: str, ordinal: int, address: int) -> object:
    """NumPy's capsule, marked as GPU memory: its deleter is safe on any thread and at exit."""
    tensor, _ = _open(capsule)
    tensor.device_type, tensor.device_id, tensor.data = GPU_TYPES[kind], ordinal, address
    return capsule


def _capsule(value: Any, stream: int | None) -> object:
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # a producer from before version 1
        return value.__dlpack__(stream=stream)


def _dtype(tensor: _Tensor, name: str) -> np.dtype[Any]:
    if (tensor.code, tensor.bits, tensor.lanes) == (_BFLOAT, 16, 1):
        return bfloat16_dtype()
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        what = f"DLPack type {tensor.code}, {tensor.bits} bits"
        raise TypeError(f"{name} holds elements that kernels have no type for ({what})")
    return np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
