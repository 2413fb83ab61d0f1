"""List the devices and versions, what is missing, and how to get it."""

from __future__ import annotations

import argparse
import os
import platform
import warnings
from collections.abc import Iterator

Row = tuple[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    from clcuda.api.devices.registry import current_device
    from clcuda.driver_api import disk_cache

    for rows in (_versions(), _cpu(), _cuda(), _extras(), [("cache", str(disk_cache.folder()))]):
        for label, text in rows:
            print(f"{label:<16}{text}")
    with warnings.catch_warnings(action="ignore"):  # the rows above say why a GPU is not used
        print(f"{'default device':<16}{current_device().name}")
    return 0


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _versions() -> Iterator[Row]:
    yield "clcuda", _version("clcuda") or "not installed"
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    for package in ("numpy", "cffi", "llvmlite"):
        yield package, _version(package) or f"missing: run pip install {package}"


def _cpu() -> Iterator[Row]:
    try:
        from llvmlite import binding
    except (ImportError, OSError) as error:
        yield "cpu", f"unusable: {error}"
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    llvm = ".".join(map(str, binding.llvm_version_info))
    chosen = os.environ.get("CLCUDA_NUM_THREADS")
    threads = f", CLCUDA_NUM_THREADS={chosen}" if chosen else ""
    yield "cpu", f"{binding.get_host_cpu_name()}, {cores} cores{threads}, LLVM {llvm}"


def _cuda() -> Iterator[Row]:
    from clcuda.api.backends.cuda import compiler, discovery
    from clcuda.driver_api import CudaError, driver

    try:
        yield "CUDA compiler", str(compiler.toolchain())
    except CudaError:
        yield "CUDA compiler", 'missing: run pip install ".[cuda]" in a clone, or put nvcc on PATH'
    count = discovery.count()
    if not count:
        obstacle = discovery.first_usable()[1]
        yield "GPU", f"unusable: {obstacle}" if obstacle else "none; a GPU needs NVIDIA's driver"
        return
    version = driver.cuDriverGetVersion()
    yield "CUDA driver", f"{version // 1000}.{version % 1000 // 10}"
    for index in range(count):
        handle = driver.cuDeviceGet(index)
        major, minor = (
            driver.cuDeviceGetAttribute(attribute, handle)
            for attribute in (
                driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                driver.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        arch, memory = f"sm_{major}{minor}", driver.cuDeviceTotalMem(handle) / 2**30
        obstacle = compiler.obstacle(arch, version)
        text = f"{driver.cuDeviceGetName(handle)}, {arch}, {memory:.1f} GiB"
        yield f"cuda:{index}", f"{text}; unusable: {obstacle}" if obstacle else text


def _extras() -> Iterator[Row]:
    """Each optional feature that the installed package declares."""
    import re
    from importlib import metadata

    needs: dict[str, list[str]] = {}
    for line in (metadata.requires("clcuda") if _version("clcuda") else None) or ():
        if found := re.match(r"([\w.-]+).*extra == [\"']([\w.-]+)", line):
            needs.setdefault(found[2], []).append(found[1])
    for extra, packages in needs.items():
        if extra not in ("test", "lint", "bench"):
            missing = ", ".join(package for package in packages if not _version(package))
            remedy = f'lacks {missing}: run pip install ".[{extra}]" in a clone'
            yield f"[{extra}]", remedy if missing else "installed"
