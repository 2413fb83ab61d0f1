"""Shortest paths, random walks and samples of neighbours."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from clcuda.cudax.graph.arguments import (
    Weight,
    real,
    require_graph,
    seed_or_fresh,
    summed,
    uses_weights,
    whole,
)
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.groups import Sample, Walks
from clcuda.cudax.graph.kernels import paths, walks
from clcuda.cudax.graph.results import Paths

_BIASES = 1e-30, 1e30


def bfs(
    graph: Graph, source: Hashable, depth_limit: int | None = None, *, engine: Engine = "auto"
) -> Paths:
    """The paths of fewest edges from `source`, of at most `depth_limit` edges."""
    require_graph(graph)
    limit = None if depth_limit is None else whole("depth_limit", depth_limit)
    given = graph, graph._ids.position(source, "source"), limit
    found, used = compute(graph, engine, lambda: paths.bfs(*given), lambda e: e.bfs(*given))
    return Paths(graph, found[0], found[1], used)


def sssp(
    graph: Graph,
    source: Hashable,
    cutoff: float | None = None,
    weight: Weight = "weight",
    *,
    engine: Engine = "auto",
) -> Paths:
    """The lightest paths from `source`, of weight at most `cutoff`."""
    if weighted := uses_weights(graph, weight):
        graph._require_nonnegative("sssp")
    limit = None if cutoff in (None, math.inf) else real("cutoff", cutoff, 0)
    given = graph, graph._ids.position(source, "source"), limit, weighted
    found, used = compute(graph, engine, lambda: paths.sssp(*given), lambda e: e.sssp(*given))
    return Paths(graph, found[0], found[1], used)


def random_walks(
    graph: Graph,
    sources: Any = None,
    length: int = 10,
    weight: Weight = "weight",
    seed: int | None = None,
    *,
    p: float = 1.0,
    q: float = 1.0,
    engine: Engine = "auto",
) -> Walks:
    """A walk of `length` steps from each of `sources`, or from every vertex.

    An edge is chosen in proportion to its weight. A walk ends early where none leads on.
    As in node2vec, the odds of going back are divided by `p`, and those of going to a vertex that
    the last one has no edge to by `q`.
    """
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("random_walks")
    starts, biases = _starts(graph, sources), (real("p", p, *_BIASES), real("q", q, *_BIASES))
    given = graph, starts, whole("length", length), weighted, seed_or_fresh(seed), *biases
    found = compute(
        graph,
        engine,
        lambda: walks.random_walks(*given),
        lambda e: e.random_walks(*given),
        np.zeros((0, length + 1), np.int32),
    )
    return Walks(graph, *found)


def sample_neighbors(
    graph: Graph,
    sources: Any,
    fan_out: Iterable[int],
    *,
    replace: bool = False,
    weight: Weight = None,
    seed: int | None = None,
    engine: Engine = "auto",
) -> Sample:
    """At hop h, up to `fan_out[h]` arcs (-1: all) out of each vertex that the last hop reached.

    With `weight`, arcs are drawn in proportion to it, and one that weighs 0 never is.
    """
    drawn, weighted = summed(graph, weight)
    if weighted:
        drawn._require_nonnegative("sample_neighbors")
    if not isinstance(fan_out, Iterable):
        raise TypeError(f"fan_out must list a count for each hop, such as [{fan_out}]")
    if not (counts := [min(whole("fan_out", count, -1), 2**31 - 1) for count in fan_out]):
        raise ValueError("fan_out is empty")
    starts, first_seed = _starts(graph, sources), seed_or_fresh(seed)

    def hops(sample_entries: Any) -> list[Array]:
        seeds = np.random.SeedSequence(first_seed).generate_state(len(counts), np.uint64).tolist()
        reached, entries = starts, []
        for count, own_seed in zip(counts, seeds, strict=True):
            frontier = np.unique(reached)
            entries.append(
                sample_entries(drawn, frontier, count, bool(replace), weighted, own_seed)
            )
            reached = graph._csr.indices.take(entries[-1])
        return entries

    found = compute(
        graph,
        engine,
        lambda: hops(walks.sample_entries),
        lambda e: hops(e.sample_entries),
        [np.zeros(0, np.int64)],
    )
    return Sample(graph, *found)


def _starts(graph: Graph, sources: Any) -> Array:
    if sources is None:
        return np.arange(len(graph), dtype=np.int32)
    return graph._ids.chosen(sources, "sources", "source")
