"""On a GPU: kernels beside hand-written CUDA C; loops, launches and the library beside the peers.

Data stays on the device while anything is timed.
"""

import math
import time
from functools import partial
from statistics import geometric_mean

import numpy as np

import clcuda.api as cu
from benchmarks.contenders import on_a_gpu
from benchmarks.contenders.grids import load_unchecked
from benchmarks.contenders.on_a_gpu import upload
from benchmarks.report import Report, Table, Target, ratio
from benchmarks.sections import gpu_loops, gpu_tiles
from benchmarks.sections.cubins import BY_HAND
from benchmarks.sections.launches import SIZE, SOURCE
from benchmarks.workloads import WORKLOADS, output

_OURS, _NUMBA = "clcuda", "numba-cuda"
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
        tools = {_OURS: on_a_gpu.ours(), **_peers(report)}
        _launches(tools, options.rounds, report)
        times = _library(tools, options.length, options.rounds, report)
        times |= _loops(tools, 4 * options.length, options.rounds, report)
        leads = [row[_NUMBA] / row[_OURS] for row in times.values() if _NUMBA in row]
        mean = geometric_mean(leads) if leads else None
        report.targets.append(Target("Speed over numba-cuda's, geometric mean", mean, least=1.3))
        _tiles(options.length, options.rounds, report)
    if not report.publishable:
        report.targets.clear()
    return report


def _peers(report):
    found = {}
    for name, start in on_a_gpu.PEERS.items():
        try:
            found[name] = start()
            report.notes.append(f"{name} {found[name].version}.")
        except Exception as error:  # absent, or unable to use this driver
            report.notes.append(f'Skipped {name}, of `pip install ".[bench-gpu]"`: {error}.')
    return found


def _download(memory):
    array = np.empty(memory.shape, memory.dtype)
    cu.memcpy(array, memory)
    return array


def _kernels(workloads, rounds, report):
    table = Table(["Milliseconds", "clcuda", "By hand"])
    for workload in workloads:
        arguments, answer = workload.data()
        types = ["int" if isinstance(x, int) else _C_TYPES[x.dtype.name] for x in arguments]
        on_device = [x if isinstance(x, int) else upload(x) for x in arguments]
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


def _race(name, calls, answer, rounds, report):
    """The seconds of each tool whose first call gives the answer."""
    right = {}
    for tool, call in calls.items():
        rounding = 1e-3 * (name == "total")  # only its partial sums may be too large to be exact
        if np.allclose(_to_numpy(call()), answer, rtol=rounding, atol=0):
            right[tool] = call
        else:
            report.faults.append(f"{tool}: wrong result from {name}")
    return _best(right, rounds)


def _milliseconds(seconds, tools):
    return [1000 * seconds[tool] if tool in seconds else None for tool in tools]


def _filling(loop, arrays):
    return lambda: (loop(*arrays), arrays[-1])[1]


def _loops(tools, length, rounds, report):
    """`length` must be well past the size of the GPU's cache."""
    table = Table(["Milliseconds a parallel loop", *tools, "Our share of the copy rate"])
    report.tables.append(table)
    source, target = (upload(np.arange(length, dtype=np.int32)) for _ in range(2))
    copy_rate = 8 * length / _best({"copy": lambda: cu.memcpy(target, source)}, rounds)["copy"]
    report.notes.append(f"A copy reads and writes {copy_rate / 1e9:,.0f} GB a second.")
    times = {}
    for name in gpu_loops.LOOPS:
        _, inputs, answer = gpu_loops.case(name, length)
        arrays = [*inputs, np.zeros(answer.shape, answer.dtype)]
        calls = {
            label: _filling(tool.loops[name], list(map(tool.upload, arrays)))
            for label, tool in tools.items()
            if name in tool.loops
        }
        best = _race(name, calls, answer, rounds, report)
        if _OURS in best:
            times[name] = best
            share = sum(array.nbytes for array in arrays) / best[_OURS] / copy_rate
            table.announce([name, *_milliseconds(best, tools), share])
            report.targets.append(Target(f"{name}: share of the copy rate", share, least=0.9))
    return times


def _tiles(length, rounds, report):
    report.tables.append(table := Table(["Milliseconds on tiles", _OURS, "The peer"]))
    for name, (peer, most) in gpu_tiles.TARGETS.items():
        try:
            case = gpu_tiles.case(name, length)
        except ImportError as error:
            report.notes.append(f"Skipped the {name} on tiles: {error}.")
            continue
        calls = {_OURS: gpu_tiles.ours(case)}
        try:
            (calls := calls | {peer: gpu_tiles.theirs(name, case)})[peer]()
        except Exception as error:  # absent, or unable to use this driver
            calls.pop(peer, None)
            report.notes.append(f"Skipped {peer}'s {name}: {error}.")
        for tool, call in list(calls.items()):
            try:
                case.check(_to_numpy(call()))
            except AssertionError:
                report.faults.append(f"{tool}: wrong result from {name}")
                del calls[tool]
        best = _best(calls, rounds)
        table.announce([f"{name}, beside {peer}", *_milliseconds(best, (_OURS, peer))])
        share = ratio(best.get(_OURS), best.get(peer))
        report.targets.append(Target(f"{name}: time over {peer}'s", share, most=most))


def _launches(tools, rounds, report):
    kernel, host = cu.module(SOURCE).on_grid, np.arange(SIZE, dtype=np.float32)
    calls, results = {}, {}

    def enter(label, upload, launch):
        x, y = upload(host), upload(0 * host)
        calls[label], results[label] = launch(x, y), y

    def plain(x, y):
        return lambda: kernel(x, y, grid_dim=1, block_dim=SIZE)

    enter("clcuda", upload, plain)
    enter("clcuda, bound", upload, lambda x, y: kernel.bind(x, y, grid_dim=1, block_dim=SIZE))
    enter("clcuda, memory blocks", lambda array: cu.asblock(array, copy=True), plain)
    if "PyTorch" in tools:
        enter("clcuda, PyTorch tensors", tools["PyTorch"].upload, plain)
    if "CuPy" in tools:
        import cupy

        raw = cupy.RawKernel(_DOUBLE, "twice")
        enter("clcuda, CuPy arrays", cupy.asarray, plain)
        enter("CuPy", cupy.asarray, lambda x, y: lambda: raw((1,), (SIZE,), (x, y)))
    if _NUMBA in tools:
        from numba import cuda as numba_cuda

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
    for label, what in ("clcuda", "Launch"), ("clcuda, CuPy arrays", "Launch on CuPy arrays"):
        share = ratio(best.get(label), best.get("CuPy"))
        report.targets.append(Target(f"{what}: time over CuPy's RawKernel's", share, most=1))
    for arrays in "CuPy arrays", "PyTorch tensors":
        share = ratio(best.get(f"clcuda, {arrays}"), best["clcuda, memory blocks"])
        report.targets.append(Target(f"Launch: {arrays} over memory blocks", share, most=1.5))


def _to_numpy(result):
    cu.synchronize()
    on_host = isinstance(result, np.generic | np.ndarray | int | float | cu.MemoryBlock)
    return np.asarray(result if on_host else cu.asblock(result).numpy(copy=True))


def _library(tools, length, rounds, report):
    random = np.random.default_rng(0)
    keys = random.permutation(np.arange(length, dtype=np.int32))
    values, keep = random.integers(-9, 10, length, np.int32), random.random(length) < 0.5
    answers = {
        "sum": values.sum(),
        "scan": values.cumsum(),
        "sort": np.arange(length),
        "sort_by_key": values[keys.argsort()],
        "compact": values[keep],
    }
    tools = {label: tool for label, tool in tools.items() if tool.library}
    inputs = {label: list(map(tool.upload, (keys, values, keep))) for label, tool in tools.items()}
    table, times = Table([f"Milliseconds for {length:,} int32", *tools]), {}
    for name, answer in answers.items():
        calls = {
            label: partial(tool.library[name], *inputs[label])
            for label, tool in tools.items()
            if name in tool.library
        }
        best = _race(name, calls, answer, rounds, report)
        if _OURS in best:
            times[name] = best
        table.announce([name, *_milliseconds(best, tools)])
        if name in ("sum", "scan", "sort"):
            share = ratio(best.get(_OURS), best.get("CuPy"))
            report.targets.append(Target(f"{name}: time over CUB's, in CuPy", share, most=1.15))
    report.tables.append(table)
    return times
