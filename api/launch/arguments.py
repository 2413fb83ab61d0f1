"""Checks a call's arguments against a kernel's parameters, before anything is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clcuda.api.arrays import is_contiguous
from clcuda.api.launch.launcher import Operand
from clcuda.api.launch.scalars import packer
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.spelling import type_name
from clcuda.lang.ir.types import (
    DOUBLE,
    FLOAT,
    VECTORS,
    Array,
    Pointer,
    Scalar,
    Struct,
    Vector,
)
from clcuda.lang.source import NOWHERE, Span

Converter = Callable[[Any], Operand]


def converter(parameter: ir.Var, label: str, written: bool) -> Converter:
    """A function that checks a value for a parameter; its errors start with `label`."""
    type_, span = parameter.type, parameter.span
    if isinstance(type_, Scalar | Struct):
        return packer(type_, label, span)
    assert isinstance(type_, Pointer | Array)
    if isinstance(type_.element, Pointer):
        return _list_converter(type_.element, label, written)
    element, rank = type_.element, type_.rank if isinstance(type_, Array) else None
    dtype, named = dtype_of(element), type_name(type_, span)
    dense = (element.size,)

    def convert(value: Any) -> Buffer:
        buffer = describe(value, label)
        axes = len(buffer.shape)
        if buffer.dtype != dtype:
            axes = element_axes(buffer, element, label, span)
        if rank is None:
            if buffer.strides != dense and not buffer.contiguous:
                strided = type_name(Array(element, max(axes, 1)), span)
                raise ValueError(
                    f"{label} is a {named}, which needs C-contiguous memory, but the array has "
                    f"shape {buffer.shape} and strides {buffer.strides}; pass "
                    f"np.ascontiguousarray(...), or declare it {strided}"
                )
        elif axes != rank:
            raise ValueError(
                f"{label} is an {named}, but the array has rank {axes} (shape {buffer.shape})"
            )
        check_access(buffer, element, label, written, span)
        return buffer

    return convert


def element_axes(buffer: Buffer, element: Scalar | Struct, label: str, span: Span = NOWHERE) -> int:
    """How many axes index whole elements: a vector's components may have the last ones."""
    dtype = dtype_of(element)
    if buffer.dtype == dtype:
        return len(buffer.shape)
    wanted, named = str(dtype), type_name(element, span)
    if isinstance(element, Vector):
        component = dtype_of(element.element)
        wanted = f"{component} of shape (..., {', '.join(map(str, element.shape))})"
        wanted += f", or {dtype}" * (element in VECTORS)
        inner = slice(-len(element.shape), None)
        if buffer.dtype == component and buffer.shape[inner] == element.shape:
            is_dense = is_contiguous(element.shape, buffer.strides[inner], component.itemsize)
            if not is_dense and 0 not in buffer.shape:
                raise ValueError(
                    f"{label} needs the components of each {named} side by side in memory; "
                    "pass np.ascontiguousarray(...)"
                )
            return len(buffer.shape) - len(element.shape)
    remedy = f"; convert it with .astype('{dtype}')" if isinstance(element, Scalar) else ""
    wanted += f" ({named})" * (named != wanted)
    raise TypeError(
        f"{label} takes an array of {wanted}, "
        f"not of {buffer.dtype} with shape {buffer.shape}{remedy}"
    )


def check_access(
    buffer: Buffer, element: Scalar | Struct, label: str, written: bool, span: Span = NOWHERE
) -> None:
    """Refuse an array that the kernel could not read, or write, where it lies."""
    if written and not buffer.writable:
        raise ValueError(f"{label} is read-only, but the kernel writes it; pass a writable copy")
    if buffer.array is not None and buffer.dtype.names is None and buffer.array.flags.aligned:
        return
    # Only the alignment of the scalars: NumPy promises no more for an array of vectors.
    alignment = _scalar_alignment(element)
    if not buffer.is_aligned(alignment):
        raise ValueError(
            f"{label} is not aligned to {alignment} bytes, as {type_name(element, span)} must be; "
            "pass a copy"
        )


def choose_real(args: Sequence[Any], positions: Sequence[int], kernel: str) -> Scalar:
    """What `real` stands for. Arrays decide; then NumPy scalars; a Python float is a double."""
    arrays: dict[Scalar, int] = {}
    scalars: set[Scalar] = set()
    for position in positions:
        value = args[position] if position < len(args) else 0.0
        while isinstance(value, list | tuple) and value:
            value = value[0]
        value = getattr(value, "_stands_for", value)  # a tape's number
        if isinstance(value, np.generic):
            scalars.add(_precision(value.dtype))
        elif not isinstance(value, int | float | complex | list | tuple | dict):
            label = f"argument {position + 1} of {kernel}"
            dtype = value.dtype if type(value) is np.ndarray else describe(value, label).dtype
            arrays.setdefault(_precision(dtype), position + 1)
    if len(arrays) > 1:
        raise TypeError(
            f"arguments {arrays[FLOAT]} and {arrays[DOUBLE]} of {kernel} are both real, "
            "so both must be float32 or both float64"
        )
    return next(iter(arrays), FLOAT if scalars == {FLOAT} else DOUBLE)


def _precision(dtype: np.dtype[Any]) -> Scalar:
    if dtype.names:
        return _precision(dtype[0])
    return DOUBLE if dtype in (np.float64, np.complex128) else FLOAT


def _scalar_alignment(type_: Scalar | Struct) -> int:
    if isinstance(type_, Scalar):
        return type_.size
    return max(_scalar_alignment(member) for _, member in type_.fields)


def _list_converter(pointer: Pointer, label: str, written: bool) -> Converter:
    def convert(value: Any) -> list[Operand]:
        if not isinstance(value, list | tuple):
            raise TypeError(
                f"{label} is a {pointer}*, which takes a list of arrays, "
                f"not a {type(value).__name__}"
            )
        return [
            converter(ir.Var("item", pointer), f"item {number} of {label}", written)(item)
            for number, item in enumerate(value)
        ]

    return convert
