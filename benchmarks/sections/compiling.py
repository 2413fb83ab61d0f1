"""Waiting for the compiler: from process start to a first result, and for long kernels."""

import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np

import clcuda.api as cu
from benchmarks.places import RESULTS
from benchmarks.processes import Process
from benchmarks.report import Report, Table, Target, ratio

_STATEMENTS = (400, 4000)
_MOST_GROWTH = 1.5
_ARRAYS = "import numpy as np\nx, y = np.ones(1000, np.float32), np.ones(1000, np.float32)\n"
_FIRST_RESULT = "saxpy(2.5, x, y)\nassert (y == 3.5).all()\nprint('ready', flush=True)\n"
_DEFINITIONS = {
    "clcuda": '''
import clcuda.api as cu
saxpy = cu.defkernel("""
  (defkernel saxpy (void ((a float) (x (array float 1)) (y (array float 1))))
    (pfor ((i (length x)))
      (incf (aref y i) (* a (aref x i)))))""")
''',
    "Taichi": """
import taichi as ti
ti.init(arch=ti.cpu)
@ti.kernel
def saxpy(a: float, x: ti.types.ndarray(), y: ti.types.ndarray()):
    for i in x:
        y[i] += a * x[i]
""",
}
_IMPORT = """
import time
start = time.perf_counter()
import clcuda.driver_api
print(time.perf_counter() - start)
"""


def measure(options):
    report = Report()
    with tempfile.TemporaryDirectory(prefix="clcuda-bench-") as folder:
        _first_results(options, Path(folder), report)
        _optimiser_runs(Path(folder), report)
        _long_kernels(Path(folder), report)
    return report


def _environment(cache):
    """Children get bytecode, as an installed package has, and this folder for compiled kernels."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return environment | {
        "PYTHONPYCACHEPREFIX": str(RESULTS / "bytecode"),
        "CLCUDA_DEVICE": "cpu",
        "CLCUDA_CACHE_DIR": str(cache),
        "TI_OFFLINE_CACHE_FILE_PATH": str(cache),
        "TI_SKIP_VERSION_CHECK": "ON",
    }


def _seconds_until_ready(script, cache):
    start, command = time.perf_counter(), [sys.executable, script]
    with subprocess.Popen(command, env=_environment(cache), stdout=subprocess.PIPE) as child:
        stamps = [time.perf_counter() for line in child.stdout if line.strip() == b"ready"]
    if child.returncode or not stamps:
        raise RuntimeError(f"{script.name} gave no result")
    return stamps[0] - start


def _first_results(options, folder, report):
    tools = ["clcuda"]
    if "taichi" in options.peers and find_spec("taichi"):
        tools.append("Taichi")
    else:
        report.notes.append("Skipped Taichi.")
    scripts = {tool: folder / f"start_{tool}.py" for tool in tools}
    for tool, script in scripts.items():
        script.write_text(_ARRAYS + _DEFINITIONS[tool] + _FIRST_RESULT)
        _seconds_until_ready(script, folder / "unused")  # which writes the bytecode
    cold, warm = ({tool: [] for tool in tools} for _ in range(2))
    imports = []
    for _ in range(options.rounds):
        for tool, script in scripts.items():
            cache = tempfile.mkdtemp(dir=folder)
            cold[tool].append(_seconds_until_ready(script, cache))
            warm[tool].append(_seconds_until_ready(script, cache))
        command = [sys.executable, "-c", _IMPORT]
        imports.append(float(subprocess.check_output(command, env=_environment(folder))))
    rows = [[tool, min(cold[tool]), min(warm[tool])] for tool in tools]
    report.tables.append(Table(["Seconds to a first result", "Cold cache", "Warm cache"], rows))
    share = ratio(min(cold["clcuda"]), min(cold.get("Taichi", [None])))
    report.targets.append(Target("Cold start: time over Taichi's", share, most=1))
    what = "Milliseconds to import clcuda.driver_api"
    report.targets.append(Target(what, 1000 * min(imports), most=30))


def _optimiser_runs(folder, report):
    counts = []
    for _ in range(2):
        with Process(CLCUDA_CACHE_DIR=str(folder / "counted")) as process:
            counts.append(process.call(_count_compilations))
    if not counts[0]:
        report.faults.append("no compilation was seen with a cold cache, so the count is broken")
    report.targets.append(Target("Modules that LLVM compiles with a warm cache", counts[1], most=0))


def _count_compilations():
    from clcuda.api.backends.cpu import jit

    with mock.patch.object(jit, "compile_object", wraps=jit.compile_object) as compile_object:
        _compile_seconds(10)
    return compile_object.call_count


def _long_kernels(folder, report):
    best = {}
    for attempt in range(2):
        with Process(CLCUDA_CACHE_DIR=str(folder / f"long-{attempt}")) as process:
            process.call(_compile_seconds, 10)  # which loads the compiler
            for count in _STATEMENTS:
                seconds = process.call(_compile_seconds, count)
                best[count] = min(seconds, best.get(count, seconds))
    report.tables.append(Table(["Statements", "Seconds to compile"], list(map(list, best.items()))))
    short, long = (best[count] / count for count in _STATEMENTS)
    what = "Compile time a statement: at {1:,} over at {0}".format(*_STATEMENTS)
    report.targets.append(Target(what, long / short, most=_MOST_GROWTH))


def _compile_seconds(statements):
    """From text to result, for loads, arithmetic, branches and stores in equal parts."""
    forms, rows = [], 16
    data = np.random.default_rng(0).integers(0, 1000, (rows, 64), np.int32)
    expected, v = data.copy(), np.zeros(64, np.int32)
    for step in range(statements // 4):
        source, target = step % rows, (7 * step + 3) % rows
        forms += [
            f"(set v (+ v (aref data (+ i {64 * source}))))",
            f"(set v (logand (+ (* v 3) {step}) 1023))",
            f"(when (> v 700) (set v (- v {step % 500})))",
            f"(set (aref data (+ i {64 * target})) v)",
        ]
        v = ((v + expected[source]) * 3 + step) & 1023
        expected[target] = v = np.where(v > 700, v - step % 500, v)
    text = (
        f"(defkernel chain (void ((data int*))) (let ((i thread-idx-x) (v 0)) {' '.join(forms)}))"
    )
    start = time.perf_counter()
    cu.module(text).chain(data, grid_dim=1, block_dim=64)
    seconds = time.perf_counter() - start
    np.testing.assert_array_equal(data, expected)
    return seconds
