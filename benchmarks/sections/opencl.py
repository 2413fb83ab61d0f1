"""The OpenCL device beside hand-written OpenCL C, on one driver, with the same options and blocks.

Data stays on the device while anything is timed, and each time runs from a call to its end.
"""

from statistics import geometric_mean

import numpy as np

import clcuda.api as cu
from benchmarks.by_hand import times
from benchmarks.places import KERNELS
from benchmarks.report import Report, Table, Target
from benchmarks.workloads import WORKLOADS, output

MOST = 1.1
# peer.cl does these by another algorithm, in long serial parts, so they compare no compilers.
_OTHER_ALGORITHMS = {"grid-stride", "histogram", "shuffle-sum"}


def measure(options):
    try:
        with cu.device("opencl"):
            pass
    except ValueError as error:
        return Report(notes=[f"Skipped: {error}."])
    report, table = Report(), Table(["Milliseconds", "clcuda", "By hand", "Ratio"])
    with cu.device("opencl") as device:
        by_hand = _ByHand(device)
        for name in options.workloads:
            if name not in _OTHER_ALGORITHMS:
                ours, theirs = times(WORKLOADS[name], by_hand, options.rounds, report)
                table.announce([name, ours, theirs, ours / theirs])
    ratios = [row[-1] for row in table.rows]
    mean = geometric_mean(ratios) if ratios else None
    report.tables.append(table)
    report.notes.append(f"The device is {device.model}, through {device.driver}.")
    report.targets += [
        Target("Time over hand-written OpenCL C's, geometric mean", mean, most=MOST),
        Target("Time over hand-written OpenCL C's, at worst", max(ratios, default=None), most=MOST),
    ]
    return report


class _ByHand:
    def __init__(self, device):
        import pyopencl

        self._cl, self._queue = pyopencl, device.default_stream.commands
        text = (KERNELS / "peer.cl").read_text()
        self._program = pyopencl.Program(self._queue.context, text).build(device.flags(False))

    def prepare(self, workload, arguments):
        """A function that launches and waits, and one that fetches the output."""
        cl, queue = self._cl, self._queue
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        values = [
            np.int32(x) if isinstance(x, int) else cl.Buffer(queue.context, flags, hostbuf=x)
            for x in arguments
        ]
        kernel = cl.Kernel(self._program, workload.symbol)
        kernel.set_args(*values)
        threads = np.multiply(workload.grid, workload.block).tolist()

        def launch():
            cl.enqueue_nd_range_kernel(queue, kernel, threads, workload.block).wait()

        def fetch():
            result = np.empty_like(output(arguments))
            cl.enqueue_copy(queue, result, [x for x in values if isinstance(x, cl.Buffer)][-1])
            return result

        return launch, fetch
