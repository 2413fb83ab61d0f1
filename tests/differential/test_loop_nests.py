"""Random loop nests give what their plain functions do, however the optimiser runs them."""

import pytest

import clcuda.api as cu
from tests.differential.gpu_nests import GpuNest
from tests.differential.loop_nests import Nest
from tests.support.coarsening import on_gpu_like_devices


def failures(seeds, folder):
    with cu.device("cpu"):
        return [failure for seed in seeds if (failure := Nest(seed).failure(folder))]


def test_a_few_nests(tmp_path):
    assert failures(range(8), tmp_path) == []


@pytest.mark.slow
def test_many_nests(tmp_path):
    assert failures(range(8, 150), tmp_path) == []


def gpu_failures(seeds, folder):
    GpuNest.steps.clear()
    return [failure for seed in seeds if (failure := GpuNest(seed).failure(folder))]


@on_gpu_like_devices
def test_a_few_nests_as_a_gpu_maps_them(device, tmp_path):
    assert gpu_failures([6, 20, 23, 37, 49], tmp_path) == []
    assert GpuNest.steps.keys() >= {"axes", "tiles", "totals", "copies", "ordered", "rows"}


@pytest.mark.slow
def test_many_nests_as_a_gpu_maps_them(cuda_device, tmp_path):
    assert gpu_failures(range(11, 50), tmp_path) == []
    assert GpuNest.steps.keys() >= {8, 32, 256, "axes", "tiles", "totals", "copies"}
