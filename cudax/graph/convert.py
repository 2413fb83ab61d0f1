"""Takes edges from other libraries' objects, without importing those libraries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from clcuda.cudax.graph.adjacency import Adjacency
from clcuda.cudax.graph.columns import Column, choose_columns, stated_direction, type_column
from clcuda.cudax.graph.csr import Array, Edges
from clcuda.cudax.graph.guesses import SAMPLE
from clcuda.cudax.graph.ids import VertexIds, id_array, number


def weight_array(values: Any, count: int, name: str = "weights") -> Array:
    """`count` finite weights: float32 where they came so, else float64."""
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    array = np.asarray(values if hasattr(values, "__len__") else list(values))
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {count} edges")
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    try:
        array = array.astype(np.float32 if single else np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    if not (finite := np.isfinite(array)).all():
        at = int(finite.argmin())
        what = "NaN or missing" if np.isnan(array[at]) else "infinite"
        raise ValueError(f"{name}[{at}] is {what}; a weight must be a finite number")
    return array


def from_scipy(matrix: Any, vertices: Any, directed: bool | None) -> tuple[VertexIds, Edges, bool]:
    if not hasattr(matrix, "tocsr"):
        raise TypeError(f"matrix must be a SciPy sparse matrix, not {type(matrix).__name__}")
    count = matrix.shape[0]
    if matrix.shape != (count, count):
        raise ValueError(f"an adjacency matrix is square, but this has shape {matrix.shape}")
    names = id_array(range(count) if vertices is None else vertices, "vertices")
    if len(names) != count:
        raise ValueError(f"vertices has {len(names)} ids, but the matrix has {count} rows")
    rows = matrix.tocsr(copy=True)
    rows.sum_duplicates()  # which is what repeated entries mean to SciPy
    entries = rows.tocoo(copy=False)
    symmetric = not directed and _is_symmetric(rows)
    keep = entries.row <= entries.col if symmetric else np.ones(entries.nnz, bool)
    weights = None
    if entries.dtype.kind == "b":
        keep &= entries.data
    else:
        weights = weight_array(entries.data, entries.nnz, "matrix.data")[keep]
    edges = Edges([entries.row[keep], entries.col[keep]], weights)
    return number([], names)[0], edges, not symmetric if directed is None else directed


def _is_symmetric(rows: Any) -> bool:
    columns = rows.tocsc()
    parts = ("indptr", "indices", "data")
    return all(np.array_equal(getattr(rows, part), getattr(columns, part)) for part in parts)


def from_adjacency(adjacency: Adjacency) -> tuple[VertexIds, Edges]:
    """The adjacency must list each edge once."""
    nodes, weights = adjacency.nodes, None
    if (values := adjacency.values) is not None:
        weights = weight_array(values, len(values), f"the edges' {adjacency.weight!r}")
    ids = id_array(nodes, "nodes") if adjacency.numbered else np.fromiter(nodes, object, len(nodes))
    return VertexIds(ids), Edges([adjacency.rows(), adjacency.neighbours], weights)


def from_dataframe(
    frame: Any, source: Column, target: Column, weight: Column, directed: bool | None
) -> tuple[Edges, bool | None]:
    """The frame's edges, with the user's ids still in `ends`, and their direction if it says."""
    if isinstance(frame, Mapping):
        labels = list(frame)
    elif hasattr(frame, "columns"):
        labels = list(frame.column_names if hasattr(frame, "column_names") else frame.columns)
    else:
        raise TypeError(f"frame must be a data frame or a dict, not {type(frame).__name__}")
    width = len(labels)
    levels = getattr(getattr(frame, "index", None), "names", ())
    labels += [level for level in levels if level is not None and level not in labels]

    def values(at: int) -> Any:
        return frame[labels[at]] if at < width else frame.index.get_level_values(labels[at])

    def is_numeric(column: int) -> bool:
        return np.asarray(values(column)[:1000]).dtype.kind in "iuf"

    def sample(column: int) -> Array:
        first = np.asarray(values(column)[:SAMPLE])
        return first.astype(float) if first.dtype.kind in "biuf" else np.full(len(first), np.nan)

    def by_label(choice: Column) -> Column:
        return str(choice) if type(choice) is int and choice in labels else choice

    names = [str(label) for label in labels]
    source, target, weight = map(by_label, (source, target, weight))
    *id_columns, weight_column = choose_columns(
        names, len(names), is_numeric, sample, source, target, weight, range(width, len(names))
    )
    ends = [id_array(values(at), names[at]) for at in id_columns if at is not None]
    if len(ends[0]) != len(ends[1]):
        raise ValueError(f"there are {len(ends[0])} sources but {len(ends[1])} targets")
    if directed is None and (types := type_column(names, id_columns)) is not None:
        directed = stated_direction(set(map(str, np.asarray(values(types)))))
    if weight_column is None:
        return Edges(ends), directed
    weights = weight_array(values(weight_column), len(ends[0]), names[weight_column])
    return Edges(ends, weights), directed
