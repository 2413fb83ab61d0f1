"""Refuses a guess at a table's columns that its values speak against."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from clcuda.cudax.graph.csr import Array

SAMPLE = 200

Sample = Callable[[int], Array]
"""A column's first `SAMPLE` values as floats, with NaN for what is no number."""

_UNIX_SECONDS = 3e8, 2.5e9  # 1979 to 2049
_FEWEST_YEARS = 5


def refuse_times(values: Array, column: str | int) -> None:
    """Raises if what was taken for weights, for want of another column, looks like times."""
    values = values[np.isfinite(values) & (values > 0)]  # 0 and -1 often stand for unknown
    if len(values) and (kind := _kind_of_time(values)):
        raise ValueError(
            f"column {column!r} looks like {kind}, such as {values[0]:.0f}; if it is the weight "
            f"column, say so with weight={column!r}, and else pass weight=False"
        )


def _kind_of_time(values: Array) -> str | None:
    def between(low: float, high: float) -> bool:
        return bool(np.mean((low <= values) & (values <= high)) >= 0.9)

    for unit in (1, 1e3, 1e6, 1e9):
        # A round number there, such as 1e9, more likely stands for "no limit".
        if between(*(unit * end for end in _UNIX_SECONDS)) and (values % (1e6 * unit)).any():
            return "Unix times"
    if (values % 1).any():
        return None
    for unit in (1, 10**6):  # 20240501, and the same with the time of day
        month, day = np.divmod(values // unit % 10**4, 100)
        is_date = ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
        if is_date and between(1900e4 * unit, 2100e4 * unit):
            return "dates"
    is_varied = len(values) >= _FEWEST_YEARS and values.min() < values.max()
    return "years" if is_varied and between(1900, 2050) else None


def refuse_matrix(sample: Sample, columns: Sequence[int]) -> None:
    """Raises if the columns hold a square matrix, perhaps with labels above or beside it."""
    rows, width = len(sample(columns[0])), len(columns)
    if not rows or width < 2 or abs(rows - min(width, SAMPLE)) > 1:
        return
    table = np.column_stack([sample(at) for at in columns[: SAMPLE + 1]])
    if np.isnan(table[0, 0]):  # a column of labels, or the corner above one
        table, width = table[:, 1:], width - 1
        rows -= (rows > width or width >= SAMPLE) and _is_heading(table[0])
    elif width > 2 and (rows > width or width >= SAMPLE):
        rows -= _is_heading(table[0])
    is_square = rows == width or SAMPLE - 1 <= rows < width
    if is_square and _is_adjacency(table[len(table) - rows :, :rows]):
        raise ValueError(
            f"this looks like an adjacency matrix of {width} vertices, which Graph.from_scipy "
            "takes; if each row is an edge, say so with source=0 and target=1"
        )


def _is_heading(row: Array) -> bool:
    """Whether the row names or numbers the columns."""
    return bool(np.isnan(row).all() or (row[0] in (0, 1) and (np.diff(row) == 1).all()))


def _is_adjacency(square: Array) -> bool:
    """Few lists of edges are square, and only those of two or three rows are common."""
    if len(square) < 2 or np.isnan(square).any():
        return False
    is_binary, diagonal = bool(np.isin(square, (0, 1)).all()), square.diagonal()
    is_symmetric = bool((square == square.T).all())
    if len(square) == 2:  # with an empty diagonal, a symmetric one is one edge either way
        return is_binary and not (is_symmetric and not diagonal.any() and square.any())
    is_even = is_symmetric and bool((diagonal == diagonal[0]).all())
    return is_binary or is_even or not diagonal.any() or (is_symmetric and len(square) > 3)
