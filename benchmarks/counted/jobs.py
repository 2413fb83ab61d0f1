"""The work that is counted on the stand-in driver, each with the least traffic that it needs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from benchmarks.ordinary import tuning
from benchmarks.ordinary.cases import F2, assert_same
from benchmarks.sections import gpu_loops

LENGTH = 2**18  # four times the counters' cache in float32, and both a square and a cube
_TABLE = 512, 512
_VERTICES, _STEPS, _SOURCES = 4096, 10, 4
# The ordinary kernels that stream through memory, with sizes that are quick to count.
_STREAMING = {
    "normal_product": 384, "heat_3d": 64, "chip_temperature": 512, "tridiagonal_systems": 256,
    "colour_balance": 384, "convolution": 384, "game_of_life": 512, "bilinear_resize": 320,
    "chunked_deposit": 400_000, "bounce": 40_000, "standard_scores": 512,
    "smallest_of_rows": 1024, "hash_lines": 10_000, "nearest_centre": 8192, "softmax": 256,
    "logistic_loss": 4096,
}  # fmt: skip


class Job(NamedTuple):
    """`check` is given what the first `run` returns, and raises AssertionError if it is wrong."""

    run: Callable
    check: Callable
    elements: int
    least_bytes: int | None


def upload(value):
    """An array as a block on the current device. Anything else as it is."""
    if not isinstance(value, np.ndarray):
        return value
    block = cu.asblock(value, copy=True)
    block.sync("host-to-device")
    return block


def download(value):
    return value.numpy(copy=True) if isinstance(value, cu.MemoryBlock) else value


def _nbytes(*arrays):
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def _equals(answer):
    return lambda found: np.testing.assert_array_equal(download(found), answer)


def loop(name, launch=None):
    """`launch` stands in for our kernel."""
    kernel, inputs, answer = gpu_loops.case(name, LENGTH)
    arrays = [*map(upload, inputs), upload(np.zeros(answer.shape, answer.dtype))]

    def run():
        (launch or kernel)(*arrays)
        return arrays[-1]

    return Job(run, _equals(answer), inputs[0].size, _nbytes(*inputs, answer))


def unchecked(name):
    """The job with no bounds checks, if it is one kernel."""
    if name in gpu_loops.LOOPS:
        return loop(name, cu.defkernel(unchecked=True)(gpu_loops.LOOPS[name][0].__wrapped__))
    return _ordinary(name, unchecked=True) if name in _STREAMING else None


def _ordinary(name, unchecked=False):
    case = tuning.CASES[name]
    wanted = case._replace(size=_STREAMING[name]).arguments()
    kernel = cu.defkernel(fast_math=True, unchecked=unchecked)(case.function)
    arguments = list(map(upload, wanted))
    with cu.device("cpu"):
        result = kernel(*wanted)

    def check(found):
        assert_same([found, *map(download, arguments)], [result, *wanted])

    again = wanted[0].nbytes if name == "normal_product" else 0  # its two loops each read it
    return Job(partial(kernel, *arguments), check, wanted[0].size, _nbytes(*wanted) + again)


def numbers():
    return np.random.default_rng(0).integers(-(2**31), 2**31, LENGTH, np.int32)


def _call(function, answer, passes=0, shape=LENGTH):
    """A library call on one array. A sort reads it once, and then moves it in each of `passes`."""
    x = numbers().reshape(shape)
    wanted = answer(x)
    least = x.nbytes + (2 * passes * x.nbytes or wanted.nbytes)
    return Job(partial(function, upload(x)), _equals(wanted), LENGTH, least)


def scan(function=None):
    running = function or partial(cu.scan, dtype=np.int32)
    return _call(running, partial(np.cumsum, dtype=np.int32))


def sort_by_key(function=None):
    keys, values = numbers(), np.arange(LENGTH, dtype=np.int32)
    arrays = upload(keys), upload(values)
    # As CUB does it: the keys are read to count their digits, and then four passes move both.
    least = keys.nbytes + 4 * 2 * _nbytes(keys, values)
    check = _equals(keys.argsort(kind="stable"))
    return Job(lambda: (function or cu.sort_by_key)(*arrays)[1], check, LENGTH, least)


@cu.defkernel
def _energy(a: F2) -> cu.float32:
    total = cu.float32(0)
    for i in cu.prange(a.shape[0]):
        for j in cu.prange(a.shape[1]):
            total += a[i, j] * a[i, j]
    return total


def _gradient():
    kernel, (a,), around = gpu_loops.case("stencil", LENGTH)
    x, between = upload(a), upload(np.zeros_like(a))

    def loss(x):
        kernel(x, between)
        return _energy(between)

    padded = np.pad(2 * around, 1)
    answer = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    # Forward, the stencil reads and writes and the sum reads. Backward, each reads and writes.
    return Job(partial(cu.grad(loss), x), _equals(answer), LENGTH, 7 * a.nbytes)


def _graph(name):
    from clcuda.cudax import graph as cg

    random = np.random.default_rng(0)
    hubs = (_VERTICES * random.random(8 * _VERTICES) ** 3).astype(int)
    others = random.integers(0, _VERTICES, len(hubs))
    edges = np.unique(np.sort(np.c_[hubs, others][hubs != others]), axis=0)
    graph = cg.Graph.from_edges(*edges.T, vertices=np.arange(_VERTICES), directed=False)
    # A sweep reads each edge from both ends, and an offset and a value of each vertex, and writes.
    sweep = 4 * 2 * len(edges) + (4 + 2 * 8) * _VERTICES
    ours = {"engine": "kernels"}
    function, sweeps = {
        "pagerank": (lambda: cg.pagerank(graph, tol=1e-6, **ours).array, None),
        "pagerank_steps": (lambda: cg.pagerank(graph, iterations=_STEPS, **ours).array, _STEPS),
        "bfs": (lambda: cg.bfs(graph, 0, **ours).distances.array, 1),
        "betweenness": (
            lambda: cg.betweenness_centrality(graph, _SOURCES, seed=0, **ours).array,
            2 * _SOURCES,
        ),
        "louvain": (lambda: cg.louvain(graph, seed=0, **ours), None),
    }[name]
    with cu.device("cpu"):
        answer = function()

    def check(found):
        if name == "louvain":  # devices find different communities
            with cu.device("cpu"):
                assert cg.modularity(graph, found) > 0.9 * cg.modularity(graph, answer)
        else:
            np.testing.assert_allclose(found, answer, rtol=1e-4, atol=1e-12)

    return Job(function, check, 2 * len(edges), sweeps and sweeps * sweep)


JOBS = {
    **{name: partial(loop, name) for name in gpu_loops.LOOPS},
    "sum": lambda: _call(cu.sum, np.sum),
    "sum_of_columns": lambda: _call(partial(cu.sum, axis=0), partial(np.sum, axis=0), shape=_TABLE),
    "argmax_of_rows": lambda: _call(
        partial(cu.argmax, axis=1), partial(np.argmax, axis=1), shape=_TABLE
    ),
    "scan": scan,
    "sort_by_key": sort_by_key,
    "sort": lambda: _call(cu.sort, np.sort, passes=4),
    "gradient": _gradient,
    **{
        name: partial(_graph, name)
        for name in ("pagerank", "pagerank_steps", "bfs", "betweenness", "louvain")
    },
    **{name: partial(_ordinary, name) for name in _STREAMING},
}
