"""What a sparse grid needs to know of its elements' type."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.api.memory.dtypes import VectorValue, dtype_of, element_dtype, type_of
from clcuda.api.program.decorators import defkernel
from clcuda.api.program.modules import module
from clcuda.api.program.structs import StructType, declared
from clcuda.lang.ir.types import BOOL, Complex, Scalar, Struct, Vector


class Cells:
    """`zero` is an element as a launch takes one. The kernels' dense arrays have `rank` axes."""

    def __init__(self, dtype: np.dtype[Any], rank: int) -> None:
        self.dtype, self._rank, kind = dtype, rank, type_of(dtype)
        self.zero: Any = np.zeros(1, dtype)[0]
        if isinstance(kind, Vector):
            self.zero = np.zeros(kind.shape, dtype_of(kind.element)).view(VectorValue)
        element = StructType(dtype.type) if declared(dtype.type) else dtype
        tests = " ".join(_tests(kind, "x"))
        text = f"(defkernel is-nonzero (bool ((x auto))) (return (or {tests})))"
        self.is_nonzero: Callable[..., Any] = module(text)["is-nonzero"]

        @defkernel
        def activate(dense: cu.Array[element, rank], grid: Any, keep: cu.Const) -> None:
            for cell in cu.prange(dense.shape):
                if keep(dense[cell]):
                    grid.__element__(cell)

        @defkernel
        def load(dense: cu.Array[element, rank], grid: Any) -> None:
            for cell in cu.prange(grid):
                grid[cell] = dense[cell]

        @defkernel
        def store(dense: cu.Array[element, rank], grid: Any) -> None:
            for cell in cu.prange(grid):
                dense[cell] = grid[cell]

        @defkernel
        def clear(dense: cu.Array[element, rank], zero: Any) -> None:
            for cell in cu.prange(dense.shape):
                dense[cell] = zero

        self.activate, self.load, self.store, self.clear = activate, load, store, clear

    def value(self, element: Any) -> Any:
        """A copy of an element for plain Python. It is read-only, since a change would be lost."""
        numbers = np.frombuffer(element.tobytes(), self.zero.dtype, self.zero.size)
        if not isinstance(self.zero, VectorValue):
            return numbers[0]
        return numbers.reshape(self.zero.shape).view(VectorValue)

    def converted(self, value: Any) -> Any:
        """`value`, with the type of `zero`."""
        holder = np.zeros_like(self.zero, shape=(1, *self.zero.shape))
        holder[0] = value
        return holder[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return cells_of, (self.dtype, self._rank)


def cells_of(dtype: Any, rank: int) -> Cells:
    dtype = element_dtype(dtype)
    return _cells_of(dtype, dtype.type, rank)


@cache
def _cells_of(dtype: np.dtype[Any], record: type, rank: int) -> Cells:
    """Equal dtypes may have different classes as their `record`."""
    return Cells(dtype, rank)


def _tests(kind: Scalar | Struct, place: str) -> list[str]:
    """For each number in a value, whether it is not zero."""
    if isinstance(kind, Vector):
        return [f"(np.any {place})"]
    if isinstance(kind, Scalar | Complex):
        return [place if kind == BOOL else f"(/= {place} 0)"]
    return [x for name, member in kind.fields for x in _tests(member, f"(|.{name}| {place})")]
