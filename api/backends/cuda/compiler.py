"""CUDA C to PTX and cubins, cached on disk. None of it needs a GPU."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from clcuda.api.backends.cuda import toolchains
from clcuda.api.backends.cuda.toolchains import Output, Toolchain
from clcuda.api.devices.interface import Options
from clcuda.driver_api import CudaError, disk_cache

REMEDY = 'run pip install ".[cuda]" in a clone, or put nvcc on PATH'
_MISSING = f"there is no CUDA compiler: {REMEDY}"
_OWN_HEADER = re.compile(r"#\s*include\s*[^<\s]")
_READS_FILES = re.compile(r"-I|--?(pre-)?include|-isystem|--options-file|-optf")
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def ptx(source: str, arch: str, options: Sequence[str] = ()) -> str:
    """The PTX for an `arch` such as "sm_90". `options` go to the compiler as they are."""
    return _compile(source, "ptx", arch, options).decode("utf-8", "replace")


def cubin(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    """The machine code for an `arch` such as "sm_90"."""
    return _compile(source, "cubin", arch, options)


def image(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    """What to load on a GPU: a cubin, since a driver refuses the PTX of a newer compiler.

    Only a GPU that is newer than the compiler gets PTX.
    """
    known, wanted = toolchain().archs, _number(arch)
    if wanted in known or wanted < min(known):
        return cubin(source, arch, options)
    older = max(number for number in known if number < wanted)
    return ptx(source, f"sm_{older}", options).encode() + b"\0"


def flags(options: Options) -> tuple[str, ...]:
    """A kernel's options as the compiler takes them."""
    own = ["--use_fast_math"] if options.fast_math else []
    if not (options.may_fuse or any("-fmad" in option for option in options.cuda_options)):
        own.append("--fmad=false")
    return *own, *options.cuda_options


def toolchain() -> Toolchain:
    found = toolchains.find()
    if found is None:
        raise CudaError("nvrtcCompileProgram", None, "COMPILER_NOT_FOUND", _MISSING)
    return found


def obstacle(arch: str, driver_version: int) -> str:
    """Why no kernel can be compiled for this GPU and driver, or nothing."""
    found = toolchains.find()
    if found is None:
        return _MISSING
    major = driver_version // 1000
    if found.version[0] > major:
        return (
            f"the driver is for CUDA {major}, and cannot load what {found} makes: upgrade it, or "
            f'run pip install "cuda-bindings=={major}.*" nvidia-cuda-nvrtc-cu{major}'
        )
    if _number(arch) < min(found.archs):
        return f"{found} no longer compiles for {arch}: install an older CUDA's NVRTC"
    return ""


def _number(arch: str) -> int:
    match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", arch) if isinstance(arch, str) else None
    if not match:
        raise ValueError(f'an architecture is written like "sm_90", not {arch!r}')
    return int(match[1])


def _compile(source: str, output: Output, arch: str, options: Sequence[str]) -> bytes:
    number = _number(arch)
    if isinstance(options, str) or not all(isinstance(option, str) for option in options):
        raise TypeError(f"compiler options are a list of strings, not {options!r}")
    tool = toolchain()
    settings = [os.environ.get(name) for name in _NVCC_VARIABLES]
    key = repr((str(tool), settings, output, arch, tuple(options), source))
    # The key does not cover the user's own headers.
    cacheable = not _OWN_HEADER.search(source) and not any(map(_READS_FILES.match, options))
    if cacheable and (stored := disk_cache.load("cuda", key)) is not None:
        return stored
    if number not in tool.archs:
        known = ", ".join(f"sm_{known}" for known in sorted(set(tool.archs)))
        raise ValueError(f"{tool} cannot compile for {arch}; it knows {known}")
    result = tool.compile(source, output, arch, options)
    if not result:
        raise ValueError(f"with the options {list(options)}, {tool} makes no {output}")
    if cacheable:
        disk_cache.save("cuda", key, result)
    return result
