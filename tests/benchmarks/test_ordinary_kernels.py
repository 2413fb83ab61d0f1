"""The benchmark's ordinary kernels give what the plain functions give."""

import pytest

import clcuda.api as cu
from benchmarks.ordinary.cases import assert_same
from benchmarks.sections.ordinary import CASES


@pytest.mark.slow
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_agrees_with_plain_python(name, fast_math):
    case = CASES[name]
    ours, plain = case.arguments(small=True), case.arguments(small=True)
    with cu.device("cpu"):
        result = cu.defkernel(fast_math=fast_math)(case.function)(*ours)
    assert_same([result, *ours], [case.function(*plain), *plain])
