"""On a GPU: kernels beside hand-written CUDA C; launches and library kernels beside CuPy's.

numba-cuda is shown where it has the like. Data stays on the device while anything is timed.
"""

import math
import time
from functools import partial

import numpy as np

import clcuda.api as cu
from benchmarks.contenders.grids import load_unchecked
from benchmarks.report import Report, Table, Target, ratio
from benchmarks.sections import gpu_loops
from benchmarks.sections.cubins import BY_HAND
from benchmarks.sections.launches import SIZE, SOURCE
from benchmarks.workloads import WORKLOADS, output

_LAUNCHES_A_REPLAY = 10
_SECONDS_A_TURN = 0.01
_C_TYPES = {"float32": "float*", "float64": "double*", "int32": "int*"}
_DOUBLE = """extern "C" __global__ void twice(const float *x, float *y) {
    y[threadIdx.x] = 2 * x[threadIdx.x];
}"""


def measure(options):
    cu.current_device()  # raises if CLCUDA_DEVICE names a GPU that is not there
    if not cu.gpu_count():
        return Report(notes=["Skipped: there is no NVIDIA GPU."])
    report = Report()
    with cu.device("cuda:0") as device:
        report.publishable = device.model.startswith(("NVIDIA", "Tesla", "Quadro", "GeForce"))
        report.notes.append(f"The device is {device.model} ({device.arch}).")
        if not report.publishable:
            report.notes.append("**That is no GPU, so these times mean nothing.**")
        _kernels([WORKLOADS[name] for name in options.workloads], options.rounds, report)
        cupy, numba_cuda = _peers(report)
        _launches(cupy, numba_cuda, options.rounds, report)
        _library(cupy, numba_cuda, options.length, options.rounds, report)
        _loops(4 * options.length, options.rounds, report)
    if not report.publishable:
        report.targets.clear()
    return report


def _peers(report):
    found = []
    for name, start in ("CuPy", _start_cupy), ("numba-cuda", _start_numba):
        try:
            module, version = start()
            found.append(module)
            report.notes.append(f"{name} {version}.")
        except Exception as error:  # absent, or unable to use this driver
            found.append(None)
            report.notes.append(f'Skipped {name}, of `pip install ".[bench-gpu]"`: {error}.')
    return found


def _start_cupy():
    import cupy

    cupy.arange(1).get()
    return cupy, cupy.__version__


def _start_numba():
    import numba_cuda
    from numba import cuda

    cuda.to_device(np.zeros(1))
    return cuda, numba_cuda.__version__


def _upload(array):
    memory = cu.DeviceMemory(array.dtype, array.shape)
    cu.memcpy(memory, array)
    return memory


def _download(memory):
    array = np.empty(memory.shape, memory.dtype)
    cu.memcpy(array, memory)
    return array


def _kernels(workloads, rounds, report):
    table = Table(["Milliseconds", "clcuda", "By hand"])
    for workload in workloads:
        arguments, answer = workload.data()
        types = ["int" if isinstance(x, int) else _C_TYPES[x.dtype.name] for x in arguments]
        on_device = [x if isinstance(x, int) else _upload(x) for x in arguments]
        shape = {"grid_dim": workload.grid, "block_dim": workload.block}
        by_hand = cu.RawKernel(BY_HAND.read_text(), workload.symbol, types)
        recordings = []
        for kernel in load_unchecked(workload.file)[workload.name], by_hand:
            cu.memcpy(output(on_device), output(arguments))
            kernel(*on_device, **shape)
            try:
                workload.verify(_download(output(on_device)), answer)
            except ValueError as error:
                whose = "hand-written" if kernel is by_hand else "our"
                report.faults.append(f"{whose} {workload.name}: {error}")
            with cu.capture() as recording:  # a graph, so that Python's pace does not count
                for _ in range(_LAUNCHES_A_REPLAY):
                    kernel(*on_device, **shape)
            recordings.append(recording)
        ours, theirs = np.min([list(map(_replay_time, recordings)) for _ in range(rounds)], 0)
        table.announce([workload.name, ours, theirs])
        what = f"{workload.name}: time over hand-written CUDA C's"
        report.targets.append(Target(what, ratio(ours, theirs), most=1.03))
    report.tables.append(table)


def _replay_time(recording):
    recording.replay()  # keeps the GPU busy while the timed one is queued
    with cu.Timer() as timer:
        recording.replay()
    return timer.milliseconds / _LAUNCHES_A_REPLAY


def _seconds_a_call(call, count):
    """All tools share the primary context, and so its wait."""
    cu.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    cu.synchronize()
    return (time.perf_counter() - start) / count


def _best(calls, rounds):
    """The least seconds a call, by label. The tools take turns of about equal length."""
    best = {label: _seconds_a_call(call, 3) for label, call in calls.items()}
    for label, call in list(calls.items()) * rounds:
        count = math.ceil(_SECONDS_A_TURN / best[label])
        best[label] = min(best[label], _seconds_a_call(call, count))
    return best


def _loops(length, rounds, report):
    """`length` must be well past the size of the GPU's cache."""
    table = Table(["Parallel loop", "Milliseconds", "Share of the copy rate"])
    report.tables.append(table)
    source, target = (_upload(np.arange(length, dtype=np.int32)) for _ in range(2))
    copy_rate = 8 * length / _best({"copy": lambda: cu.memcpy(target, source)}, rounds)["copy"]
    report.notes.append(f"A copy reads and writes {copy_rate / 1e9:,.0f} GB a second.")
    for name in gpu_loops.LOOPS:
        kernel, inputs, answer = gpu_loops.case(name, length)
        arrays = [*map(_upload, inputs), cu.DeviceMemory(answer.dtype, answer.shape)]
        kernel(*arrays)
        if not np.array_equal(_download(arrays[-1]), answer):
            report.faults.append(f"wrong result from the parallel loop {kernel.name}")
        seconds = _best({"loop": partial(kernel, *arrays)}, rounds)["loop"]
        least_bytes = sum(array.nbytes for array in (*inputs, answer))
        table.announce([kernel.name, 1000 * seconds, least_bytes / seconds / copy_rate])


def _launches(cupy, numba_cuda, rounds, report):
    kernel, host = cu.module(SOURCE).on_grid, np.arange(SIZE, dtype=np.float32)
    calls, results = {}, {}

    def enter(label, upload, launch):
        x, y = upload(host), upload(0 * host)
        calls[label], results[label] = launch(x, y), y

    def plain(x, y):
        return lambda: kernel(x, y, grid_dim=1, block_dim=SIZE)

    enter("clcuda", _upload, plain)
    enter("clcuda, bound", _upload, lambda x, y: kernel.bind(x, y, grid_dim=1, block_dim=SIZE))
    enter("clcuda, memory blocks", lambda array: cu.asblock(array, copy=True), plain)
    if cupy:
        raw = cupy.RawKernel(_DOUBLE, "twice")
        enter("clcuda, CuPy arrays", cupy.asarray, plain)
        enter("CuPy", cupy.asarray, lambda x, y: lambda: raw((1,), (SIZE,), (x, y)))
    if numba_cuda:

        @numba_cuda.jit
        def twice(x, y):
            i = numba_cuda.threadIdx.x
            y[i] = 2 * x[i]

        configured = twice[1, SIZE]
        enter("numba-cuda", numba_cuda.to_device, lambda x, y: lambda: configured(x, y))
    for label, call in calls.items():
        call()
        if not np.array_equal(_to_numpy(results[label]), 2 * host):
            report.faults.append(f"{label}: wrong result from the small launch")
    best = _best(calls, rounds)
    report.tables.append(table := Table(["One launch", "Microseconds"]))
    for label, seconds in best.items():
        table.announce([label, 1e6 * seconds])
    share = ratio(best["clcuda"], best.get("CuPy"))
    report.targets.append(Target("Launch: time over CuPy's RawKernel's", share, most=1))


def _to_numpy(result):
    cu.synchronize()
    on_host = isinstance(result, np.generic | np.ndarray | int | float | cu.MemoryBlock)
    return np.asarray(result if on_host else cu.asblock(result).numpy(copy=True))


def _library(cupy, numba_cuda, length, rounds, report):
    random = np.random.default_rng(0)
    keys = random.permutation(np.arange(length, dtype=np.int32))
    values, keep = random.integers(0, 100, length, np.int32), random.random(length) < 0.5
    answers = {
        "sum": values.sum(),
        "scan": values.cumsum(),
        "sort_by_key": values[keys.argsort()],
        "compact": values[keep],
    }
    k, v, m = map(_upload, (keys, values, keep))
    calls = {name: {} for name in answers}
    calls["sum"]["clcuda"] = lambda: cu.sum(v)
    calls["scan"]["clcuda"] = lambda: cu.scan(v)
    calls["sort_by_key"]["clcuda"] = lambda: cu.sort_by_key(k, v)[1]
    calls["compact"]["clcuda"] = lambda: cu.compact(v, m)
    if cupy:
        ck, cv, cm = map(cupy.asarray, (keys, values, keep))
        calls["sum"]["CuPy"] = lambda: cv.sum().item()
        calls["scan"]["CuPy"] = cv.cumsum
        calls["sort_by_key"]["CuPy"] = lambda: (ck[order := ck.argsort()], cv[order])[1]
        calls["compact"]["CuPy"] = lambda: cv[cm]
    if numba_cuda:
        nv, add = numba_cuda.to_device(values), numba_cuda.reduce(lambda a, b: a + b)
        calls["sum"]["numba-cuda"] = lambda: add(nv)
    tools = list(calls["sum"])
    table = Table([f"Milliseconds for {length:,} int32", *tools])
    for name, answer in answers.items():
        for tool, call in calls[name].items():
            if not np.array_equal(_to_numpy(call()), answer):
                report.faults.append(f"{tool}: wrong result from {name}")
        best = _best(calls[name], rounds)
        table.announce([name, *(1000 * best[t] if t in best else None for t in tools)])
    report.tables.append(table)
