"""CUB's scan and sort of int32, launched as its own host code would launch them."""

import math
from functools import cache
from pathlib import Path

import numpy as np

import clcuda.api as cu
from benchmarks.places import KERNELS
from clcuda.api.backends.cuda import compiler, toolchains
from tests.standin.cubin import Cubin

_DIGITS, _PASSES = 256, 4
_TILE_STATE = np.dtype([("descriptors", "u8"), ("unused", "u8")])
_EMPTY = "int8"  # a struct with no fields


@cache
def _image():
    folders = [Path(folder) for folder in toolchains.header_folders()]
    cccl = [folder / "cccl" for folder in folders if (folder / "cccl" / "cub").exists()]
    if not cccl:
        raise ImportError("nvidia-cuda-cccl is not installed")
    options = ["-std=c++17", "-default-device", *(f"-I{folder}" for folder in (*cccl, *folders))]
    source, arch = (KERNELS / "with_cub.cu").read_text(), cu.current_device().arch
    return compiler.cubin(source, arch, options)


def _kernel(name, *parameters):
    (symbol,) = (symbol for symbol in Cubin(_image()).kernels if name in symbol)
    return cu.RawKernel(_image(), symbol, parameters)


@cache
def _tuning():
    """Threads and items of the scan, of a pass and of the histogram; the threads of its scan."""
    figures = np.zeros(7, np.int32)
    _kernel("tuning", "int*")(figures, grid_dim=1, block_dim=1)
    return figures.tolist()


def scan(n):
    """A function that gives the running sums of a block of `n` elements."""
    threads, items = _tuning()[:2]
    tiles = math.ceil(n / (threads * items))
    start = _kernel("DeviceScanInitKernel", _TILE_STATE, "int")
    arrays = "const int*", "int*"
    add = _kernel("DeviceScanKernel", *arrays, _TILE_STATE, "int", _EMPTY, _EMPTY, "uint", "int")
    descriptors, out = cu.DeviceMemory("long", tiles + 32), cu.MemoryBlock("int", n)

    def run(x):
        state = np.array((descriptors.address, 0), _TILE_STATE)[()]
        start(state, tiles, grid_dim=math.ceil(tiles / 128), block_dim=128)
        add(x, out, state, 0, 0, 0, n, 1, grid_dim=tiles, block_dim=threads)
        return out

    return run


def sort_by_key(n):
    """A function that sorts blocks of `n` keys and values."""
    threads, items, counting_threads, counting_items, scanning_threads = _tuning()[2:]
    tiles = math.ceil(n / (threads * items))
    count = _kernel("HistogramKernel", "long", "const int*", "uint", "int", "int", _EMPTY)
    add = _kernel("ExclusiveSumKernel", "long")
    arrays = "int*", "int*", "long", "long", *("int*", "const int*") * 2
    place = _kernel("OnesweepKernel", *arrays, "int", "int", "int", _EMPTY)
    buffers = [[cu.MemoryBlock("int", n) for _ in range(2)] for _ in range(2)]

    def run(keys, values):
        bins = cu.DeviceMemory("uint", _PASSES * _DIGITS)
        blocks = math.ceil(n / (counting_threads * counting_items))
        count(bins.address, keys, n, 0, 32, 0, grid_dim=blocks, block_dim=counting_threads)
        add(bins.address, grid_dim=_PASSES, block_dim=scanning_threads)
        for byte in range(_PASSES):
            state = cu.MemoryBlock("int", tiles * _DIGITS), cu.MemoryBlock("int", 1)
            starts, (to_keys, to_values) = bins.address + 4 * _DIGITS * byte, buffers[byte % 2]
            moved = to_keys, keys, to_values, values
            place(*state, 0, starts, *moved, n, 8 * byte, 8, 0, grid_dim=tiles, block_dim=threads)
            keys, values = to_keys, to_values
        return keys, values

    return run
