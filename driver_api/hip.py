"""AMD's HIP runtime, generated from its headers: every call checked, outputs returned as values."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from clcuda.driver_api import rocm
from clcuda.driver_api._driver import checked
from clcuda.driver_api._errors import CudaError
from clcuda.driver_api.generated.hip import ffi, lib
from clcuda.driver_api.generated.hip_outputs import OUTPUTS

__all__ = ["ffi", "function", "lib", "library", "unchecked"]


@cache
def library(name: str) -> Any:
    """The functions of "amdhip64" or "hiprtc", as they are. It raises OSError if it is missing."""
    return ffi.dlopen(rocm.find(name), os.RTLD_NODELETE)


def unchecked(name: str) -> Any:
    try:
        return getattr(library("amdhip64"), name)
    except OSError as error:
        raise CudaError(name, None, "DRIVER_NOT_FOUND", str(error)) from None


@cache
def function(name: str) -> Callable[..., Any]:
    """A function of the runtime that takes its inputs, and gives its outputs or raises."""
    return checked(name, unchecked(name), OUTPUTS[name], ffi, _failure)


def _failure(call: str, code: int) -> CudaError:
    # HIP keeps the error for this thread, where PyTorch would take it for that of its next launch.
    unchecked("hipGetLastError")()
    name = ffi.typeof("hipError_t").elements.get(code, "an unknown error")
    return CudaError(call, code, name, ffi.string(unchecked("hipGetErrorString")(code)).decode())
