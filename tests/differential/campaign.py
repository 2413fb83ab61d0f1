"""Compares devices on many seeded kernels, or shrinks a case that failed. See docs/testing.md."""

import argparse
import contextlib
import gc
import itertools
import json
import multiprocessing
import os
import random
import re
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import clcuda.api as cu
from tests.differential import legs
from tests.differential.case import Case
from tests.differential.programs import generate
from tests.differential.shrink import shrink
from tests.standin import loader

_PATIENCE_SECONDS = 120
DEVICES = {"standin": "cuda:0", "gpu": "cuda:0", "check": "check", "opencl": "opencl"}
DEVICES["webgpu"] = "webgpu"


def _serve(pipe):
    while True:
        case, leg, expected = pipe.recv()
        try:
            if leg == "standin":
                loader.load()
            with cu.device(DEVICES.get(leg, "cpu")):
                legs.check(case, leg, expected)
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__, -3))
            pipe.send(f"{type(error).__name__}: {str(error)[:1500]}\n{frames}")
        else:
            pipe.send("")


class Runner:
    """Runs cases in a child process, as one may crash or hang."""

    def __init__(self):
        self._child = None

    def failure(self, case, leg, expected=None):
        """What went wrong, if anything."""
        if not self._child:
            self._pipe, other_end = multiprocessing.Pipe()
            fork = multiprocessing.get_context("fork")
            self._child = fork.Process(target=_serve, args=(other_end,), daemon=True)
            self._child.start()
            other_end.close()
        self._pipe.send((case, leg, expected))
        try:
            if self._pipe.poll(_PATIENCE_SECONDS):
                return self._pipe.recv()
            message = "Hang: no result"
        except (EOFError, ConnectionError):
            message = "Crash: the process died"
        self._child.kill()
        self._child.join()
        self._child = None
        return message


def _run(options, failure):
    options.failures.mkdir(parents=True, exist_ok=True)
    periods = {leg: int(n or 1) for leg, _, n in (leg.partition(":") for leg in options.legs)}
    if unknown := periods.keys() - {*legs.CPU_LEGS, *DEVICES}:
        raise SystemExit(f"no such leg: {', '.join(unknown)}")
    periods = {leg: period for leg, period in periods.items() if legs.can_run(leg)}
    counts, end = Counter(), time.monotonic() + 60 * options.minutes
    if options.progress and options.progress.exists():
        counts.update(json.loads(options.progress.read_text()))
    for seed in itertools.count(options.first + counts["seeds"]):
        if time.monotonic() > end or counts["programs"] >= options.programs:
            break
        without = ["recursion"] if periods.keys() & {"opencl", "webgpu"} else []
        if "webgpu" in periods and os.environ.get("CLCUDA_WEBGPU_FEATURES"):
            without += "float64", "64-bit atomics"
        case = generate(random.Random(seed), options.depths, without=without)
        expected = case.expected()
        counts.update(seeds=1, programs=case.programs, failures=0)
        for turn, (leg, period) in enumerate(periods.items()):
            if (seed + turn) % period:
                continue
            counts[leg] += case.programs
            if message := failure(case, leg, expected):
                counts["failures"] += 1
                case.save(path := options.failures / f"{seed}-{leg}.lisp")
                print(f"FAILED {path}: {message}", flush=True)
        print(f"seed {seed}: {dict(counts)}", flush=True)
        if options.progress:
            (partial := options.progress.with_suffix(".partial")).write_text(json.dumps(counts))
            partial.replace(options.progress)
    return counts["failures"]


def _shrink(options, failure):
    case = Case.load(options.case)

    def symptom(case):
        return re.match(r"\w*", failure(case, options.leg))[0]

    if not (original := symptom(case)):
        print("the case passes")
        return 0
    smaller = case
    for smaller in shrink(case, lambda cut: symptom(cut) == original):
        smaller.save(options.case.with_suffix(".small"))
    print(failure(smaller, options.leg))
    return 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    run, small = commands.add_parser("run"), commands.add_parser("shrink")
    run.add_argument("--first", type=int, default=0, help="the first seed")
    run.add_argument("--programs", type=int, default=20_000, help="how many to run")
    run.add_argument("--progress", type=Path, help="a file of the counts, to go on from")
    run.add_argument("--minutes", type=float, default=float("inf"))
    run.add_argument("--depths", type=int, nargs="+", default=(0, 1, 1, 2), help="of nesting")
    run.add_argument(
        "--legs", nargs="+", default=[*legs.CPU_LEGS, "standin"], metavar="LEG[:EVERY]"
    )
    run.add_argument("--failures", type=Path, default=Path("build/differential"))
    run.set_defaults(command=_run)
    small.add_argument("case", type=Path)
    small.add_argument("leg")
    small.set_defaults(command=_shrink)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache, contextlib.suppress(KeyboardInterrupt):
        os.environ |= {"CLCUDA_CACHE_DIR": cache, "CLCUDA_VERIFY_IR": "1"}
        gc.set_threshold(100_000)
        raise SystemExit(bool(options.command(options, Runner().failure)))


if __name__ == "__main__":
    main()
