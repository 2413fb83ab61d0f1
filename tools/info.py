"""List the devices and versions, what is missing, and how to get it."""

from __future__ import annotations

import argparse
import platform
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clcuda.api.devices.interface import Backend

Row = tuple[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    from clcuda.api.devices.backends import BACKENDS
    from clcuda.api.devices.registry import backend, current_device
    from clcuda.driver_api import disk_cache

    devices = [_devices(backend(kind)) for kind in BACKENDS]
    for rows in (_versions(), *devices, _extras(), [("cache", str(disk_cache.folder()))]):
        for label, text in rows:
            print(f"{label:<16}{text}")
    with warnings.catch_warnings(action="ignore"):  # the rows above say why a GPU is not used
        print(f"{'default device':<16}{current_device().name}")
    return 0


def _devices(backend: Backend) -> Iterator[Row]:
    """The back end's rows, with what each of its devices lacks."""
    from clcuda.api.devices.interface import Feature

    features = {adapter.name: adapter.features for adapter in backend.adapters()}
    for label, text in backend.describe():
        if label in features:
            text += (
                f"; lacks {', '.join(x for x in Feature if x not in features[label]) or 'nothing'}"
            )
        yield label, text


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
