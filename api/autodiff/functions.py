"""Derivatives of Python functions that launch kernels."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.recorder import require_capturable
from clcuda.api.autodiff.recording.traced_arrays import traced_array
from clcuda.api.autodiff.recording.traced_numbers import PromisedNumber, Traced
from clcuda.api.autodiff.storage import words
from clcuda.api.autodiff.tape import DEFAULT_LIMIT, Request, Tape
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session, current_capture
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.deferred_copies import deferred_copy
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of
from clcuda.api.memory.watchers import WATCHERS

Function = Callable[..., Any]


def record(
    tape: Tape, function: Function, args: Sequence[Any], positions: Sequence[int]
) -> tuple[list[Any], Any]:
    """Calls `function` on `tape`, with copies of the arguments at `positions`.

    Gives those copies, and the result.
    """
    given = list(args)
    for position in positions:
        if not -len(given) <= position < len(given):
            raise TypeError(f"there is no argument {position} among the {len(given)} given")
        given[position] = _traced_copy(args[position], tape, f"argument {position}")
    with tape:
        result = function(*given)
        tape._recorder.tracker.has_array_outputs = not isinstance(result, Traced)
    if isinstance(result, numbers.Number | np.generic | None) and not isinstance(result, Traced):
        raise TypeError(
            f"the function returned {result!r}, which the tape did not follow. Return a kernel's "
            "result, cu.sum of an array, or the array itself: not a value that NumPy read from it"
        )
    return [given[position] for position in positions], result


def _traced_copy(value: Any, tape: Tape, label: str) -> Any:
    if isinstance(value, numbers.Complex):
        return tape.scalar(value)
    buffer = describe(np.array(value) if isinstance(value, list | tuple) else value, label)
    if current_capture():
        return _captured_copy(buffer)
    if (array := buffer.array) is None:
        twin = None if buffer.block is None or WATCHERS else deferred_copy(buffer.block)
        return asblock(value, copy=True) if twin is None else twin
    dtype = np.float64 if array.dtype.kind in "iu" else array.dtype
    if not array.ndim and not array.dtype.names:
        return tape.scalar(array.item())
    return traced_array(np.array(array, dtype, order="C"), tape._recorder)


def _captured_copy(buffer: Buffer) -> MemoryBlock:
    require_capturable(buffer)
    twin = MemoryBlock(buffer.dtype, buffer.shape)
    with Session(current_device()) as session:
        views = session.view(buffer, False), session.block_view(twin, True)
        words.copy(session, *views, buffer.dtype.itemsize)
    return twin


def value_and_grad(
    function: Function,
    argnums: int | Sequence[int] = 0,
    *,
    limit: int = DEFAULT_LIMIT,
    checkpoint: bool = False,
) -> Function:
    """A function that gives `function`'s value and its gradient by the arguments `argnums`.

    `function` returns a kernel's result, arithmetic on such results, or an array of one element.
    Inside a capture the value is a memory block of one element.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @wraps(function)
    def both(*args: Any, **options: Any) -> tuple[Any, Any]:
        tape = Tape(limit=limit, checkpoint=checkpoint)
        inputs, result = record(tape, lambda *given: function(*given, **options), args, positions)
        is_deferred = isinstance(result, PromisedNumber | MemoryBlock) and current_capture()
        value = getattr(result, "block", result) if is_deferred else as_array(result)
        require_one_float(value)
        gradients = Request(tape, [result], inputs, reverse=True).run([1.0])
        value = value if is_deferred else value.item()
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return both


def grad(
    function: Function,
    argnums: int | Sequence[int] = 0,
    *,
    limit: int = DEFAULT_LIMIT,
    checkpoint: bool = False,
) -> Function:
    """`value_and_grad`, giving the gradient alone."""
    both = value_and_grad(function, argnums, limit=limit, checkpoint=checkpoint)
    return wraps(function)(lambda *args, **options: both(*args, **options)[1])


def require_one_float(value: Any) -> None:
    if value.size != 1 or kind_of(value.dtype) != "f":
        raise ValueError(
            f"a gradient is of one float, but the function returned {value.dtype} of shape "
            f"{value.shape}; sum it with cu.sum or a preduce, or use Tape.vjp"
        )


def as_array(value: Any) -> np.ndarray[Any, Any]:
    """A copy on the host."""
    if isinstance(value, numbers.Complex | np.ndarray | list | tuple):
        return np.array(value)
    return np.array(asblock(value, copy=True))
