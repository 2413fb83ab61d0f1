"""Core numbers and k-trusses, of graphs without self loops."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import fetch, filled, place, scratch
from clcuda.cudax.graph.kernels.products import strengths
from clcuda.cudax.graph.kernels.triangles import count_common

_KERNELS = launch.Kernels("peeling")
_NEVER = 2**31 - 1


def core_number(graph: Graph) -> Array:
    n, simple = len(graph), launch.both_ways(graph, loops=False)
    degrees = strengths(simple, simple.weighted).astype(np.int32)
    if (highest := int(degrees.max())) > launch.HUB_DEGREE:
        order = launch.stable_order(highest - degrees)
        at_least = n - launch.offsets_of(np.bincount(degrees))
    else:
        order, at_least = np.arange(n, dtype=np.int32), np.full(highest + 1, n, np.int64)
    scans, cores = (place(order), place(at_least)), filled(n, -1, np.int32)
    rows = launch.rows(simple, weighted=True)
    arguments = n, *rows, *scans, scratch(n, np.int32), place(degrees), cores
    _KERNELS.rounds("peel-cores", launch.grid(n), *arguments, own=(-1,))
    return fetch(cores).astype(np.int64)


def k_truss(graph: Graph, k: int) -> tuple[Array, Array]:
    """The two ends of each edge that remains."""
    firsts, seconds, upper = graph._edge_entries()
    count, needed = len(firsts), min(max(k - 2, 0), len(graph))
    if count >= _NEVER:
        raise ValueError(f"k_truss takes fewer than {_NEVER:,} edges")
    edge_at = np.empty(len(upper), np.int32)
    edge_at[upper] = np.arange(count, dtype=np.int32)
    edge_at[~upper] = launch.stable_order(seconds)
    support = count_common(graph, firsts, seconds)[0]
    weak = support < needed
    queue, queued = np.zeros(count, np.int32), int(np.count_nonzero(weak))
    queue[:queued] = np.flatnonzero(weak)
    falls = place(np.where(weak, np.int32(1), np.int32(_NEVER)))
    edges = *launch.rows(graph).pattern, place(edge_at), place(firsts), place(seconds)
    arguments = *edges, needed, place(queue), place(support), falls
    _KERNELS.rounds("peel-truss", launch.grid(count), *arguments, queued=queued)
    standing = fetch(falls) == _NEVER
    return firsts[standing], seconds[standing]
