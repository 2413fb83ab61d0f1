"""The inputs and outputs of pure functions, which may be arrays of any library."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.arrays import address_of, placeholder
from clcuda.api.autodiff.sequences.memory import clear
from clcuda.api.autodiff.storage import words
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.block import written_zeros
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import copy_of
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import element_dtype
from clcuda.lang.ir.types import Array, Pointer, Type


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def is_array(value: Any) -> bool:
    """A struct has a shape and a dtype too, but is a plain value."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, np.void)


def spec_of(array: Any) -> Spec:
    dtype = array.dtype
    return Spec(tuple(array.shape), dtype if isinstance(dtype, np.dtype) else _dtype(dtype))


@cache
def _dtype(dtype: Any) -> np.dtype[Any]:
    library, _, name = str(dtype).rpartition(".")
    return element_dtype(name if library == "torch" else dtype)


def batch_size(inputs: Sequence[Any]) -> int:
    return next((x.shape[0] for x in inputs if is_array(x) and x.shape[0] != 1), 1)


def described(value: Any, name: str) -> Any:
    if not is_array(value):
        return value
    return describe(np.asarray(value) if isinstance(value, np.generic) else value, name)


def part_of(value: Any, items: int | slice) -> Any:
    """One item of a batch, or several, in place."""
    if not isinstance(value, Buffer):
        return value
    if value.shape[0] == 1:
        items = slice(1) if isinstance(items, slice) else 0
    if (foreign := value.foreign) is None:
        array: Any = value.array if value.block is None else value.block.numpy()
        return describe(array[items, ...], value.name)
    part = (outline := placeholder(0, value.shape, value.strides, value.dtype))[items, ...]
    shape, strides = part.shape, part.strides
    address = foreign.address + address_of(part) - address_of(outline)
    foreign = replace(foreign, shape=shape, strides=strides, address=address)
    return replace(value, shape=shape, strides=strides, foreign=foreign)


def by_value(value: Any) -> Any:
    """What is passed by value must come to the host."""
    if isinstance(value, np.generic) or not is_array(value):
        return value
    buffer = describe(value, "a number")
    return (copy_of(buffer).numpy() if buffer.array is None else buffer.array)[()]


def takes_array(type_: Type) -> bool:
    return isinstance(type_, Pointer | Array)


def initialise(session: Session, source: Any, output: Buffer) -> None:
    target = session.view(output, True)
    if source is None:
        clear(session, target, output.nbytes)
    else:
        view = session.view(described(source, "an input"), False)
        words.copy(session, view, target, output.dtype.itemsize)


def dense(buffer: Buffer) -> Buffer:
    if buffer.contiguous:
        return buffer
    block = written_zeros(buffer.dtype, buffer.shape)
    with Session(current_device()) as session:
        initialise(session, buffer, copy := describe(block, buffer.name))
    return copy
