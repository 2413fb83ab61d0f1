"""The twelve classic nests give their sequential results, with the expected parallel loops."""

import copy

import numpy as np
import pytest

import clcuda.api as cu
from benchmarks import loop_nests
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.parallelize import parallelized

CASES = loop_nests.cases(9, 7, 2)
# The indices of each parallel loop, in order.
EXPECTED = {
    "gemm": "ij",
    "two-mm": "ij ij",
    "atax": "j i j",
    "bicg": "j i j i",
    "mvt": "i j",
    "syrk": "ij",
    "jacobi-2d": "ij ij",
    "heat-3d": "ijk ijk",
    "fdtd-2d": "j ij ij ij",
    "covariance": "j ij ij",
    "seidel-2d": "",
    "prefix-sum": "",
}


def five_points(a, i, j):
    return (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 5


def diffused(u, i, j, k):
    here = np.array([i, j, k])
    around = sum(u[*(here + step)] + u[*(here - step)] for step in np.eye(3, dtype=int))
    return u[i, j, k] + (around - 6 * u[i, j, k]) / 8


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.name)
def test_results_and_placement(kernel, monkeypatch):
    program = parallelized(kernel.program())
    loops = [node for node in walk(program.entry) if isinstance(node, ir.Pfor)]
    assert (
        " ".join("".join(x.name for x in loop.indices) for loop in loops) == EXPECTED[kernel.name]
    )
    monkeypatch.setattr(loop_nests, "five_points", five_points)
    monkeypatch.setattr(loop_nests, "diffused", diffused)
    expected = copy.deepcopy(CASES[kernel])
    kernel.__wrapped__(*expected)
    for device in ("cpu", "check"):
        found = copy.deepcopy(CASES[kernel])
        with cu.device(device):
            kernel(*found)
        for mine, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-12, atol=1e-13)
