"""Compressed sparse rows, built from numbered edges with few temporary arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_EDGES = 2**32 - 1
_STEP = 2**18
_MERGERS = {"min": np.minimum, "max": np.maximum, "sum": np.add}


def slices(length: int) -> Iterator[slice]:
    """Cuts 0..length into pieces whose temporaries fit in the cache."""
    for start in range(0, length, _STEP):
        yield slice(start, min(start + _STEP, length))


class Part(NamedTuple):
    """The rows of a subgraph, and where the whole graph stores each of their entries."""

    offsets: Array
    indices: Array
    entries: Array


@dataclass(frozen=True, eq=False)
class Csr:
    """Vertex v's neighbours are `indices[offsets[v]:offsets[v + 1]]`, ascending and distinct."""

    offsets: Array
    indices: Array
    weights: Array | None

    def __post_init__(self) -> None:
        for array in (self.offsets, self.indices, self.weights):
            if array is not None:
                array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Csr, (self.offsets, self.indices, self.weights)

    def degrees(self) -> Array:
        return np.diff(self.offsets)

    def rows(self) -> Array:
        """The vertex that each entry leaves."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.degrees())

    def entry(self, row: int, column: int) -> int:
        """Where the arc from `row` to `column` is stored, or -1."""
        start, stop = self.offsets[row : row + 2].tolist()
        at: int = start + int(self.indices[start:stop].searchsorted(np.int32(column)))
        return at if at < stop and self.indices[at] == column else -1

    def entries(self, rows: Array, columns: Array) -> Array:
        """Where each of these arcs, which all exist, is stored."""
        keys = self.rows().astype(np.int64) << 32 | self.indices
        found: Array = keys.searchsorted(rows.astype(np.int64) << 32 | columns)
        return found

    def part(self, inside: Array | None, entries: Array) -> Part:
        """The flagged rows, or all, with these of their entries, which ascend."""
        starts, indices = self.offsets, self.indices.take(entries)
        if inside is not None:
            starts = starts[np.append(inside, True)]
            indices = (np.cumsum(inside, dtype=np.int32) - 1).take(indices)
        return Part(entries.searchsorted(starts), indices, entries)


@dataclass
class Edges:
    """Edges between positions. Building takes the arrays out, to free each as soon as it can."""

    ends: list[Array]
    weights: Array | None = None


class RepeatedEdgeError(Exception):
    """Carries the positions of an edge that may not repeat, and any two weights that differ."""


def build(edges: Edges, count: int, directed: bool, duplicates: str | None) -> Csr:
    """The rows of `count` vertices. An undirected edge is stored both ways, a self loop once."""
    keys = _packed(edges, directed)
    weights, edges.weights = edges.weights, None
    if weights is None:
        keys.sort()
        fresh = _run_starts(keys)
        if duplicates == "sum" and not fresh.all():
            weights = np.diff(np.flatnonzero(fresh), append=len(keys)).astype(np.float64)
    else:
        order = keys.argsort()
        keys, order = keys[order], order.astype(np.uint32)
        fresh = _run_starts(keys)
        if duplicates is None:
            _refuse_conflicts(keys, weights, order, fresh)
        weights = _merged(weights, order, fresh, duplicates)
        del order
    if not fresh.all():
        if duplicates == "error":
            raise RepeatedEdgeError(*divmod(int(keys[fresh.argmin()]), 2**32))
        keys = keys[fresh]
    del fresh
    offsets, indices = _row_starts(keys, count), _low_halves(keys)
    del keys
    upper = Csr(offsets, indices, weights)
    return upper if directed else _mirrored(upper)


def _packed(edges: Edges, directed: bool) -> Array:
    """One integer an edge, which sorts by source and then by target."""
    targets, sources = edges.ends.pop(), edges.ends.pop()
    if len(sources) > MAX_EDGES:
        raise ValueError(f"{len(sources):,} edges are more than the limit of {MAX_EDGES:,}")
    keys = np.empty(len(sources), np.int64)
    for part in slices(len(keys)):
        high, low = sources[part], targets[part]
        if not directed:
            high, low = np.minimum(high, low), np.maximum(high, low)
        keys[part] = high.astype(np.int64) << 32 | low
    return keys


def _run_starts(keys: Array) -> Array:
    fresh = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    return fresh


def _refuse_conflicts(keys: Array, weights: Array, order: Array, fresh: Array) -> None:
    for part in slices(len(keys)):
        repeats = np.flatnonzero(~fresh[part]) + part.start
        before, after = weights[order[repeats - 1]], weights[order[repeats]]
        for at in np.flatnonzero(before != after):
            edge = divmod(int(keys[repeats[at]]), 2**32)
            raise RepeatedEdgeError(*edge, *sorted([before[at], after[at]]))


def _merged(weights: Array, order: Array, fresh: Array, rule: str | None) -> Array:
    """One weight for each run of equal edges; `order` says which input edge lies where."""
    merged: Array
    if fresh.all():
        merged = weights[order]
    elif rule is None:
        merged = weights[order[fresh]]
    elif rule in _MERGERS:
        with np.errstate(over="ignore"):
            merged = _MERGERS[rule].reduceat(weights[order], np.flatnonzero(fresh))
        if not np.isfinite(merged).all():
            raise ValueError(f"the sum of a repeated edge's weights overflows {weights.dtype}")
    else:
        pick = np.minimum if rule == "first" else np.maximum
        merged = weights[pick.reduceat(order, np.flatnonzero(fresh))]
    return merged


def _offsets(starts: Array) -> Array:
    return starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)


def _row_starts(keys: Array, count: int) -> Array:
    return _offsets(keys.searchsorted(np.arange(count + 1, dtype=np.int64) << 32))


def _low_halves(keys: Array) -> Array:
    return keys.astype(np.int32)


def _by_column(csr: Csr) -> tuple[Array, Array]:
    """The entries in a stable order by column, and where each column starts among them."""
    keys = np.empty(len(csr.indices), np.int64)
    for part in slices(len(keys)):
        keys[part] = csr.indices[part].astype(np.int64) << 32 | np.arange(part.start, part.stop)
    keys.sort()
    return keys.astype(np.uint32), _row_starts(keys, len(csr.offsets) - 1)


def transposed(csr: Csr) -> Csr:
    """The same arcs, listed by the vertex that they enter."""
    if len(csr.indices) > MAX_EDGES:
        raise ValueError(f"cannot transpose more than {MAX_EDGES:,} arcs")
    order, offsets = _by_column(csr)
    return Csr(offsets, csr.rows()[order], None if csr.weights is None else csr.weights[order])


def _mirrored(upper: Csr) -> Csr:
    """Both directions of an upper triangle: each row is its column, then the row itself."""
    (order, starts), rows = _by_column(upper), upper.rows()
    # A self loop is last in its column and first in its row: let the two copies share a place.
    loops = np.zeros(len(starts), np.int32)
    loops[rows[rows == upper.indices] + 1] = 1
    loops.cumsum(out=loops)
    column_shift, row_shift = upper.offsets - loops, (starts - loops)[1:]
    offsets = _offsets(np.add(starts, column_shift, dtype=np.int64))
    del loops, starts
    indices = np.empty(offsets[-1], np.int32)
    weights = None if upper.weights is None else np.empty(len(indices), upper.weights.dtype)
    for part in slices(len(order)):
        here, entries = np.arange(part.start, part.stop), order[part].astype(np.intp)
        below, above = here + column_shift[upper.indices[entries]], here + row_shift[rows[part]]
        indices[below], indices[above] = rows[entries], upper.indices[part]
        if weights is not None and upper.weights is not None:
            weights[below], weights[above] = upper.weights[entries], upper.weights[part]
    return Csr(offsets, indices, weights)
