"""Random loop nests give what their plain functions do, however the optimiser runs them."""

import pytest

import clcuda.api as cu
from tests.differential.loop_nests import Nest


def failures(seeds, folder):
    with cu.device("cpu"):
        return [failure for seed in seeds if (failure := Nest(seed).failure(folder))]


def test_a_few_nests(tmp_path):
    assert failures(range(8), tmp_path) == []


@pytest.mark.slow
def test_many_nests(tmp_path):
    assert failures(range(8, 150), tmp_path) == []
