"""Random walks and samples of neighbours, uniform or in proportion to the weights."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import Placed, fetch, place, scratch

_KERNELS = launch.Kernels("walks")


def random_walks(
    graph: Graph, starts: Array, length: int, weighted: bool, seed: int, p: float, q: float
) -> Array:
    """A row of positions for each start, with -1 after a dead end."""
    count, rows = len(starts), _rows_and_sums(graph, weighted)
    factors = [min(p, 1, q) / divisor for divisor in (p, 1, q)]
    walks = scratch(count * (length + 1), np.int32)
    _KERNELS.run("walk", count, count, *rows, place(starts), length, seed, *factors, walks)
    return fetch(walks).reshape(count, length + 1)


def sample_entries(
    graph: Graph, starts: Array, fan_out: int, replace: bool, weighted: bool, seed: int
) -> Array:
    """Where the arcs that are drawn from each start are stored. A `fan_out` of -1 takes all."""
    offsets, weights = graph._csr.offsets, graph._csr.weights
    if weighted and weights is not None and graph._lightest == 0:
        positive = graph._cached("positive", lambda: launch.offsets_of(weights > 0))
        counts = positive[offsets[starts + 1]] - positive[offsets[starts]]
    else:
        counts = (offsets[starts + 1] - offsets[starts]).astype(np.int64)
    if replace := replace and fan_out >= 0:
        counts = (counts > 0) * fan_out
    elif fan_out >= 0:
        counts = np.minimum(counts, fan_out)
    else:
        weighted = weighted and graph._lightest == 0
    places = launch.offsets_of(counts)
    if not (total := int(places[-1])):
        return np.zeros(0, np.int64)
    times, picks = scratch(total if weighted else 1, np.float64), scratch(total, np.int64)
    task = *_rows_and_sums(graph, weighted), place(starts), place(places), replace, seed
    _KERNELS.run("sample", len(starts), len(starts), *task, times, picks)
    return fetch(picks)


def _rows_and_sums(graph: Graph, weighted: bool) -> tuple[Placed, ...]:
    """The rows, and the running sum of each one's weights."""
    n, rows = len(graph), launch.rows(graph, weighted)

    def make() -> Array:
        sums = scratch(len(rows.indices), np.float64)
        _KERNELS.run("running-sums", n, n, rows.offsets, rows.weights, sums)
        if not np.isfinite(found := fetch(sums)).all():
            raise ValueError("a vertex's weights add up to more than a float holds; rescale them")
        return found

    return *rows, launch.kept(graph, "running sums", make) if weighted else rows.weights
