"""Gathers the wheels that an offline GPU machine may lack."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from scripts.gpu_report import PACK, ROOT

# Too large to carry, and on any machine that is set up for CUDA from Python.
_EXPECTED_THERE = {"numpy", "scipy", "cuda_bindings", "nvidia_cuda_nvrtc"}
_GLIBC_VERSIONS = range(5, 32)
_LARGE_BYTES = 1 << 17
_SLOW_BYTES = 1 << 23  # such a wheel takes minutes to recompress, so an earlier copy is kept


def pack(python: str, machine: str) -> None:
    """Fills `PACK` for a Linux machine with that version of Python and kind of processor."""
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in _GLIBC_VERSIONS)]
    with tempfile.TemporaryDirectory() as fetched:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", fetched]
        command += ["--only-binary=:all:", "--python-version", python]
        command += [f"--platform={platform}_{machine}" for platform in platforms]
        subprocess.run([*command, f"{ROOT}[gpu-report]", "setuptools"], check=True)
        wheels = {
            wheel.name: wheel
            for wheel in Path(fetched).glob("*.whl")
            if wheel.name.partition("-")[0] not in _EXPECTED_THERE
        }
        PACK.mkdir(parents=True, exist_ok=True)
        for packed in PACK.iterdir():
            if packed.stat().st_size < _SLOW_BYTES or not wheels.pop(packed.name, None):
                packed.unlink()
        for name, wheel in wheels.items():
            copy = _recompress if wheel.stat().st_size > _LARGE_BYTES else shutil.copy
            copy(wheel, partial := PACK / "partial")
            partial.rename(PACK / name)
    size = sum(wheel.stat().st_size for wheel in PACK.iterdir())
    print(f"{PACK.relative_to(ROOT)} holds {size / 2**20:.0f} MiB. Copy it with the project.")


def _recompress(wheel: Path, target: Path) -> None:
    """LZMA takes up to a third off a compiled library, and pip still reads the wheel.

    A package's own tests are left out.
    """
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as copy:
        for member in source.infolist():
            if "/tests/" not in member.filename:
                copy.writestr(member, source.read(member), zipfile.ZIP_LZMA)
