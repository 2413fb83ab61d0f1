"""Algorithms whose result is a part of the graph. It keeps the graph's order and weights."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from clcuda.cudax.graph.arguments import (
    Weight,
    real,
    require_graph,
    require_undirected,
    uses_weights,
    whole,
)
from clcuda.cudax.graph.cohesion import core_number
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array, Part
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.kernels import subgraphs as kernels
from clcuda.cudax.graph.traversal import sssp

_NO_ENTRIES = np.zeros(0, np.int64)


def induced_subgraph(graph: Graph, vertices: Any, *, engine: Engine = "auto") -> Graph:
    """These vertices, and the edges among them."""
    require_graph(graph)
    return _induced(graph, graph._flags(vertices), engine)


def ego_graph(
    graph: Graph,
    center: Hashable,
    radius: float = 1,
    *,
    undirected: bool = False,
    weight: Weight = None,
    engine: Engine = "auto",
) -> Graph:
    """The vertices within `radius` of `center`, and the edges among them.

    The radius counts edges, or with `weight`, adds up their weights. With `undirected`, a path may
    follow an arc backwards.
    """
    weighted, searched = uses_weights(graph, weight), graph
    graph._ids.position(center, "center")
    if weighted:
        graph._require_nonnegative("ego_graph")
    if undirected:
        searched = graph._variant(undirected=True, opposites="min")
    limit = None if radius == np.inf else real("radius", radius, 0)
    paths = sssp(searched, center, limit, weighted, engine=engine)
    return _induced(graph, np.isfinite(paths.distances.array), engine)


def k_core(graph: Graph, k: int | None = None, *, engine: Engine = "auto") -> Graph:
    """The vertices whose core number is at least `k`, or the highest, and the edges among them."""
    least = None if k is None else whole("k", k)
    cores = core_number(graph, engine=engine).array
    return _induced(graph, cores >= (cores.max(initial=0) if least is None else least), engine)


def minimum_spanning_tree(
    graph: Graph, weight: Weight = "weight", *, engine: Engine = "auto"
) -> Graph:
    """Every vertex, and in each component the lightest set of edges that keeps it connected."""
    require_undirected(graph, "minimum_spanning_tree")
    weighted = uses_weights(graph, weight)
    entries, used = compute(
        graph,
        engine,
        lambda: kernels.spanning_forest(graph, weighted),
        lambda e: e.spanning_forest(graph, weighted),
        _NO_ENTRIES,
    )
    tree = graph._part(None, graph._csr.part(None, entries), used)
    tree._totals = ()  # of parallel edges, a tree has only the lightest
    return tree


def _induced(graph: Graph, inside: Array, engine: Engine) -> Graph:
    found = compute(
        graph,
        engine,
        lambda: kernels.induced(graph, inside),
        lambda e: graph._csr.part(inside, e.induced(graph, inside)),
        Part(np.zeros(1), np.zeros(0, np.int32), _NO_ENTRIES),
    )
    return graph._part(inside, *found)
