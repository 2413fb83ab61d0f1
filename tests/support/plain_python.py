"""A kernel's own Python function as its oracle."""

import copy

import numpy as np


def agree(kernel, *args, **keywords):
    """Both must give the same result, and leave the same in each array that they are given."""
    own = copy.deepcopy(args)
    found, expected = kernel(*args, **keywords), kernel.__wrapped__(*own, **keywords)
    if expected is not None:
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    for left, right in zip(args, own, strict=True):
        if isinstance(left, np.ndarray) and left.dtype.names:
            assert left.tolist() == right.tolist()
        elif isinstance(left, np.ndarray):
            tolerance = 2e-5 if left.dtype == np.float32 else 1e-12
            np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance)
