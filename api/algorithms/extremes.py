"""Minima and maxima, and their places, as NumPy finds them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import Axes, chosen_axes, require_numbers
from clcuda.api.algorithms.reductions import Reduction, reduce
from clcuda.api.memory.describe import describe


def min(array: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The least element, or the least along the given axes. A NaN makes the result NaN."""
    return _extreme("min", array, axis, keepdims)


def max(array: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The greatest element, or the greatest along the given axes. A NaN makes the result NaN."""
    return _extreme("max", array, axis, keepdims)


def argmin(array: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first NaN or least element, along `axis` or in the flattened array."""
    return _extreme("argmin", array, axis if axis is None else operator.index(axis), keepdims)


def argmax(array: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first NaN or greatest element, along `axis` or in the flattened array."""
    return _extreme("argmax", array, axis if axis is None else operator.index(axis), keepdims)


def _extreme(name: str, array: Any, axis: Axes, keepdims: bool) -> Any:
    x = describe(array, f"the array given to {name}")
    kind, axes = require_numbers(x), chosen_axes(x, axis)
    if any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"{x.name} has shape {x.shape}, and no elements to choose among")
    total = x.dtype if x.dtype.itemsize >= 4 else np.dtype(np.float32 if kind == "f" else np.int32)
    reduction = Reduction(name[-3:], total, x.dtype, gives_places=name.startswith("arg"))
    dtype = np.dtype(np.int64) if reduction.gives_places else x.dtype
    return reduce(reduction, array, x, axes, keepdims, dtype)
