"""Places in the plane for drawing a graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from clcuda.cudax.graph.arguments import Weight, real, seed_or_fresh, summed, whole
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.engines import Engine, compute
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels import layout as kernels
from clcuda.cudax.graph.results import Layout

_SPACING = 10.0  # between vertices at the start; about what the default forces leave
_NUDGE = 0.01  # as a share of the width of the given places


def forceatlas2_layout(
    graph: Graph,
    pos: Any = None,
    *,
    max_iter: int = 500,
    jitter_tolerance: float = 1.0,
    scaling_ratio: float = 2.0,
    gravity: float = 1.0,
    distributed_action: bool = False,
    strong_gravity: bool = False,
    weight: Weight = None,
    linlog: bool = False,
    theta: float = 0.7,
    seed: int | None = None,
    engine: Engine = "auto",
) -> Layout:
    """Vertices repel each other, edges pull their ends together, and gravity pulls all to (0, 0).

    `pos` gives some or all of the places to start from. A group of vertices repels as one body from
    further than its width over `theta`. Directions and self loops are ignored.
    """
    graph, weighted = summed(graph, weight)
    if weighted:
        graph._require_nonnegative("forceatlas2_layout")
        simple = graph._variant(undirected=True, loops=False)
    else:
        simple = launch.reweighted(launch.both_ways(graph, loops=False), None)
    forces = kernels.Forces(
        real("scaling_ratio", scaling_ratio, 0),
        real("gravity", gravity, 0),
        *map(bool, (strong_gravity, distributed_action, linlog)),
    )
    start = _start(graph, pos, np.random.default_rng(seed_or_fresh(seed)))
    accuracy = real("jitter_tolerance", jitter_tolerance, 0), real("theta", theta, 0, 1)
    given = simple, start, whole("max_iter", max_iter), *accuracy, forces
    found = compute(
        graph, engine, lambda: kernels.forceatlas2(*given), lambda e: e.forceatlas2(*given), start
    )
    return Layout(graph, *found)


def _start(graph: Graph, pos: Any, random: np.random.Generator) -> Array:
    n = len(graph)
    start: Array = random.random((n, 2)) - 0.5
    if pos is None or not len(pos):
        start *= _SPACING * math.sqrt(n)
        return start
    named = isinstance(pos, Mapping)
    placed = graph._ids.positions(pos, "pos's vertex") if named else np.arange(n)
    given = np.array(list(pos.values()) if named else pos, np.float64)
    if given.shape != (len(placed), 2) or not np.isfinite(given).all():
        raise ValueError(f"pos must give two finite numbers for each of {len(placed)} vertices")
    scatter: Array = start * (np.ptp(given, axis=0).max() or _SPACING)
    start[:] = scatter + given.mean(axis=0)
    start[placed] = given
    # Vertices at one place do not repel each other, so they might never part.
    repeats: Array = np.delete(placed, np.unique(given, axis=0, return_index=True)[1])
    start[repeats] += scatter[repeats] * _NUDGE
    return start
