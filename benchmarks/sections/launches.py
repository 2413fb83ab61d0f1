"""The cost of one launch on two arrays of 32 elements, on the CPU, beside each peer's.

It also times the host's part of a GPU launch for each kind of array, over the stand-in driver.
"""

import timeit
from contextlib import ExitStack, suppress
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.processes import Process, settle
from benchmarks.report import Report, Table, Target, ratio

SIZE = 32
SOURCE = """
  (defkernel on-grid (void ((x float*) (y float*)))
    (set (aref y thread-idx-x) (* 2.0 (aref x thread-idx-x))))
  (defkernel in-loop (void ((x (array float 1)) (y (array float 1))))
    (pfor ((i (length x)))
      (set (aref y i) (* 2.0 (aref x i)))))"""
_YARDSTICK = "Numba, parallel"
_BLOCKS = "memory blocks"
_CALLS, _REPEATS = 200, 10
_ready = {}  # in a tool's process


def _clcuda(x, y):
    import clcuda.api as cu

    module = cu.module(SOURCE)
    on_grid, in_loop = module.on_grid, module.in_loop
    bound_grid, bound_loop = on_grid.bind(x, y, grid_dim=1, block_dim=SIZE), in_loop.bind(x, y)
    return {
        "clcuda, grid": lambda: on_grid(x, y, grid_dim=1, block_dim=SIZE),
        "clcuda, pfor": lambda: in_loop(x, y),
        "clcuda, grid, bound": lambda: bound_grid(),
        "clcuda, pfor, bound": lambda: bound_loop(),
    }


def _numba(x, y):
    import numba

    def double(x, y):
        for i in numba.prange(len(x)):
            y[i] = 2 * x[i]

    parallel, serial = (numba.njit(double, parallel=p, fastmath=True) for p in (True, False))
    return {_YARDSTICK: lambda: parallel(x, y), "Numba, serial": lambda: serial(x, y)}


def _taichi(x, y):
    from benchmarks.contenders.with_taichi import double

    return {"Taichi": lambda: double(x, y)}


def _warp(x, y):
    from benchmarks.contenders.with_warp import double, wp

    arrays = [wp.array(array, dtype=float, device="cpu", copy=False) for array in (x, y)]
    bound = wp.launch(double, SIZE, arrays, device="cpu", record_cmd=True)
    return {
        "Warp": lambda: wp.launch(double, SIZE, arrays, device="cpu"),
        "Warp, recorded": lambda: bound.launch(),
    }


def _prepare(tool):
    x, y = np.arange(SIZE, dtype=np.float32), np.zeros(SIZE, np.float32)
    _ready.update(tool(x, y))
    for call in _ready.values():
        y[:] = 0
        call()
        np.testing.assert_array_equal(y, 2 * x)


def _take_turn():
    times = {label: timeit.repeat(f, number=_CALLS, repeat=_REPEATS) for label, f in _ready.items()}
    settle()
    return {label: 1e6 * min(seconds) / _CALLS for label, seconds in times.items()}


def _by_kind_of_array(rounds):
    """Microseconds to queue a launch. The stand-in runs the kernels between the timings."""
    from pytest import MonkeyPatch

    from tests.support import gpu_libraries
    from tests.support.runtime import ForeignMemory
    from tests.support.standin import Standin

    Standin()
    import clcuda.api as cu

    libraries = {"CuPy arrays": gpu_libraries.cupy(MonkeyPatch())}
    with suppress(ImportError):
        libraries["PyTorch tensors"] = gpu_libraries.pytorch(MonkeyPatch())
    kernel, values, calls = cu.module(SOURCE).on_grid, np.arange(SIZE, dtype=np.float32), {}

    def borrowed(library, kind, size):
        return library.over(ForeignMemory(np.zeros(size)).address, size)

    makers = {_BLOCKS: cu.MemoryBlock, "DeviceMemory": cu.DeviceMemory}
    makers |= {label: partial(borrowed, library) for label, library in libraries.items()}
    with cu.device("cuda:0"):
        for label, make in makers.items():
            x, y = make("float", SIZE), make("float", SIZE)
            calls[label] = partial(kernel, x, y, grid_dim=1, block_dim=SIZE)
            calls[label]()
            cu.memcpy(x, values)
            calls[label]()
            cu.memcpy(found := np.empty_like(values), y)
            np.testing.assert_array_equal(found, 2 * values)
        best = dict.fromkeys(calls, np.inf)
        for label, call in list(calls.items()) * rounds * _REPEATS:
            best[label] = min(best[label], 1e6 * timeit.timeit(call, number=_CALLS) / _CALLS)
            cu.synchronize()
    return best


def _on_the_standin(options, report):
    if not (find_spec("cuda") and find_spec("cuda.bindings") and find_spec("pytest")):
        report.notes.append('Skipped the stand-in driver: it needs `pip install ".[test]"`.')
        return
    with Process() as process:  # which never meets a real driver
        best = process.call(_by_kind_of_array, options.rounds)
    header = ["One launch on the stand-in driver", "Microseconds"]
    report.tables.append(Table(header, list(map(list, best.items()))))
    for label in (label for label in best if label != _BLOCKS):
        share = ratio(best[label], best[_BLOCKS])
        report.targets.append(Target(f"{label}: time over {_BLOCKS}'", share, most=1.5))


def _operators(rounds):
    """Microseconds for a call of a wrapped kernel, and of an operator that does nothing."""
    import torch

    import clcuda.api as cu

    @torch.library.custom_op("benchmark::empty", mutates_args=())
    def empty(x: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(x)

    empty.register_autograd(lambda _, gradient: gradient)
    options = {"outputs": {"y": lambda x: x}, "zero_outputs": False}
    ours, calls = cu.torch_function(cu.module(SOURCE).in_loop, **options).apply, {}
    for label, is_followed in ("with no gradient", False), ("noted for a gradient", True):
        x = torch.arange(SIZE, dtype=torch.float32, requires_grad=is_followed)
        torch.testing.assert_close(ours(x), 2 * x)
        calls |= {(label, n): partial(f, x) for n, f in enumerate((ours, empty))}
    best = {label: [np.inf, np.inf] for label, _ in calls}
    for (label, n), call in list(calls.items()) * rounds * _REPEATS:
        best[label][n] = min(best[label][n], 1e6 * timeit.timeit(call, number=_CALLS) / _CALLS)
    return best


def _in_pytorch(options, report):
    if not find_spec("torch"):
        report.notes.append('Skipped PyTorch: it needs `pip install ".[torch]"`.')
        return
    with Process() as process:
        best = process.call(_operators, options.rounds)
    header = ["One call from PyTorch, in microseconds", "A wrapped kernel", "An empty operator"]
    report.tables.append(Table(header, [[label, *times] for label, times in best.items()]))
    for label, times in best.items():
        name = f"a wrapped kernel, {label}: time over an empty operator's"
        report.targets.append(Target(name, ratio(*times), most=2))


def measure(options):
    report, best, processes = Report(), {}, []
    peers = {"numba": _numba, "taichi": _taichi, "warp": _warp}
    tools = {"clcuda": _clcuda} | {name: peers[name] for name in peers if name in options.peers}
    with ExitStack() as stack:
        for name, tool in tools.items():
            process = stack.enter_context(Process())
            try:
                process.call(_prepare, tool)
                processes.append(process)
            except ImportError as error:
                report.notes.append(f"Skipped {name}: {error}.")
        for process in processes * options.rounds:
            for label, cost in process.call(_take_turn).items():
                best[label] = min(cost, best.get(label, cost))
    report.tables.append(Table(["One launch", "Microseconds"], list(map(list, best.items()))))
    for label in (label for label in best if label.startswith("clcuda")):
        share, most = ratio(best[label], best.get(_YARDSTICK)), 1 if "bound" in label else 2
        report.targets.append(Target(f"{label}: time over parallel Numba's", share, most=most))
    _on_the_standin(options, report)
    _in_pytorch(options, report)
    return report
