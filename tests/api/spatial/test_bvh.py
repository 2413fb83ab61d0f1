"""`cu.Bvh`, against a comparison of all pairs."""

import numpy as np
import pytest

import clcuda.api as cu

RANDOM = np.random.default_rng(2)


@cu.defkernel
def search(bvh: cu.Bvh, low, high, directions, boxes, rays):
    for i in cu.prange(len(low)):
        for j in bvh.overlapping(low[i], high[i]):
            boxes[i, j] += 1
        for j in bvh.along(low[i], directions[i], t_max=6):
            rays[i, j] += 1


def some_boxes(count, dimensions, dtype):
    """On a grid, so that many only touch. Some are inside out, endless or NaN."""
    lower = RANDOM.integers(0, 20, (count, dimensions)).astype(dtype)
    upper = lower + RANDOM.integers(-1, 7, lower.shape).astype(dtype)
    lower[3::31, 0], upper[5::37, 1], lower[7::41, 1], upper[9::43] = (
        -np.inf,
        np.inf,
        np.nan,
        np.nan,
    )
    lower[11::47], upper[11::47] = -np.inf, np.inf
    return lower, upper


def assert_as_all_pairs(bvh, lower, upper, kernel=search, count=150):
    low, high = some_boxes(count, lower.shape[1], lower.dtype)
    directions = RANDOM.choice([-2, -1, 0, 1, 2], low.shape).astype(low.dtype)
    boxes, rays = np.zeros((2, count, len(lower)), np.int32)
    kernel(bvh, low, high, directions, boxes, rays)
    shared = np.maximum(low[:, None], lower) <= np.minimum(high[:, None], upper)
    assert (boxes == shared.all(axis=2)).all()
    passed = low[:, None] + np.arange(13)[:, None, None, None] / 2 * directions[:, None]
    is_ray = np.isfinite(low).all(axis=1) & directions.any(axis=1)
    wanted = ((lower <= passed) & (passed <= upper)).all(axis=3).any(axis=0) & is_ray[:, None]
    assert (rays == wanted).all()


@pytest.mark.parametrize(("dimensions", "dtype"), [(3, "f4"), (2, "f8")])
@pytest.mark.slow
def test_queries_after_a_build_and_after_a_refit(device, dimensions, dtype):
    for count in 0, 1, 900:
        corners = some_boxes(count, dimensions, dtype)
        bvh = cu.Bvh(*corners)
        assert len(bvh) == count
        assert_as_all_pairs(bvh, *corners)
    bvh.update(*(corners := some_boxes(count, dimensions, dtype)))
    assert_as_all_pairs(bvh, *corners)


@pytest.mark.slow
def test_plain_python_and_bad_input():
    lower, upper = some_boxes(80, 3, "f4")
    bvh = cu.Bvh(lower, upper)
    assert_as_all_pairs(bvh, lower, upper, search.__wrapped__, 20)
    with pytest.raises(ValueError, match=r"lower has the shape \(80, 3\), but upper has \(79, 3\)"):
        cu.Bvh(lower, upper[1:])
    with pytest.raises(ValueError, match=r"built for corners of shape \(80, 3\), not \(80, 2\)"):
        bvh.update(lower[:, :2], upper[:, :2])
    with pytest.raises(ValueError, match=r"lower must have the shape \(n, 2\) or \(n, 3\)"):
        cu.Bvh(lower[0], upper[0])
