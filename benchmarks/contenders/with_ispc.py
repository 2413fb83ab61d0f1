"""ISPC with fast maths, on OpenMP's threads, at each gang width that suits the processor."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks.places import KERNELS, PROGRAMS
from clcuda.api.backends.cpu import jit

_PARTS = 64
_TARGETS = {
    "+avx512vl": [
        "avx2-i32x16",
        "avx512skx-x16",
        "avx512skx-x32",
        "avx512skx-i32x16",
        "avx512skx-i16x32",
    ],
    "+avx2": ["avx2-i32x8", "avx2-i32x16"],
    "+neon": ["neon-i32x4", "neon-i32x8"],
}


@cache
def _targets():
    """A few gang widths, under the names that this version of ISPC has for them."""
    features, known = jit.host().features.split(","), _run("ispc", "--help")
    names = next((names for feature, names in _TARGETS.items() if feature in features), [])
    return [name for name in names if name in known][:3] or ["host"]


def _run(program, *arguments):
    found = shutil.which(program, path=PROGRAMS / "bin") or shutil.which(program)
    if not found:
        raise ImportError(f"there is no program {program!r}")
    done = subprocess.run([found, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{program} failed: {done.stderr}")
    return done.stdout


@cache
def _library(target):
    with tempfile.TemporaryDirectory(prefix="clcuda-ispc-") as folder:
        code, library = Path(folder, "peer.o"), Path(folder, "peer.so")
        flags = ["-O3", "--pic", "--woff", "--opt=fast-math", f"--target={target}"]
        _run("ispc", *flags, KERNELS / "peer.ispc", "-o", code)
        flags = ["-O2", "-fopenmp", "-fPIC", "-shared"]
        _run(os.environ.get("CC", "cc"), *flags, KERNELS / "parts.c", code, "-o", library)
        return ctypes.CDLL(str(library))


def describe():
    version = re.search(r"\d+\.\d+\.\d+", _run("ispc", "--version"))[0]
    for target in _targets():
        _library(target)
    return f"ISPC {version} (the fastest of {', '.join(_targets())})"


def launches(workload, arguments):
    words = [item if isinstance(item, int) else item.ctypes.data for item in arguments]
    if workload.name == "block-sum":
        words += workload.grid
    symbol = "saxpy" if workload.name == "grid-stride" else workload.symbol
    return [
        partial(library.in_parts, library[symbol], _PARTS, (ctypes.c_ssize_t * 6)(*words))
        for library in map(_library, _targets())
    ]
