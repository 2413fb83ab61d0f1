"""The table of back ends. Each is imported on first use, and only through this table."""

from __future__ import annotations

from typing import NamedTuple


class Entry(NamedTuple):
    module: str  # which defines `BACKEND`
    names: tuple[str, ...]  # of its devices, as messages list them
    forms: tuple[str, ...] = ()  # what `clcuda compile --emit` can ask of it
    is_automatic: bool = False  # whether a program that names no device may get one of these


# By the part of a device's name before the colon. Of two GPUs, the earlier kind is preferred.
BACKENDS = {
    "cpu": Entry("clcuda.api.backends.cpu.backend", ("cpu",), ("llvm",)),
    "check": Entry("clcuda.api.backends.check.backend", ("check",)),
    "cuda": Entry(
        "clcuda.api.backends.cuda.backend", ("cuda", "cuda:N"), ("cuda", "ptx", "cubin"), True
    ),
    "hip": Entry("clcuda.api.backends.hip.backend", ("hip", "hip:N"), ("hip",), True),
    "opencl": Entry("clcuda.api.backends.opencl.backend", ("opencl", "opencl:N"), ("opencl",)),
    "webgpu": Entry("clcuda.api.backends.webgpu.backend", ("webgpu", "webgpu:N"), ("wgsl",)),
}

FORMS = {form: kind for kind, entry in BACKENDS.items() for form in entry.forms}


def backend_of(form: str, arch: str) -> str:
    """The kind of device that makes a form. Machine code is "cubin" for AMD's GPUs too."""
    return "hip" if form == "cubin" and arch.startswith("gfx") else FORMS[form]
