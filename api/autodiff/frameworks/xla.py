"""A handler for XLA's foreign function interface, made with ctypes so that it needs no compiler.

The structures begin as those of `xla/ffi/api/c_api.h` do, whose layout XLA keeps stable.
"""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Callable, Sequence
from contextvars import Context
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.arrays import array_at, dense_strides
from clcuda.api.devices import registry
from clcuda.api.devices.streams import stream_on
from clcuda.api.interop.foreign import LEGACY_DEFAULT, Foreign
from clcuda.api.memory.buffer import Buffer

_METADATA_EXTENSION, _UNKNOWN_ERROR = 1, 2
_VERSION = 0, 1  # the oldest that has all that is used here


def _struct(name: str, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


def _extensible(name: str, **fields: Any) -> Any:
    return _struct(name, struct_size=c_size_t, extension_start=c_void_p, **fields)


def _method(arguments: Any) -> Any:
    """It gives an error, or null."""
    return ctypes.CFUNCTYPE(c_void_p, POINTER(arguments))


Version = _extensible("Api_Version", major_version=c_int, minor_version=c_int)
Metadata = _struct("Metadata", struct_size=c_size_t, api_version=Version, traits=c_uint32)
Extension = _struct("Extension_Base", struct_size=c_size_t, type=c_int, next=c_void_p)
MetadataExtension = _struct(
    "Metadata_Extension", extension_base=Extension, metadata=POINTER(Metadata)
)
ErrorArguments = _extensible("Error_Create_Args", message=c_char_p, errc=c_int)
StreamArguments = _extensible("Stream_Get_Args", ctx=c_void_p, stream=c_void_p)
OrdinalArguments = _extensible("DeviceOrdinal_Get_Args", ctx=c_void_p, device_ordinal=c_int32)
Api = _extensible(
    "Api",
    api_version=Version,
    internal_api=c_void_p,
    XLA_FFI_Error_Create=_method(ErrorArguments),
    unused=c_void_p * 3,
    XLA_FFI_Stream_Get=_method(StreamArguments),
    also_unused=c_void_p * 12,
    XLA_FFI_DeviceOrdinal_Get=_method(OrdinalArguments),
)
Array = _extensible("Buffer", dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))
Arrays = _extensible("Args", size=c_int64, types=c_void_p, args=POINTER(POINTER(Array)))
Scalar = _struct("Scalar", dtype=c_int, value=POINTER(c_int64))
Attributes = _extensible(
    "Attrs", size=c_int64, types=c_void_p, names=c_void_p, attrs=POINTER(POINTER(Scalar))
)
Frame = _extensible(
    "CallFrame",
    api=POINTER(Api),
    ctx=c_void_p,
    stage=c_int,
    args=Arrays,
    rets=Arrays,
    attrs=Attributes,
)


class Target(NamedTuple):
    """What a custom call runs. `run` takes the inputs, the outputs and a stream.

    It runs on the device of that name, unless that is one GPU and XLA has the arrays on another.
    """

    run: Callable[[Any, Any, Any], None]
    device: str
    dtypes: tuple[Sequence[np.dtype[Any]], Sequence[np.dtype[Any]]]  # of the inputs and outputs


_TARGETS: dict[int, Target] = {}  # for good, since queued work may outlive its executable
_keys = itertools.count()


def register(target: Target) -> np.int64:
    """The one attribute of a custom call that is to run `target`."""
    _TARGETS[key := next(_keys)] = target
    return np.int64(key)


def _arrays(frame: Any, target: Target, make: Callable[..., Any]) -> list[list[Any]]:
    sides: list[list[Any]] = [[], []]
    for writable, (given, dtypes) in enumerate(
        zip((frame.args, frame.rets), target.dtypes, strict=True)
    ):
        for pointer, dtype in zip(given.args[: given.size], dtypes, strict=True):
            shape = tuple((array := pointer[0]).dims[: array.rank])
            strides = dense_strides(shape, dtype.itemsize)
            sides[writable].append(make(array.data or 0, shape, strides, dtype, bool(writable)))
    return sides


def _on_host(frame: Any, target: Target) -> None:
    def make(address: int, shape: Any, strides: Any, dtype: Any, writable: bool) -> Any:
        if 0 in shape:
            return np.empty(shape, dtype)
        return array_at(address, shape, strides, dtype, None, writable)

    inputs, outputs = _arrays(frame, target, make)
    with registry.device(target.device):
        target.run(inputs, outputs, None)


def _on_gpu(frame: Any, target: Target) -> None:
    api = frame.api[0]
    handle = _ask(api.XLA_FFI_Stream_Get, StreamArguments, frame).stream or LEGACY_DEFAULT
    ordinal = _ask(api.XLA_FFI_DeviceOrdinal_Get, OrdinalArguments, frame).device_ordinal

    def make(address: int, shape: Any, strides: Any, dtype: Any, writable: bool) -> Buffer:
        foreign = Foreign(dtype, shape, strides, writable, address, None, ordinal, handle)
        return Buffer("an array of JAX's", dtype, shape, strides, writable, foreign=foreign)

    inputs, outputs = _arrays(frame, target, make)
    gpu, chosen = registry.cuda_device(ordinal), registry.get_device(target.device)
    stream = SimpleNamespace(ptr=handle)
    if not (is_cuda := registry.is_cuda(chosen)):  # it will take copies
        stream_on(stream, gpu).synchronize()
    with registry.device(gpu if is_cuda else chosen):
        target.run(inputs, outputs, stream)
    # A kernel's failure shows only at a wait, and XLA's own waits would not report it.
    (stream_on(stream, gpu) if is_cuda else gpu).synchronize()


def _ask(method: Any, kind: Any, frame: Any) -> Any:
    arguments = kind(ctypes.sizeof(kind), None, frame.ctx)
    if method(arguments):
        raise RuntimeError(f"XLA could not fill in {kind.__name__}")
    return arguments


_C = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_FloatModes = c_int64 * 16  # room for any platform's `fenv_t`
_C.fegetenv(_USUAL_MODES := _FloatModes())


def _handler(execute: Callable[[Any, Target], None]) -> Any:
    def handle(pointer: Any) -> Any:
        frame = pointer[0]
        if start := frame.extension_start:
            extension = MetadataExtension.from_address(start)
            if extension.extension_base.type == _METADATA_EXTENSION:
                metadata = extension.metadata[0]
                metadata.api_version = Version(ctypes.sizeof(Version), None, *_VERSION)
                metadata.traits = 0
                return None
        # XLA flushes denormals to zero, which compiled constants and new threads would inherit.
        _C.fegetenv(modes := _FloatModes())
        _C.fesetenv(_USUAL_MODES)
        try:
            if (target := _TARGETS.get(frame.attrs.attrs[0][0].value[0])) is None:
                raise LookupError("a computation with a kernel runs only where it was compiled")
            Context().run(execute, frame, target)  # apart from any tape of the caller's
        except BaseException as error:  # ctypes would print it and report success
            message = f"{type(error).__name__}: {error}".encode(errors="replace")
            size = ctypes.sizeof(ErrorArguments)
            return frame.api[0].XLA_FFI_Error_Create(
                ErrorArguments(size, None, message, _UNKNOWN_ERROR)
            )
        finally:
            _C.fesetenv(modes)
        return None

    return _method(Frame)(handle)


HANDLERS = {"cpu": _handler(_on_host), "CUDA": _handler(_on_gpu)}  # by XLA's name for the platform
