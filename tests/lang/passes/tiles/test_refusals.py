"""What a loop over tiles cannot do as NumPy would is an error that says why."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.tile_kernels import matmul


def no_size(x):
    for i in cu.ptiles(len(x), 0):
        x[i] = 0


def too_many_sizes(x):
    for i, j in cu.ptiles(x.shape, (2, 2, 2)):
        x[i, j] = 0


def too_few_names(x):
    for (i,) in cu.ptiles(x.shape):
        x[i] = 0


def changes_its_rank(x):
    for i in cu.ptiles(len(x)):
        t = x[i].copy()
        for _ in range(2):
            t = t.sum(axis=0)
        x[i] = t


def writes_through_a_copy(x):
    for i in cu.ptiles(len(x)):
        t = x[i]
        for _ in range(2):
            t += 1  # the first time, NumPy changes x
            t = t * 2


def changes_what_it_remembers(x):
    for i in cu.ptiles(len(x)):
        last, work = np.zeros_like(x[i]), np.zeros_like(x[i])
        for n in range(3):
            work[:] = n  # NumPy's `last` changes too
            x[i] += last
            last = work


def reads_another_tile(x):
    for i in cu.ptiles(len(x) - 1, 2):
        x[i.start + 1 : i.stop + 1] = x[i] + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (reads_another_tile, "writes an element of x that another reads"),
        (no_size, "size of a tile must be positive"),
        (too_many_sizes, "2 axes, but 3 sizes"),
        (too_few_names, "2"),
        (changes_its_rank, "t changes from a view of float.* with 2 axes to"),
        (writes_through_a_copy, "two names"),
        (changes_what_it_remembers, "two names"),
    ],
)
def test_at_compile_time(function, message):
    with pytest.raises(cu.CompileError, match=message) as caught:
        cu.defkernel(function)(np.zeros((4, 4)))
    assert "test_refusals.py" in str(caught.value)


def test_shapes_that_differ(device):
    a, b, c = np.ones((9, 5)), np.ones((4, 7)), np.ones((9, 7))
    with pytest.raises(cu.KernelError, match="the shapes differ"):
        matmul(a, b, c)


def test_passes_that_meet_run_in_order():
    @cu.defkernel
    def mirror(x, greatest):
        for i, j in cu.ptiles(x.shape, 32):
            x[i, j] = x[j, i].T + 1
            greatest[i] = np.maximum(greatest[i], x[i, j].max(axis=1))

    found = np.random.default_rng(0).random((1000, 1000)), np.zeros(1000)
    mirror.__wrapped__(*(expected := [x.copy() for x in found]))
    mirror(*found)
    assert all(map(np.array_equal, found, expected))


def test_in_plain_python():
    assert list(cu.tiles(5, 3)) == [slice(0, 3), slice(3, 5)]
    assert list(cu.ptiles((1, 40), (7, None)))[-1] == (slice(0, 1), slice(32, 40))
    with pytest.raises(ValueError, match="must be positive"):
        cu.tiles(5, 0)
