"""Repeated launches take a faster path, which must behave exactly as the first launch does."""

import numpy as np
import pytest

import clcuda.api as cu

SOURCE = """
(defglobal bias 0.0)
(defkernel twice (real ((x real))) (return (* 2 x)))
(defkernel grid (void ((x real*) (out real*) (by real) (n int)))
  (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
    (when (< i n) (set (aref out i) (+ (twice (* by (aref x i))) bias)))))
(defkernel loop (void ((x (array float 1)) (out (array float 1)) (by float)))
  (pfor ((i (length x))) (set (aref out i) (* by (aref x i)))))
"""
SHAPE = {"grid_dim": 2, "block_dim": 32}


@pytest.fixture
def warm():
    m = cu.module(SOURCE)
    x, out = np.arange(40, dtype=np.float32), np.zeros(40, np.float32)
    for _ in range(3):
        m.grid(x, out, 1.0, 40, **SHAPE)
        m.loop(x, out, 1.0)
    return m, x, out


def test_bad_arguments_are_still_refused(warm):
    m, x, out = warm
    frozen = out.copy()
    frozen.flags.writeable = False
    freed = cu.asblock(out, copy=True)
    m.grid(x, freed, 1.0, 40, **SHAPE)
    freed.free()
    misaligned = np.zeros(164, np.uint8)[1:161].view(np.float32)
    for bad in (frozen, freed, misaligned, np.zeros(80, np.float32)[::2], out.astype(">f4"), [0.0]):
        with pytest.raises((TypeError, ValueError), match=r"argument (out|2)"):
            m.grid(x, bad, 1.0, 40, **SHAPE)
    for count in (2**31, 1.0, True):
        with pytest.raises((TypeError, ValueError), match="argument n"):
            m.grid(x, out, 1.0, count, **SHAPE)
    with pytest.raises(TypeError, match="grid_dim"):
        m.grid(x, out, 1.0, 40, grid_dim=2.0, block_dim=32)
    with pytest.raises(cu.KernelError, match="index 40"):
        m.grid(x, out, 1.0, 41, **SHAPE)
    for _ in range(3):
        with pytest.raises(ValueError, match="overlaps"):
            m.loop(x[1:], x[:-1], 1.0)


def test_arguments_globals_and_definitions_are_followed(warm):
    m, x, out = warm
    bound = m.grid.bind(x, out, 3.0, 40, **SHAPE)
    for bias, factor in ((0, 2), (5, 2), (5, 7)):
        m.globals["bias"] = bias
        if factor != 2:
            m.define(f"(defkernel twice (real ((x real))) (return (* {factor} x)))")
        for _ in range(3):
            x += 1
            bound()
            assert (out == factor * 3 * x + bias).all()
    wide = np.zeros(40)
    m.grid(x.astype(np.float64), wide, 0.1, 40, **SHAPE)
    np.testing.assert_allclose(wide, 0.7 * x.astype(np.float64) + 5, rtol=1e-14)
    for view, by in [(x[:30], 2.0), (x[:30], 4.0), (x[::-2], 4.0), (x[5:], 4.0)] * 3:
        out[:] = -1
        m.loop(view, out, by)
        assert out.tolist() == [*(by * view), *[-1] * (40 - len(view))]


def test_a_block_written_on_a_gpu_is_fetched(warm, standin):
    m, x, out = warm
    block = cu.asblock(x, copy=True)
    bound = m.loop.bind(block, out, 1.0)
    for step in range(1, 4):
        m.loop(block, block, 2.0)
        with cu.device("cpu"):
            for _ in range(3):
                bound()
                assert (out == x * 2**step).all()


@pytest.mark.parametrize("bad", [(2.0, 1), (2, True)])
@pytest.mark.parametrize("name", ["grid_dim", "block_dim"])
def test_extents_that_only_equal_integers_are_still_refused(warm, name, bad):
    m, x, out = warm
    shape = {"grid_dim": (2, 1), "block_dim": (2, 1)}
    for _ in range(3):
        m.grid(x, out, 1.0, 40, **shape)
    with pytest.raises(TypeError, match=f"{name} takes integers"):
        m.grid(x, out, 1.0, 40, **{**shape, name: bad})


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
@pytest.mark.parametrize("how", ["grid", "loop", "capture"])
def test_an_array_that_becomes_read_only_is_not_written(device, how, kind):
    m = cu.module(SOURCE)
    x, out = np.ones(40, np.float32), np.zeros(40, np.float32).view(kind)
    again = m.grid.bind(x, out, 1.0, 40, **SHAPE) if how == "grid" else m.loop.bind(x, out, 2.0)
    if how == "capture":
        with cu.capture() as steps:
            again()
        again = steps.replay
    for _ in range(3):
        again()
    x[:] = 5
    x.flags.writeable = out.flags.writeable = False
    with pytest.raises(ValueError, match=r"argument out .* read-only"):
        again()
    assert (out == 2).all()
    out.flags.writeable = True
    again()
    assert (out == 10).all()


@cu.defkernel
def _scaled_total(x: cu.Array[cu.float64, 2], out: cu.Array[cu.float64, 1]) -> float:
    total = 0.0
    for i in cu.prange(len(x)):
        for j in range(x.shape[1]):
            total += x[i, j]
    for i in cu.prange(len(out)):
        out[i] = x[i, 0] / total
    return total


@cu.defkernel
def _halvings(x: cu.Array[cu.float64, 1]) -> int:
    count = 0
    while max(x[i] for i in cu.prange(len(x))) > 1:
        for i in cu.prange(len(x)):
            x[i] /= 2
        count += 1
    return count


def test_a_repeated_call_gives_the_result_for_todays_data():
    x, out = np.ones((40, 30)), np.zeros(40)
    with cu.device("cpu"):
        for call in range(1, 6):
            x[...] = call
            assert _scaled_total(x, out) == 1200 * call
            assert np.array_equal(out, np.full(40, 1 / 1200))


def test_a_plan_whose_launches_depend_on_data_is_never_repeated():
    x = np.zeros(50)
    with cu.device("cpu"):
        for wanted in range(1, 6):
            x[7] = 2**wanted
            assert _halvings(x) == wanted
