"""Arithmetic on the vectors that go into cuGraph and come out, on the current GPU."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.describe import describe

_NAMES = {"int32": "int", "int64": "long", "float32": "float", "float64": "double"}


def type_name(dtype: Any) -> str:
    """How a kernel spells one of cuGraph's types."""
    return _NAMES[np.dtype(dtype).name]


@cache
def _kernels(given: str, wanted: str) -> cu.Module:
    return cu.module(f"""
      (defkernel convert (void ((out (array {wanted} 1)) (x (array {given} 1))
                                (factor double) (offset double)))
        (pfor ((i (length x)))
          (set (aref out i) ({wanted} (+ (* factor (double (aref x i))) offset)))))

      (defkernel magnitude (double ((x (array {given} 1))))
        (return (preduce + ((i (length x))) (abs (double (aref x i))))))

      (defkernel mark-reached (void ((out (array {wanted} 1)) (hops (array {given} 1))
                                     (unreached {given}) (far {wanted})))
        (pfor ((i (length hops)))
          (set (aref out i) (if (= (aref hops i) unreached) far ({wanted} 0)))))""")


def converted(vector: Any, dtype: Any, factor: float = 1.0, offset: float = 0.0) -> Any:
    """`factor * vector + offset` in `dtype`: the vector itself, if that changes nothing."""
    given = describe(vector, "the array")
    if (given.dtype, factor, offset) == (dtype, 1, 0):
        return vector
    out = MemoryBlock(dtype, given.size)
    _kernels(type_name(given.dtype), type_name(dtype)).convert(out, vector, factor, offset)
    return out


def magnitude(vector: Any) -> float:
    """The sum of the absolute values."""
    name = type_name(describe(vector, "the array").dtype)
    return float(_kernels(name, "double").magnitude(vector))


def zero_where_reached(hops: MemoryBlock, dtype: np.dtype[Any]) -> MemoryBlock:
    """Turns a search's hops into the distances along arcs that weigh nothing."""
    out = MemoryBlock(dtype, hops.size)
    kernels = _kernels(type_name(hops.dtype), type_name(dtype))
    kernels.mark_reached(out, hops, np.iinfo(hops.dtype).max, np.finfo(dtype).max)
    return out
