"""Makes short loops, and a processor's OpenCL driver, use the variants that a GPU would."""

from contextlib import contextmanager
from unittest import mock

import pytest

import clcuda.api as cu
from clcuda.api.launch import plans
from clcuda.api.launch.coarsened import Variants

# For the `device` fixture: all but the CPU.
on_gpu_like_devices = pytest.mark.parametrize(
    "device",
    [
        "standin",
        *(
            pytest.param(x, marks=getattr(pytest.mark, x))
            for x in ("gpu", "opencl", "webgpu", "hip")
        ),
    ],
    indirect=True,
)


@contextmanager
def coarsening():
    """Gives a list, which grows by the `Choice` of each launch that is coarsened."""
    choices, find = [], Variants.find

    def noted(*args):
        choice = find(*args)
        choices.extend([choice] if choice else [])
        return choice

    with (
        mock.patch.object(plans, "LEAST_COARSENED", 1),
        mock.patch.object(cu.current_device(), "packet_bytes", 16),
        mock.patch.object(Variants, "find", noted),
    ):
        yield choices
