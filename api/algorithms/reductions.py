"""Reduces an array along axes, in a tree whose shape depends on the array's shape alone."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.algorithms.arrays import Output, on_host, packed, unset
from clcuda.api.algorithms.launching import SEGMENT, Kernels, count_of
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Call, Session, observer, promised, read_back, summing
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import kind_of, type_of
from clcuda.api.memory.watchers import WATCHERS
from clcuda.lang.limits import WARP

_STEPS = 64  # the elements that one thread takes from a column
_NO_PLACES = describe(np.empty(0, np.int64), "a working array")  # quicker than an empty block


class Reduction(NamedTuple):
    """`operation` is "sum", "min" or "max". It works in the type `total`, and stores `result`.

    One that `gives_places` of the first extremes has only one run of axes.
    """

    operation: str
    total: np.dtype[Any]
    result: np.dtype[Any]
    gives_places: bool = False

    @property
    def is_indexed(self) -> bool:
        """Whether values travel with their places. Complex NaNs differ, and the first wins."""
        return self.gives_places or (self.operation != "sum" and self.total.kind == "c")


def reduce(
    reduction: Reduction,
    array: Any,
    x: Buffer,
    axes: tuple[int, ...],
    keepdims: bool,
    dtype: np.dtype[Any],
) -> Any:
    """The result as `dtype`: an array, or a scalar if it has no axes. `x` describes `array`."""
    sizes = [(1 if axis in axes else size, axis) for axis, size in enumerate(x.shape)]
    shape = tuple(size for size, axis in sizes if keepdims or axis not in axes)
    if not x.size:
        return Output(dtype, shape, on_host(x)).result() if shape else dtype.type(0)
    with Session(current_device()) as session:
        out = Output(dtype, shape or (1,), bool(shape) and on_host(x), session)
        values = packed(array, x)
        *earlier, last = _runs(x.shape, axes)
        for run in earlier:
            values = _along(session, reduction, values, run, None)

        def as_atomics() -> Call | None:
            if reduction.operation != "sum" or shape:
                return None
            if reduction.total.kind != "f" or kind_of(values.dtype) != "f":
                return None
            kernels = _kernels(session, reduction, values.dtype)
            return kernels.call_on_elements("add-each", values.size, values, out.buffer)

        with summing(session, as_atomics):
            _along(session, reduction, values, last, out.buffer)
    if shape:
        return out.result()
    if (later := promised(out.buffer)) is not None:
        return later
    found = out.result()[0]
    if kind_of(dtype) in "fc":
        data = read_back(out.buffer, type_of(dtype), found.tobytes())
        return data.traced(type_of(dtype)) if isinstance(data, Sourced) else found
    return found


def segment_sums(session: Session, x: Buffer, total: np.dtype[Any]) -> Buffer:
    sums, none = unset(session, total, count_of(x.size, SEGMENT)), unset(session, np.int64, 0)
    kernels = _kernels(session, Reduction("sum", total, total), x.dtype)
    kernels.on_warps("reduce-rows", sums.size, x.size, sums.size, True, x, none, sums, none)
    return sums


def _runs(shape: tuple[int, ...], axes: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
    """For each run of neighbouring axes: the sizes before it, of it, and of what is left after."""
    end, inner = len(shape), 1
    for axis in reversed(range(len(shape))):
        if axis not in axes:
            end, inner = axis, inner * shape[axis]
        elif axis - 1 not in axes:
            yield prod(shape[:axis]), prod(shape[axis:end]), inner
    if not axes:
        yield prod(shape), 1, 1


def _kernels(session: Session, reduction: Reduction, item: np.dtype[Any]) -> Kernels:
    operation, total, result, _ = reduction
    words = {"operation": operation, "indexed": reduction.is_indexed, "segment": SEGMENT}
    return Kernels(session, "reductions", 0, item=item, total=total, result=result, **words)


def _along(
    session: Session,
    reduction: Reduction,
    x: Buffer,
    shape: tuple[int, int, int],
    out: Buffer | None,
) -> Buffer:
    """Reduce the middle axis of `shape`. Each launch leaves a shorter one."""
    outer, length, inner = shape
    is_plain_host = session.device.is_host and observer.get() is None and not WATCHERS
    places, is_first = (
        _NO_PLACES if is_plain_host else unset(session, np.int64, 0),
        True,
    )
    while is_first or length > 1:
        if by_warp := inner == 1 and length >= WARP:
            parts = count_of(length, SEGMENT)
        else:
            across = count_of(WARP, inner) if length > _STEPS else 1
            stretch = across * _STEPS
            parts = length // stretch * across + min(across, length % stretch)
        size = outer * parts * inner
        values, found = (out if parts == 1 else None), None
        if reduction.gives_places:
            values, found = None, values
        results = (
            values or unset(session, reduction.result, size),
            (found or unset(session, np.int64, size)) if reduction.is_indexed else places,
        )
        kernels, arrays = _kernels(session, reduction, x.dtype), (is_first, x, places, *results)
        if by_warp:
            kernels.on_warps("reduce-rows", size, length, parts, *arrays)
        else:
            layout = length, inner, parts, across, stretch
            kernels.on_elements("reduce-columns", size, *layout, *arrays)
        (x, places), length, is_first = results, parts, False
    return x
