"""Induced subgraphs and spanning forests, each as the places of the entries that it keeps."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import fetch, filled, place

_KERNELS = launch.Kernels("components", "subgraphs")
_NO_EDGE = 2**63 - 1


def induced(graph: Graph, inside: Array) -> Array:
    members, rows = np.flatnonzero(inside).astype(np.int32), launch.rows(graph)
    count, kept = len(members), filled(len(rows.indices), False, np.bool_)
    task = count, place(members), *rows.pattern, place(inside)
    _KERNELS.run("keep-among", count * launch.WARP, *task, kept)
    return np.flatnonzero(fetch(kept))


def spanning_forest(graph: Graph, weighted: bool) -> Array:
    n, rows = len(graph), launch.rows(graph, weighted)
    roots, exits = place(np.arange(n, dtype=np.int32)), filled(n, -2, np.int64)
    lightest, chosen = filled(n, _NO_EDGE, np.int64), filled(n, _NO_EDGE, np.int64)
    kept = filled(len(rows.indices), False, np.bool_)
    while True:
        changed = filled(1, False, np.bool_)
        _KERNELS.run("find-exits", n, n, *rows, roots, exits, lightest)
        _KERNELS.run("break-ties", n, n, *rows[1:], roots, exits, lightest, chosen)
        _KERNELS.run("join-trees", n, n, *rows.pattern, lightest, chosen, roots, kept, changed)
        if not fetch(changed)[0]:
            return np.flatnonzero(fetch(kept))
        _KERNELS.run("flatten", n, n, roots)
