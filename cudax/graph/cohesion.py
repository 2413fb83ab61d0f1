"""How tightly neighbourhoods are knit: triangles, cores, trusses and overlap."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np

from clcuda.cudax.graph.arguments import (
    Weight,
    require_graph,
    require_undirected,
    summed,
    uses_weights,
    whole,
)
from clcuda.cudax.graph.core import Graph, check_choice
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.kernels import peeling
from clcuda.cudax.graph.kernels import triangles as kernels
from clcuda.cudax.graph.results import EdgeValues, VertexValues

Pairs = Iterable[tuple[Hashable, Hashable]] | Array | None

_MOST_PAIRS = 10**8
_NO_COUNTS = np.zeros(0, np.int64)


def triangles(graph: Graph, *, engine: Engine = "auto") -> VertexValues:
    """The triangles at each vertex, ignoring directions and self loops."""
    require_graph(graph)
    found = compute(
        graph, engine, lambda: kernels.triangles(graph), lambda e: e.triangles(graph), _NO_COUNTS
    )
    return VertexValues(graph, *found, "triangles")


def clustering(
    graph: Graph,
    *,
    weight: Weight = None,
    definition: Literal["networkx", "graphalytics"] = "networkx",
    engine: Engine = "auto",
) -> VertexValues:
    """The share of the triangles possible at each vertex that exist.

    The definitions differ on directed graphs: Graphalytics counts the arcs among the neighbours.
    """
    check_choice("definition", definition, "networkx", "graphalytics")
    if (weighted := uses_weights(graph, weight)) and definition == "graphalytics":
        raise ValueError("Graphalytics' clustering takes no weights")
    if weighted:
        graph, _ = summed(graph, weight)
    found = compute(
        graph,
        engine,
        lambda: kernels.clustering(graph, weighted, definition == "graphalytics"),
        "weights in clustering" if weighted else lambda e: e.clustering(graph),
        np.zeros(0),
    )
    return VertexValues(graph, *found, "clustering")


def core_number(graph: Graph, *, engine: Engine = "auto") -> VertexValues:
    """The largest k for which a vertex lies in a subgraph whose degrees are all at least k.

    Self loops are ignored. In a directed graph, a degree counts arcs in and out.
    """
    require_graph(graph)
    found = compute(
        graph,
        engine,
        lambda: peeling.core_number(graph),
        lambda e: e.core_number(graph),
        _NO_COUNTS,
    )
    return VertexValues(graph, *found, "core_number")


def k_truss(graph: Graph, k: int, *, engine: Engine = "auto") -> EdgeValues:
    """The edges of the largest subgraph in which each lies in k - 2 triangles, with their weights.

    Self loops are ignored.
    """
    require_undirected(graph, "k_truss")
    k, simple = whole("k", k), graph._variant(loops=False)
    (firsts, seconds), used = compute(
        graph,
        engine,
        lambda: peeling.k_truss(simple, k),
        lambda e: e.k_truss(simple, k),
        (_NO_COUNTS, _NO_COUNTS),
    )
    weights, csr = np.ones(len(firsts)), simple._csr
    if csr.weights is not None:
        weights = csr.weights[csr.entries(firsts, seconds)]
    return EdgeValues(graph, firsts, seconds, weights, used, "weight")


def jaccard_coefficient(
    graph: Graph, ebunch: Pairs = None, *, engine: Engine = "auto"
) -> EdgeValues:
    """For each pair of ids, the share of their neighbours that they have in common.

    By default the pairs are all those that no edge joins.
    """
    return _similarity(graph, "jaccard", ebunch, engine)


def sorensen_coefficient(
    graph: Graph, ebunch: Pairs = None, *, engine: Engine = "auto"
) -> EdgeValues:
    """As `jaccard_coefficient`, but the common neighbours over the mean of the two degrees."""
    return _similarity(graph, "sorensen", ebunch, engine)


def overlap_coefficient(
    graph: Graph, ebunch: Pairs = None, *, engine: Engine = "auto"
) -> EdgeValues:
    """As `jaccard_coefficient`, but the common neighbours over the smaller of the two degrees."""
    return _similarity(graph, "overlap", ebunch, engine)


def _similarity(graph: Graph, measure: str, ebunch: Pairs, engine: Engine) -> EdgeValues:
    require_undirected(graph, f"{measure}_coefficient")
    if ebunch is None:
        firsts, seconds = _non_edges(graph)
    else:
        if isinstance(ebunch, np.ndarray) and ebunch.shape[1:] == (2,):
            ends = graph._ids.positions(ebunch.ravel())
        else:
            ends = graph._ids.positions(end for u, v in ebunch for end in (u, v))
        firsts, seconds = ends[::2].copy(), ends[1::2].copy()
    given = graph, measure, firsts, seconds
    found = compute(
        graph,
        engine,
        lambda: kernels.similarity(*given),
        lambda e: e.similarity(*given),
        np.zeros(0),
    )
    return EdgeValues(graph, firsts, seconds, *found, measure)


def _non_edges(graph: Graph) -> tuple[Array, Array]:
    n = len(graph)
    if (pairs := n * (n - 1) // 2) > _MOST_PAIRS:
        raise ValueError(f"the graph has {pairs:,} pairs of vertices; name those wanted in ebunch")
    apart = ~np.tri(n, dtype=bool)
    apart[graph._csr.rows(), graph._csr.indices] = False
    firsts, seconds = apart.nonzero()
    return firsts.astype(np.int32), seconds.astype(np.int32)
