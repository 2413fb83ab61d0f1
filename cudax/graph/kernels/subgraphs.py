"""Induced subgraphs and spanning forests."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array, Part
from clcuda.cudax.graph.kernels import launch, loops
from clcuda.cudax.graph.kernels.launch import fetch, filled, place, scratch

_KERNELS = launch.Kernels("loops", "components", "subgraphs")
_NO_EDGE = 2**63 - 1
_USUAL_ROUNDS = 6


def induced(graph: Graph, inside: Array) -> Part:
    members, numbers = np.flatnonzero(inside), np.full(len(graph), -1, np.int32)
    count, pattern = len(members), launch.rows(graph).pattern
    numbers[members] = np.arange(count, dtype=np.int32)
    task = count, place(members.astype(np.int32)), place(numbers), *pattern
    counts = scratch(count, np.int32)
    unused = pattern[0], scratch(1, np.int32), scratch(1, np.int64)
    _KERNELS.run("keep-among", count, *task, False, counts, *unused)
    starts = launch.offsets_of(fetch(counts))
    kept = scratch(starts[-1], np.int32), scratch(starts[-1], np.int64)
    _KERNELS.run("keep-among", count, *task, True, counts, place(starts), *kept)
    return Part(starts, *map(fetch, kept))


def spanning_forest(graph: Graph, weighted: bool) -> Array:
    """Where its entries are stored."""
    n, rows = len(graph), launch.rows(graph, weighted)
    roots, exits = place(np.arange(n, dtype=np.int32)), filled(n, -2, np.int64)
    lightest, chosen = filled(n, _NO_EDGE, np.int64), filled(n, _NO_EDGE, np.int64)
    kept = filled(len(rows.indices), False, np.bool_)
    loop = loops.Loop(_KERNELS, 1)

    def step(number: int) -> None:
        """One past the end finds no exits, and so changes nothing."""
        if number:
            _KERNELS.run("flatten", n, n, roots)
        _KERNELS.run("find-exits", n, n, *rows, roots, exits, lightest)
        _KERNELS.run("break-ties", n, n, *rows[1:], roots, exits, lightest, chosen)
        _KERNELS.run("join-trees", n, loop.status, n, *rows.pattern, lightest, chosen, roots, kept)
        loop.conclude("stop-unless-joined")

    loop.run(step, n, _USUAL_ROUNDS)
    return np.flatnonzero(fetch(kept))
