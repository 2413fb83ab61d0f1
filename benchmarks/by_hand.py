"""Races a workload on the current device against a hand-written kernel for the same driver."""

import time

import numpy as np

import clcuda.api as cu
from benchmarks.contenders.grids import load_unchecked
from benchmarks.workloads import output


def _ours(workload, arguments, declared):
    blocks = [x if isinstance(x, int) else cu.asblock(x, copy=True) for x in arguments]
    kernel = load_unchecked(workload.file, declared)[workload.name]
    bound = kernel.bind(*blocks, grid_dim=workload.grid, block_dim=workload.block)

    def launch():
        bound()
        cu.synchronize()

    return launch, lambda: output(blocks).numpy(copy=True)


def times(workload, by_hand, rounds, report, declared=""):
    """The least milliseconds of ours and of the hand-written kernel, which take turns."""
    arguments, answer = workload.data()
    tools = {
        "our": _ours(workload, arguments, declared),
        "hand-written": by_hand.prepare(workload, arguments),
    }
    for whose, (launch, fetch) in tools.items():
        launch()
        try:
            workload.verify(fetch(), answer)
        except ValueError as error:
            report.faults.append(f"{whose} {workload.name}: {error}")
    turns = [[seconds(launch) for launch, _ in tools.values()] for _ in range(rounds + 1)]
    return (1000 * np.min(turns, 0)).tolist()


def seconds(launch):
    start = time.perf_counter()
    launch()
    return time.perf_counter() - start
