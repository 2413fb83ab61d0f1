"""A graph whose edges stay in pieces on Dask's workers, each read from a file of its own."""

from __future__ import annotations

import glob
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import compute, persist
from dask.delayed import delayed

import clcuda.api.dask as cd  # isort: split  # first, as it names the extra that brings Dask
from clcuda.cudax.graph.columns import Column, names_both_ends
from clcuda.cudax.graph.core import Graph, Rules, check_choice
from clcuda.cudax.graph.csr import Array, Csr
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.groups import Partition
from clcuda.cudax.graph.ids import VertexIds, number
from clcuda.cudax.graph.readers import collected
from clcuda.cudax.graph.readers.layout import Layout
from clcuda.cudax.graph.readers.options import Options
from clcuda.cudax.graph.readers.text import open_bytes
from clcuda.cudax.graph.results import VertexValues
from clcuda.cudax.graph.shuffle import Piece, merged

_ENGINE = "dask"
_JOINED_AT_ONCE = 8
_EMPTY_ARCHIVE = 512  # the most bytes that nothing takes once it is compressed

PathLike = str | os.PathLike[str]


class _Summary(NamedTuple):
    path: str
    vertices: int
    edges: int
    has_names: bool
    is_weighted: bool
    directed: bool | None
    layout: Layout | None
    decimal: str | None


class _Part(NamedTuple):
    """One file's edges, between positions among its own `ids`."""

    summary: _Summary
    ids: Array
    ends: list[Array]
    weights: Array | None


class DistributedGraph:
    """`src`, `dst` and `weights` are Dask arrays. The first two hold positions in `vertices`."""

    def __init__(self, ids: Array, src: Any, dst: Any, weights: Any, directed: bool) -> None:
        self.src, self.dst, self.weights, self.directed = src, dst, weights, directed
        no_edges = Csr(np.zeros(len(ids) + 1, np.int32), np.zeros(0, np.int32), None)
        self._vertices = Graph(VertexIds(ids), no_edges, False)  # what results look ids up in
        self._options = {"vertex_count": len(ids), "directed": directed}

    @property
    def vertices(self) -> Array:
        return self._vertices.vertices

    def pagerank(
        self, alpha: float = 0.85, max_iter: int | None = None, tol: float | None = None
    ) -> VertexValues:
        options: Any = self._options | {"alpha": alpha, "max_iter": max_iter, "tol": tol}
        ranks = cd.pagerank(self.src, self.dst, self.weights, **options)
        return VertexValues(self._vertices, ranks, _ENGINE, "pagerank")

    def bfs(self, source: Hashable) -> VertexValues:
        """The hops from `source` to each vertex, or -1."""
        options: Any = self._options | {"source": self._vertices._ids.position(source, "source")}
        return VertexValues(self._vertices, cd.bfs(self.src, self.dst, **options), _ENGINE, "hops")

    def sssp(self, source: Hashable) -> VertexValues:
        """The distance from `source` to each vertex, or infinity."""
        options: Any = self._options | {"source": self._vertices._ids.position(source, "source")}
        distances = cd.sssp(self.src, self.dst, self.weights, **options)
        return VertexValues(self._vertices, distances, _ENGINE, "distance")

    def weakly_connected_components(self) -> Partition:
        labels = cd.weakly_connected_components(self.src, self.dst, vertex_count=len(self.vertices))
        return Partition(self._vertices, labels, _ENGINE)


def read_parts(
    paths: PathLike | Sequence[PathLike],
    directed: bool | None = None,
    *,
    format: str | None = None,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    ids: str | None = None,
    duplicates: str | None = None,
    self_loops: str = "keep",
    sep: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    comments: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> DistributedGraph:
    """Reads each file of a list, a folder or a pattern in a task of its own, as `read` would."""
    check_choice("directed", directed, None, True, False)
    rules = Rules(duplicates, self_loops)
    options = Options(source, target, weight, sep, header, skip_rows, comments, decimal, format)

    def read_all(names: Sequence[str], kind: str | None) -> tuple[list[Any], list[_Summary]]:
        tasks = [delayed(_read)(x, vars(options), kind, encoding, directed) for x in names]
        parts = list(persist(*tasks))  # type: ignore[no-untyped-call]
        return parts, list(compute(*[x.summary for x in parts]))  # type: ignore[no-untyped-call]

    parts, summaries = read_all(files := _files(paths), ids)
    if len({x.has_names for x in summaries if x.vertices}) > 1:  # some hold only ids such as "7"
        parts, summaries = read_all(files, "str")
    if not (filled := [x for x in summaries if x.edges]):
        raise GraphFileError(f"none of the {len(files)} files holds an edge")
    _require_alike(filled)
    known = [part.ids for part, summary in zip(parts, summaries, strict=True) if summary.vertices]
    while len(known) > 1:
        starts = range(0, len(known), _JOINED_AT_ONCE)
        known = [delayed(_joined)(*known[at : at + _JOINED_AT_ONCE]) for at in starts]
    vertices = known[0].persist()
    pairs = zip(parts, summaries, strict=True)
    pieces = [delayed(_renumbered)(part, vertices) for part, summary in pairs if summary.edges]
    directed = filled[0].directed if directed is None else directed
    pieces = merged(pieces, vertices, directed, rules)
    lengths = compute(*[x[0].size for x in pieces])  # type: ignore[no-untyped-call]
    dtypes = [np.int64, np.int64, *[np.float64] * (filled[0].is_weighted or duplicates == "sum")]
    chunks = [x for x in zip(pieces, lengths, strict=True) if x[1]] or [(pieces[0], 0)]
    columns = [
        da.concatenate([da.from_delayed(x[n], (length,), dtype) for x, length in chunks])  # type: ignore[no-untyped-call]
        for n, dtype in enumerate(dtypes)
    ]
    src, dst, weights = [*persist(*columns), None][:3]  # type: ignore[no-untyped-call]
    return DistributedGraph(vertices.compute(), src, dst, weights, bool(directed))


def _files(paths: PathLike | Sequence[PathLike]) -> list[str]:
    """Of a folder, all but the hidden files and the notes, such as _SUCCESS, that Spark leaves."""
    if not isinstance(paths, str | os.PathLike):
        found = [Path(path).expanduser() for path in paths]
    elif (given := Path(paths).expanduser()).is_dir():
        found = sorted(x for x in given.rglob("*") if x.is_file() and not _is_note(x, given))
    else:
        found = [given] if given.is_file() else sorted(map(Path, glob.glob(str(given))))
    if not found:
        raise FileNotFoundError(f"there is no file in {paths!r}")
    return [str(path.absolute()) for path in found if not _is_empty(path)]


def _is_empty(path: Path) -> bool:
    if path.stat().st_size > _EMPTY_ARCHIVE:
        return False
    with open_bytes(path, None) as stream:
        return not stream.peek(1)


def _is_note(path: Path, folder: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)


def _read(
    path: str, options: dict[str, Any], ids: str | None, encoding: str | None, directed: bool | None
) -> _Part:
    with collected(path, Options(**options), ids=ids, encoding=encoding) as collector:
        stated = collector.direction() if directed is None else directed
        found, edges = collector.finish(bool(stated))
    kinds = len(found) > 0 and type(found[0]) is str, edges.weights is not None
    mark = collector.weight_reader.mark if collector.weight_reader else None
    summary = _Summary(path, len(found), len(edges.ends[0]), *kinds, stated, collector.layout, mark)
    return _Part(summary, found.array, edges.ends, edges.weights)


def _require_alike(summaries: Sequence[_Summary]) -> None:
    if len(marked := {x.decimal: x.path for x in summaries if x.decimal}) > 1:
        raise GraphFileError(
            f"{marked['.']} and {marked[',']} do not fit together: their decimal marks are '.' and "
            "','; if one of these separates thousands, give the other as decimal="
        )
    for first, other in ((summaries[0], x) for x in summaries[1:]):
        if first.is_weighted != other.is_weighted:
            problem = "only one has weights; weight=False ignores them"
        elif first.directed != other.directed:
            problem = "they differ in direction; pass directed=True or directed=False"
        else:
            problem = _mismatch(first.layout, other.layout) if first.layout and other.layout else ""
        if problem:
            raise GraphFileError(f"{first.path} and {other.path} do not fit together: {problem}")


def _mismatch(first: Layout, other: Layout) -> str:
    """Why the columns that two edge lists' readers chose may not mean the same, if so."""
    places = [
        [at for at in (x.source, x.target, x.weight) if at is not None] for x in (first, other)
    ]
    if first.header and other.header:
        ours = [first.header[at].casefold() for at in places[0]]
        theirs = [other.header[at].casefold() for at in places[1]]
        are_ends = names_both_ends(ours[:2]) and names_both_ends(theirs[:2])
        if ours[2:] != theirs[2:] or not (are_ends or ours == theirs):
            return f"their columns are {ours} and {theirs}; give every file the same header"
    elif (first.header or other.header) and places[0] != places[1]:
        return "only one has a header; give source=, target= and weight= as positions"
    return ""


def _joined(*ids: Array) -> Array:
    return number(list(ids), None)[0].array


def _renumbered(part: _Part, vertices: Array) -> Piece:
    positions = VertexIds(vertices.view()).positions(part.ids).astype(np.int64)
    weights = None if part.weights is None else part.weights.astype(np.float64)
    return positions[part.ends[0]], positions[part.ends[1]], weights
