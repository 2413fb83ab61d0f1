"""examples/material_points.py, against the plain functions and against finite differences."""

import numpy as np
import pytest

import clcuda.api as cu
from examples import material_points as example


def thrown(material):
    """A block that is being squeezed, and that meets the walls."""
    x, v, *_ = state = example.block(8, material == "jelly", np.float64)
    v[...] = np.sin(9 * x[:, ::-1]) - 1
    return state


@pytest.mark.parametrize("material", ["water", pytest.param("jelly", marks=pytest.mark.slow)])
def test_it_agrees_with_numpy(device, material):
    ours, plain = thrown(material), thrown(material)
    for _ in range(3):
        example.step(*ours)
        example.step.__wrapped__(*plain)
    for found, wanted in zip(ours[:3], plain[:3], strict=True):
        np.testing.assert_allclose(found, wanted, 1e-9, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("material", ["water", "jelly"])
def test_the_gradient_through_100_steps(material):
    def simulate(state):
        for _ in range(100):
            example.step(*state)
        return example.mean_height(state[0])

    state, h = thrown(material), 1e-7
    directions = np.random.default_rng(1).normal(size=(2, *state[0].shape))
    with cu.device("cpu"):
        with cu.Tape() as tape:
            height = simulate(state)
        gradients = tape.vjp([height], [1], wrt=state[:2])
        for argument, direction in enumerate(directions):
            above, below = thrown(material), thrown(material)
            above[argument][...] += h * direction
            below[argument][...] -= h * direction
            slope = (simulate(above) - simulate(below)) / (2 * h)
            assert np.vdot(gradients[argument], direction) == pytest.approx(slope, rel=1e-4)
