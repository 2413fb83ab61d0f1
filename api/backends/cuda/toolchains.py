"""The two compilers of CUDA C: NVRTC, and nvcc where that is missing."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from clcuda.lang.errors import CompileError
from clcuda.lang.lazy import cached_property

Output = Literal["ptx", "cubin"]


class Toolchain(ABC):
    name: str
    version: tuple[int, ...]

    @property
    @abstractmethod
    def archs(self) -> tuple[int, ...]:
        """The compute capabilities that it knows, such as 90."""

    @abstractmethod
    def compile(self, source: str, output: Output, arch: str, options: Sequence[str]) -> bytes:
        """The PTX or the cubin for an `arch` such as "sm_90"."""

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}"

    def _refusal(self, log: str) -> CompileError:
        return CompileError(f"{self} could not compile the CUDA C:\n{log.strip()}")


class Nvrtc(Toolchain):
    name = "NVRTC"

    def __init__(self) -> None:
        from cuda.bindings import nvrtc

        self._nvrtc = nvrtc
        self.version = tuple(self._call("nvrtcVersion"))

    @cached_property
    def archs(self) -> tuple[int, ...]:
        return tuple(self._call("nvrtcGetSupportedArchs")[0])

    def compile(self, source: str, output: Output, arch: str, options: Sequence[str]) -> bytes:
        target = arch if output == "cubin" else arch.replace("sm_", "compute_")
        flags = [f"--gpu-architecture={target}", *options]
        if self.version >= (12, 9):
            flags.append("--no-cache")  # its own cache starts the driver, which spoils a later fork
        if "#include" in source:
            flags += [f"-I{folder}" for folder in header_folders("cccl")]
        encoded = [os.fsencode(flag) for flag in flags]
        text = source.encode("utf-8", "replace")
        (program,) = self._call("nvrtcCreateProgram", text, b"kernel.cu", 0, [], [])
        try:
            (status,) = self._nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
            if status:
                log = self._fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
                raise self._refusal(log or status.name)
            if output == "ptx":
                return self._fetch("PTX", program).rstrip(b"\0")
            return self._fetch("CUBIN", program)
        finally:
            self._nvrtc.nvrtcDestroyProgram(program)

    def _fetch(self, what: str, program: Any) -> bytes:
        result = bytearray(*self._call(f"nvrtcGet{what}Size", program))
        if result:
            self._call(f"nvrtcGet{what}", program, result)
        return bytes(result)

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._nvrtc, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with {status.name}")
        return list(results)


class Nvcc(Toolchain):
    name = "nvcc"

    def __init__(self, path: str) -> None:
        self._path = path
        found = re.search(r"\bV(\d+)\.(\d+)\.(\d+)", self._run("--version").stdout)
        if not found:
            raise RuntimeError(f"{path} does not state its version")
        self.version = tuple(map(int, found.groups()))

    @cached_property
    def archs(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"sm_(\d+)", self._run("--list-gpu-code").stdout)))

    def compile(self, source: str, output: Output, arch: str, options: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory(prefix="clcuda-") as folder:
            given, made = Path(folder, "kernel.cu"), Path(folder, f"kernel.{output}")
            given.write_text(source, "utf-8", "replace")
            run = self._run(f"--{output}", f"-arch={arch}", *options, "-o", str(made), str(given))
            if run.returncode or not made.exists():
                raise self._refusal(run.stdout)
            return made.read_bytes()

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._path, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )


@cache
def find() -> Toolchain | None:
    try:
        return Nvrtc()
    except (ImportError, OSError, RuntimeError):
        pass
    for path in _nvcc_paths():
        with suppress(OSError, RuntimeError):
            return Nvcc(path)
    return None


def _nvcc_paths() -> Iterator[str]:
    homes = filter(None, (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")))
    for folder in (*(os.path.join(home, "bin") for home in homes), None):
        if path := shutil.which("nvcc", path=folder):
            yield path


@cache
def header_folders(*parts: str) -> list[str]:
    """Where the headers of CUDA's runtime and of these parts are, which nvcc alone knows."""
    from cuda import pathfinder

    known = [part for part in (*parts, "cudart") if part in pathfinder.SUPPORTED_HEADERS_CTK]
    folders = [*filter(None, map(pathfinder.find_nvidia_header_directory, known))]
    # The runtime's wheel includes crt/, but leaves it to another wheel or to a toolkit.
    wheels = (folder for root in sys.path for folder in Path(root).glob("nvidia/*/include"))
    toolkits = (Path(nvcc).resolve().parents[1] / "include" for nvcc in _nvcc_paths())
    for folder in chain(map(Path, folders), wheels, toolkits):
        if (folder / "crt" / "host_defines.h").is_file():
            return [*dict.fromkeys([*folders, str(folder)])]
    return folders
