"""Passes that share a cell of a sparse grid get what they would from an array."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from tests.support.slow_devices import on_each_device


def in_steps(f, keys, v):
    for p in cu.prange(len(v)):
        old = f[0, keys[p]]
        f[0, keys[p]] = old + v[p]
    for p in cu.prange(len(v)):
        if v[p] > f[1, keys[p]]:
            f[1, keys[p]] = v[p]
    total = 0
    for p in cu.prange(len(v)):
        f[2, keys[p]] = (3 * f[2, keys[p]] + v[p]) % 101
        total += v[p]
    return total


@on_each_device
def test_updates_in_several_steps_lose_nothing(device):
    random = np.random.default_rng(0)
    keys, v = random.integers(0, 40, 2000), random.integers(1, 10**6, 2000)
    field, expected = cu.SparseGrid(cu.int64, (3, 40), capacity=3), np.zeros((3, 40), np.int64)
    assert cu.defkernel(in_steps)(field, keys, v) == in_steps(expected, keys, v)
    assert np.array_equal(field.to_dense(), expected)


def own_cells(f, g, keys):
    for i, j in cu.prange(f):
        old = f[i, j]
        f[i, j] = old * old + g[i - 1, j]
    for cell in cu.prange(f):
        if f[cell] > 3:
            f[cell] = 0
    for i, j in cu.prange((8, 9)):
        old = f[i + 1, 2 * j]
        f[i + 1, 2 * j] = old * old
    for i, j in cu.prange(f):
        if (i + j) % 2 == 0:
            f[i, j] = f[i - 1, j] + f[i, j + 1]
    for p in cu.prange(len(keys)):
        f[keys[p], 0] += g[keys[p], 0]
    for p in cu.prange(len(keys)):
        f[keys[p], 0] = max(f[keys[p], 0], p)
    for p in cu.prange(len(keys)):
        if f[keys[p], 0] == 0:
            f[keys[p], 0] = 1


def bump(f, cell):
    old = f[cell]
    f[cell] = old + 1


def shared_cells(f, g, keys):
    for p in cu.prange(len(keys)):
        bump(f, (keys[p], 0))
    for i, j in cu.prange(g):
        bump(f, (keys[i], j))
    for p in cu.prange(len(keys)):
        f[keys[p], 0] += 1
        f[keys[p], 0] *= 2
    for p in cu.prange(len(keys)):
        f[keys[p], 0] += 1
        g[p, 0] = f[keys[p], 0]
    for p in cu.prange(len(keys)):
        f[p + keys[0], 0] = f[p, 0] + 1
    for p in cu.prange(len(keys)):
        shift = keys[p]
        for i, j in cu.prange(g):
            bump(f, (i + shift, j))


def shifts(f, g, keys):
    for i, j in cu.prange(f):
        f[i, j] = f[i, j - 1] + 1


def sums_rows(f, g, keys):
    for i, j in cu.prange(g):
        old = f[i, 0]
        f[i, 0] = old + g[i, j]


def by_field(f, g, keys):
    for p in cu.prange(len(keys)):
        if f[keys[p], 0].x > 0:
            f[keys[p], 0].y += f[keys[p], 0].z
    for p in cu.prange(len(keys)):
        if f[keys[p], 0].y < 9:
            f[keys[p], 0].y += 1
    for p in cu.prange(len(keys)):
        old = f[keys[p], 0]
        old.y += 1
        f[keys[p], 0] = old
    for p in cu.prange(len(keys)):
        f[keys[p], 0] = cu.float3(f[keys[p], 0].y, f[keys[p], 0].x, p)
    for p in cu.prange(len(keys)):
        old = f[keys[p], 0].y
        for _ in range(keys[p]):
            old = 2 * old + 1
        f[keys[p], 0].y = old


def which_are_in_order(function, dtype=cu.float32, **options):
    arguments = *(cu.SparseGrid(dtype, (50, 50), capacity=4) for _ in "fg"), np.arange(3)
    program = cu.defkernel(**options)(function).specialised(*arguments).program()
    loops = [x for x in walk(program.functions.values()) if isinstance(x, ir.Pfor)]
    return [len(x.extents) == 1 and isinstance(x.extents[0], ir.Const) for x in loops]


@pytest.mark.slow
def test_only_loops_that_may_need_an_order_get_one():
    assert which_are_in_order(own_cells) == [False] * 7
    assert which_are_in_order(shared_cells) == [True] * 6


@pytest.mark.slow
def test_a_field_that_no_pass_changes_may_be_read():
    assert which_are_in_order(by_field, cu.float3) == [False] + [True] * 4


@pytest.mark.parametrize("function", [shifts, sums_rows])
@pytest.mark.slow
def test_passes_that_plainly_depend_on_one_another_are_refused(function):
    with pytest.raises(
        cu.CompileError, match=r"test_shared_cells.py:\d+.* one pass .* of f\b"
    ) as refusal:
        which_are_in_order(function)
    assert "sparse_grid.py" not in str(refusal.value)
    assert which_are_in_order(function, allow_races=["f"]) == [False]
