"""Leiden communities: as Louvain's, but what is merged is each community's well-knit parts."""

from __future__ import annotations

from itertools import count

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import components, launch, louvain
from clcuda.cudax.graph.kernels.launch import fetch, filled, place

_KERNELS = launch.Kernels("modularity", "leiden")


def leiden(
    graph: Graph, resolution: float, max_level: int | None, weighted: bool, seed: int
) -> Array:
    """The first vertex of each vertex's community."""
    first, total = louvain.first_level(graph, weighted)
    if total == 0:
        return np.arange(len(graph), dtype=np.int32)
    random, level, labels = np.random.default_rng(seed), first, None
    steps: list[tuple[louvain.Level, louvain.Batches, Array]] = []
    for number in count(1):
        batches = louvain.draw_batches(level, random)
        labels = louvain.move(level, labels, total, resolution, batches)
        if number == max_level or labels.max() + 1 == len(labels):
            break
        parts = _refine(level, labels, total, resolution, batches)
        if (size := int(parts.max()) + 1) == len(parts):
            break
        steps.append((level, batches, parts))
        inherited = np.empty(size, np.int32)
        inherited[parts] = labels
        level, labels = louvain.merge(level, parts, total), inherited
    assert labels is not None
    while steps:
        level, batches, parts = steps.pop()
        labels = labels.take(parts)
        # A level with most of the edges of the next finer one costs as much, and adds little.
        if level.is_small or not steps or 2 * level.degrees.sum() < steps[-1][0].degrees.sum():
            labels = louvain.move(
                level, labels, total, resolution, batches, louvain.REFINING_PASSES
            )
    # The last moves may have cut a community in two, and its pieces score higher apart.
    return components.pieces(first.rows, labels)


def _refine(
    level: louvain.Level,
    communities: Array,
    total: float,
    resolution: float,
    batches: louvain.Batches,
) -> Array:
    """Each vertex's part of its community, numbered from zero."""
    n = len(communities)
    parts = place(np.arange(n, dtype=np.int32))
    schedule = batches.size, batches.work, *map(place, batches[2:])
    standing = place(level.strengths), place(level.strengths.copy()), place(communities), parts
    notes = filled(n, False, np.bool_), filled(n, -1, np.int32)
    blocks, tables = launch.tables(level.degrees)
    arguments = *level.rows, 1 / total, resolution, *schedule, *standing, *notes, *tables
    _KERNELS.rounds("refine", blocks, *arguments)
    return louvain.renumbered(fetch(parts))
