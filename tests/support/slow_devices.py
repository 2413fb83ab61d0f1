"""For tests that compile so many kernels that `make test` has time for them only on the CPU."""

import pytest

_DEVICES = [
    "cpu",
    pytest.param("standin", marks=pytest.mark.slow),
    pytest.param("gpu", marks=pytest.mark.gpu),
    pytest.param("opencl", marks=pytest.mark.opencl),
    pytest.param("hip", marks=pytest.mark.hip),
]
on_each_device = pytest.mark.parametrize("device", _DEVICES, indirect=True)
