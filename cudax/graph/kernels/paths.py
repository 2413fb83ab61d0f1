"""Shortest paths from one source, by hops and by weight."""

from __future__ import annotations

import math
from itertools import count

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array, Csr
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("paths")
_NOBODY = 2**32 - 1
UNREACHED = 0x7FF << 53  # a key, as paths.lisp describes them
_WEIGHTS_SAMPLED = 1024
_NARROWING = 2**-16


def bfs(graph: Graph, source: int, depth_limit: int | None) -> tuple[Array, Array]:
    # Transposing costs many searches, so a directed graph is first searched by pushing alone.
    searches = next(graph._cached("searches", count))
    can_pull = not graph.directed or searches > 0 or "_transpose" in vars(graph)
    backward = launch.rows(graph, transposed=True) if can_pull else None
    return search(launch.rows(graph), backward, source, depth_limit)


def search(
    forward: launch.Rows, backward: launch.Rows | None, source: int, depth_limit: int | None = None
) -> tuple[Array, Array]:
    """Hops and predecessors, both -1 where there is none."""
    n = len(forward.offsets) - 1
    queue = scratch(launch.row_places(n, len(forward.indices)), np.int32)
    bitmaps = scratch(2 * -(-n // 32), np.uint32)
    hops, parents = filled(n, -1, np.int32), filled(n, _NOBODY, np.uint32)
    limit = n if depth_limit is None else min(depth_limit, n)
    pull = backward is not None, *(backward or forward).pattern
    arguments = n, *forward.pattern, *pull, limit, source, queue, bitmaps, hops, parents
    _KERNELS.rounds("search", launch.grid(n), *arguments, own=(len(forward.indices) + n,))
    return fetch(hops), fetch(parents).view(np.int32)


def sssp(graph: Graph, source: int, cutoff: float | None, weighted: bool) -> tuple[Array, Array]:
    n, weights = len(graph), graph._csr.weights
    if not weighted or weights is None:
        hops, found = bfs(graph, source, None if cutoff is None else int(min(cutoff, n)))
        return np.where(hops < 0, np.inf, hops), found
    rows = launch.rows(graph, True)[:3]
    keys = distance_keys(graph, source, cutoff)
    distances, parents = (fetch(keys) >> 1).view(np.float64), filled(n, _NOBODY, np.uint32)
    finder = "push-parents" if graph.directed else "pull-parents"
    _KERNELS.run(finder, n * launch.WARP, n, *rows, place(distances), parents)
    found = fetch(parents).view(np.int32)
    reached = np.isfinite(distances)
    if cutoff is None and (found[~reached] >= 0).any():
        raise ValueError("a path is longer than the largest float; rescale the weights")
    found[~reached] = -1
    if np.count_nonzero(found >= 0) + 1 < np.count_nonzero(reached):
        found = bfs(_tight_arcs(graph, distances), source, None)[1]
    return distances, found


def distance_keys(graph: Graph, source: int, cutoff: float | None = None) -> Placed:
    """The bits of each vertex's weighted distance, shifted left by one."""
    n, rows = len(graph), launch.rows(graph, True)[:3]
    assert graph._csr.weights is not None
    keys, window = filled(n, UNREACHED, np.uint64), _first_window(graph._csr.weights, n)
    limits = window * _NARROWING, math.inf if cutoff is None else cutoff
    arguments = n, *rows, *limits, source, scratch(2 * n, np.int32), keys
    own = (int(np.float64(window).view(np.int64)),)
    _KERNELS.rounds("relax", launch.grid(n), *arguments, queued=1, own=own)
    return keys


def _first_window(weights: Array, n: int) -> float:
    """About the weight of a vertex's lightest edge."""
    sample = weights[:: len(weights) // _WEIGHTS_SAMPLED + 1]
    sample = np.sort(sample[sample > 0])
    typical = float(sample[len(sample) // 2]) if len(sample) else 1.0
    return max(typical / max(1, len(weights) / n), 1e-290)


def _tight_arcs(graph: Graph, distances: Array) -> Graph:
    """The arcs that lie on shortest paths."""
    csr = graph._csr
    rows, ends = csr.rows(), distances[csr.indices]
    tight = (distances[rows] + csr.weights == ends) & np.isfinite(ends)
    offsets = launch.offsets_of(np.bincount(rows[tight], minlength=len(graph)))
    return Graph(graph._ids, Csr(offsets, csr.indices[tight], None), True)
