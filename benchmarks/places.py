"""Where the benchmarks find their kernels and programs, and where they put their results."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "benchmarks" / "kernels"
RESULTS = ROOT / "build" / "benchmarks"
MAIN_KERNELS = KERNELS / "main.lisp"
PROGRAMS = Path(os.environ.get("CLCUDA_BENCH_PROGRAMS") or ROOT / "build" / "peers").resolve()
