"""Fills arrays with random numbers from cuRAND's Philox generator, on a GPU or on the host."""

from __future__ import annotations

import itertools
import operator
import secrets
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.algorithms.arrays import scratch
from clcuda.api.memory.buffer import Buffer
from clcuda.cudax import _arrays as arrays
from clcuda.cudax._work import Work
from clcuda.cudax.library import Library

__all__ = ["Generator", "library"]

library = Library("curand", "curand.h")

# Each fill has a Philox key of its own, so no state lives on a device. This odd step between keys
# keeps the fills of nearby seeds apart.
_KEY_STEP = 0x9E3779B97F4A7C15


class Generator:
    """A repeatable series of fills, which may be made on any devices and streams."""

    def __init__(self, seed: int | None = None) -> None:
        seed = secrets.randbits(64) if seed is None else operator.index(seed)
        if not 0 <= seed < 2**64:
            raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
        self._keys = itertools.count(seed, _KEY_STEP)

    def uniform(self, out: Any, *, stream: Any = None) -> Any:
        """Fill `out` with numbers above 0 and at most 1, and return it."""
        self._fill(arrays.target(out, "out", arrays.REAL), (), stream)
        return out

    def normal(self, out: Any, mean: float = 0, stddev: float = 1, *, stream: Any = None) -> Any:
        """Fill `out` with normally distributed numbers, and return it."""
        buffer = arrays.target(out, "out", arrays.REAL)
        centre = float(arrays.scalar(mean, "mean", buffer.dtype))
        spread = float(arrays.scalar(stddev, "stddev", buffer.dtype))
        if not spread >= 0:
            raise ValueError(f"stddev must be 0 or more, not {stddev}")
        self._fill(buffer, (centre, spread), stream)
        return out

    def _fill(self, out: Buffer, normal: tuple[float, ...], stream: Any) -> None:
        with library._work(stream) as work:
            key = next(self._keys) % 2**64
            if not out.size:
                return
            work.hold([(out, True)])
            if not work.device.is_host:
                create, destroy = lambda: _create("curandCreateGenerator"), "curandDestroyGenerator"
                _draw(
                    work,
                    library._cached(work, work.stream.handle, create, destroy),
                    key,
                    out,
                    normal,
                )
            elif _has_host_generator():
                generator = _create("curandCreateGeneratorHost")
                try:
                    _draw(work, generator, key, out, normal)
                finally:
                    library.curandDestroyGenerator(generator)
            else:
                _draw_with_numpy(key, work.array(out, True), normal)


@cache
def _has_host_generator() -> bool:
    return library.unavailable() is None


def _create(function: str) -> Any:
    return library._made(function, library.CURAND_RNG_PSEUDO_PHILOX4_32_10)


def _draw(work: Work, generator: Any, key: int, out: Buffer, normal: tuple[float, ...]) -> None:
    into = out
    if normal and (out.size % 2 or work.address(out) % (2 * out.dtype.itemsize)):
        into = scratch(out.dtype, out.size + out.size % 2)  # normal numbers come in aligned pairs
    library.curandSetPseudoRandomGeneratorSeed(generator, key)
    library.curandSetGeneratorOffset(generator, 0)
    name = f"curandGenerate{'Normal' if normal else 'Uniform'}{'Double' * (out.dtype == 'f8')}"
    getattr(library, name)(generator, work.pointer(into, True), into.size, *normal)
    if into is not out and work.device.is_host:
        work.array(out, True).reshape(-1)[:] = work.array(into)[: out.size]
    elif into is not out:
        work.copy(out, into)


def _draw_with_numpy(key: int, out: NDArray[Any], normal: tuple[float, ...]) -> None:
    generator = np.random.Generator(np.random.Philox(key=key))
    if normal:
        generator.standard_normal(dtype=out.dtype, out=out)
        out *= normal[1]
        out += normal[0]
    else:
        np.subtract(1, generator.random(dtype=out.dtype, out=out), out=out)
