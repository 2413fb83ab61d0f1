"""Shortest paths and random walks."""

from __future__ import annotations

import math
from collections.abc import Hashable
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
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.groups import Walks
from clcuda.cudax.graph.ids import id_array
from clcuda.cudax.graph.kernels import paths, walks
from clcuda.cudax.graph.results import Paths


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
    engine: Engine = "auto",
) -> Walks:
    """A walk of `length` steps from each of `sources`, or from every vertex.

    An edge is chosen in proportion to its weight. A walk ends early where none leads on.
    """
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("random_walks")
    if sources is None:
        starts = np.arange(len(graph), dtype=np.int32)
    else:
        starts = graph._ids.positions(id_array(sources, "sources").tolist(), "source")
    given = graph, starts, whole("length", length), weighted, seed_or_fresh(seed)
    found = compute(
        graph,
        engine,
        lambda: walks.random_walks(*given),
        lambda e: e.random_walks(*given),
        np.zeros((0, length + 1), np.int32),
    )
    return Walks(graph, *found)
