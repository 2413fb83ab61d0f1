"""The workloads: their launch shapes, their data, and the answers as NumPy works them out."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.places import KERNELS, MAIN_KERNELS

LONG = 2**24
_PAGE, _STAGGER = 4096, 640


class Workload(NamedTuple):
    """`make(random)` gives the kernel's arguments, and what belongs in the last array of them.

    An element is right if it is within `tolerance` of the answer, as a share of the largest
    answer. At most the share `strays` of the elements may be wrong.
    """

    name: str
    file: Path
    make: Callable
    grid: tuple
    block: tuple
    tolerance: float = 1e-6
    strays: float = 0.0

    @property
    def symbol(self):
        return self.name.replace("-", "_")

    def data(self):
        return self.make(np.random.default_rng(0))

    def verify(self, result, answer):
        error = result.reshape(answer.shape) - answer
        wrong = answer.size - np.count_nonzero(
            np.abs(error, out=error) <= self.tolerance * max(answer.max(), -answer.min())
        )
        if wrong > self.strays * answer.size:
            raise ValueError(f"wrong result: {wrong} of {answer.size} elements differ from NumPy's")


def output(arguments):
    return [item for item in arguments if hasattr(item, "shape")][-1]


def placed(arguments):
    """Copies that start at a multiple of 128 bytes, at the same place in a page for every tool."""

    def copy(array, offset):
        memory = np.empty(array.nbytes + _PAGE, np.uint8)
        start = (offset - memory.ctypes.data) % _PAGE
        view = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        view[...] = array
        return view

    return [
        copy(item, position * _STAGGER) if isinstance(item, np.ndarray) else item
        for position, item in enumerate(arguments)
    ]


def _floats(random, *shape):
    return random.random(shape, np.float32)


def _blank(*shape):
    return np.zeros(shape, np.float32)


def _saxpy(random):
    x, y = _floats(random, 2, LONG)
    return [x, y, _blank(LONG), LONG], 2.5 * x + y


def _diffusion(random, n=2048):
    f = _floats(random, n, n)
    p = np.pad(f, 1, "edge")
    answer = 0.2 * (f + p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1])
    return [f, _blank(n, n), n], answer


def _black_scholes(random, n=2**22):
    def cdf(d):
        series = [1.3302745, -1.8212559, 1.7814779, -0.35656378, 0.31938153, 0]
        tail = 0.39894228 * np.exp(-0.5 * d * d) * np.polyval(series, 1 / (1 + 0.2316419 * abs(d)))
        return np.where(d > 0, 1 - tail, tail)

    inputs = [random.uniform(*span, n).astype("f") for span in ((5, 30), (1, 100), (0.25, 10))]
    spot, strike, years = (array.astype(float) for array in inputs)
    spread = 0.3 * np.sqrt(years)
    d1 = (np.log(spot / strike) + 0.065 * years) / spread
    answer = spot * cdf(d1) - strike * np.exp(-0.02 * years) * cdf(d1 - spread)
    return [*inputs, _blank(n), n], answer


def _mandelbrot(random, n=1024, limit=256):
    steps = np.arange(n, dtype=np.float32) * (3 / n)
    c = ((steps - 2) + 1j * (steps[:, None] - 1.5)).ravel()
    z, live, answer = np.zeros_like(c), np.arange(n * n), np.full(n * n, limit, np.int32)
    for count in range(limit):
        inside = z.real**2 + z.imag**2 <= 4
        answer[live[~inside]] = count
        z, c, live = z[inside], c[inside], live[inside]
        z = z * z + c
    return [np.zeros((n, n), np.int32), n, limit], answer


def _nbody(random, n=8192):
    bodies = _floats(random, n, 4)
    places, answer = bodies[:, :3].astype(float), np.zeros((n, 4))
    squares = (places**2).sum(1)
    for rows in np.arange(n).reshape(-1, 32):
        apart = squares[rows, None] + squares - 2 * places[rows] @ places.T + 0.01
        weights = bodies[:, 3] / (apart * np.sqrt(apart))
        answer[rows, :3] = weights @ places - weights.sum(1)[:, None] * places[rows]
    return [bodies, _blank(n, 4), n], answer


def _matmul(random, n=512):
    a, b = _floats(random, 2, n, n)
    return [a, b, _blank(n, n), n], a.astype(float) @ b


def _block_sum(random):
    x = _floats(random, LONG)
    return [x, _blank(LONG // 256)], x.reshape(-1, 256).sum(1, float)


def _histogram(random):
    keys = random.integers(0, 256, LONG, np.int32)
    return [keys, np.zeros(256, np.int32), LONG], np.bincount(keys)


def _csr(random, rows=2**18):
    starts = np.cumsum([0, *random.integers(1, 64, rows)], dtype=np.int32)
    columns = random.integers(0, rows, starts[-1], np.int32)
    values, x = _floats(random, len(columns)), _floats(random, rows)
    answer = np.add.reduceat(values.astype(float) * x[columns], starts[:-1])
    return [starts, columns, values, x, _blank(rows), rows], answer


def _transpose(random, n=4096):
    a = _floats(random, n, n)
    return [a, _blank(n, n), n], a.T.copy()


def _sum(random):
    # Small whole numbers about zero: every order of adding gives the same float32.
    x = random.integers(-3, 4, LONG, np.int8).astype(np.float32)
    return [x, _blank(1), LONG], x.sum(dtype=float, keepdims=True)


def _stencil(random, n=256):
    f, answer, mid = random.random((n, n, n)), np.zeros((n, n, n)), slice(1, -1)
    around = sum(
        f[side, mid, mid] + f[mid, side, mid] + f[mid, mid, side]
        for side in (slice(None, -2), slice(2, None))
    )
    answer[mid, mid, mid] = 0.4 * f[mid, mid, mid] + 0.1 * around
    return [f, np.zeros_like(f), n], answer


def _odd_sizes(random, rows=1999, columns=2001):
    a, b = _floats(random, 2, rows, columns)
    return [a, b, _blank(rows, columns), rows, columns], np.hypot(a, b)


_EVERYDAY = KERNELS / "everyday.lisp"
_ALL = [
    Workload("saxpy", MAIN_KERNELS, _saxpy, (LONG // 256,), (256,)),
    Workload("diffusion", MAIN_KERNELS, _diffusion, (128, 128), (16, 16)),
    Workload("black-scholes", MAIN_KERNELS, _black_scholes, (2**14,), (256,), 1e-5),
    # Orbits near the set's edge are chaotic, so fused multiply-adds change a few counts.
    Workload("mandelbrot", MAIN_KERNELS, _mandelbrot, (64, 64), (16, 16), 0, strays=0.005),
    Workload("nbody", MAIN_KERNELS, _nbody, (32,), (256,), 1e-4),
    Workload("tiled-matmul", MAIN_KERNELS, _matmul, (32, 32), (16, 16), 1e-5),
    Workload("block-sum", MAIN_KERNELS, _block_sum, (LONG // 256,), (256,), 1e-5),
    Workload("grid-stride", _EVERYDAY, _saxpy, (32,), (256,)),
    Workload("histogram", _EVERYDAY, _histogram, (LONG // 256,), (256,), 0),
    Workload("csr-times-vector", _EVERYDAY, _csr, (1024,), (256,)),
    Workload("transpose", _EVERYDAY, _transpose, (128, 128), (32, 8), 0),
    Workload("shuffle-sum", _EVERYDAY, _sum, (128,), (256,), 0),
    Workload("double-stencil", _EVERYDAY, _stencil, (8, 64, 128), (32, 4, 2), 1e-14),
    Workload("odd-sizes", _EVERYDAY, _odd_sizes, (101, 200), (20, 10)),
]
WORKLOADS = {workload.name: workload for workload in _ALL}
FIRST_FIVE = list(WORKLOADS)[:5]
EVERYDAY = [workload.name for workload in _ALL if workload.file == _EVERYDAY]
