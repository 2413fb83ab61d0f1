"""Tries clcuda on this machine's GPU, and writes a report. See docs/gpu.md."""

import argparse
import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

from scripts.gpu_report import environment, packing, steps
from scripts.gpu_report.environment import PYTHON

PARTS = ["demo", "tests", "benchmark"]  # the most valuable first
_PROGRAM = "python -m scripts.gpu_report"
_SECONDS_A_TEST = 120
_SECONDS_TO_INSTALL = 3600  # with a network, it may fetch gigabytes
_MOST_WORKERS = 16  # each holds a context on the GPU
_CLCUDA = [PYTHON, "-m", "clcuda.tools.cli"]
_ON_THE_GPU = {"CLCUDA_DEVICE": "cuda:0"}
_FOR_TESTS = {
    "CLCUDA_REQUIRE_ALL": "1",
    "CLCUDA_NUM_THREADS": "2",
    "OMP_NUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes most of the GPU in one worker
}


def pack_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"{_PROGRAM} pack")
    parser.add_argument("--python", default="3.12", help="the GPU machine's (default 3.12)")
    parser.add_argument("--machine", default="x86_64", choices=["x86_64", "aarch64"])
    return parser.parse_args(arguments)


def run_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"{_PROGRAM} run")
    add = parser.add_argument
    add("folder", type=Path, help="where the report goes")
    add("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    add("--minutes", type=float, default=8, help="the limit for a part (default 8)")
    for part in PARTS[1:]:
        help = f"more options for the {part}, as in --{part}-options='...'"
        add(f"--{part}-options", type=shlex.split, default=[], help=help)
    options = parser.parse_intermixed_args(arguments)
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(PARTS)}")
    if options.minutes <= 0:
        parser.error("--minutes must be more than 0")
    if os.name != "posix":
        parser.error("the report needs Linux; on Windows, run it under WSL")
    options.folder = options.folder.resolve()
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.folder}: {error.strerror}")
    return options


def command_of(part: str, options: argparse.Namespace) -> tuple[list[str], dict[str, str]]:
    if part == "demo":
        return [*_CLCUDA, "demo"], _ON_THE_GPU
    if part == "benchmark":
        command = [PYTHON, "-m", "benchmarks", "gpu", "--results", str(options.folder)]
        return [*command, *options.benchmark_options], _ON_THE_GPU
    command = [PYTHON, "-m", "pytest", "-m", "gpu", "-v", "-rfEs", "--tb=short", "--durations=10"]
    command += ["-n", "auto", f"--maxprocesses={_MOST_WORKERS}", "--max-worker-restart=100"]
    # A wait for a kernel that never ends ignores signals, so the worker has to be ended.
    command += [f"--timeout={_SECONDS_A_TEST}", "--timeout-method=thread"]
    return [*command, "--continue-on-collection-errors", *options.tests_options], _FOR_TESTS


def report(options: argparse.Namespace) -> bool:
    folder, seconds, verdicts = options.folder, 60 * options.minutes, {}

    def fresh_log(name: str) -> Path:
        print(f"\n===== {name} =====", flush=True)
        (log := folder / f"{name}.txt").write_text("")
        return log

    log = fresh_log("machine")
    environment.create()
    if not steps.run(environment.install_command(), log, _SECONDS_TO_INSTALL, {}):
        print(f"The installation failed: see {log}.")
        return False
    steps.run([*_CLCUDA, "info"], log, 60, {})
    if shutil.which("nvidia-smi"):
        query = "--query-gpu=name,driver_version,memory.total"
        steps.run(["nvidia-smi", query, "--format=csv"], log, 60, {})
    for part in filter((options.parts or PARTS).__contains__, PARTS):
        command, settings = command_of(part, options)
        start = time.monotonic()
        passed = steps.run(command, fresh_log(part), seconds, settings)
        verdict = f"{part}: {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s"
        verdicts[verdict] = passed
        with (folder / "summary.txt").open("a", encoding="utf-8") as summary:
            print(verdict, file=summary)
    print("", *verdicts, f"The report is in {folder}.", sep="\n")
    return all(verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(_PROGRAM, description=__doc__)
    help = "pack gathers what a machine with no network lacks; run installs it and runs the parts"
    parser.add_argument("command", choices=["pack", "run"], help=help)
    if parser.parse_args(sys.argv[1:2]).command == "pack":
        options = pack_options(sys.argv[2:])
        packing.pack(options.python, options.machine)
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a part's workers end too
    return 0 if report(run_options(sys.argv[2:])) else 1


if __name__ == "__main__":
    sys.exit(main())
