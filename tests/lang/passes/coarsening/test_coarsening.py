"""Threads that run several passes give NumPy's results, for any sizes and views."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.coarsening import coarsening, on_gpu_like_devices

pytestmark = on_gpu_like_devices
F1, F2, F3 = (cu.Array[cu.float32, rank] for rank in (1, 2, 3))
D2, B1 = cu.Array[cu.float64, 2], cu.Array[cu.uint8, 1]


@pytest.fixture
def coarsened(device):
    with coarsening() as choices:
        yield choices


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-99, 100, shape).astype(dtype)


def saxpy(x: F1, y: F1, out: F1):
    for i in cu.prange(len(out)):
        out[i] = 2 * x[i] + y[i]


def stencil(a: F3, out: F3):
    for i in cu.prange(1, a.shape[0] - 1):
        for j in cu.prange(a.shape[1]):
            for k in cu.prange(1, a.shape[2] - 2):
                out[i, j, k] = a[i - 1, j, k] - a[i + 1, j, k + 1] + a[i, j, k - 1] * a[i, j, k + 2]


def reflect(x: D2, out: D2):
    for i in cu.prange(len(x)):
        for axis in range(3):
            if x[i, axis] < 0:
                out[i, axis] = -x[i, axis]
            else:
                out[i, axis] = 2 * x[i, axis]


def mixed(kinds: B1, p: cu.Array[cu.float3, 1], pairs: F1, table: F1, clipped: F1):
    for i in cu.prange(len(kinds)):
        p[i].y += pairs[2 * i] * pairs[2 * i + 1] + table[kinds[i]]
        if kinds[i] == 7:
            continue
        kinds[i] += 1
    for i in cu.prange(len(clipped)):
        if clipped[i] < 0:
            clipped[i] = i


def store_then_load(a: F1, b: F1, out: F1):
    for i in cu.prange(len(a)):
        a[i] = i
        out[i] = b[i] + 1


def flat_rows(a: cu.Pointer[cu.float32], out: cu.Pointer[cu.float32], m: cu.int32, n: cu.int32):
    for i in cu.prange(m):
        for j in cu.prange(n - 1):
            out[i * n + j] = a[i * n + j + 1] - i


def serially(function, *arrays):
    """Python's own run of a kernel, on copies."""
    copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in arrays]
    function(*copies)
    return copies


def check(function, *arguments, kernel=None):
    wanted = serially(function, *arguments)
    (kernel or cu.defkernel(function))(*arguments)
    for found, answer in zip(arguments, wanted, strict=True):
        np.testing.assert_array_equal(found, answer)


def test_tails_and_views_of_one_axis(coarsened):
    kernel = cu.defkernel(saxpy)
    for n in 2048, 2049, 4095, 5003:
        check(saxpy, numbers(n), numbers(n + 1)[:n], np.zeros(n, np.float32), kernel=kernel)
    assert {(x.variant.width, x.head) for x in coarsened} == {(4, 0)}
    whole = numbers(3, 4200)
    wanted = whole.copy()
    wanted[2, 1:4198] = 2 * whole[0, 2:4199] + whole[1, 3:]
    with cu.resident(block := cu.asblock(whole)):
        kernel(whole[0, 2:4199], whole[1, 3:], whole[2, 1:4198])
    np.testing.assert_array_equal(block.numpy(), wanted)
    assert coarsened[-1].head == 3
    check(saxpy, numbers(1500)[::-1], numbers(3000)[::2], numbers(1501)[:0:-1], kernel=kernel)
    assert coarsened[-1].variant[3:6] == (1, 4, ())
    assert len(coarsened) == 6


@pytest.mark.parametrize(("columns", "width"), [(44, 4), (38, 2), (133, 1)])
def test_a_stencil_leaves_the_border_alone(coarsened, columns, width):
    check(stencil, numbers(4, 5, columns), np.full((4, 5, columns), 7, np.float32))
    assert [x.variant.width for x in coarsened] == [width]


def test_components_are_run_as_one_axis_unless_rows_have_gaps(coarsened):
    kernel = cu.defkernel(reflect)
    for columns in 3, 4:
        check(reflect, *(numbers(1031 + n, columns, dtype=float) for n in (0, 1)), kernel=kernel)
    assert [x.variant.is_flat for x in coarsened] == [True, False]


def test_vectors_bytes_gathers_and_stores_under_tests(coarsened):
    n = 4099
    kinds = (numbers(n, dtype=np.int32) % 9).astype(np.uint8)
    p, pairs, table, clipped = numbers(n, 3), numbers(2 * n), numbers(9), numbers(n)
    wanted_p, wanted_kinds = p.copy(), kinds + (kinds != 7)
    wanted_p[:, 1] += pairs[::2] * pairs[1::2] + table[kinds]
    wanted_clipped = np.where(clipped < 0, np.arange(n), clipped)
    cu.defkernel(mixed)(kinds, p, pairs, table, clipped)
    np.testing.assert_array_equal(p, wanted_p)
    np.testing.assert_array_equal(kinds, wanted_kinds)
    np.testing.assert_array_equal(clipped, wanted_clipped)
    assert [x.variant.width for x in coarsened] == [4, 4]


def test_one_array_under_two_names(coarsened):
    a, out = numbers(2051), np.zeros(2051, np.float32)
    cu.defkernel(store_then_load)(a, a, out)
    np.testing.assert_array_equal(out, np.arange(2051) + 1)
    assert len(coarsened) == 1


def test_rows_of_a_flat_array(coarsened):
    check(flat_rows, numbers(7 * 40), np.zeros(7 * 40, np.float32), 7, 40)
    assert [x.variant.width for x in coarsened] == [4]


def test_an_index_out_of_bounds_is_still_reported(coarsened):
    with pytest.raises(cu.KernelError, match=r"index 4095 .* y"):
        cu.defkernel(saxpy)(numbers(4096), numbers(4095), numbers(4096))
    assert not coarsened


def test_a_capture_is_coarsened_where_its_arrays_stay_in_place(coarsened):
    kernel, x, y = cu.defkernel(saxpy), numbers(2051), numbers(2052)
    blocks = [cu.asblock(each, copy=True) for each in (x, y, np.zeros_like(x))]
    with cu.capture() as recording:
        kernel(*blocks)
        kernel(y[1:], blocks[2], x)
    wanted = 2 * y[1:] + 2 * x + y[:-1]
    recording.replay()
    np.testing.assert_array_equal(x, wanted)
    assert len(coarsened) == 1
