"""Random kernels of vectors, views, helpers and structs give what their plain functions do."""

import pytest

from tests.differential.array_kernels import Kernel


def check(seed, statements, folder):
    kernel = Kernel(seed, statements)
    assert kernel.failures(folder) == [], kernel.source()
    assert kernel.kinds["compared"] >= statements - 2, kernel.refusals
    assert len(kernel.refusals) <= 1, kernel.refusals


@pytest.mark.parametrize("seed", [203, 205])
def test_some_kernels(seed, tmp_path):
    check(seed, 6, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(210, 215))
def test_more_kernels(device, seed, tmp_path):
    check(seed, 8, tmp_path)


def test_a_wrong_result_is_noticed_and_shrunk(tmp_path):
    kernel = Kernel(4, 0)
    # NumPy does not copy the element that it reads.
    kernel.programs = ["p[0, 0] += 1", "old = W[i]\nW[i] += 1\nq[:2, :3] = old"]
    assert kernel.shrunk(tmp_path).startswith("Q[2, 0, 0] is")
    assert len(kernel.programs) == 1


def test_what_is_inexact_or_refused_is_left_out(tmp_path):
    kernel = Kernel(4, 0)
    kernel.programs = ["q[0, 0] = _(one / 3)", "p[0, 0] = len({1, 2})", "p[0, 1] = 9"]
    assert kernel.failures(tmp_path) == []
    assert kernel.programs == ["p[0, 1] = 9"]
    assert len(kernel.refusals) == 1
