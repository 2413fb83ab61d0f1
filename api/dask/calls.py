"""A call of a kernel, checked on the client and repeated on each chunk."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import gcd
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask.base import is_dask_collection

from clcuda.api.dask.partition import Piece
from clcuda.api.launch.arguments import converter
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.api.program.kernel import Kernel
from clcuda.lang.ir.spelling import type_name
from clcuda.lang.ir.types import Array, Pointer


def pickled(kernel: Kernel) -> bytes:
    """The kernel as it is now: a lazy result must not follow later changes to its globals."""
    data: bytes = cloudpickle.dumps(kernel)
    return data


@lru_cache(maxsize=64)
def unpickled(data: bytes) -> Kernel:
    """One kernel serves all of a worker's tasks, so it is compiled once."""
    kernel: Kernel = pickle.loads(data)
    return kernel


def aligned(value: Any) -> Any:
    """An array from another worker lies wherever its message put it, so it may need a copy."""
    if isinstance(value, list):
        return [aligned(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    return value if describe(value, "a chunk").is_aligned(gcd(value.itemsize, 16)) else value.copy()


class Call:
    """Holds no Dask array, so that it can travel to the workers."""

    def __init__(self, kernel: Kernel, args: Sequence[Any], launch: Mapping[str, Any]) -> None:
        self.chunked = [at for at, arg in enumerate(args) if isinstance(arg, da.Array)]
        if not self.chunked:
            raise TypeError(f"no argument of {kernel.name} is a Dask array")
        samples = [_sample(arg) for arg in args]
        routine = kernel.routine_for(samples)
        params = routine.program.entry.params
        self.labels = [f"argument {var.name} of {kernel.name}" for var in params]
        for var in routine.written:
            if var.space == "global":
                raise ValueError(
                    f"{kernel.name} writes the global {var.name}, but each worker has its own copy"
                )
        self.written = [at for at, var in enumerate(params) if var in routine.written]
        for at, (var, arg, label) in enumerate(zip(params, args, self.labels, strict=True)):
            if at not in self.chunked and (at in self.written or is_dask_collection(arg)):
                why = "written" if at in self.written else "lazy"
                raise TypeError(f"{label} is {why}, so it must be a Dask array")
            if at in self.chunked and not isinstance(var.type, Pointer | Array):
                named = type_name(var.type, var.span)
                raise TypeError(f"{label} is a {named}, not an array; compute() it first")
            if not callable(arg):
                converter(var, label, False)(samples[at])
        if not any(map(callable, launch.values())):
            routine.geometry(**launch)
        self.result = routine.program.entry.result
        self._flat = {at for at, var in enumerate(params) if isinstance(var.type, Pointer)}
        self._kernel = pickled(kernel)
        self._launch = dict(launch)
        self._args = [None if at in self.chunked else _snapshot(a) for at, a in enumerate(args)]

    def run(self, piece: Piece, *chunks: Any) -> Any:
        """The chunks that the kernel wrote, or else its result. It is given copies to write."""
        args: list[Any] = [arg(piece.chunk) if callable(arg) else arg for arg in self._args]
        launch = {k: v(piece.chunk) if callable(v) else v for k, v in self._launch.items()}
        for at, chunk in zip(self.chunked, chunks, strict=True):
            if isinstance(chunk, np.ma.MaskedArray):
                raise TypeError(f"{self.labels[at]} is masked, and a kernel would ignore the mask")
            if at in self.written:
                args[at] = np.array(chunk, order="C")
            else:
                args[at] = np.require(chunk, None, "C" if at in self._flat else None)
        result = unpickled(self._kernel)(*map(aligned, args), **launch)
        if not self.written:
            return result
        return tuple(np.require(args[at][(*piece.core, ...)], None, "C") for at in self.written)


def _sample(arg: Any) -> Any:
    """Something small that is checked as `arg` would be."""
    if isinstance(arg, da.Array):
        return np.zeros([*[0] * (arg.ndim - 1), *(min(4, n) for n in arg.shape[-1:])], arg.dtype)
    return 0 if callable(arg) else arg


def _snapshot(arg: Any) -> Any:
    if isinstance(arg, list):
        return [_snapshot(item) for item in arg]
    if isinstance(arg, MemoryBlock):
        arg = arg.numpy()
    return arg.copy() if isinstance(arg, np.ndarray | np.void) else arg
