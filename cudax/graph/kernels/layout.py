"""ForceAtlas2 (Jacomy, Venturini, Heymann and Bastian, 2014), on an undirected graph."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from clcuda.cudax.graph import progress
from clcuda.cudax.graph.core import Graph
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.kernels import launch
from clcuda.cudax.graph.kernels.launch import WARP, Placed, fetch, filled, place, scratch

_KERNELS = launch.Kernels("layout")
_NODE_FIELDS = 8
_GROUP_LEVEL = 2
_LEAST_EFFICIENCY, _MOST_JITTER, _MOST_RISE, _HIGH_SPEED = 0.05, 10, 1.5, 1000


class Forces(NamedTuple):
    scaling_ratio: float
    gravity: float
    strong_gravity: bool
    distributed_action: bool
    linlog: bool


@dataclass
class _Speed:
    """The step that all vertices share: as long as they can take without swinging too much."""

    n: int
    tolerance: float
    value: float = 1.0
    efficiency: float = 1.0

    def adapt(self, swing: float, traction: float) -> None:
        estimate = 0.05 * math.sqrt(self.n)
        jitter = max(math.sqrt(estimate), min(_MOST_JITTER, estimate * traction / self.n**2))
        jitter *= self.tolerance
        if swing > 2 * traction:
            self._slow(0.5)
            jitter = max(jitter, self.tolerance)
        target = jitter * self.efficiency * traction / swing if swing else math.inf
        if swing > jitter * traction:
            self._slow(0.7)
        elif self.value < _HIGH_SPEED:
            self.efficiency *= 1.3
        self.value = min(target, _MOST_RISE * self.value)

    def _slow(self, factor: float) -> None:
        if self.efficiency > _LEAST_EFFICIENCY:
            self.efficiency *= factor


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
    speed = _Speed(n, tolerance)

    def build_tree() -> None:
        _KERNELS.run("make-leaves", n, n, keys, *bodies, tree)
        for level, count in enumerate(counts[1:]):
            _KERNELS.run("make-level", count, *starts[level : level + 3].tolist(), tree)

    build_tree()
    for _ in range(steps):
        _KERNELS.run("find-keys", n, n, positions, tree, int(starts[-2]), keys)
        keys = np.sort(keys) if launch.on_host() else cu.sort(keys)
        build_tree()
        search = n, keys, tree, levels, len(counts) - 1, theta, pushes
        blocks = launch.grid(-(-n // WARP) if launch.on_host() else n)
        _KERNELS.blocks("repel", blocks, *search, host_block=WARP)
        sums = pushes, totals, swings, tractions
        _KERNELS.run("add-forces", n * WARP, n, *rows, *forces, *bodies, *sums)
        swing, traction = _sum(swings), _sum(tractions)
        if not math.isfinite(swing + traction):
            raise ValueError("the layout's forces overflow; rescale the weights or the positions")
        if swing + traction == 0:
            break
        speed.adapt(swing, traction)
        _KERNELS.run("displace", n, n, speed.value, totals, swings, positions)
        progress.advance("iterations", 1, steps)
    return fetch(positions).reshape(n, 2)


def _sum(values: Placed) -> float:
    return float(values.sum() if launch.on_host() else cu.sum(values))
