"""Loads the stand-in HIP runtime, and builds HIP C++ for the host in place of a code object."""

import ctypes
import functools
import hashlib
import os
import re
from pathlib import Path
from types import SimpleNamespace

from tests.standin import cubin, images, loader, toolchain

HERE = Path(__file__).resolve().parent
_MARK = b"HIP stand-in "
_KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\((\d+)\) )?(\w+)\((.*)\) \{")
_CONSTANT = re.compile(r"__constant__ [^;\[]*?(\w+)[;\[]")

_sources = {}


def include_dirs():
    """The folders with AMD's headers, which `.ci/hip` names."""
    return os.environ["HIP_INCLUDE_PATH"].split(os.pathsep)


@functools.cache
def load():
    loader.load()
    driver, source = toolchain.driver_library(), HERE / "runtime.cpp"
    flags = [f"-I{folder}" for folder in (*include_dirs(), toolchain.cuda_include_dir())]
    flags += ["-D__HIP_PLATFORM_AMD__", "-w", str(driver), f"-Wl,-rpath,{driver.parent}"]
    path = toolchain.compile_shared("libamdhip64.so.6", source.read_text(), flags)
    ctypes.CDLL("libgcc_s.so.1", os.RTLD_GLOBAL)  # which converts _Float16
    images.OTHER_FORMATS[_MARK] = lambda image: _host_build(*_sources[image])
    return ctypes.CDLL(str(path))


def image_of(source, arch):
    """What the stand-in loads as the code object for this source."""
    image = _MARK + hashlib.sha256(f"{arch} {source}".encode()).hexdigest().encode()
    _sources[image] = source, 64 if arch.startswith("gfx9") else 32
    return image


def _host_build(source, wavefront):
    most_threads, name, parameters = _KERNEL.search(source).groups()
    count = len(parameters.split(",")) if parameters else 0
    sizes = [(0, f"_Entry<{name}>::parameters[{at}].size") for at in range(count)]
    facts = SimpleNamespace(
        kernels={name: cubin.Kernel(sizes, int(most_threads or 1024), 32, 0, 0, 0)},
        variables={symbol: f"sizeof {symbol}" for symbol in _CONSTANT.findall(source)},
    )
    # Without a warp operation, both widths share a build.
    options = [f"-DWAVEFRONT={wavefront if re.search('__lane_id|__shfl', source) else 64}"]
    return images.host_build(f"{(HERE / 'device.h').read_text()}\n{source}", options, facts)
