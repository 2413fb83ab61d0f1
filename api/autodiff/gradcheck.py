"""Compares both modes with finite differences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcuda.api.autodiff.functions import Function, as_array, record
from clcuda.api.autodiff.tape import Request, Tape
from clcuda.api.memory.block import MemoryBlock
from clcuda.api.memory.copies import asblock
from clcuda.api.memory.dtypes import kind_of

_EVERY_ELEMENT_UP_TO = 32
_RANDOM_DIRECTIONS = 4
# The step and the tolerance for each size of float.
_DEFAULTS = {8: (1e-6, 1e-5), 4: (1e-2, 2e-2)}


def gradcheck(
    function: Function,
    *args: Any,
    argnums: int | Sequence[int] = 0,
    step: float | None = None,
    tolerance: float | None = None,
) -> bool:
    """True if derivatives of `function(*args)` match central differences; else AssertionError.

    Each element of a small argument is tried, and a few random directions of a large one.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    inputs, result = record(tape := Tape(), function, args, positions)
    value, random = as_array(result), np.random.default_rng(0)
    weights = random.standard_normal(value.shape).astype(value.dtype)
    if value.dtype.kind == "c":
        weights = weights + 1j * random.standard_normal(value.shape).astype(value.dtype)
    gradients = Request(tape, [result], inputs, reverse=True).run([weights])
    for position, given, gradient in zip(positions, inputs, gradients, strict=True):
        point, gradient = as_array(args[position]), as_array(gradient)
        dtypes = gradient.dtype, value.dtype
        if any(kind_of(dtype) == "f" and dtype.itemsize == 2 for dtype in dtypes):
            raise TypeError("finite differences need floats of 32 or 64 bits")
        if not all(dtype.kind in "fc" for dtype in dtypes):
            raise TypeError("gradcheck takes arrays of plain floats; view structs as such")
        usual = _DEFAULTS[min(gradient.real.itemsize, value.real.itemsize)]
        h, allowed = step or usual[0], tolerance or usual[1]

        def at(x: NDArray[Any], position: int = position) -> NDArray[Any]:
            moved = list(args)
            moved[position] = asblock(x) if isinstance(args[position], MemoryBlock) else x[()]
            return np.asarray(as_array(function(*moved)), np.result_type(value, np.float64))

        directions = list(_directions(point.shape, random))
        if gradient.dtype.kind == "c":
            directions += [(f"the imaginary part of {name}", 1j * x) for name, x in directions]
        for name, direction in directions:
            ahead, behind = (np.array(point + s * direction, gradient.dtype) for s in (h, -h))
            expected = (at(ahead) - at(behind)) / (2 * h)
            forward = as_array(Request(tape, [given], [result], reverse=False).run([direction])[0])
            noise = 8 * np.finfo(value.dtype).eps * np.abs(value) / h
            slack = allowed * (np.abs(expected) + np.abs(expected).max(initial=0)) + noise
            trials = (
                ("forward", forward, expected, slack),
                (
                    "reverse",
                    np.vdot(gradient, direction).real,
                    np.vdot(weights, expected).real,
                    None,
                ),
            )
            for mode, found, wanted, room in trials:
                room = np.sqrt(np.sum(np.abs(weights * slack) ** 2)) if room is None else room
                if (wrong := np.flatnonzero(~(np.abs(found - wanted) <= room))).size:
                    raise AssertionError(
                        f"{mode} mode gives {np.ravel(found)[wrong[0]]:.9g} along {name} of "
                        f"argument {position}, and finite differences "
                        f"{np.ravel(wanted)[wrong[0]]:.9g} (step {h:g}, tolerance {allowed:g})"
                    )
    return True


def _directions(
    shape: tuple[int, ...], random: np.random.Generator
) -> Iterator[tuple[str, NDArray[Any]]]:
    if np.prod(shape) > _EVERY_ELEMENT_UP_TO:
        for _ in range(_RANDOM_DIRECTIONS):
            yield "a random direction", random.uniform(-1, 1, shape)
        return
    for index in np.ndindex(shape):
        (direction := np.zeros(shape))[index] = 1
        yield f"element {list(index)}", direction
