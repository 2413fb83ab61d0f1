"""Compaction: the rows that a mask picks, in order."""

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
)
from clcuda.api.algorithms.launching import Kernels
from clcuda.api.algorithms.sums import sums_through_segments
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.describe import describe


def compact(values: Any, keep: Any) -> Result:
    """`values[keep]` for an array of bools with one for each row of `values`."""
    rows = describe(values, "argument values of compact")
    mask = describe(keep, "argument keep of compact")
    if mask.dtype != np.bool_:
        raise TypeError(f"{mask.name} must hold bools, not {mask.dtype}")
    n = require_vector(mask)
    require_rows(rows, mask)
    for_host = on_host(rows, mask)
    if not n:
        return Output(rows.dtype, rows.shape, for_host).result()
    rows, mask = packed(values, rows), packed(keep, mask)
    word, width = row_words(rows)
    with Session(current_device()) as session:
        through = sums_through_segments(session, mask, np.uint64)
        assert through.block is not None
        out = Output(rows.dtype, (int(through.block[-1]), *rows.shape[1:]), for_host, session)
        kernels = Kernels(session, "rows", item=word)
        kernels.on_segments("keep-rows", n, mask, through, width, rows, out.buffer)
    return out.result()
