"""Weak and strong components, each labelled by its first vertex."""

from __future__ import annotations

import numpy as np

from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch, paths
from clcuda.cudax.graph.kernels.launch import fetch, place, scratch

_KERNELS = launch.Kernels("components")
_FIRST_NEIGHBOURS = 2
_SAMPLES = 1024


def weakly_connected_components(graph: Graph) -> Array:
    """Afforest: a few edges a vertex find the giant component, whose other edges are not needed."""
    n, pattern = len(graph), launch.rows(graph).pattern
    links = place(np.arange(n, dtype=np.int32))

    def join(start: int, stop: int, settled: int) -> None:
        _KERNELS.run("join", n, n, *pattern, start, stop, settled, links)
        _KERNELS.run("flatten", n, n, links)

    join(0, _FIRST_NEIGHBOURS, -1)
    giant = -1
    if not graph.directed:  # else an arc out of the giant component is seen from there alone
        roots, counts = np.unique(fetch(links)[:: n // _SAMPLES + 1], return_counts=True)
        giant = int(roots[counts.argmax()])
    join(_FIRST_NEIGHBOURS, n, giant)
    return fetch(links)


def pieces(rows: launch.Rows, groups: Array) -> Array:
    """The components that an undirected graph has within each group."""
    n = len(groups)
    links = place(np.arange(n, dtype=np.int32))
    _KERNELS.run("join-within", n, n, *rows.pattern, place(groups), links)
    _KERNELS.run("flatten", n, n, links)
    return fetch(links)


def strongly_connected_components(graph: Graph) -> Array:
    """A GPU finds the giant component by searching both ways; one thread finds the others."""
    if not graph.directed:
        return weakly_connected_components(graph)
    n = len(graph)
    labels = np.full(n, -1, np.int32)
    if not launch.on_host():
        busiest = int((graph._csr.degrees().astype(float) * graph._transpose.degrees()).argmax())
        out, back = launch.rows(graph), launch.rows(graph, transposed=True)
        giant = paths.search(out, back, busiest)[0] >= 0
        giant &= paths.search(back, out, busiest)[0] >= 0
        labels[giant] = giant.argmax()
    label_the_rest(graph, labels)
    return labels


def label_the_rest(graph: Graph, labels: Array) -> Array:
    """Fills in the labels that are -1. Gives the new ones, each after all those that it reaches."""
    n = len(graph)
    lows, completed = np.zeros(n, np.int32), np.full(n, -1, np.int32)
    with launch.serial_device():
        stacks = [scratch(n, dtype) for dtype in (np.int32, np.int64, np.int32, np.int32)]
        pattern = launch.rows(graph).pattern
        _KERNELS.blocks("strong", 1, n, *pattern, labels, lows, *stacks, completed)
    return completed[completed >= 0]
