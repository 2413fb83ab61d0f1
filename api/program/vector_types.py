"""`Vector[type, n]` and `Matrix[type, rows, columns]`: annotations, dtypes and constructors."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from clcuda.api.memory.dtypes import VectorValue, dtype_of, type_of
from clcuda.lang.frontend.python.resolution import TypeName
from clcuda.lang.ir import types
from clcuda.lang.limits import VECTOR_ELEMENTS
from clcuda.lang.pickles import stored


class DtypeLike:
    """Stands for its `dtype`, which NumPy finds by that name."""

    dtype: np.dtype[Any]

    def __getitem__(self, field: Any) -> Any:
        return self.dtype[field]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DtypeLike | np.dtype) and self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)


@stored
class VectorType(DtypeLike):
    """Serves wherever NumPy takes a dtype, as the record of its elements, and makes values.

    `float3` equals `Vector[float32, 3]`. But it `is_cudas`: kernels may treat it as a plain value.
    """

    def __init__(self, element: str, shape: tuple[int, ...], is_cudas: bool = False) -> None:
        self.is_cudas = is_cudas
        scalar = types.NAMED[element]
        assert isinstance(scalar, types.Numeric)
        self.kernel_type = types.vector(scalar, *shape)
        self.dtype = dtype_of(self.kernel_type)

    def __call__(self, *values: Any, **fields: Any) -> Any:
        """From its elements or its rows, from one number for all, or from an array of its shape."""
        type_ = self.kernel_type
        if fields:
            if values or set(fields) != set(dict(type_.fields)):
                raise TypeError(f"{self} takes one value for each of {', '.join(self.names)}")
            values = tuple(fields[name] for name, _ in type_.fields)
        given = np.array(values[0] if len(values) == 1 else values, dtype_of(type_.element))
        if given.shape not in ((), type_.shape) and (len(values), given.ndim) != (type_.count, 1):
            raise ValueError(f"{self} cannot be made of values of shape {given.shape}")
        return np.resize(given, type_.shape).view(VectorValue)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.dtype, name)

    def __getstate__(self) -> tuple[str, tuple[int, ...], bool]:
        return self.kernel_type.element.name, self.kernel_type.shape, self.is_cudas

    def __setstate__(self, state: tuple[str, tuple[int, ...], bool]) -> None:
        vars(self).update(vars(_interned(*state)))

    def __repr__(self) -> str:
        return self.kernel_type.python_name


_interned = cache(VectorType)


def _shaped(kind: str, usage: str, parts: Any) -> Any:
    if not isinstance(parts, tuple) or len(parts) != 1 + len(usage.split()):
        raise TypeError(f"write cu.{kind}[type, {usage}]")
    element, *shape = parts
    if not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise TypeError(f"the sizes of a {kind} are positive integers, not {shape}")
    sizes = tuple(map(int, shape))
    if np.prod(sizes) > VECTOR_ELEMENTS:
        raise TypeError(f"a {kind} has at most {VECTOR_ELEMENTS} elements; use a cu.Array")
    if element == TypeName("real"):
        return TypeName(types.vector_name("real", sizes))
    scalar = type_of(element) if isinstance(element, type | np.dtype) else None
    if not isinstance(scalar, types.Numeric):
        raise TypeError(f"a {kind} holds numbers or bools, not {element!r}")
    return _interned(scalar.name, sizes)


class Vector:
    """`Vector[type, n]`: a few numbers that a kernel holds in registers."""

    def __class_getitem__(cls, parts: Any) -> Any:
        return _shaped("Vector", "n", parts)


class Matrix:
    """`Matrix[type, rows, columns]`: a small matrix that a kernel holds in registers."""

    def __class_getitem__(cls, parts: Any) -> Any:
        return _shaped("Matrix", "rows, columns", parts)
