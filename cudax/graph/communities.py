"""Dividing the vertices into groups: components and communities."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from clcuda.cudax.graph.arguments import (
    Weight,
    real,
    require_graph,
    seed_or_fresh,
    summed,
    whole,
)
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.groups import Partition, first_of_each
from clcuda.cudax.graph.kernels import components, labels
from clcuda.cudax.graph.kernels import leiden as leiden_kernels
from clcuda.cudax.graph.kernels import louvain as louvain_kernels

_NO_LABELS = np.zeros(0, np.int32)


def weakly_connected_components(graph: Graph, *, engine: Engine = "auto") -> Partition:
    """Groups of vertices that edges join, whatever their direction, numbered from 0."""
    require_graph(graph)
    found = compute(
        graph,
        engine,
        lambda: components.weakly_connected_components(graph),
        lambda e: e.weakly_connected_components(graph),
        _NO_LABELS,
    )
    return Partition(graph, *found, name="component")


def strongly_connected_components(graph: Graph, *, engine: Engine = "auto") -> Partition:
    """Groups of vertices that can all reach one another, numbered from 0."""
    require_graph(graph)
    found = compute(
        graph,
        engine,
        lambda: components.strongly_connected_components(graph),
        lambda e: e.strongly_connected_components(graph),
        _NO_LABELS,
    )
    return Partition(graph, *found, name="component")


def label_propagation(
    graph: Graph, *, iterations: int | None = None, engine: Engine = "auto"
) -> Partition:
    """Each vertex starts with its id as its label, and takes its neighbours' commonest.

    By default this goes on until nothing changes, as NetworkX's `label_propagation_communities`
    does. With `iterations`, all vertices change together that many times, as in Graphalytics.
    """
    require_graph(graph)
    steps = None if iterations is None else whole("iterations", iterations)
    found = compute(
        graph,
        engine,
        lambda: labels.until_stable(graph) if steps is None else labels.in_lockstep(graph, steps),
        "label propagation",
        _NO_LABELS,
    )
    return Partition(graph, *found, by_id=True)


def louvain(
    graph: Graph,
    weight: Weight = "weight",
    resolution: float = 1.0,
    threshold: float = 1e-7,
    max_level: int | None = None,
    seed: int | None = None,
    *,
    engine: Engine = "auto",
) -> Partition:
    """Communities of high modularity, numbered from 0. A higher `resolution` makes them smaller."""
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("louvain")
    levels = None if max_level is None else whole("max_level", max_level, 1)
    limits = real("resolution", resolution, 0), real("threshold", threshold, 0), levels
    given, chosen_seed = (graph, *limits, weighted), seed_or_fresh(seed)
    found = compute(
        graph,
        engine,
        lambda: first_of_each(louvain_kernels.louvain(*given, chosen_seed)),
        lambda e: e.louvain(*given),
        _NO_LABELS,
    )
    return Partition(graph, *found)


def leiden(
    graph: Graph,
    weight: Weight = "weight",
    resolution: float = 1.0,
    max_level: int | None = None,
    seed: int | None = None,
    *,
    engine: Engine = "auto",
) -> Partition:
    """As `louvain`, but each community is connected, and the modularity is usually higher."""
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("leiden")
    levels = None if max_level is None else whole("max_level", max_level, 1)
    given = graph, real("resolution", resolution, 0), levels, weighted, seed_or_fresh(seed)
    found = compute(
        graph, engine, lambda: leiden_kernels.leiden(*given), lambda e: e.leiden(*given), _NO_LABELS
    )
    return Partition(graph, *found)


def modularity(
    graph: Graph, labels: Mapping[Any, Any], weight: Weight = "weight", resolution: float = 1.0
) -> float:
    """How much more weight lies within the groups of `labels` than chance would put there."""
    graph, weighted = summed(graph, weight)
    csr = graph._csr
    if isinstance(labels, Partition) and labels._ids is graph._ids:
        groups = labels._numbers
    elif isinstance(labels, Mapping):
        numbers: dict[Any, int] = {}
        if missing := [vertex for vertex in graph._ids if vertex not in labels]:
            raise ValueError(f"labels lacks vertex {missing[0]!r}")
        groups = np.array([numbers.setdefault(labels[v], len(numbers)) for v in graph._ids], int)
    else:
        raise TypeError(f"labels must map ids to labels, but is a {type(labels).__name__}")
    rows = csr.rows()
    weights = np.array(csr.weights, np.float64) if weighted else np.ones(len(rows))
    if not graph.directed:
        weights[rows == csr.indices] *= 2  # a self loop is stored once, but has two ends
    if not (total := weights.sum()):
        raise ValueError("modularity needs edges of non-zero total weight")
    weights /= total
    starts, ends = groups[rows], groups[csr.indices]
    chance = np.bincount(starts, weights, len(graph)) * np.bincount(ends, weights, len(graph))
    return float(weights[starts == ends].sum() - real("resolution", resolution) * chance.sum())
