"""A seven-point stencil on a ball that fills 1% of a grid, beside a dense array and Taichi."""

from functools import partial
from math import prod

import numpy as np

import clcuda.api as cu
from benchmarks.report import Table, Target, ratio
from benchmarks.space import compare

SIDE, RADIUS = 1024, 137
DENSE_SIDE = 224  # a cube with about as many cells
OURS, LONG_ROWS, DENSE = "clcuda", "clcuda, blocks of 4 by 4 by 32", "clcuda, a dense array"


def is_inside(i, j, k):
    return (i - SIDE // 2) ** 2 + (j - SIDE // 2) ** 2 + (k - SIDE // 2) ** 2 < RADIUS**2


@cu.defkernel
def fill(a):
    for x, y, z in cu.prange((2 * RADIUS, 2 * RADIUS, 2 * RADIUS)):
        i, j, k = x + SIDE // 2 - RADIUS, y + SIDE // 2 - RADIUS, z + SIDE // 2 - RADIUS
        if is_inside(i, j, k):
            a[i, j, k] = (i + j * k) % 7


def laplacian(a, i, j, k):
    across = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
    return across + a[i, j, k - 1] + a[i, j, k + 1] - 6 * a[i, j, k]


@cu.defkernel
def on_sparse(a, b):
    for i, j, k in cu.prange(a):
        b[i, j, k] = laplacian(a, i, j, k)


@cu.defkernel
def on_dense(a, b):
    for i in cu.prange(1, a.shape[0] - 1):
        for j in cu.prange(1, a.shape[1] - 1):
            for k in cu.prange(1, a.shape[2] - 1):
                b[i, j, k] = laplacian(a, i, j, k)


@cu.defkernel
def squares(b) -> int:
    return sum(int(b[i, j, k] ** 2) for i, j, k in cu.prange(b) if is_inside(i, j, k))


def _sparse(block):
    a, b = (cu.SparseGrid(cu.float32, (SIDE,) * 3, block=block) for _ in range(2))
    fill(a)
    for _ in range(2):  # the first makes b grow
        on_sparse(a, b)
    answer = squares(b), a.active_blocks * prod(a.block), a.nbytes
    return {"step": partial(on_sparse, a, b)}, answer


def _dense():
    a, b = (np.ones((DENSE_SIDE,) * 3, np.float32) for _ in range(2))
    on_dense(a, b)
    return {"step": partial(on_dense, a, b)}, (None, (DENSE_SIDE - 2) ** 3, None)


def _taichi():
    from benchmarks.space.with_taichi_sparse import stencil

    step, results = stencil(SIDE, RADIUS)
    step()
    return {"step": step}, (*results(), None)


def measure(options, report):
    tools = {OURS: partial(_sparse, None), LONG_ROWS: partial(_sparse, (4, 4, 32)), DENSE: _dense}
    tools |= {"Taichi": _taichi} if "taichi" in options.peers else {}
    best, answers = compare(tools, (), options, report)
    header = ["Stencil", "Active cells", "ms", "ns a cell", "Memory, % of dense"]
    report.tables.append(table := Table(header))
    each, shares = {}, {}
    for label, (total, cells, nbytes) in answers.items():
        if total not in (None, answers[OURS][0]):
            report.faults.append(f"the stencils of {OURS} and of {label} differ")
        each[label] = 1e6 * best[label]["step"] / cells
        shares[label] = ratio(nbytes, 4 * SIDE**3 / 100)
        table.announce([label, f"{cells:,}", best[label]["step"], each[label], shares[label]])
    report.targets += [
        Target("Sparse grid 1% full: memory, % of dense", shares[OURS], most=3),
        Target("Sparse stencil: a cell's time over dense", each[OURS] / each[DENSE], most=2),
        Target(
            "Sparse stencil: time over Taichi's",
            ratio(best[OURS]["step"], best.get("Taichi", {}).get("step")),
            most=1,
        ),
    ]
