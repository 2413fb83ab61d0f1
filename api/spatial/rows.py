"""Arrays whose rows are points, triangles or boxes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from clcuda.api import Array, Vector
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe
from clcuda.api.program.decorators import defstruct

_Points32: TypeAlias = Array[Vector[np.float32, 3], 1]
_Points64: TypeAlias = Array[Vector[np.float64, 3], 1]


@defstruct
class Points32:
    """A generic field would take the array for one of numbers, and check an index for each."""

    rows: _Points32


@defstruct
class Points64:
    rows: _Points64


def new_points(count: int, dtype: np.dtype[Any]) -> Points32 | Points64:
    return (Points32 if dtype == np.float32 else Points64)(MemoryBlock(dtype, (count, 3)))


def checked_rows(value: Any, name: str, widths: tuple[int, ...], kinds: str, most: int) -> Any:
    """`value`, or an array of it if it is a list. `kinds` holds NumPy's letters."""
    if isinstance(value, list | tuple):
        value = np.array(value) if value else np.zeros((0, widths[-1]), np.int32)
    given = describe(value, name)
    if len(given.shape) != 2 or given.shape[1] not in widths:
        wanted = " or ".join(f"(n, {width})" for width in widths)
        raise ValueError(f"{name} must have the shape {wanted}, not {given.shape}")
    if given.dtype.kind not in kinds:
        wanted = "real numbers" if "f" in kinds else "integers"
        raise TypeError(f"{name} must hold {wanted}, not {given.dtype}")
    if given.shape[0] > most:
        raise ValueError(f"{name} has {given.shape[0]} rows; the limit is {most}")
    return value


def float_type(*arrays: Any) -> np.dtype[Any]:
    """float32 if that holds the numbers of all the arrays, or else float64."""
    return np.result_type(np.float32, *(describe(x, "an array").dtype for x in arrays))
