"""Random Python kernels give what their plain functions do."""

import pytest

from tests.differential.python_kernels import Kernel


@pytest.mark.parametrize("seed", [3000, 3001, 3002], ids=["reductions", "loop", "grid"])
def test_seeded_programs(device, seed, tmp_path):
    assert Kernel(seed, 40).failures(tmp_path) == []


def test_a_wrong_result_is_noticed(tmp_path):
    kernel = Kernel(3001, 1)
    kernel.programs = [("", "out_int64[0, i] = np.uint8(200) + np.uint8(i + 41)", "")]
    (failure,) = kernel.failures(tmp_path)
    assert "255 256]" in failure
