"""HIP C++ to code objects, by hiprtc, cached on disk. None of it needs a GPU."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from functools import cache

from clcuda.api.devices.interface import Options
from clcuda.driver_api import CudaError, disk_cache, hip, rocm
from clcuda.lang.errors import CompileError

# The language lets a program read memory as another type.
_ALWAYS = ("-O3", "-fno-strict-aliasing")
# What NVRTC's --use_fast_math does. Clang's -ffast-math would also drop the tests for NaN.
_FAST_MATH = (
    "-fgpu-flush-denormals-to-zero",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt",
    "-fgpu-approx-transcendentals",
)


def flags(options: Options) -> tuple[str, ...]:
    unfused = () if options.may_fuse else ("-ffp-contract=off",)
    return *_ALWAYS, *(_FAST_MATH if options.fast_math else ()), *unfused


def code_object(source: str, arch: str, options: Sequence[str]) -> bytes:
    """The machine code for an `arch` such as "gfx90a" or "gfx90a:sramecc+:xnack-"."""
    if not re.fullmatch(r"gfx[0-9a-z-]+(:(sramecc|xnack)[+-])*", arch):
        raise ValueError(f'an AMD architecture is written like "gfx90a", not {arch!r}')
    path = toolchain()  # its name and size are all that tell its version
    key = repr((path, os.path.getsize(path), arch, tuple(options), source))
    if (stored := disk_cache.load("hip", key)) is not None:
        return stored
    if problem := obstacle(arch):
        raise ValueError(problem)
    image = _compile(source, [f"--offload-arch={arch}", *options])
    disk_cache.save("hip", key, image)
    return image


@cache
def toolchain() -> str:
    """The path of hiprtc."""
    try:
        hip.library("hiprtc")
        return rocm.find("hiprtc")
    except OSError as error:
        text = f"there is no HIP compiler: {error}"
        raise CudaError("hiprtcCompileProgram", None, "COMPILER_NOT_FOUND", text) from None


def obstacle(arch: str) -> str:
    """Why no kernel can be compiled for this GPU, or nothing."""
    try:
        known = _architectures(toolchain())
    except CudaError as error:
        return error.text
    except OSError as error:
        return f"the HIP compiler is incomplete: {error}"
    if arch.partition(":")[0] not in known:  # hiprtc would crash
        return f"{toolchain()} does not know {arch}: check the name, or install a newer ROCm"
    return ""


@cache
def _architectures(hiprtc: str) -> list[str]:
    """Those of the code object manager, which does hiprtc's work."""
    manager = ctypes.CDLL(rocm.find("amd_comgr", beside=hiprtc))
    count, name, names = ctypes.c_size_t(), ctypes.c_char_p(), []
    manager.amd_comgr_get_isa_count(ctypes.byref(count))
    for index in range(count.value):
        manager.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        names.append((name.value or b"").decode().partition("--")[2])
    return names


def _compile(source: str, options: Sequence[str]) -> bytes:
    ffi, hiprtc = hip.ffi, hip.library("hiprtc")
    cell, size = ffi.new("hiprtcProgram *"), ffi.new("size_t *")

    def check(status: int, log: str = "") -> None:
        if status:
            reason = log or ffi.string(hiprtc.hiprtcGetErrorString(status)).decode()
            raise CompileError(f"hiprtc could not compile the HIP C++:\n{reason}")

    def fetch(what: str) -> bytes:
        check(getattr(hiprtc, f"hiprtcGet{what}Size")(cell[0], size))
        buffer = ffi.new("char[]", size[0] + 1)
        if size[0]:
            check(getattr(hiprtc, f"hiprtcGet{what}")(cell[0], buffer))
        return bytes(ffi.buffer(buffer, size[0]))

    text = source.encode("utf-8", "replace")
    check(hiprtc.hiprtcCreateProgram(cell, text, b"kernel.hip", 0, ffi.NULL, ffi.NULL))
    try:
        encoded = [ffi.new("char[]", option.encode()) for option in options]
        if status := hiprtc.hiprtcCompileProgram(cell[0], len(encoded), encoded):
            check(status, fetch("ProgramLog").rstrip(b"\0").decode(errors="replace").strip())
        return fetch("Code")
    finally:
        hiprtc.hiprtcDestroyProgram(cell)
