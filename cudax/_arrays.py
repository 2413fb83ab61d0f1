"""Checks the arguments of the library wrappers, alike on every device, and makes their results."""

from __future__ import annotations

import importlib
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.algorithms.arrays import on_host
from clcuda.api.launch.overlap import check_overlap
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.coherence import region_of
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.describe import describe

REAL = (np.dtype(np.float32), np.dtype(np.float64))
COMPLEX = (np.dtype(np.complex64), np.dtype(np.complex128))
LETTERS = dict(zip(REAL + COMPLEX, "SDCZ", strict=True))  # as BLAS and LAPACK name them

Fits = Callable[[Buffer], bool]


def contiguous(buffer: Buffer) -> bool:
    return buffer.contiguous


def checked(
    value: Any, name: str, dtypes: Sequence[np.dtype[Any]], ranks: Sequence[int] = ()
) -> Buffer:
    buffer = describe(value, name)
    if buffer.dtype not in dtypes:
        raise TypeError(f"{name} must hold {' or '.join(map(str, dtypes))}, not {buffer.dtype}")
    if ranks and len(buffer.shape) not in ranks:
        wanted = " or ".join(f"{rank}-D" for rank in ranks)
        raise ValueError(f"{name} must be {wanted}, but has shape {buffer.shape}")
    return buffer


def source(
    value: Any,
    name: str,
    dtypes: Sequence[np.dtype[Any]] = REAL + COMPLEX,
    ranks: Sequence[int] = (),
    fits: Fits = contiguous,
) -> Buffer:
    """An array that is only read: itself if its layout fits, else a contiguous copy."""
    buffer = checked(value, name, dtypes, ranks)
    if fits(buffer) and buffer.is_aligned(buffer.dtype.itemsize):
        return buffer
    if buffer.array is not None and region_of(buffer.array, name) is None:
        return describe(buffer.array.copy(), name)
    return describe(asblock(value, copy=True), name)


def target(
    value: Any, name: str, dtypes: Sequence[np.dtype[Any]], fits: Fits = contiguous
) -> Buffer:
    """An array that is written, and so cannot be replaced by a copy."""
    buffer = checked(value, name, dtypes)
    if not buffer.writable:
        raise ValueError(f"{name} is read-only, but would be written")
    if not fits(buffer) or not buffer.is_aligned(buffer.dtype.alignment):
        raise ValueError(
            f"{name} is written, but the library cannot follow its layout (shape {buffer.shape}, "
            f"strides {buffer.strides}): pass a contiguous, aligned array"
        )
    return buffer


class Result:
    """`out`, or else a new array: NumPy's if all `inputs` are host arrays, else a memory block."""

    def __init__(
        self,
        out: Any,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        inputs: Sequence[Buffer],
        fits: Fits = contiguous,
        in_place: bool = False,
    ) -> None:
        self._as_numpy = out is None and on_host(*inputs)
        self._array = MemoryBlock(dtype, shape) if out is None else out
        self.buffer = describe(self._array, "out")
        if self.buffer.shape != shape:
            raise ValueError(f"out must have shape {shape}, not {self.buffer.shape}")
        if out is not None:
            target(out, "out", [dtype], fits)
            keep_apart(self.buffer, inputs, in_place)

    def value(self) -> Any:
        return self._array.numpy() if self._as_numpy else self._array


def keep_apart(written: Buffer, inputs: Sequence[Buffer], in_place: bool) -> None:
    """With `in_place`, an input may be the very same array as the one written."""
    check_overlap([*((buffer, False) for buffer in inputs), (written, True)])
    for buffer in () if in_place else inputs:
        if buffer.size and written.size and buffer.location == written.location:
            raise ValueError(f"{written.name} overlaps {buffer.name}, and is written; pass a copy")


def scalar(value: Any, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A number as an array of `dtype` with no axes."""
    kind = "complex" if dtype.kind == "c" else "real"
    if not isinstance(value, numbers.Complex if kind == "complex" else numbers.Real):
        raise TypeError(f"{name} must be a {kind} number, not {value!r}")
    try:
        with np.errstate(over="raise"):
            return np.array(value, dtype)
    except (FloatingPointError, OverflowError):
        raise ValueError(f"{name} is {value}, which does not fit {dtype}") from None


def weights(
    alpha: Any, beta: Any, out: Any, dtype: np.dtype[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two factors of `alpha * product + beta * out`."""
    pair = scalar(alpha, "alpha", dtype), scalar(beta, "beta", dtype)
    if out is None and beta != 0:
        raise ValueError("beta multiplies the contents of out, so it needs an out")
    return pair


def accumulate(
    out: NDArray[Any], alpha: NDArray[Any], product: NDArray[Any], beta: NDArray[Any]
) -> None:
    """`out = alpha * product + beta * out`, but as in BLAS a zero beta hides what `out` held."""
    if alpha != 1:
        product *= alpha
    if beta != 0:
        product += out if beta == 1 else beta * out
    out[...] = product


def scipy(module: str) -> Any:
    try:
        return importlib.import_module(f"scipy.{module}")
    except ImportError:
        raise ImportError(
            'on the CPU device this call runs through SciPy: pip install scipy, or ".[cudax]"'
        ) from None
