"""Random light loops give what their plain functions do, in each variant that a GPU may run."""

import pytest

from clcuda.lang.passes.coarsening.variants import Runs
from tests.differential.light_loops import Loop
from tests.support.coarsening import on_gpu_like_devices


def kinds_of_variants(seeds, folder):
    kinds = set()
    for loop in map(Loop, seeds):
        assert loop.failure(folder) is None
        for choice in loop.choices:
            variant = choice if isinstance(choice, Runs) else choice.variant
            kinds.add(
                (type(variant).__name__, bool(variant.packings), getattr(variant, "is_flat", False))
            )
    return kinds


@on_gpu_like_devices
def test_a_few_loops(device, tmp_path):
    assert kinds_of_variants(range(2), tmp_path)


@pytest.mark.slow
def test_many_loops(cuda_device, tmp_path):
    assert len(kinds_of_variants(range(2, 30), tmp_path)) == 5
