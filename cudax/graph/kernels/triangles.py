"""Triangles, local clustering and the similarity of neighbourhoods."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import fetch, filled, place, scratch
from clcuda.cudax.graph.kernels.products import strengths

_KERNELS = launch.Kernels("triangles")
_LARGEST_CORE = 64 * 128  # the bits that count-by-marks has room for
_SPARSEST_CORE = 128  # any sparser, and a row of bits is longer than the list that it replaces


def triangles(graph: Graph) -> Array:
    simple = launch.both_ways(graph, loops=False)
    return _corner_sums(simple, weighted=False).astype(np.int64, copy=False)


def clustering(graph: Graph, weighted: bool, among_neighbours: bool = False) -> Array:
    """NetworkX's coefficient; or the share of the possible arcs among a vertex's neighbours."""
    simple = launch.both_ways(graph, loops=False)
    neighbours = simple._csr.degrees().astype(np.float64)
    if weighted and (weights := graph._csr.weights) is not None and len(weights):
        if not (heaviest := float(weights.max())):
            raise ValueError("weighted clustering divides by the largest weight, which is 0")
        roots = launch.reweighted(graph, np.cbrt(weights.astype(np.float64) / heaviest))
        sums = _corner_sums(roots._variant(undirected=True, loops=False), weighted=True)
    else:
        sums = _corner_sums(simple, graph.directed, opposite=among_neighbours)
    possible = neighbours - 1
    possible *= neighbours
    if not graph.directed:
        possible *= 0.5
    elif not among_neighbours:
        arcs = strengths(simple, weighted=True)
        possible = arcs * (arcs - 1) - 2 * (arcs - neighbours)
    return _ratio(sums, possible)


def similarity(graph: Graph, measure: str, firsts: Array, seconds: Array) -> Array:
    """`measure` is "jaccard", "sorensen" or "overlap"."""
    common, others = count_common(graph, firsts, seconds)
    degrees = graph._csr.degrees().astype(np.int64)
    first, second = degrees.take(firsts), degrees.take(seconds)
    if measure == "overlap":
        return _ratio(others, np.minimum(first, second))
    return _ratio(others, first + second - common if measure == "jaccard" else (first + second) / 2)


def count_common(graph: Graph, firsts: Array, seconds: Array) -> tuple[Array, Array]:
    """How many neighbours each pair shares, with and without the pair itself."""
    count = len(firsts)
    ends = [place(end.astype(np.int32, copy=False)) for end in (firsts, seconds)]
    common, others = scratch(count, np.int32), scratch(count, np.int32)
    _KERNELS.run("count-common", count, count, *launch.rows(graph).pattern, *ends, common, others)
    return fetch(common), fetch(others)


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = np.divide(above, below, out=np.zeros(len(above)), where=below != 0)
    return ratio


def _corner_sums(simple: Graph, weighted: bool, opposite: bool = False) -> Array:
    n, degrees = len(simple), simple._csr.degrees()
    order = launch.stable_order(degrees) if degrees.max() > launch.HUB_DEGREE else None
    ranks = np.arange(n, dtype=np.int32) if order is None else launch.inverse(order)
    rows = _oriented(simple, weighted, ranks)
    if weighted or not launch.on_host():
        totals = filled(n, 0, np.float64)
        _KERNELS.run("sum-by-search", n * launch.WARP, n, *rows, opposite, totals)
        return fetch(totals)
    if order is None:
        return _count_on_host(rows.pattern, 0, np.zeros(1, np.uint64))
    lengths, size = np.diff(rows.offsets).take(order), min(_LARGEST_CORE, n)
    while size and lengths[n - size :].sum() * _SPARSEST_CORE < size * size:
        size //= 2
    core = size, np.zeros(size * -(-size // 64), np.uint64)
    ranked = launch.offsets_of(lengths), np.empty_like(rows.indices)
    _KERNELS.run("renumber", n, n, rows.offsets, ranks, rows.indices, *ranked, *core)
    return _count_on_host(ranked, *core).take(ranks)


def _count_on_host(pattern: tuple[Array, Array], core_size: int, core: Array) -> Array:
    n, entries = len(pattern[0]) - 1, len(pattern[1])
    workers = launch.workers_with_arrays(n, entries)
    ticket, marks = np.zeros(1, np.int64), np.zeros(workers * n, np.uint32)
    totals = np.zeros((workers, n), np.int64)
    _KERNELS.workers("count-by-marks", workers, n, *pattern, core_size, core, ticket, marks, totals)
    counts: Array = totals[0]
    for other in totals[1:]:
        counts += other
    return counts


def _oriented(simple: Graph, weighted: bool, ranks: Array) -> launch.Rows:
    n, rows = len(simple), launch.rows(simple, weighted)
    edges = len(rows.indices) // 2
    shared = n, *rows, place(ranks)
    counts, kept = scratch(n, np.int32), scratch(edges, np.int32)
    weights = scratch(edges, np.float64) if weighted else filled(1, 0, np.float64)
    _KERNELS.run("orient", n, *shared, False, counts, rows.offsets, kept, weights)
    starts = place(launch.offsets_of(fetch(counts)))
    _KERNELS.run("orient", n, *shared, True, counts, starts, kept, weights)
    return launch.Rows(starts, kept, weights, weighted)
