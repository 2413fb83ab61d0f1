"""Stable sorts, in NumPy's order: NaNs come last, and the two zeros are equal."""

from __future__ import annotations

import operator
from math import prod
from typing import Any

import numpy as np

from clcuda.api.algorithms.arrays import (
    Output,
    Result,
    chosen_axes,
    on_host,
    packed,
    require_numbers,
    require_rows,
    require_vector,
    row_words,
    unset,
)
from clcuda.api.algorithms.launching import Kernels, convert, count_of
from clcuda.api.algorithms.radix import radix_sort, require_sortable_size
from clcuda.api.devices.registry import current_device
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.describe import describe

_SHORT_LINE = 128  # up to this length, comparing all pairs takes fewer steps than a radix sort


def sort(array: Any, axis: int | None = -1) -> Result:
    """A copy of the array that is sorted along `axis`, or with None, flattened and sorted."""
    return _sorted(array, describe(array, "the array given to sort"), axis, indexed=False)


def argsort(array: Any, axis: int | None = -1) -> Result:
    """The indices that would sort the array along `axis`. Equal elements keep their order."""
    return _sorted(array, describe(array, "the array given to argsort"), axis, indexed=True)


def sort_by_key(keys: Any, values: Any) -> tuple[Result, Result]:
    """New arrays of the keys in ascending order and of the rows of `values` in that same order.

    Equal keys keep their order, and NaNs come last.
    """
    guide = describe(keys, "argument keys of sort_by_key")
    rows = describe(values, "argument values of sort_by_key")
    kind, n = require_numbers(guide), require_vector(guide)
    require_rows(rows, guide)
    require_sortable_size(guide)
    for_host = on_host(guide, rows)
    guide, rows = packed(keys, guide), packed(values, rows)
    word, width = row_words(rows)
    with Session(current_device()) as session:
        keys_out = Output(guide.dtype, (n,), for_host, session)
        rows_out = Output(rows.dtype, rows.shape, for_host, session)
        if (word.itemsize, width) == (4, 1) and kind != "c":
            radix_sort(session, guide, rows, keys_out.buffer, rows_out.buffer)
        else:
            order = order_of(session, guide, keys_out.buffer)
            kernels = Kernels(session, "rows", item=word)
            kernels.on_elements("gather-rows", n, order, width, rows, rows_out.buffer)
    return keys_out.result(), rows_out.result()


def order_of(session: Session, x: Buffer, sorted_out: Buffer | None = None) -> Buffer:
    """The positions of all elements in sorted order, as uint32."""
    n, order = x.size, unset(session, np.uint32, x.size)
    if x.dtype.kind != "c":
        radix_sort(session, x, None, sorted_out, order)
        return order
    part = np.dtype(f"f{x.dtype.itemsize // 2}")
    parts, groups = unset(session, part, n), unset(session, np.uint8, n)
    between = unset(session, np.uint32, n)
    kernels = Kernels(session, "orders", item=x.dtype, total=part)
    kernels.on_elements("imaginary-parts", n, x, parts)
    radix_sort(session, parts, values_out=order)
    kernels.on_elements("real-parts", n, order, x, parts)
    radix_sort(session, parts, order, values_out=between)
    kernels = Kernels(session, "orders", item=x.dtype, total=groups.dtype)
    kernels.on_elements("nan-groups", n, between, x, groups)
    radix_sort(session, groups, between, values_out=order)
    if sorted_out:
        kernels = Kernels(session, "rows", item=x.dtype)
        kernels.on_elements("gather-rows", n, order, 1, x, sorted_out)
    return order


def sort_into(session: Session, x: Buffer, out: Buffer) -> None:
    if x.dtype.kind == "c":
        order_of(session, x, out)
    else:
        radix_sort(session, x, keys_out=out)


def _sorted(array: Any, x: Buffer, axis: int | None, indexed: bool) -> Result:
    require_numbers(x)
    require_sortable_size(x)
    shape = (x.size,) if axis is None else x.shape
    at = 0 if axis is None else chosen_axes(x, operator.index(axis))[0]
    n, length, inner = x.size, shape[at], prod(shape[at + 1 :])
    dtype = np.dtype(np.int64) if indexed else x.dtype
    with Session(current_device()) as session:
        out = Output(dtype, shape, on_host(x), session)
        x = packed(array, x)
        kernels = Kernels(session, "orders", item=x.dtype, result=dtype, indexed=indexed)
        if length <= _SHORT_LINE or not n:
            kernels.on_elements("sort-short-lines", n, length, inner, x, out.buffer)
        elif length < n:
            order = _order_in_lines(session, x, length, inner)
            kernels.on_elements("fill-lines", n, length, inner, order, x, out.buffer)
        elif indexed:
            convert(session, order_of(session, x), out.buffer, dtype)
        else:
            sort_into(session, x, out.buffer)
    return out.result()


def _order_in_lines(session: Session, x: Buffer, length: int, inner: int) -> Buffer:
    """Sort all elements, and then by their lines, which keeps each line in order."""
    n, order = x.size, order_of(session, x)
    lines, by_line = (unset(session, np.uint32, n) for _ in range(2))
    Kernels(session, "orders").on_elements("lines-of", n, length, inner, order, lines)
    passes = count_of((n // length - 1).bit_length(), 8)
    radix_sort(session, lines, order, values_out=by_line, passes=passes)
    return by_line
