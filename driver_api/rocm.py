"""Finds ROCm's libraries, of version 6 or later, and loads nothing to do so."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

_MAPS = Path("/proc/self/maps")
_TOO_OLD = re.compile(r"lib(amdhip64|hiprtc)\.so\.[1-5]\b")


def loaded(name: str) -> str | None:
    """The path of a library such as "amdhip64", if this process has it already."""
    try:
        lines = os.fsdecode(_MAPS.read_bytes()).splitlines()
    except OSError:
        return None
    return next((line[line.index("/") :] for line in lines if f"/lib{name}.so" in line), None)


def find(name: str, beside: str | None = None) -> str:
    """The path to load. Two copies of the runtime in a process could share no memory or stream."""
    if present := loaded(name):
        return present
    for folder in _folders(beside) if sys.platform == "linux" else ():
        for found in sorted(folder.glob(f"lib{name}.so*"), reverse=True):
            if found.exists() and not _TOO_OLD.match((path := found.resolve()).name):
                return str(path)
    raise OSError(f"lib{name}.so was not found: install ROCm 6 or later, or set ROCM_PATH to it")


def _folders(beside: str | None) -> Iterator[Path]:
    yield from (Path(path).parent for path in (beside, loaded("amdhip64")) if path)
    if torch := PathFinder.find_spec("torch"):  # its ROCm build brings a copy, and will load it
        yield from (Path(root, "lib") for root in torch.submodule_search_locations or ())
    yield from (Path(os.environ[x], "lib") for x in ("ROCM_PATH", "HIP_PATH") if x in os.environ)
    yield from map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    yield from (Path(root, "lib") for root in (sys.prefix, sys.base_prefix, "/opt/rocm"))
    yield from map(Path, ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"))
