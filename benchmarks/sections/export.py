"""Exported libraries beside clcuda itself, on the same instruction set."""

import contextlib
import importlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import clcuda.api as cu
from benchmarks.ordinary.cases import assert_same
from benchmarks.processes import Process, best_time, settle
from benchmarks.report import Report, Table, Target
from benchmarks.sections.ordinary import HALVES
from benchmarks.workloads import WORKLOADS, placed
from clcuda.api.backends.cpu import jit
from clcuda.tools.cli import main
from clcuda.tools.export.instruction_sets import FEATURES, processors

ORDINARY = HALVES["Tuned on"]
_TURN = 0.03  # seconds


def _same_instructions():
    """Keeps clcuda, in this process, to the best of the default export's sets that can run here."""
    host = jit.host()
    best = next(p for p in processors([]) if all(map(host.has, FEATURES[p.name])))
    jit.host = lambda: best.target
    return best.name


def _exported(file, name, instructions, folder, flags):
    module = "exported_" + name.replace("-", "_")
    command = ["export", str(file), "--kernel", name, "-o", folder, "--name", module, *flags]
    with contextlib.redirect_stdout(io.StringIO()):
        if main([*command, "--python", "--no-gpu", "--cpu", instructions]):
            raise RuntimeError("the export failed")
    sys.path.append(folder)
    return getattr(importlib.import_module(module), name.replace("-", "_"))


def _described(argument):
    if isinstance(argument, np.ndarray):
        return "x".join(map(str, argument.shape))
    return str(argument) if isinstance(argument, int) else "_"


def _ordinary(name, export, folder):
    kernel = cu.defkernel(fast_math=True)(ORDINARY[name].function)
    (file := Path(folder, "kernel.lisp")).write_text(kernel.source)
    arguments = ORDINARY[name].arguments()
    like = " ".join([name, *map(_described, arguments)])
    return kernel, export(file, kernel.name, flags=["--fast-math", "--like", like]), arguments


def _explicit(name, export, folder):
    workload = WORKLOADS[name]
    exported = export(workload.file, name, flags=["--block", ",".join(map(str, workload.block))])
    shape = {"grid_dim": workload.grid, "block_dim": workload.block}
    kernel = cu.load(workload.file)[name]
    return partial(kernel, **shape), partial(exported, **shape), workload.data()[0]


def _row(name, instructions, rounds):
    with tempfile.TemporaryDirectory(prefix="clcuda-bench-") as folder:
        export = partial(_exported, instructions=instructions, folder=folder)
        *kernels, given = (_ordinary if name in ORDINARY else _explicit)(name, export, folder)
    first, second = ([kernel(*(made := placed(given))), *made] for kernel in kernels)
    assert_same(first, second)

    def turn(kernel):
        seconds = best_time(partial(kernel, *first[1:]), _TURN)
        settle()
        return 1000 * seconds

    ours, exported = np.min([[*map(turn, kernels)] for _ in range(rounds)], 0)
    return [name, ours, exported, exported / ours]


def measure(options):
    is_whole = not options.kernels and options.workloads == list(WORKLOADS)
    report = Report(publishable=is_whole)
    table = Table(["Milliseconds", "clcuda", "Exported", "Exported over clcuda"])
    chosen = options.kernels or ORDINARY if is_whole or options.kernels else ()
    with Process() as process:
        instructions = process.call(_same_instructions)
        for name in [*options.workloads, *(name for name in chosen if name in ORDINARY)]:
            try:
                table.announce(process.call(_row, name, instructions, options.rounds))
            except Exception as error:
                report.faults.append(f"{name}: {error}")
    report.tables.append(table)
    report.notes.append(f"Both use {instructions}.")
    if ratios := [row[-1] for row in table.rows]:
        what = "Time of exported code over clcuda's"
        report.targets.append(Target(f"{what}, geometric mean", geometric_mean(ratios), most=1.2))
        report.targets.append(Target(f"{what}, worst", max(ratios), most=1.2))
    return report
