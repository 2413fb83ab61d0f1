"""`kernel.tune` leaves its arguments alone, and later launches take the sizes that it gives."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch import tile_tuning


@cu.defkernel
def add_product(a, b, c, height):
    for i, j in cu.ptiles(c.shape):
        total = c[i, j].copy()
        for k in cu.tiles(a.shape[1]):
            total += a[i, k] @ b[k, j]
        c[i, j] = total
        height[i, j] = i.stop - i.start


@pytest.mark.slow
def test_the_fastest_candidate_is_used(device, monkeypatch):
    a, b, c = np.random.default_rng(0).random((3, 140, 140), np.float32)
    before, height = c.copy(), np.zeros(c.shape, np.int32)
    for _ in range(3):  # so that the launch is cached
        add_product(a, b, before.copy(), height)
    tiled = add_product.specialised(a, b, c, height).routine().tiled
    candidates, run, clock = tiled.candidates, tiled.run, [0.0]
    usual = height.max()

    def two(*args):
        first, *others = candidates(*args)
        return [first, next(x for x in others if min(x[0], 140) != usual)]

    def timed(session, operands, sizes=None):
        clock[0] += 2 if sizes and min(sizes[0], 140) == usual else 1
        return run(session, operands, sizes)

    monkeypatch.setattr(tiled, "candidates", two)
    monkeypatch.setattr(tiled, "run", timed)
    monkeypatch.setattr(tile_tuning, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(tile_tuning, "_ROUNDS", 1)
    best = add_product.tune(a, b, c, height=height)
    assert (c == before).all() and height.max() == usual
    add_product(a, b, c, height)
    assert height.max() == min(best[0], 140) != usual
    np.testing.assert_allclose(c, before + a @ b, rtol=1e-5)


def test_a_kernel_without_tiles_is_refused():
    @cu.defkernel
    def clear(x):
        for i in cu.prange(len(x)):
            x[i] = 0

    with pytest.raises(TypeError, match="no parallel loop over tiles"):
        clear.tune(np.ones(3))
