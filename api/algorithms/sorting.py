"""A stable radix sort, a byte of the keys at a time from the least significant."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import (
    Output,
    Result,
    on_host,
    packed,
    require_rows,
    require_vector,
    row_words,
    scratch,
)
from clcuda.api.algorithms.segments import launch, segment_count
from clcuda.api.algorithms.sums import scan_into
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe

_SEGMENT = 8192
_DIGITS = 256
_MOST_KEYS = 2**32 - 1


def sort_by_key(keys: Any, values: Any) -> tuple[Result, Result]:
    """New arrays of the keys in ascending order and of the rows of `values` in that same order.

    Equal keys keep their order, and NaNs come last.
    """
    guide = describe(keys, "argument keys of sort_by_key")
    rows = describe(values, "argument values of sort_by_key")
    dtype = guide.dtype
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8) or not dtype.isnative:
        raise TypeError(f"{guide.name} must hold integers or floats of 32 or 64 bits, not {dtype}")
    n = require_vector(guide)
    require_rows(rows, guide)
    if n > _MOST_KEYS:
        raise ValueError(f"{guide.name} has {n} elements; the limit is {_MOST_KEYS}")
    for_host = on_host(guide, rows)
    keys_out, rows_out = Output(dtype, (n,), for_host), Output(rows.dtype, rows.shape, for_host)
    guide, rows = packed(keys, guide), packed(values, rows)
    word, width = row_words(rows)
    with Session(current_device()) as session:
        if (word.itemsize, width) == (4, 1):
            _sort(session, guide, rows, keys_out.buffer, rows_out.buffer)
        else:
            order = scratch(np.uint32, n)
            launch(session, "count-up", n, order)
            _sort(session, guide, order, keys_out.buffer, order)
            launch(session, "gather-rows", n, order, width, rows, rows_out.buffer, item=word)
    return keys_out.result(), rows_out.result()


def _sort(
    session: Session, keys: Buffer, values: Buffer, keys_out: Buffer, values_out: Buffer
) -> None:
    """Sort keys with values of 32 bits. The passes alternate, and the last fills the outputs."""
    n, dtype = keys.size, keys.dtype
    bits = np.dtype(f"u{dtype.itemsize}")
    sign = 0 if dtype.kind == "u" else 1 << 8 * dtype.itemsize - 1
    infinity = int(np.array(np.inf, dtype).view(bits)) if dtype.kind == "f" else 0
    targets = (scratch(bits, n), scratch(np.uint32, n)), (keys_out, values_out)
    counts, starts = (scratch(np.uint32, _DIGITS * segment_count(n, _SEGMENT)) for _ in range(2))
    for byte in range(dtype.itemsize):
        digits, target = (keys, sign, infinity, 8 * byte), targets[byte % 2]
        launch(session, "count-digits", n, *digits, counts, item=bits, segment=_SEGMENT)
        scan_into(session, counts, starts, np.uint32, exclusive=True)
        launch(
            session,
            "place-by-digit",
            n,
            *digits,
            starts,
            values,
            *target,
            item=bits,
            segment=_SEGMENT,
        )
        keys, values = target
