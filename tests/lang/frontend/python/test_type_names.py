"""A name of the user's that is also a type's does not change what a kernel computes."""

import numpy as np
import pytest

import clcuda.api as cu

Doubles = cu.Array[cu.float64, 1]


def as_parameter(real: Doubles):
    for k in range(len(real)):
        real[k] = 0.1 * k


def as_variable(out: Doubles):
    for real3 in range(len(out)):
        out[real3] = 0.1 * real3


def tenth(real):
    return 0.1 * real


def as_keyword(out: Doubles):
    for k in range(len(out)):
        out[k] = tenth(real=k)


def real(k):
    return 0.1 * k


def as_function(out: Doubles):
    for k in range(len(out)):
        out[k] = real(k) + 0.1 * k


@pytest.mark.parametrize("function", [as_parameter, as_variable, as_keyword, as_function])
def test_the_name_real_leaves_python_floats_in_64_bits(function):
    found, wanted = np.zeros((2, 7))
    cu.defkernel(function)(found)
    function(wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-15)


def test_a_parameter_named_real_can_be_passed_by_keyword():
    cu.defkernel(restrict=["real"])(as_parameter)(real=(found := np.zeros(2)))
    assert found[1] == 0.1


def test_a_kernel_named_real_leaves_python_floats_in_64_bits():
    @cu.defkernel
    def real(k: int) -> float:
        return 0.1 * k

    @cu.defkernel
    def caller(k: int) -> float:
        return real(k) + 0.1 * k

    assert real(1) == 0.1
    assert caller(1) == 0.2
