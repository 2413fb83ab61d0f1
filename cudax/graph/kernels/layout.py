"""ForceAtlas2 (Jacomy, Venturini, Heymann and Bastian, 2014), on an undirected graph."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch, loops
from clcuda.cudax.graph.kernels.launch import WARP, fetch, filled, place, scratch

_KERNELS = launch.Kernels("loops", "layout")
_NODE_FIELDS = 8
_GROUP_LEVEL = 2


class Forces(NamedTuple):
    scaling_ratio: float
    gravity: float
    strong_gravity: bool
    distributed_action: bool
    linlog: bool


def forceatlas2(
    graph: Graph, start: Array, steps: int, tolerance: float, theta: float, forces: Forces
) -> Array:
    n, rows = len(graph), launch.rows(graph, weighted=True)
    counts = [n]
    while len(counts) <= _GROUP_LEVEL or counts[-1] > 1:
        counts.append(-(-counts[-1] // 4))
    starts = launch.offsets_of(np.array(counts))
    levels, tree = place(starts), scratch(_NODE_FIELDS * starts[-1], np.float64)
    bodies = place(start.flatten()), place(graph._csr.degrees() + 1.0)
    positions, keys = bodies[0], place(np.arange(n, dtype=np.int64))
    pushes, totals = scratch(2 * n, np.float64), filled(2 * n, 0, np.float64)
    swings, tractions = scratch(n, np.float64), scratch(n, np.float64)
    loop = loops.Loop(_KERNELS, 3, loops.blocks_for(n))

    def build_tree() -> None:
        _KERNELS.run("make-leaves", n, n, keys, *bodies, tree)
        for level, count in enumerate(counts[1:]):
            _KERNELS.run("make-level", count, *starts[level : level + 3].tolist(), tree)

    def step(_: int) -> None:
        nonlocal keys
        _KERNELS.run("find-keys", n, n, positions, tree, int(starts[-2]), keys)
        keys = np.sort(keys) if launch.on_host() else cu.sort(keys)
        build_tree()
        search = n, keys, tree, levels, len(counts) - 1, theta, pushes
        blocks = launch.grid(-(-n // WARP) if launch.on_host() else n)
        _KERNELS.blocks("repel", blocks, *search, host_block=WARP)
        sums = pushes, totals, swings, tractions
        _KERNELS.run("add-forces", n * WARP, n, *rows, *forces, *bodies, *sums)
        loop.by_rows("sum-motion", n, swings, tractions)
        loop.conclude("adapt-speed", n, tolerance)
        _KERNELS.run("displace", n, loop.status, n, totals, swings, positions)

    build_tree()
    if not math.isfinite(loop.run(step, steps, total=steps)[loops.OWN]):
        raise ValueError("the layout's forces overflow; rescale the weights or the positions")
    return fetch(positions).reshape(n, 2)
