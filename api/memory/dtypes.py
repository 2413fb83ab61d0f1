"""The kernel language's types as NumPy dtypes, and back."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from clcuda.api.arrays import bfloat16_dtype
from clcuda.lang.ir.types import BFLOAT16, COMPLEXES, NAMED, SCALARS, Complex, Scalar, Struct, Type

_STRUCTS: dict[int, tuple[np.dtype[Any], Struct]] = {}  # by identity: equal dtypes may differ here
_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"


def _component(position: int) -> property:
    def store(vector: Any, value: Any) -> None:
        vector[position] = value

    return property(lambda vector: vector[position], store)


def require_writable(value: np.ndarray[Any, Any] | np.void) -> None:
    """Copies of elements are read-only, since a change to one would be lost."""
    if not value.flags.writeable:
        raise ValueError(
            "this value is read-only: change a .copy() of it, and assign that to the whole element"
        )


def _updating(name: str) -> Any:
    """`+=` and its kin rebind a read-only vector, so that `field[cell] += v` stores a new one."""
    in_place = getattr(np.ndarray, name)
    return lambda vector, other: in_place(
        vector if vector.flags.writeable else vector.copy(), other
    )


class VectorValue(np.ndarray[Any, Any]):
    """A vector or a matrix on the host: an array that also has a kernel's x, y, z and w."""

    x, y, z, w = map(_component, range(4))

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        require_writable(self)
        super().__setitem__(key, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(VectorValue) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


for _name in _OPERATORS.split():
    setattr(VectorValue, f"__i{_name}__", _updating(f"__i{_name}__"))


@cache
def dtype_of(type: Type) -> np.dtype[Any]:
    """The dtype with the same layout as `type`."""
    if type == BFLOAT16:
        return bfloat16_dtype()
    if isinstance(type, Scalar | Complex):
        return np.dtype(type.dtype)
    if isinstance(type, Struct):
        dtype = np.dtype(
            {
                "names": [name for name, _ in type.fields],
                "formats": [dtype_of(member) for _, member in type.fields],
                "offsets": list(type.offsets),
                "itemsize": type.size,
            }
        )
        _STRUCTS[id(dtype)] = dtype, type
        return dtype
    raise TypeError(f"an array cannot hold elements of type {type}")


def struct_of(dtype: np.dtype[Any]) -> Scalar | Struct:
    """Like `type_of`, but a dtype that `dtype_of` made gives back its struct, name and all."""
    return _STRUCTS[id(dtype)][1] if id(dtype) in _STRUCTS else type_of(dtype)


def type_of(dtype: Any) -> Scalar | Struct:
    """The type with the same layout as `dtype`: a built-in one, or else a nameless struct."""
    return _type_of(np.dtype(dtype))


@cache
def _type_of(dtype: np.dtype[Any]) -> Scalar | Struct:
    for known in NAMED.values():
        # A scalar goes by name, as NumPy may know its dtype only once a package has added it.
        is_named = not isinstance(known, Scalar) or known.dtype == dtype.name
        if is_named and dtype_of(known) == dtype:
            return known
    if not dtype.names:
        names = ", ".join([x.dtype for x in SCALARS] + [x.dtype for x in COMPLEXES])
        raise TypeError(f"kernels have no type for the dtype {dtype}; they have {names}")
    struct = Struct("struct", tuple((name, _type_of(dtype[name])) for name in dtype.names))
    if dtype_of(struct) != dtype:
        raise TypeError(f"the dtype {dtype} lacks CUDA's layout, which is {dtype_of(struct)}")
    return struct


def element_dtype(type: Any) -> np.dtype[Any]:
    """The dtype for what a user may give as an element type: a kernel type, its name or a dtype.

    The kernel language's names come first, so "float" is 32 bits wide.
    """
    if isinstance(type, str):
        type = NAMED.get(type.lower(), type)
    if isinstance(type, Type):
        return dtype_of(type)
    try:
        if type is None:  # which NumPy would take for float64
            raise TypeError
        dtype: np.dtype[Any] = np.dtype(type)
    except (TypeError, ValueError):
        raise TypeError(
            f"{type!r} is not an element type: give a NumPy dtype or one of {', '.join(NAMED)}"
        ) from None
    if dtype.hasobject or not dtype.isnative or not dtype.itemsize or dtype.kind not in "biufcV":
        raise TypeError(f"device memory cannot hold elements of dtype {dtype}")
    if dtype.shape:
        raise TypeError(f"the dtype {dtype} has a shape of its own: add it to the array's shape")
    return dtype


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, but "f" for bfloat16, which NumPy classes with the structs."""
    return "f" if dtype.kind == "V" and dtype.type.__name__ == "bfloat16" else dtype.kind


def has_padding(dtype: np.dtype[Any]) -> bool:
    """Whether some bytes of a struct, or of a struct in it, belong to no field."""
    members = [dtype[name].base for name in dtype.names or ()]
    used = sum(dtype[name].itemsize for name in dtype.names or ())
    return bool(members) and (used < dtype.itemsize or any(map(has_padding, members)))
