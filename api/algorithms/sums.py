"""Sums and running sums, added in an order that is the same from run to run."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import (
    Axes,
    Output,
    Result,
    chosen_axes,
    on_host,
    packed,
    require_numbers,
    require_vector,
    unset,
)
from clcuda.api.algorithms.launching import SEGMENT, Kernels, blocks_may_wait, clear, count_of
from clcuda.api.algorithms.reductions import Reduction, reduce, segment_sums
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import element_dtype, kind_of
from clcuda.lang.limits import WARP

_TILE_WARPS, _TILE_ITEMS = 8, 15


def sum(array: Any, axis: Axes = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    """The sum of all elements, as a NumPy scalar, or the sums along the given axes.

    Without a `dtype`, integers and bools are added in 64 bits, and 16-bit floats as float32.
    """
    x = describe(array, "the array given to sum")
    require_numbers(x)
    result = _result_dtype(x, dtype)
    total = _wrapping(result)
    return reduce(Reduction("sum", total, total), array, x, chosen_axes(x, axis), keepdims, result)


def scan(array: Any, *, exclusive: bool = False, dtype: Any = None) -> Result:
    """The running sums of an array of one axis, with the dtype that `sum` would give.

    An exclusive scan starts at zero: each sum leaves out the element in its own place.
    """
    x = describe(array, "the array given to scan")
    require_vector(x)
    require_numbers(x)
    result = _result_dtype(x, dtype)
    with Session(current_device()) as session:
        out = Output(result, x.shape, on_host(x), session)
        scan_into(session, packed(array, x), out.buffer, _wrapping(result), bool(exclusive))
    return out.result()


def sums_through_segments(session: Session, x: Buffer, total: Any) -> Buffer:
    """For each segment, the sum of `x` from its start to that segment's end."""
    sums = segment_sums(session, x, np.dtype(total))
    if sums.size == 1:
        return sums
    through = unset(session, total, sums.size)
    scan_into(session, sums, through, total, exclusive=False)
    return through


def scan_into(session: Session, x: Buffer, out: Buffer, total: Any, exclusive: bool) -> None:
    total = np.dtype(total)
    if blocks_may_wait(session) and total.kind != "c":
        _scan_in_one_pass(session, x, out, total, exclusive)
        return
    is_long = x.size > SEGMENT
    through = sums_through_segments(session, x, total) if is_long else unset(session, total, 0)
    kernels = Kernels(session, "scans", item=x.dtype, total=total)
    kernels.on_segments("scan-segments", x.size, x, through, exclusive, out)


def _scan_in_one_pass(
    session: Session, x: Buffer, out: Buffer, total: np.dtype[Any], exclusive: bool
) -> None:
    tiles = level = count_of(x.size, WARP * _TILE_WARPS * _TILE_ITEMS)
    nodes = 0
    while level > 1:
        nodes, level = nodes + level, count_of(level, WARP)
    state = unset(session, np.uint64, 1 + nodes * total.itemsize // 4)
    if tiles > 1:
        clear(session, state)
    kernels = Kernels(session, "scans", _TILE_WARPS, item=x.dtype, total=total, items=_TILE_ITEMS)
    kernels.on_blocks("scan-tiles", tiles, x.size, x, exclusive, state, out)


def _result_dtype(x: Buffer, wanted: Any) -> np.dtype[Any]:
    kind = kind_of(x.dtype)
    if wanted is None:
        if kind in "fc":
            return np.promote_types(x.dtype, np.float32)
        return np.dtype(np.uint64 if kind == "u" else np.int64)
    result = element_dtype(wanted)
    if kind == "c":
        if result.name not in ("complex64", "complex128"):
            raise TypeError(f"dtype must be complex to add {x.dtype}, not {result}")
    elif result.kind not in ("f" if kind == "f" else "iuf") or result.itemsize not in (4, 8):
        allowed = "a float" if kind == "f" else "an integer or a float"
        raise TypeError(f"dtype must be {allowed} of 32 or 64 bits to add {x.dtype}, not {result}")
    return result


def _wrapping(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Signed overflow is a fault in a kernel, so signed sums are made with the unsigned twin."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype
