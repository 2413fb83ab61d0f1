"""Sums and running sums, added in a tree whose shape depends on the length alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import Output, Result, on_host, packed, require_vector, scratch
from clcuda.api.algorithms.segments import SEGMENT, launch, segment_count
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session, read_back
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import element_dtype, kind_of, type_of

_COMPLEX = (np.complex64, np.complex128)


def sum(array: Any, *, dtype: Any = None) -> Any:
    """The sum of all elements, as a NumPy scalar.

    Without a `dtype`, integers and bools are added in 64 bits, and 16-bit floats as float32.
    """
    x = describe(array, "the array given to sum")
    result = _result_dtype(x, dtype)
    if not x.size:
        return result.type(0)
    total = _wrapping(result)
    with Session(current_device()) as session:
        x = segment_sums(session, packed(array, x), total)
        while x.size > 1:
            x = segment_sums(session, x, total)
    assert x.block is not None
    found = x.block[0].view(result)
    if result.kind in "fc":
        data = read_back(x, type_of(result), found.tobytes())
        return data.traced(type_of(result)) if isinstance(data, Sourced) else found
    return found


def scan(array: Any, *, exclusive: bool = False, dtype: Any = None) -> Result:
    """The running sums of an array of one axis, with the dtype that `sum` would give.

    An exclusive scan starts at zero: each sum leaves out the element in its own place.
    """
    x = describe(array, "the array given to scan")
    require_vector(x)
    result = _result_dtype(x, dtype)
    out = Output(result, x.shape, on_host(x))
    with Session(current_device()) as session:
        scan_into(session, packed(array, x), out.buffer, _wrapping(result), bool(exclusive))
    return out.result()


def segment_sums(session: Session, x: Buffer, total: Any) -> Buffer:
    sums = scratch(total, segment_count(x.size))
    launch(session, "segment-sums", x.size, x, sums, item=x.dtype, total=total)
    return sums


def sums_through_segments(session: Session, x: Buffer, total: Any) -> Buffer:
    """For each segment, the sum of `x` from its start to that segment's end."""
    sums = segment_sums(session, x, total)
    if sums.size == 1:
        return sums
    through = scratch(total, sums.size)
    scan_into(session, sums, through, total, exclusive=False)
    return through


def scan_into(session: Session, x: Buffer, out: Buffer, total: Any, exclusive: bool) -> None:
    through = sums_through_segments(session, x, total) if x.size > SEGMENT else scratch(total, 0)
    launch(session, "segment-scans", x.size, x, through, exclusive, out, item=x.dtype, total=total)


def _result_dtype(x: Buffer, wanted: Any) -> np.dtype[Any]:
    kind = kind_of(x.dtype)
    if x.dtype in _COMPLEX:
        if (result := x.dtype if wanted is None else element_dtype(wanted)) not in _COMPLEX:
            raise TypeError(f"dtype must be complex to add {x.dtype}, not {result}")
        return result
    if kind not in "biuf" or x.dtype.itemsize > 8 or not x.dtype.isnative:
        raise TypeError(f"{x.name} must hold bools or numbers, not {x.dtype}")
    if wanted is None:
        if kind == "f":
            return np.promote_types(x.dtype, np.float32)
        return np.dtype(np.uint64 if kind == "u" else np.int64)
    result = element_dtype(wanted)
    if result.kind not in ("f" if kind == "f" else "iuf") or result.itemsize not in (4, 8):
        allowed = "a float" if kind == "f" else "an integer or a float"
        raise TypeError(f"dtype must be {allowed} of 32 or 64 bits to add {x.dtype}, not {result}")
    return result


def _wrapping(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Signed overflow is a fault in a kernel, so signed sums are made with the unsigned twin."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype
