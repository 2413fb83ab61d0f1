"""NVIDIA's GPUs as a kind of device. Where there is no driver, nothing heavy is loaded."""

from __future__ import annotations

import ctypes
import glob
import re
import sys
from collections.abc import Iterator, Sequence

from clcuda.api.devices.interface import Adapter, Backend, Device, Feature, Unit
from clcuda.api.devices.registry import cuda_device

_NO_DEVICE, _STUB_LIBRARY = 100, 34


class CudaBackend(Backend):
    features = frozenset(Feature)

    def canonical(self, detail: str) -> str:
        return detail or "0"

    def open(self, detail: str) -> Device | None:
        from clcuda.api.backends.cuda.device import CudaDevice

        return CudaDevice(int(detail)) if re.fullmatch("0|[1-9][0-9]{0,5}", detail) else None

    def open_private(self, detail: str) -> Device:
        from clcuda.api.backends.cuda.device import CudaDevice

        return CudaDevice(int(detail), private=True)

    def count(self) -> int:
        return _survey(obstacles=False)[0]

    def adapters(self) -> list[Adapter]:
        if not (count := self.count()):
            return []
        from clcuda.api.backends.cuda import compiler
        from clcuda.api.backends.cuda.context import architecture, attribute
        from clcuda.driver_api import driver

        return [
            Adapter(f"cuda:{index}", True, not attribute(handle, "INTEGRATED"), self.features)
            for index, handle in enumerate(map(driver.cuDeviceGet, range(count)))
            if not compiler.obstacle(architecture(handle), driver.cuDriverGetVersion())
        ]

    def default(self) -> tuple[Device | None, str]:
        count, obstacle = _survey(obstacles=True)
        if obstacle or not count:
            return None, obstacle
        from clcuda.driver_api import CudaError

        try:
            return cuda_device(0), ""
        except CudaError as error:
            return None, str(error)

    def describe(self) -> Iterator[tuple[str, str]]:
        from clcuda.api.backends.cuda import compiler
        from clcuda.api.backends.cuda.context import architecture
        from clcuda.driver_api import CudaError, driver

        try:
            yield "CUDA compiler", str(compiler.toolchain())
        except CudaError:
            yield "CUDA compiler", f"missing: {compiler.REMEDY}"
        count, obstacle = _survey(obstacles=True)
        if not count:
            yield (
                "GPU",
                f"unusable: {obstacle}" if obstacle else "none; a GPU needs NVIDIA's driver",
            )
            return
        version = driver.cuDriverGetVersion()
        yield "CUDA driver", f"{version // 1000}.{version % 1000 // 10}"
        for index in range(count):
            handle = driver.cuDeviceGet(index)
            arch, memory = architecture(handle), driver.cuDeviceTotalMem(handle) / 2**30
            obstacle = compiler.obstacle(arch, version)
            text = f"{driver.cuDeviceGetName(handle)}, {arch}, {memory:.1f} GiB"
            yield f"cuda:{index}", f"{text}; unusable: {obstacle}" if obstacle else text

    def emit(self, form: str, units: Sequence[Unit], arch: str) -> bytes:
        from clcuda.api.backends.cuda import compiler
        from clcuda.api.backends.cuda.executable import one_source
        from clcuda.lang.codegen.c.cuda import emit

        text = one_source(units, emit)
        if form == "cuda":
            return text.encode()
        flags = compiler.flags(units[0].options) if units else ()
        if form == "ptx":
            return compiler.ptx(text, arch, flags).encode()
        return compiler.cubin(text, arch, flags)


def _survey(obstacles: bool) -> tuple[int, str]:
    """How many GPUs there are, and with `obstacles`, why the first cannot be used."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        seen = glob.glob("/dev/nvidia[0-9]*")
        return 0, "the driver's library, libcuda.so.1, cannot be loaded" if seen else ""
    from clcuda.api.backends.cuda import compiler
    from clcuda.api.backends.cuda.context import architecture, start_driver
    from clcuda.driver_api import CudaError, driver

    try:
        start_driver()
        if not (count := int(driver.cuDeviceGetCount())) or not obstacles:
            return count, ""
        arch = architecture(driver.cuDeviceGet(0))
        return count, compiler.obstacle(arch, driver.cuDriverGetVersion())
    except CudaError as error:
        return 0, "" if error.code in (_NO_DEVICE, _STUB_LIBRARY) else str(error)


BACKEND = CudaBackend()
