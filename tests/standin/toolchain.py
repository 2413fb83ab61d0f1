"""Builds the C++ of the stand-ins, once for each distinct source, under build/."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build" / "standin"


class Unavailable(Exception):
    """This machine lacks something that a stand-in is built with."""


def cuda_include_dir():
    """The folder of the wheel's cuda.h."""
    spec = importlib.util.find_spec("nvidia")
    for root in spec.submodule_search_locations if spec else ():
        for header in sorted(Path(root).glob("*/include/cuda.h")):
            return header.parent
    raise Unavailable("cuda.h is not installed (nvidia-cuda-runtime)")


def compile_shared(name, text, flags, inputs=()):
    """The library `name` built from C++ `text`; `inputs` are the files that it includes."""
    digest = hashlib.sha256(repr((text, flags)).encode())
    for path in inputs:
        digest.update(Path(path).read_bytes())
    target = BUILD / digest.hexdigest()[:24] / name
    if target.exists():
        return target
    if sys.platform != "linux":
        raise Unavailable("the stand-ins are built on Linux only")
    if not shutil.which("g++"):
        raise Unavailable("g++ is not installed")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / "lock"):
        if not target.exists():
            partial = target.with_name("partial")
            command = ["g++", "-std=c++20", "-shared", "-fPIC", "-pipe", f"-I{HERE}", "-o", partial]
            command += ["-x", "c++", "-", "-x", "none", *flags]
            result = subprocess.run(command, input=text.encode(), capture_output=True)
            if result.returncode:
                raise RuntimeError(f"g++ refused {name}:\n{result.stderr.decode()[:6000]}")
            os.replace(partial, target)
    return target


def driver_library():
    """The stand-in libcuda.so.1."""
    sources = sorted((HERE / "driver").glob("*.cpp"))
    include = cuda_include_dir()
    text = "".join(f'#include "driver/{source.name}"\n' for source in sources)
    # Fortified longjmp refuses to change stacks.
    flags = ["-O1", "-U_FORTIFY_SOURCE", "-fcf-protection=none", f"-I{include}", "-pthread", "-ldl"]
    flags += ["-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"]
    headers = [HERE / "driver/state.h", HERE / "module.h", HERE / "standin.h", include / "cuda.h"]
    return compile_shared("libcuda.so.1", text, flags, [*sources, *headers])
