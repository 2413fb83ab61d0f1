"""HIP's runtime under the names of CUDA's driver, which the shared code calls it by.

HIP gives the flags, attributes and errors that are used here the numbers that CUDA does. It has
one context a GPU, whose handle here is the GPU's number.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from clcuda.api.backends.cuda.context import Context, as_int
from clcuda.driver_api import CudaError, hip

_RENAMED = {
    "cuCtxEnablePeerAccess": "hipDeviceEnablePeerAccess",
    "cuCtxGetCurrent": "hipGetDevice",
    "cuCtxSetCurrent": "hipSetDevice",
    "cuCtxSynchronize": "hipDeviceSynchronize",
    "cuDeviceGetCount": "hipGetDeviceCount",
    "cuEventCreate": "hipEventCreateWithFlags",
    "cuLaunchKernel": "hipModuleLaunchKernel",
    "cuMemFree": "hipFree",
    "cuMemFreeHost": "hipHostFree",
    "cuStreamCreate": "hipStreamCreateWithFlags",
}
# The positions of device addresses, which CUDA takes as integers and HIP as pointers.
_ADDRESSES = {
    "cuMemFree": (0,),
    "cuMemcpyDtoDAsync": (0, 1),
    "cuMemcpyDtoHAsync": (1,),
    "cuMemcpyHtoDAsync": (0,),
    "cuMemcpyPeerAsync": (0, 2),
    "cuMemsetD8Async": (0,),
    "cuPointerGetAttribute": (2,),
}
_POINTER = hip.ffi.typeof("void *")
_INVALID_VALUE = 1


def _pointer(address: int) -> Any:
    return hip.ffi.cast(_POINTER, address)


class _Runtime:
    """A call that has no method here differs only in its name and its addresses."""

    def __init__(self) -> None:
        self._images: dict[int, bytes] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "unchecked":
            direct = "cuCtxGetCurrent", "cuCtxSetCurrent", "cuLaunchKernel"
            found: Any = SimpleNamespace(**{x: hip.unchecked(_RENAMED[x]) for x in direct})
        elif name.startswith("cu"):
            found = hip.function(_RENAMED.get(name, f"hip{name[2:]}"))
            found = _with_pointers(found, _ADDRESSES[name]) if name in _ADDRESSES else found
        else:
            raise AttributeError(name)
        setattr(self, name, found)
        return found

    def cuMemAlloc(self, nbytes: int) -> int:
        return as_int(hip.function("hipMalloc")(nbytes))

    def cuMemHostAlloc(self, nbytes: int, flags: int) -> Any:
        # Otherwise a setting of the user's decides when the host sees what a kernel has written.
        return hip.function("hipHostMalloc")(nbytes, flags | hip.lib.hipHostMallocCoherent)

    def cuMemHostGetDevicePointer(self, host: Any, flags: int) -> int:
        return as_int(hip.function("hipHostGetDevicePointer")(host, flags))

    def cuMemsetD32Async(self, address: int, word: int, count: int, stream: Any) -> None:
        signed = word - (word >> 31 << 32)
        hip.function("hipMemsetD32Async")(_pointer(address), signed, count, stream)

    def cuModuleLoadData(self, image: bytes) -> Any:
        module = hip.function("hipModuleLoadData")(image)
        self._images[as_int(module)] = image  # HIP does not promise to have copied it
        return module

    def cuModuleUnload(self, module: Any) -> None:
        _kept = self._images.pop(as_int(module), None)
        hip.function("hipModuleUnload")(module)

    def cuModuleGetGlobal(self, module: Any, name: bytes) -> tuple[int, int]:
        pointer, size = hip.function("hipModuleGetGlobal")(module, name)
        return as_int(pointer), size

    def cuFuncSetAttribute(self, function: Any, attribute: int, value: int) -> None:
        text = "a kernel has all the shared memory of an AMD GPU without asking"
        raise CudaError("hipFuncSetAttribute", _INVALID_VALUE, "hipErrorInvalidValue", text)

    def cuOccupancyMaxPotentialBlockSize(
        self, function: Any, _: Any, shared_bytes: int, most: int
    ) -> Any:
        return hip.function("hipModuleOccupancyMaxPotentialBlockSize")(function, shared_bytes, most)


def _with_pointers(function: Callable[..., Any], positions: tuple[int, ...]) -> Callable[..., Any]:
    def call(*given: Any) -> Any:
        return function(*[_pointer(x) if at in positions else x for at, x in enumerate(given)])

    return call


runtime = _Runtime()


def properties(ordinal: int) -> SimpleNamespace:
    found = hip.function("hipGetDevicePropertiesR0600")(ordinal)
    return SimpleNamespace(
        model=hip.ffi.string(found.name).decode(errors="replace"),
        arch=hip.ffi.string(found.gcnArchName).decode(),  # such as "gfx90a:sramecc+:xnack-"
        memory=found.totalGlobalMem,
        is_discrete=not found.integrated,
        MULTIPROCESSOR_COUNT=found.multiProcessorCount,
        MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=found.sharedMemPerBlock,
    )


class HipContext(Context):
    driver = runtime
    cell_type, cell_format = hip.ffi.typeof("int *"), "i"
    stream_type = hip.ffi.typeof("hipStream_t")

    def attribute(self, name: str) -> int:
        return int(getattr(properties(self._device), name))

    def _open(self) -> Any:
        return self._device

    def _give_up(self) -> None:
        """Resetting the GPU would take the memory of other libraries with it."""
