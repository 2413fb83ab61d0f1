"""What the CPU device uses: a second core, processor time while idle, and scratch memory."""

import re
import time
from pathlib import Path

import numpy as np

import clcuda.api as cu
from benchmarks.processes import Process
from benchmarks.race import race
from benchmarks.report import Report, Table, Target, cores, ratio
from benchmarks.workloads import WORKLOADS

_COMPUTE_BOUND = ["mandelbrot", "nbody", "tiled-matmul"]
_GRIDS = [2**6, 2**12, 2**18]
_STATUS = Path("/proc/self/status")
_SCRATCH_KERNEL = """
  (defkernel reverse-tile (void ((out float*)))
    (with-shared-memory ((tile float 4096))
      (let ((own (* 16 thread-idx-x)))
        (set (aref tile own) (* 1.0 thread-idx-x))
        (syncthreads)
        (when (= block-idx-x (- grid-dim-x 1))
          (set (aref out thread-idx-x) (aref tile (- 4080 own)))))))"""


def measure(options):
    report = Report()
    if cores() > 1:
        _scaling(options, report)
    else:
        report.notes.append("Skipped two cores against one: there is only one.")
    with Process() as process:
        idle = process.call(_idle_percent)
    report.targets.append(
        Target("Percent of a core used in the second after a launch", idle, most=1)
    )
    if not _STATUS.exists():
        report.notes.append(f"Skipped scratch memory: there is no {_STATUS}.")
        return report
    with Process() as process:
        peaks = [process.call(_peak_after, blocks) for blocks in _GRIDS]
    header = ["Blocks, each with 16 KiB shared", "Peak MiB of the process"]
    report.tables.append(Table(header, [list(row) for row in zip(_GRIDS, peaks, strict=True)]))
    what = f"MiB more for {_GRIDS[-1]:,} blocks than for {_GRIDS[0]}"
    report.targets.append(Target(what, peaks[-1] - peaks[0], most=1))
    return report


def _scaling(options, report):
    entrants = {f"{n} thread": ("grids", {"CLCUDA_NUM_THREADS": str(n)}) for n in (1, 2)}
    workloads = [WORKLOADS[name] for name in _COMPUTE_BOUND if name in options.workloads]
    table = Table(["Milliseconds", "One core", "Two cores"])
    for name, row in race(entrants, workloads, 2 * options.rounds, report).items():
        one, two = map(row.get, entrants)
        table.rows.append([name, one, two])
        report.targets.append(Target(f"{name}: two cores over one", ratio(one, two), least=1.8))
    report.tables.append(table)


def _launch(blocks):
    out = np.zeros(256, np.float32)
    cu.module(_SCRATCH_KERNEL).reverse_tile(out, grid_dim=blocks, block_dim=256)
    np.testing.assert_array_equal(out, np.arange(256)[::-1])


def _idle_percent():
    _launch(_GRIDS[-1])
    before = time.process_time()
    time.sleep(1)
    return 100 * (time.process_time() - before)


def _peak_after(blocks):
    _launch(blocks)
    return peak_mebibytes()


def peak_mebibytes():
    """Of this process. `getrusage` would start at the size of the one that made it."""
    return int(re.search(r"VmHWM:\s*(\d+)", _STATUS.read_text())[1]) / 1024
