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
# For those whose largest kernels take the stand-in's compiler too long even for `make test-slow`.
not_on_the_stand_in = pytest.mark.parametrize(
    "device",
    ["cpu", *_DEVICES[2:], pytest.param("webgpu", marks=pytest.mark.webgpu)],
    indirect=True,
)
# lavapipe takes many minutes to compile the largest derived kernels.
not_on_the_stand_in_or_webgpu = pytest.mark.parametrize(
    "device",
    [x for x in not_on_the_stand_in.args[1] if getattr(x, "values", ()) != ("webgpu",)],
    indirect=True,
)
