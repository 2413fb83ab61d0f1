"""Run three kernels on a device, check them against NumPy and print their speed."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LENGTH = 1 << 22
_ROWS, _COLUMNS, _LIMIT = 256, 384, 100
_REPEATS = 3
_SHADES = " .:-=+*#%@"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help='such as "cpu", "gpu" or "hip:0"')


def run(args: argparse.Namespace) -> int:
    import numpy as np

    import clcuda.api as cu
    from clcuda.api.devices.registry import current_device

    kernels = cu.load(Path(__file__).with_name("demo.lisp"))
    a, b = np.random.default_rng(0).random((2, _LENGTH), np.float32)
    total, step = np.empty_like(a), 2 / _ROWS
    x, y = cu.asblock(a, copy=True), cu.asblock(b, copy=True)
    z, counts = cu.MemoryBlock("float", _LENGTH), cu.MemoryBlock("int", (_ROWS, _COLUMNS))
    grid = {"grid_dim": _LENGTH // 256, "block_dim": 256}
    with cu.device(args.device or current_device()) as device:
        print(f"Running on {device.name}. The first call of a kernel compiles it.\n")
        print(f"{'kernel':<12}{'first call':>12}{'then':>12}{'NumPy':>12}{'speed-up':>10}  result")
        outcomes = [
            _compare(
                kernels.vec_add.bind(x, y, z, _LENGTH, **grid),  # type: ignore[arg-type]
                lambda: np.add(a, b, out=total),
                lambda _, expected: np.array_equal(z, expected),
                "vec-add",
            ),
            _compare(
                kernels.distance.bind(x, y),
                lambda: np.sqrt(np.sum(np.square(a - b))),
                lambda found, expected: np.isclose(found, expected, rtol=1e-5),
                "distance",
            ),
            _compare(
                kernels.mandelbrot.bind(counts, step, _LIMIT),
                lambda: _mandelbrot(step),
                # A fused multiply-add moves a few points at the edge of the set.
                lambda _, expected: np.mean(np.asarray(counts) == expected) > 0.99,
                "mandelbrot",
            ),
        ]
    print()
    for row in np.asarray(counts)[6::12, ::5]:
        print("".join(_SHADES[int((count / _LIMIT) ** 0.6 * 9)] for count in row).rstrip())
    if not all(outcomes):
        print("clcuda demo: a result differs from NumPy's", file=sys.stderr)
    return 0 if all(outcomes) else 1


def _compare(
    launch: Callable[[], Any],
    reference: Callable[[], Any],
    agree: Callable[[Any, Any], Any],
    name: str,
) -> bool:
    from clcuda.api.devices.registry import synchronize

    def finished() -> Any:
        result = launch()
        synchronize()
        return result

    first, _ = _best_time(finished, 1)
    ours, found = _best_time(finished, _REPEATS)
    theirs, expected = _best_time(reference, _REPEATS)
    is_right = bool(agree(found, expected))
    times = "".join(f"{1000 * seconds:9.2f} ms" for seconds in (first, ours, theirs))
    print(f"{name:<12}{times}{theirs / ours:9.1f}x  {'matches NumPy' if is_right else 'WRONG'}")
    return is_right


def _best_time(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def _mandelbrot(step: float) -> Any:
    import numpy as np

    rows, columns = np.indices((_ROWS, _COLUMNS), np.float32).reshape(2, -1)
    c = (step * columns - 2) + 1j * (step * rows - 1)
    z, alive, counts = np.zeros_like(c), np.arange(c.size), np.zeros(c.size, np.int32)
    for _ in range(_LIMIT):
        inside = z.real**2 + z.imag**2 <= 4
        z, c, alive = z[inside], c[inside], alive[inside]
        z = z * z + c
        counts[alive] += 1
    return counts.reshape(_ROWS, _COLUMNS)
