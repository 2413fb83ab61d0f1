"""WebGPU as a kind of device. Only opening or listing one needs wgpu."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from clcuda.api.backends.webgpu.listing import source_of
from clcuda.api.devices.interface import Adapter, Backend, Device, Feature, Unit
from clcuda.api.devices.registry import get_device
from clcuda.lang.codegen.wgsl import Target

_NO_PACKAGE = 'WebGPU needs wgpu: run pip install ".[wgpu]" in a clone'
_NO_DRIVER = "no Vulkan, Metal or DirectX 12 driver offers a device"
_INTERFACES = ("Vulkan", "Metal", "D3D12")
_KINDS = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU")

INT64 = "shader-int64"
# WebGPU's optional features that each of ours needs. A double's bits are read as an integer.
_NEEDS = {
    Feature.FLOAT64: {INT64, "shader-f64"},
    Feature.INT64_ATOMICS: {INT64, "shader-int64-atomic-all-ops"},
}


def optional_features(adapter: Any) -> set[str]:
    """Those that we use, of the adapter's; CLCUDA_WEBGPU_FEATURES may list fewer."""
    known = set.union(*_NEEDS.values())
    listed = os.environ.get("CLCUDA_WEBGPU_FEATURES", "").replace(",", " ").split()
    if unknown := set(listed) - known - {"none"}:
        names = ", ".join(sorted(known))
        raise ValueError(
            f"CLCUDA_WEBGPU_FEATURES has {min(unknown)!r}; use none, or some of {names}"
        )
    return known.intersection(listed or known, adapter.features)


def features_of(adapter: Any) -> frozenset[Feature]:
    present = optional_features(adapter)
    return frozenset(feature for feature, needed in _NEEDS.items() if needed <= present)


def is_gpu(adapter: Any) -> bool:
    return adapter.info["adapter_type"] in _KINDS


class WebGpuBackend(Backend):
    features: frozenset[Feature] = frozenset()
    optional_features = frozenset(_NEEDS)

    def canonical(self, detail: str) -> str:
        return detail or "0"

    def open(self, detail: str) -> Device | None:
        if not re.fullmatch("0|[1-9][0-9]{0,5}", detail):
            return None
        adapters, obstacle = _adapters()
        if int(detail) >= len(adapters):
            reason = obstacle or f"the drivers offer {len(adapters)} device(s)"
            raise ValueError(f"there is no device webgpu:{detail}: {reason}")
        from clcuda.api.backends.webgpu.device import WebGpuDevice

        adapter = adapters[int(detail)]
        wanted = optional_features(adapter)
        handle = adapter.request_device_sync(
            required_features=wanted, required_limits=adapter.limits
        )
        return WebGpuDevice(f"webgpu:{detail}", handle, features_of(adapter), is_gpu(adapter))

    def count(self) -> int:
        return len(_adapters()[0])

    def adapters(self) -> list[Adapter]:
        return [
            Adapter(f"webgpu:{n}", is_gpu(x), x.info["adapter_type"] == _KINDS[0], features_of(x))
            for n, x in enumerate(_adapters()[0])
        ]

    def describe(self) -> Iterator[tuple[str, str]]:
        adapters, obstacle = _adapters()
        if obstacle:
            yield "WebGPU", f"none; {obstacle}"
        for number, adapter in enumerate(adapters):
            name, info = f"webgpu:{number}", adapter.info
            text = f"{info['device']}, {info['backend_type']}"
            try:
                if not is_gpu(adapter):  # opening a software driver tests it
                    get_device(name)
            except ValueError as error:
                text += f"; unusable: {error}"
            yield name, text

    def emit(self, form: str, units: Sequence[Unit], arch: str) -> bytes:
        """Each launch of a kernel is a module of its own, under a comment that names it."""
        parts = (f"// {unit.program.entry.name!a}\n{source_of(unit, Target())}" for unit in units)
        return "\n".join(parts).encode()


@cache
def _adapters() -> tuple[list[Any], str]:
    """The adapters of all drivers, the most powerful kind first; or none, and why."""
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except ImportError:
        return [], _NO_PACKAGE
    with suppress(RuntimeError):  # the program has used wgpu already
        set_instance_extras(backends=["Primary"])  # looking for OpenGL is slow, and may print
    found = [x for x in wgpu.gpu.enumerate_adapters_sync() if x.info["backend_type"] in _INTERFACES]
    found.sort(key=lambda x: _KINDS.index(x.info["adapter_type"]) if is_gpu(x) else len(_KINDS))
    return found, "" if found else _NO_DRIVER


BACKEND = WebGpuBackend()
