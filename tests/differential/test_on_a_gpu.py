"""Many random programs on a GPU, where they cost little and meet the real assembler."""

import os
import random

import pytest

from tests.differential import legs
from tests.differential.programs import generate

_KERNELS = int(os.environ.get("CLCUDA_GPU_KERNELS", "200"))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize("seed", range(_KERNELS))
def test_random_kernel(device, seed):
    legs.check(generate(random.Random(f"gpu {seed}")), device)
