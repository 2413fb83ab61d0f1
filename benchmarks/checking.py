"""Times the check device beside the plain CPU device and Numba's CUDA simulator.

    python -m benchmarks.checking [KERNEL...]

Every result is compared with NumPy's first. The simulator takes a Python thread for each CUDA
thread, so it runs a few blocks, and the comparison is of time for each thread. The exit status is
1 if checking costs more than 30 times the plain device.
"""

import argparse
import os
import sys
import time
from math import prod

import numpy as np

import clcuda.api as cu
from benchmarks.workloads import WORKLOADS, output, placed

MOST_TIMES_PLAIN = 30
SIMULATED_BLOCKS = 4


def best_seconds(run, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_on(device, workload, given, answer, repeats):
    arguments = placed(given)
    kernel = cu.load(workload.file)[workload.name]
    with cu.device(device):
        launch = kernel.bind(*arguments, grid_dim=workload.grid, block_dim=workload.block)
        launch()
        workload.verify(output(arguments), answer)
        return best_seconds(launch, repeats)


def simulated_kernels():
    """Numba's versions, each with how many elements of the result its blocks fill."""
    global cuda  # the simulator swaps this name in a kernel's globals
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    try:
        from numba import cuda, float32
    except ImportError:
        print("Numba is not installed, so its simulator is skipped.")
        return {}

    @cuda.jit
    def saxpy(x, y, out, n):
        i = cuda.grid(1)
        if i < n:
            out[i] = 2.5 * x[i] + y[i]

    @cuda.jit
    def block_sum(x, out):
        part, me = cuda.shared.array(256, float32), cuda.threadIdx.x
        part[me] = x[cuda.grid(1)]
        cuda.syncthreads()
        half = 128
        while half:
            if me < half:
                part[me] += part[me + half]
            cuda.syncthreads()
            half >>= 1
        if me == 0:
            out[cuda.blockIdx.x] = part[0]

    return {"saxpy": (saxpy, 256 * SIMULATED_BLOCKS), "block-sum": (block_sum, SIMULATED_BLOCKS)}


def simulated_seconds_a_thread(kernel, filled, workload, given, answer):
    threads = SIMULATED_BLOCKS * prod(workload.block)
    arguments = [item[:threads].copy() if isinstance(item, np.ndarray) else item for item in given]
    seconds = best_seconds(lambda: kernel[SIMULATED_BLOCKS, workload.block](*arguments), 2)
    workload.verify(output(arguments)[:filled], answer[:filled])
    return seconds / threads


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=", ".join(WORKLOADS))
    names = parser.parse_args().kernels or list(WORKLOADS)
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"no kernel is called {unknown[0]}")
    simulated, missed = simulated_kernels(), []
    print(f"{'kernel':18}{'cpu ms':>9}{'check ms':>10}{'check/cpu':>11}{'simulator/check':>17}")
    for name in names:
        workload = WORKLOADS[name]
        given, answer = workload.data()
        plain = seconds_on("cpu", workload, given, answer, repeats=9)
        checked = seconds_on("check", workload, given, answer, repeats=3)
        row = f"{name:18}{plain * 1e3:9.2f}{checked * 1e3:10.1f}{checked / plain:11.1f}"
        if name in simulated:
            each = simulated_seconds_a_thread(*simulated[name], workload, given, answer)
            row += f"{each * prod(workload.grid) * prod(workload.block) / checked:17,.0f}"
        print(row, flush=True)
        if checked > MOST_TIMES_PLAIN * plain:
            missed.append(name)
    if missed:
        print(f"More than {MOST_TIMES_PLAIN} times the plain device: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
