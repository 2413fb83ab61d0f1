"""A material-point simulation beside Taichi's, and the language's forms beside plain numbers."""

import tempfile
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

import clcuda.api as cu
from benchmarks.language import helpers, matrices, views
from benchmarks.processes import Process, best_time, settle
from benchmarks.report import Report, Table, Target, ratio
from examples import material_points as example
from tests.standin.cubin import Cubin

SIZES = (32, 64)  # nodes along a side of the grid
_CHECKED_STEPS, _TURN = 20, 0.05
_ready = {}  # in a tool's process


def _clcuda(size):
    _, v, *_ = state = example.block(size)
    return partial(example.step, *state), v.copy


def _taichi(size):
    from benchmarks.contenders.taichi_material_points import simulation

    constants = example.DT, example.GRAVITY, example.STIFFNESS, example.WALL
    return simulation(example.block(size)[0], size, *constants)


def _start(tool, size):
    """The seconds of the first step, and the velocities after a few."""
    step, velocities = tool(size)
    first = best_time(step, 0)
    for _ in range(_CHECKED_STEPS):
        step()
    _ready["step"] = step
    settle()
    return first, velocities()


def _take_turn():
    seconds = best_time(_ready["step"], _TURN)
    settle()
    return seconds


def _simulate(size, options, report):
    """The first step's seconds and the best step's milliseconds, of clcuda and then of Taichi."""
    tools = [_clcuda, _taichi] if "taichi" in options.peers else [_clcuda]
    started = {}
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="clcuda-bench-"))
        for tool in tools:
            process = stack.enter_context(Process(CLCUDA_CACHE_DIR=cache))
            try:
                started[process] = process.call(_start, tool, size)
            except ImportError as error:
                report.notes.append(f"Skipped Taichi: {error}. `make bench` installs the peers.")
        turns = [[process.call(_take_turn) for process in started] for _ in range(options.rounds)]
    firsts, velocities = zip(*started.values(), strict=True)
    if not np.allclose(velocities[0], velocities[-1], 1e-3, 1e-5):
        report.faults.append(f"the velocities differ from Taichi's on the grid of {size}")
    return [*firsts, None][:2], [*(1e3 * np.min(turns, 0)), None][:2]


def _simulations(options, report):
    header = ["Grid", "Particles", "Step, ms", "Taichi's", "First step, s", "Taichi's"]
    report.tables.append(table := Table(header))
    for size in SIZES:
        firsts, steps = _simulate(size, options, report)
        table.announce([f"{size}³", f"{size**3 // 4:,}", *steps, *firsts])
        report.targets += [
            Target(f"{size}³: speed over Taichi's", ratio(*steps[::-1]), least=2),
            Target(f"{size}³: first step's time over Taichi's", ratio(*firsts), most=0.5),
        ]
    if None not in steps:
        report.notes.append(f"Taichi {version('taichi')}.")


def _times(calls, rounds):
    """The best milliseconds of each, in turns."""
    return 1e3 * np.min([[best_time(call, 0.005) for call in calls] for _ in range(3 * rounds)], 0)


def _local_bytes(kernel):
    if find_spec("cuda") and find_spec("cuda.bindings"):
        return max(x.local_bytes for x in Cubin(kernel.cubin("sm_90")).kernels.values())


def _forms(options, report):
    header = ["Kernel", "Uses", "ms", "In numbers, ms", "Ratio", "Local bytes"]
    report.tables.append(table := Table(header))
    for module in (matrices, helpers, views):
        for kernels, inputs, out in module.cases():
            results = out.copy(), out.copy()
            for kernel, result in zip(kernels, results, strict=True):
                kernel(*inputs, result)
            if not np.allclose(*results, 1e-4, 1e-4):
                report.faults.append(f"{kernels[0].name} differs from the same in numbers")
            ours, plain = _times([partial(k, *inputs, out) for k in kernels], options.rounds)
            names = kernels[0].name, module.__name__.rpartition(".")[2]
            table.announce([*names, ours, plain, ours / plain, _local_bytes(kernels[0])])
    others = matrices.svd, example.step.specialised(*example.block(8))
    local = [*(row[5] for row in table.rows), *map(_local_bytes, others)]
    report.targets += [
        Target("Time over that in numbers, at worst", max(row[4] for row in table.rows), most=1.05),
        Target(
            "Local bytes of these, the simulation and an svd",
            None if None in local else max(local),
            most=0,
        ),
    ]


def _svd(report):
    a = np.random.default_rng(0).random((count := 200_000, 3, 3), np.float32)
    outs = a.copy(), a[:, 0].copy(), a.copy()
    calls = partial(matrices.svd, a, *outs), partial(np.linalg.svd, a[:2000])
    ours, theirs = 1e6 * _times(calls, 2) / (count, 2000)
    report.notes.append(
        f"An svd of 3 by 3 in float32 takes {ours:.0f} ns a matrix, and NumPy's {theirs:.0f} ns."
    )


def measure(options):
    report = Report()
    _simulations(options, report)
    with cu.device("cpu"):
        _forms(options, report)
        _svd(report)
    return report
