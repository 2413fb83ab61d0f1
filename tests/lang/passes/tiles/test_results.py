"""Loops over tiles give what plain Python gives, at sizes that leave tiles part-full."""

import numpy as np
import pytest

import clcuda.api as cu
from examples import tiles as example
from tests.support import tile_kernels
from tests.support.tile_kernels import SHAPES, arguments, matmul

EVERY = pytest.mark.parametrize("kernel", SHAPES, ids=lambda kernel: kernel.name)


def check(kernel, *args, tolerance=1e-10):
    expected = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    with np.errstate(invalid="ignore"):
        result = kernel.__wrapped__(*expected)
    assert kernel(*args) == pytest.approx(result)
    for found, wanted in zip(args, expected, strict=True):
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, equal_nan=False)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@EVERY
def test_on_the_cpu(kernel):
    args = arguments(kernel)
    with cu.device("cpu"):
        check(kernel, *args)
    is_lowered = kernel.specialised(*args).routine().tiled is not None
    assert is_lowered == (kernel is not tile_kernels.unusual)


@pytest.mark.slow
@EVERY
def test_on_every_device(device, kernel):
    check(kernel, *arguments(kernel))


@pytest.mark.slow
@EVERY
def test_the_check_device_finds_nothing(kernel):
    with cu.device("check"):
        check(kernel, *arguments(kernel))


def test_attention(device):
    q, k, v = normal(3, 2, 2, 150, 24)
    out = np.zeros_like(q)
    example.attention(q, k, v, out)
    np.testing.assert_allclose(out, example.numpy_weights(q, k) @ v, atol=1e-5)


def test_empty_axes_and_strided_arrays():
    for m, n, k in ((0, 5, 5), (5, 5, 0), (1, 1, 1)):
        check(matmul, normal(m, k), normal(k, n), normal(m, n), tolerance=1e-5)
    check(matmul, normal(300, 270).T, normal(600, 9)[::-2], normal(9, 270).T, tolerance=1e-4)


def test_a_product_of_narrow_floats_adds_up_in_float32(device):
    a, b = np.ones((3, 4100), np.float16), np.ones((4100, 2), np.float16)
    out = np.zeros((3, 2), np.float32)
    example.linear(a, b, np.float16([1, -1]), out)
    assert out.tolist() == [[4101, 4099]] * 3


def test_python_floats_leave_tiles_float32():
    program = example.attention.specialised(*normal(4, 1, 1, 2, 2)).program()
    from clcuda.lang.ir.printer import show

    assert "(array double" not in show(program)


def test_integers_bools_and_positions():
    @cu.defkernel
    def tally(x, size: int, out):
        for i in cu.ptiles(len(x), size):
            t = x[i]
            out[i, 0] = t.argmax(axis=1) + 100 * (t > 7).any(axis=1)
            out[i, 1] = (t @ t.T).sum(axis=0) + np.count_nonzero(t % 3, axis=1) + t.min()

    x = np.random.default_rng(0).integers(0, 9, (21, 11), np.int32)
    check(tally, x, 4, np.zeros((21, 2), np.int64))
    with pytest.raises(cu.KernelError, match="size of a tile must be positive"):
        tally(x, 0, np.zeros((21, 2), np.int64))


def test_a_nan_wins_an_extreme_and_stays_in_its_row():
    x = normal(5, 70)
    x[2, 69] = np.nan
    example.softmax(x, out := np.zeros_like(x))
    assert np.isnan(out).all(axis=1).tolist() == [False, False, True, False, False]
    assert np.isnan(out).sum() == 70


def test_the_output_may_be_the_input():
    x = normal(40, 33)
    expected = example.numpy_softmax(x)
    example.softmax(x, x)
    np.testing.assert_allclose(x, expected, 1e-5)
    with pytest.raises(ValueError, match="pass a copy"):
        matmul(square := normal(70, 70), square, square)


def test_every_candidate_size_gives_the_same():
    from clcuda.api.launch.launcher import Session

    a, b, c = normal(70, 45), normal(45, 133), normal(70, 133)
    routine = matmul.specialised(a, b, c).routine()
    operands, device = routine.operands([a, b, c]), cu.current_device()
    for sizes in (routine.tiled.candidates(device, operands)[-1], (1, 33, 7)):
        c[...] = 0
        with Session(device) as session:
            routine.tiled.run(session, operands, sizes)
        np.testing.assert_allclose(c, a @ b, atol=1e-4)


def test_lisp():
    kernel = cu.defkernel("""
      (defkernel product (void ((a (array float 3)) (b (array float 2)) (c (array float 3))))
        (pfor ((n (length c)) (i (tiles (array-dimension c 1))) (j (tiles (array-dimension c 2) 8)))
          (let ((total (np.zeros_like (aref c n i j))))
            (for-each (k (tiles (length b)))
              (incf total (np.matmul (aref a n i k) (aref b k j))))
            (set (aref c n i j) (+ total (.start j))))))""")
    a, b, c = normal(2, 40, 50), normal(50, 11), normal(2, 40, 11)
    kernel(a, b, c)
    np.testing.assert_allclose(c, a @ b + np.arange(11) // 8 * 8, atol=1e-4)
    assert kernel.routine().tiled


def test_tiles_outside_a_parallel_loop():
    @cu.defkernel
    def centre(x):
        for i, j in cu.tiles(x.shape, size=(2, 3)):
            x[i, j] -= x[i, j].mean()

    check(centre, normal(5, 7, dtype=np.float64))
