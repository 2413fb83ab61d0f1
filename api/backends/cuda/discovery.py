"""Whether there is a GPU to use, found without loading anything heavy when there is none."""

from __future__ import annotations

import ctypes
import glob
import sys

from clcuda.api.devices.interface import Device

_NO_DEVICE, _STUB_LIBRARY = 100, 34


def count() -> int:
    if not _driver_loads():
        return 0
    from clcuda.api.backends.cuda.context import start_driver
    from clcuda.driver_api import CudaError, driver

    try:
        start_driver()
        return int(driver.cuDeviceGetCount())
    except CudaError:
        return 0


def first_usable() -> tuple[Device | None, str]:
    """The first GPU; or None, with the obstacle if there is a GPU."""
    if not _driver_loads():
        seen = glob.glob("/dev/nvidia[0-9]*")
        return None, "the driver's library, libcuda.so.1, cannot be loaded" if seen else ""
    from clcuda.api.backends.cuda import compiler
    from clcuda.api.backends.cuda.context import start_driver
    from clcuda.api.devices.registry import gpu
    from clcuda.driver_api import CudaError, driver

    try:
        start_driver()
        if not driver.cuDeviceGetCount():
            return None, ""
        major, minor = (
            driver.cuDeviceGetAttribute(attribute, driver.cuDeviceGet(0))
            for attribute in (
                driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        obstacle = compiler.obstacle(f"sm_{major}{minor}", driver.cuDriverGetVersion())
        return (None, obstacle) if obstacle else (gpu(0), "")
    except CudaError as error:
        return None, "" if error.code in (_NO_DEVICE, _STUB_LIBRARY) else str(error)


def _driver_loads() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
