"""Compares a kernel with the plain function that it was made from."""

import copy

import numpy as np

import clcuda.api as cu


def numbers(*shape):
    return np.random.default_rng(len(shape)).random(shape)


def agree(kernel, *args, rtol=1e-12, check=False):
    """Both give the same result and leave the same arrays. `check` adds that device."""
    theirs, current = copy.deepcopy(args), cu.current_device().name
    with np.errstate(all="ignore"):
        expected = kernel.__wrapped__(*theirs)
    for name in [current, "check"] if check and current == "cpu" else [current]:
        ours = copy.deepcopy(args)
        with cu.device(name):
            found = kernel(*ours)
        if expected is not None:
            np.testing.assert_allclose(found, expected, rtol=rtol)
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(one, other, rtol=rtol, atol=1e-13)
