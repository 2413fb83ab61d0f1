"""OpenCL as a kind of device. Only opening or listing one needs pyopencl."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from clcuda.api.backends.opencl.features import EXTENSIONS, features_of
from clcuda.api.devices.checks import for_any_launch
from clcuda.api.devices.interface import Adapter, Backend, Device, Unit
from clcuda.lang.codegen.c.opencl import Abilities, emit
from clcuda.lang.passes.portable.entry import has_barriers

_NO_PACKAGE = 'OpenCL needs pyopencl: run pip install ".[opencl]" in a clone'
_NO_DRIVER = "no OpenCL driver is installed, or none offers a device"


class OpenClBackend(Backend):
    features = frozenset(feature for feature, needed in EXTENSIONS.items() if not needed)
    optional_features = frozenset(EXTENSIONS) - features

    def canonical(self, detail: str) -> str:
        return detail or "0"

    def open(self, detail: str) -> Device | None:
        if not re.fullmatch("0|[1-9][0-9]{0,5}", detail):
            return None
        handles, obstacle = _handles()
        if int(detail) >= len(handles):
            reason = obstacle or f"the drivers offer {len(handles)} device(s)"
            raise ValueError(f"there is no device opencl:{detail}: {reason}")
        from clcuda.api.backends.opencl.device import OpenClDevice

        return OpenClDevice(f"opencl:{detail}", handles[int(detail)])

    def count(self) -> int:
        return len(_handles()[0])

    def adapters(self) -> list[Adapter]:
        if not (handles := _handles()[0]):
            return []
        import pyopencl as cl

        def adapter(number: int, handle: Any) -> Adapter:
            # A simulator claims to be of every type.
            is_gpu = handle.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU
            is_discrete = is_gpu and not handle.host_unified_memory
            return Adapter(f"opencl:{number}", is_gpu, is_discrete, features_of(handle))

        return [adapter(number, handle) for number, handle in enumerate(handles)]

    def describe(self) -> Iterator[tuple[str, str]]:
        handles, obstacle = _handles()
        if obstacle:
            yield "OpenCL", f"none; {obstacle}"
            return
        for number, handle in enumerate(handles):
            facts = handle.name, handle.platform.name, f"{handle.global_mem_size / 2**30:.1f} GiB"
            yield f"opencl:{number}", ", ".join(map(str.strip, facts))

    def emit(self, form: str, units: Sequence[Unit], arch: str) -> bytes:
        """Each launch of a kernel is a program of its own, chosen with `-DLAUNCH=N`."""
        parts = []
        for program, options, _ in units:
            lowered, _ = for_any_launch(program, has_barriers(program))
            parts.append(emit(lowered, options.dense, Abilities()).text)
        if len(parts) > 1:
            parts = [f"#if LAUNCH == {n}\n{text}#endif\n" for n, text in enumerate(parts, 1)]
        return "\n".join(parts).encode()


def _handles() -> tuple[list[Any], str]:
    """The devices of all drivers, GPUs first; or none, and why."""
    try:
        import pyopencl as cl
    except ImportError:
        return [], _NO_PACKAGE

    def listed(query: Any) -> Any:
        try:
            return query()
        except cl.Error:  # which is how OpenCL says "none"
            return []

    found = [each for platform in listed(cl.get_platforms) for each in listed(platform.get_devices)]
    found.sort(key=lambda handle: not handle.type & cl.device_type.GPU)
    return found, "" if found else _NO_DRIVER


BACKEND = OpenClBackend()
