"""AMD's GPUs as a kind of device. Where there is none, nothing heavy is loaded."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from clcuda.api.backends.hip.features import FEATURES
from clcuda.api.devices.interface import Adapter, Backend, Device, Unit
from clcuda.api.devices.registry import get_device

_KERNEL_DRIVERS = "/dev/kfd", "/dev/dxg"  # Linux's own, and the one under WSL
_NO_DEVICE = 100
_HEADER = "#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif\n"  # for hipcc


class HipBackend(Backend):
    features = FEATURES

    def canonical(self, detail: str) -> str:
        return detail or "0"

    def open(self, detail: str) -> Device | None:
        from clcuda.api.backends.hip.device import HipDevice

        return HipDevice(int(detail)) if re.fullmatch("0|[1-9][0-9]{0,5}", detail) else None

    def count(self) -> int:
        return len(_survey()[0])

    def adapters(self) -> list[Adapter]:
        return [
            Adapter(f"hip:{number}", True, gpu.is_discrete, self.features)
            for number, gpu in enumerate(_survey()[0])
            if not _obstacle(gpu)
        ]

    def default(self) -> tuple[Device | None, str]:
        gpus, obstacle = _survey()
        obstacle = _obstacle(gpus[0]) if gpus else obstacle
        return get_device("hip:0") if gpus and not obstacle else None, obstacle

    def describe(self) -> Iterator[tuple[str, str]]:
        gpus, obstacle = _survey()
        if not gpus:
            yield (
                "HIP",
                f"unusable: {obstacle}" if obstacle else "none; it needs ROCm and an AMD GPU",
            )
        for number, gpu in enumerate(gpus):
            text, obstacle = (
                f"{gpu.model}, {gpu.arch}, {gpu.memory / 2**30:.1f} GiB",
                _obstacle(gpu),
            )
            yield f"hip:{number}", f"{text}; unusable: {obstacle}" if obstacle else text

    def emit(self, form: str, units: Sequence[Unit], arch: str) -> bytes:
        from clcuda.api.backends.cuda.executable import one_source
        from clcuda.api.backends.hip.device import translate

        text = one_source(units, translate)
        if form == "hip":
            return (_HEADER + text).encode()
        from clcuda.api.backends.hip import compiler

        return compiler.code_object(text, arch, compiler.flags(units[0].options) if units else ())


def _obstacle(gpu: Any) -> str:
    from clcuda.api.backends.hip import compiler

    return compiler.obstacle(gpu.arch)


def _survey() -> tuple[list[Any], str]:
    """The properties of each GPU; or none, and why, if ROCm is there and does not work."""
    from clcuda.driver_api import CudaError, rocm

    if not any(map(os.path.exists, _KERNEL_DRIVERS)) and not rocm.loaded("amdhip64"):
        return [], ""
    try:
        rocm.find("amdhip64")
    except OSError:  # every laptop with AMD's graphics has the kernel's driver
        return [], ""
    from clcuda.api.backends.cuda.context import start_driver
    from clcuda.api.backends.hip.runtime import properties, runtime

    try:
        start_driver(runtime)
        return [properties(number) for number in range(runtime.cuDeviceGetCount())], ""
    except CudaError as error:
        return [], "" if error.code == _NO_DEVICE else str(error)


BACKEND = HipBackend()
