"""Counts the neighbours of a million random points, beside Warp and SciPy's cKDTree."""

from functools import partial

import numpy as np

import clcuda.api as cu
from benchmarks.report import Table, Target, cores, ratio
from benchmarks.space import compare

POINTS, NEIGHBOURS = 1_000_000, 30
RADIUS = (NEIGHBOURS / POINTS / (4 / 3 * np.pi)) ** (1 / 3)
JOBS = BUILD, IN_ORDER, AT_RANDOM = "Build", "Query, in its own order", "Query, in random order"


@cu.defkernel
def in_order(grid: cu.HashGrid, points: cu.Array[cu.float3, 1], counts):
    for i in cu.prange(grid):
        counts[i] = sum(1 for _ in grid.near(points[i]))


@cu.defkernel
def at_random(grid: cu.HashGrid, points: cu.Array[cu.float3, 1], counts):
    for i in cu.prange(len(points)):
        counts[i] = sum(1 for _ in grid.near(points[i]))


def _points():
    return np.random.default_rng(0).random((POINTS, 3), np.float32)


def _clcuda():
    points, counts = _points(), np.zeros(POINTS, np.int32)
    grid = cu.HashGrid(points, RADIUS)
    queries = [partial(kernel, grid, points, counts) for kernel in (in_order, at_random)]
    for query in queries:
        query()
    return dict(zip(JOBS, [partial(grid.update, points), *queries], strict=True)), counts


def _warp():
    from benchmarks.space.with_warp_grid import search

    *calls, counts = search(_points(), RADIUS)
    return dict(zip(JOBS, calls, strict=True)), counts


def _ckdtree():
    from scipy.spatial import cKDTree

    points = _points().astype(np.float64)
    build = partial(cKDTree, points, balanced_tree=False, compact_nodes=False)
    tree = build()
    count = partial(tree.query_ball_point, r=RADIUS, workers=cores(), return_length=True)
    calls = build, partial(count, points[tree.indices]), partial(count, points)
    counts = np.empty(POINTS, np.int32)
    counts[tree.indices] = calls[1]()
    return dict(zip(JOBS, calls, strict=True)), counts


def measure(options, report):
    peers = {"Warp": _warp} if "warp" in options.peers else {}
    peers["cKDTree"] = _ckdtree
    best, counts = compare({"clcuda": _clcuda, **peers}, (), options, report)
    for label, theirs in counts.items():
        # A few pairs lie within rounding of the radius.
        if np.abs(theirs - counts["clcuda"]).sum() > POINTS // 10_000:
            report.faults.append(f"the neighbours differ from {label}'s")
    report.tables.append(table := Table(["Neighbours, ms", *best]))
    for job in JOBS:
        table.announce([job, *(times[job] for times in best.values())])
        for peer in peers:
            speed = ratio(best.get(peer, {}).get(job), best["clcuda"][job])
            report.targets.append(Target(f"Hash grid, {job.lower()}: speed over {peer}", speed, 2))
