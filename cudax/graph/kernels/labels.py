"""Label propagation. A label is the position of the vertex that it started from."""

from __future__ import annotations

import sys

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import Placed, fetch, place

_KERNELS = launch.Kernels("labels")
_PASSES_A_CALL = 128  # even; labels may swing for ever, and one block would never be interrupted


def until_stable(graph: Graph) -> Array:
    """Vertices of one colour, which are never neighbours, change together. That always ends."""
    n, simple = len(graph), launch.both_ways(graph, loops=True)
    order, starts = launch.grouped(_colours(simple))
    labels = place(np.arange(n, dtype=np.int32))
    _adopt(simple, order, starts, labels, sys.maxsize, loyal=True)
    return fetch(labels)


def in_lockstep(graph: Graph, iterations: int) -> Array:
    """All vertices change together, and the lowest id wins a tie."""
    n, simple, ids = len(graph), launch.both_ways(graph, loops=True), graph.vertices
    by_id = ids.argsort() if ids.dtype.kind in "iu" else np.arange(n)
    ranks = np.zeros(2 * n, np.int32)
    ranks[by_id] = np.arange(n)
    labels, everyone = place(ranks), (np.arange(n, dtype=np.int32), np.array([0, n], np.int64))
    last = n * (_adopt(simple, *everyone, labels, iterations, loyal=False) % 2)
    return by_id.take(fetch(labels)[last : last + n])


def _adopt(
    simple: Graph, order: Array, starts: Array, labels: Placed, most: int, loyal: bool
) -> int:
    """Passes over the runs of `order` until nothing changes. Gives how many there were."""
    degrees = simple._csr.degrees()
    works = np.add.reduceat(degrees.take(order) + 1, starts[:-1], dtype=np.int64)
    runs = len(simple), len(works), place(order), place(starts), place(works)
    rows, (blocks, tables) = launch.rows(simple, weighted=True), launch.tables(degrees)
    wide, done = 4 * int(np.count_nonzero(works > launch.GPU_WORK_LIMIT)), 0
    while done < most:
        arguments = min(most - done, _PASSES_A_CALL), 0.0, *runs, *rows, loyal, labels, *tables
        own = _KERNELS.rounds("adopt", blocks, *arguments, expected=wide, unit="iterations")
        done += int(own[0])
        if own[0] < _PASSES_A_CALL:
            break
    return done


def _colours(simple: Graph) -> Array:
    """The greedy colouring that starts with the largest degree."""
    n, csr = len(simple), simple._csr
    degrees = csr.degrees()
    degrees[csr.indices[csr.rows() == csr.indices]] += 1  # a loop has two ends
    order = launch.stable_order(degrees.max() - degrees)
    colours, barred = np.full(n, -1, np.int32), np.full(n + 1, -1, np.int32)
    with launch.serial_device():
        _KERNELS.blocks("colour", 1, n, *launch.rows(simple).pattern, order, barred, colours)
    return colours
