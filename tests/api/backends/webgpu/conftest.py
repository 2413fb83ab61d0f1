"""WebGPU devices of their own, with all the optional features or with none."""

import pytest

import clcuda.api as cu
from clcuda.api.backends.webgpu.backend import BACKEND


@pytest.fixture(scope="session")
def _basic_device():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLCUDA_WEBGPU_FEATURES", "none")
        return BACKEND.open("0")


@pytest.fixture
def basic(_basic_device):
    """Has no type of 64 bits at all."""
    with cu.device(_basic_device) as device:
        yield device


@pytest.fixture
def webgpu():
    with cu.device("webgpu") as device:
        yield device
