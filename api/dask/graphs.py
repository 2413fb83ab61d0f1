"""PageRank, shortest paths and weak components over an edge list in chunks.

No task sees more than one chunk of edges, but each holds a few numbers for every vertex.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from clcuda.api.arcs import chance_opposites, pair_hashes, refuse_arcs
from clcuda.api.convergence import pagerank_change, pagerank_steps
from clcuda.api.dask.calls import aligned
from clcuda.api.dask.mapping import chunk_tasks, fold
from clcuda.api.dask.partition import Partition, Piece
from clcuda.api.program.modules import Module, load

Vector = NDArray[Any]

_SAMPLED_PAIRS = 100_000


def pagerank(
    src: Any,
    dst: Any,
    weights: Any = None,
    *,
    vertex_count: int | None = None,
    directed: bool | None = None,
    alpha: float = 0.85,
    max_iter: int | None = None,
    tol: float | None = None,
) -> Vector:
    """The rank of each vertex, with errors that sum to under 1e-4.

    Given a `tol`, it stops instead when the ranks change by less than that on average. With no
    `directed`, the graph is undirected, and what looks like a list of arcs is refused.
    """
    if max_iter is None:
        max_iter = pagerank_steps(alpha)
    if not 0 <= alpha <= 1 or not (tol or 0) >= 0 or operator.index(max_iter) < 1:
        raise ValueError(
            f"alpha must be from 0 to 1, tol at least 0 and max_iter at least 1, "
            f"not {alpha}, {tol} and {max_iter}"
        )
    edges = _Edges(src, dst, weights, vertex_count)
    if not (count := edges.vertex_count):
        return np.zeros(0)
    if directed is None:
        edges.refuse_arcs()
    enough = pagerank_change(alpha, count) if tol is None else count * tol

    def push(values: Delayed, backwards: bool = False) -> Delayed:
        return edges.fold("push", partial(_push, not directed, backwards), np.add, values)

    # Every step stays a task, so that what a lost worker held can be computed again.
    outflow = push(delayed(np.ones)(count), backwards=True).persist()  # type: ignore[no-untyped-call]
    ranks = delayed(np.full)(count, 1 / count)
    for _ in range(max_iter):
        inflow = push(delayed(_shares)(ranks, outflow))
        before, ranks = ranks, delayed(_step)(ranks, outflow, inflow, alpha).persist()
        if delayed(_change)(before, ranks).compute() < enough:
            return np.array(ranks.compute())
    raise RuntimeError(f"pagerank did not converge in {max_iter} iterations; raise max_iter or tol")


def sssp(
    src: Any,
    dst: Any,
    weights: Any = None,
    *,
    source: int,
    vertex_count: int | None = None,
    directed: bool | None = None,
) -> Vector:
    """The distance from `source` to each vertex, or infinity. `directed` is as for `pagerank`."""
    edges = _Edges(src, dst, weights, vertex_count)
    if not 0 <= operator.index(source) < edges.vertex_count:
        raise ValueError(f"source is {source}, but the vertices are 0 to {edges.vertex_count - 1}")
    if directed is None:
        edges.refuse_arcs()
    distances = delayed(_start)(edges.vertex_count, source)
    while True:
        shorter = edges.fold("relax", partial(_relax, not directed), np.minimum, distances)
        before, distances = distances, shorter.persist()  # type: ignore[no-untyped-call]
        if delayed(np.array_equal)(before, distances).compute():
            return np.array(distances.compute())


def bfs(
    src: Any,
    dst: Any,
    *,
    source: int,
    vertex_count: int | None = None,
    directed: bool | None = None,
) -> Vector:
    """The hops from `source` to each vertex, or -1."""
    hops = sssp(src, dst, source=source, vertex_count=vertex_count, directed=directed)
    return np.where(np.isfinite(hops), hops, -1).astype(np.int64)


def weakly_connected_components(src: Any, dst: Any, *, vertex_count: int | None = None) -> Vector:
    """For each vertex, the least vertex of its component."""
    edges = _Edges(src, dst, None, vertex_count)
    labels = edges.fold("join", partial(_components, edges.vertex_count), _merge)
    return np.array(labels.compute())  # type: ignore[no-untyped-call]


class _Edges:
    """Making one reads every chunk, since a GPU would not notice an id out of range."""

    def __init__(self, src: Any, dst: Any, weights: Any, vertex_count: int | None) -> None:
        columns = {"src": src, "dst": dst} | ({} if weights is None else {"weights": weights})
        for name, column in columns.items():
            if not isinstance(column, da.Array) or column.ndim != 1:
                raise TypeError(f"{name} must be a Dask array with one axis, not {column!r}")
            if column.dtype.kind not in ("biuf" if name == "weights" else "iu"):
                raise TypeError(
                    f"{name} cannot hold {column.dtype}: ids are integers, weights real"
                )
        self._partition = Partition(columns)
        if len({column.shape for column in columns.values()}) > 1:
            raise ValueError(f"{', '.join(columns)} must have one length")
        self._length: int = src.size
        needed = self.fold("survey", _survey, max).compute()  # type: ignore[no-untyped-call]
        self.vertex_count: int = needed if vertex_count is None else operator.index(vertex_count)
        if self.vertex_count < needed:
            raise ValueError(f"vertex_count is {vertex_count}, but the ids need {needed}")

    def refuse_arcs(self) -> None:
        """Judges by a sample of the pairs, which holds an arc's opposite if it holds the arc."""
        stride = 1 + self._length // _SAMPLED_PAIRS
        part = partial(_sample_pairs, self.vertex_count, stride)
        pairs, degrees = self.fold("sample", part, _join_samples).compute()  # type: ignore[no-untyped-call]
        positions = np.unique(pairs.ravel(), return_inverse=True)[1].reshape(pairs.shape)
        refuse_arcs(positions[0], positions[1], chance_opposites(*degrees) / stride)

    def fold(
        self, title: str, part: Callable[..., Any], combine: Callable[..., Any], *lazy: Delayed
    ) -> Delayed:
        return fold(combine, *chunk_tasks(title, part, self._partition, lazy))


@cache
def _kernels() -> Module:
    return load(Path(__file__).with_name("graphs.lisp"))


def _survey(piece: Piece, src: Vector, dst: Vector, weights: Vector | None = None) -> int:
    """The number of vertices that the chunk's ids need."""
    for what, bad in (
        ("a negative id", (src < 0) | (dst < 0)),
        (
            "a negative or non-finite weight",
            weights is not None and ~(np.isfinite(weights) & (weights >= 0)),
        ),
    ):
        if np.any(bad):
            raise ValueError(f"edge {piece.chunk.origin[0] + np.argmax(bad)} has {what}")
    return max(int(src.max()), int(dst.max())) + 1 if len(src) else 0


def _ids(*columns: Vector) -> list[Vector]:
    return [np.require(column, np.int64, "A") for column in columns]


def _sample_pairs(
    count: int, stride: int, _: Piece, src: Vector, dst: Vector, *_weights: Vector
) -> tuple[Vector, Vector]:
    """One in `stride` of the chunk's pairs, chosen by a hash, and its out- and in-degrees."""
    ends = np.stack(_ids(src, dst))
    pairs = np.unique(ends[:, pair_hashes(ends[0], ends[1]) % stride == 0], axis=1)
    return pairs, np.stack([np.bincount(end, minlength=count) for end in ends])


def _join_samples(
    first: tuple[Vector, Vector], second: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    return np.hstack([first[0], second[0]]), first[1] + second[1]


def _push(
    both_ways: bool,
    backwards: bool,
    _: Piece,
    values: Vector,
    src: Vector,
    dst: Vector,
    weights: Any = (),
) -> Vector:
    sums = np.zeros(len(values))
    ends = _ids(dst, src) if backwards else _ids(src, dst)
    _kernels().push_along(
        sums, aligned(values), *ends, np.require(weights, np.float64, "A"), both_ways
    )
    return sums


def _start(count: int, source: int) -> Vector:
    return np.where(np.arange(count) == source, 0, np.inf)


def _relax(
    both_ways: bool, _: Piece, distances: Vector, src: Vector, dst: Vector, weights: Any = ()
) -> Vector:
    shorter, lengths = distances.copy(), np.require(weights, np.float64, "A")
    _kernels().relax(shorter, *_ids(src, dst), lengths, both_ways)
    return shorter


def _shares(ranks: Vector, outflow: Vector) -> Vector:
    shares: Vector = np.divide(ranks, outflow, out=np.zeros_like(ranks), where=outflow > 0)
    return shares


def _step(ranks: Vector, outflow: Vector, inflow: Vector, alpha: float) -> Vector:
    stranded = float(ranks[outflow == 0].sum())
    return alpha * inflow + (alpha * stranded + 1 - alpha) / len(ranks)


def _change(before: Vector, after: Vector) -> float:
    return float(np.abs(after - before).sum())


def _components(count: int, _: Piece, src: Vector, dst: Vector) -> Vector:
    labels = np.arange(count, dtype=np.int64)
    _kernels().join(labels, *_ids(src, dst))
    return labels


def _merge(first: Vector, second: Vector) -> Vector:
    labels = first.copy()
    _kernels().join(labels, *_ids(np.arange(len(second)), second))
    return labels
