"""Ordinary loops beside Numba: one source for both tools, in parallel and with fast maths."""

import tempfile
import time
import types
from statistics import geometric_mean

import numpy as np

import clcuda.api as cu
from benchmarks.ordinary import held_out, tuning
from benchmarks.ordinary.cases import F1, assert_same, cases_in, floats
from benchmarks.processes import Process, best_time, settle
from benchmarks.report import Report, Table, Target
from benchmarks.workloads import placed
from clcuda.api import prange

HALVES = {"Held out": cases_in(held_out), "Tuned on": tuning.CASES}
CASES = {name: case for cases in HALVES.values() for name, case in cases.items()}
TOOLS = ["clcuda", "Numba"]
_TURN = 0.03  # seconds
_ready = {}  # in a tool's process


def _compiled(tool, function, cached):
    if tool == "clcuda":
        return cu.defkernel(fast_math=True)(function)
    import numba

    same = types.FunctionType(function.__code__, function.__globals__ | {"prange": numba.prange})
    return numba.njit(parallel=True, fastmath=True, cache=cached)(same)


def _double(x: F1):
    for i in prange(len(x)):
        x[i] *= 2


def _start(tool, cached):
    """Loads the tool's compiler, which would otherwise count against the first kernel."""
    _compiled(tool, _double, cached)(floats(8))
    if tool == "Numba":
        import numba

        return f"Numba {numba.__version__}, on its {numba.threading_layer()} threads."


def _first_call(tool, name, cached):
    """The seconds that it takes, and all that the kernel gave or may have written."""
    arguments = placed(CASES[name].arguments())
    start = time.perf_counter()
    kernel = _compiled(tool, CASES[name].function, cached)
    result = kernel(*arguments)
    seconds = time.perf_counter() - start
    _ready["call"] = lambda: kernel(*arguments)
    return seconds, [result, *arguments]


def _take_turn():
    seconds = best_time(_ready["call"], _TURN)
    settle()
    return 1000 * seconds


def _row(name, processes, options):
    (our_start, ours), (their_start, theirs) = (
        process.call(_first_call, tool, name, options.cached) for tool, process in processes.items()
    )
    assert_same(ours, theirs)
    turns = [[p.call(_take_turn) for p in processes.values()] for _ in range(options.rounds)]
    our_time, their_time = np.min(turns, 0)
    compiling = None if options.cached else our_start / their_start
    return [name, our_time, their_time, their_time / our_time, compiling]


def measure(options):
    report = Report(publishable=not options.cached and not options.kernels)
    with tempfile.TemporaryDirectory(prefix="clcuda-bench-") as folder:
        cache = {} if options.cached else {"CLCUDA_CACHE_DIR": folder}
        with Process(**cache) as ours, Process() as theirs:
            processes = dict(zip(TOOLS, [ours, theirs], strict=True))
            try:
                started = [p.call(_start, tool, options.cached) for tool, p in processes.items()]
            except ImportError as error:
                return Report(notes=[f"Skipped: {error}. `make bench` installs the peers."])
            report.notes += filter(None, started)
            for title, cases in HALVES.items():
                columns = ["clcuda, ms", "Numba, ms", "Speed over Numba", "First call over Numba's"]
                report.tables.append(table := Table([title, *columns]))
                for name in cases:
                    try:
                        if not options.kernels or name in options.kernels:
                            table.announce(_row(name, processes, options))
                    except Exception as error:
                        report.faults.append(f"{name}: {error}")
                report.targets += _targets(title, table.rows)
    return report


def _targets(title, rows):
    if not rows:
        return
    *_, speeds, first_calls = zip(*rows, strict=True)
    yield Target(f"{title}: speed over Numba, geometric mean", geometric_mean(speeds), least=2)
    yield Target(f"{title}: speed over Numba, worst", min(speeds), least=0.9)
    if None not in first_calls:
        what = f"{title}: first call over Numba's"
        yield Target(f"{what}, geometric mean", geometric_mean(first_calls), most=0.5)
        yield Target(f"{what}, worst", max(first_calls), most=0.5)
