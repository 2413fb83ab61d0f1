"""Views and operations on them, against the plain function in NumPy."""

import itertools

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.views import agree, numbers

Floats, Matrix = cu.Array[cu.float64, 1], cu.Array[cu.float64, 2]
Longs = cu.Array[cu.int64, 2]
Vec = cu.Vector[cu.float64, 3]


@pytest.mark.slow
def test_every_slice_of_a_short_array(device):
    @cu.defkernel
    def slices(x: cu.Array[cu.int64, 1], bounds: Longs, out: Longs):
        for n in cu.prange(len(bounds)):
            a, b, c = bounds[n]
            out[n, 0] = len(x[a:b:c]) * 1000 + x[a:b:c].sum()
            out[n, 1] = x[a::c].sum() + 1000 * x[:b:c].sum()
            out[n, 2] = x[a:b].sum() + 1000 * x[a:b:-2].sum()
            out[n, 3] = x[a:][:b][::c].sum() + 1000 * x[::-1][a : a + 2].sum()
            out[n, 4] = x[2:b].sum() + 1000 * x[a:-2].sum()
            if len(x[a:b:c]) > 0:
                out[n, 5] = x[a:b:c][0] + 1000 * x[a:b:c][-1]
            out[n, 6] = x[-9:3].sum() + 100 * x[4:1].sum() + 1000 * x[-2:].sum() + len(x[1:-9])

    ends = [*range(-7, 8), -(2**62), 2**62]
    bounds = np.array([*itertools.product(ends, ends, (1, 2, -1, -3, 2**62))])
    for length in (0, 1, 5):
        agree(slices, 2 ** np.arange(length), bounds, np.zeros((len(bounds), 7), np.int64))


def test_views_of_views_and_functions_that_take_them(device):
    @cu.defkernel
    def ends(v: Floats) -> float:
        v[1] = 0.5
        return v[0] - v[-1] + len(v)

    def middle(v):
        return v[1:-1]

    @cu.defkernel
    def views(a: cu.Array[cu.float64, 3], out: Matrix):
        for i in cu.prange(len(a)):
            plane = a[i]
            flipped = plane.T[::-1, 1:]
            rows, columns = flipped.shape
            out[i, 0] = flipped[1, 2] + rows * 10 + columns + flipped.size * flipped.ndim
            out[i, 1] = a[..., -1][i][2] + a[i, None, 1:][0, 0, 1] + a[i][1:][0][2]
            out[i, 2] = middle(middle(plane[2])).sum()
            for row in flipped:
                for value in row[::2]:
                    out[i, 3] = out[i, 3] * 0.5 + value
            rest = plane[:, 0]
            while len(rest) > 1:
                out[i, 4] += rest[0] * len(rest)
                rest = rest[1:]
            chosen = plane[0] if i % 2 else plane[-1]
            out[i, 5] = chosen[i % 3] + np.flip(plane)[0, 1]

    agree(views, numbers(40, 4, 6), np.zeros((40, 6)))

    @cu.defkernel
    def typed(a: Matrix, out: Floats):
        for i in cu.prange(len(a)):
            out[i] = ends(a[i, ::-2])

    a, out = numbers(9, 6), np.zeros(9)
    expected = a[:, 5] - a[:, 1] + 3
    typed(a, out)
    np.testing.assert_allclose(out, expected)
    assert (a[:, 3] == 0.5).all()


def test_assignments_that_overlap(device):
    @cu.defkernel
    def in_rows(a: cu.Array[cu.float64, 3], x: Matrix):
        for i in cu.prange(len(a)):
            m = a[i]
            m[0, 1:] = m[0, :-1]
            m[1, :-1] += m[1, 1:]
            m[2] = m[2, ::-1] * 2 + x[i]
            m[3, 2:] -= m[3, 2] * m[4, 2:]
            m[4, :2] = m[4, 2:4]
            m[:] = m.T
            m -= m[0]
            m[:, 1] *= 3
            m[1:3, 1:3] = 7
            m[0], m[1] = m[1].copy(), m[0].copy()
            m[2, :3] = np.array([1.0, 2.0, 3.0]) * m[3, :3]
            m[3:] /= 1 + np.abs(m[3:, 0:1])

    agree(in_rows, numbers(70, 5, 5), numbers(70, 5))

    @cu.defkernel
    def whole(u: Matrix, v: Floats, steps: int) -> float:
        for _ in range(steps):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
        u += v[:, None]
        v[:] = u.sum(axis=1) - v[::-1]
        return (u * u).mean() + u.argmax() + v.argmin()

    agree(whole, numbers(37, 9), numbers(37), 3, check=True)


def test_passes_that_share_a_slice_lose_no_update(device):
    @cu.defkernel
    def group(x: Matrix, label: cu.Array[cu.int32, 1], sums: Matrix, shifted: Floats):
        window = shifted[1:]
        for i in cu.prange(len(x)):
            sums[label[i]] += x[i]
            window[i : i + 3] += 1

    label = np.arange(3000, dtype=np.int32) % 3
    agree(group, numbers(3000, 4), label, np.zeros((3, 4)), np.zeros(3002))


def test_a_pass_keeps_its_own_row_without_atomics():
    @cu.defkernel
    def scale(x: Matrix, out: Matrix):
        rest = out[1:]
        for i in cu.prange(len(x)):
            row = rest[i]
            row[1:] += x[i, :-1]

    assert "atomicAdd" not in scale.cuda_source


@pytest.mark.parametrize(
    "dtype", [np.float32, *[pytest.param(x, marks=pytest.mark.slow) for x in (np.uint8, np.int64)]]
)
def test_reductions(device, dtype):
    Rows = cu.Array[dtype, 2]

    @cu.defkernel
    def reduce(x: Rows, y: Rows, out: Matrix):
        for i in cu.prange(len(x)):
            v, w = x[i, 1:], y[i, :-1]
            out[i, 0], out[i, 1], out[i, 2] = v.sum(), v.min(), np.max(w)
            out[i, 3], out[i, 4], out[i, 5] = v.mean(), v[:2].prod(), v.std()
            out[i, 6], out[i, 7] = v.argmin(), np.argmax(v - w)
            out[i, 8] = (v > 90).any() + 2 * (w > 5).all() + 4 * np.count_nonzero(v > w)
            out[i, 9], out[i, 10] = v @ w, np.linalg.norm(v - w)
            out[i, 11] = np.where(v > w, v, 3).sum() + np.maximum(v, 50).sum()
            out[i, 12] = np.sqrt(v.astype(np.float64)).sum() + (v**2 // 3).sum()
            out[i, 13] = (x[:4] @ y[i])[1:].sum() + x[:3, 1:].max(axis=0).sum()
            out[i, 14] = np.clip(v, 10, w + 10).sum() + v[:0].sum() + (-w).sum()

    x, y = (numbers(2, 33, 20) * 100).astype(dtype)
    if dtype == np.float32:
        x[3, 4] = x[3, 9] = np.nan
    agree(reduce, x, y, np.zeros((33, 15)), rtol=1e-5)


@pytest.mark.slow
def test_an_expression_keeps_the_values_that_it_was_made_from(device):
    def clear(v):
        v[:] = 0
        return 1.0

    @cu.defkernel
    def kept(x: Matrix, out: Matrix):
        for i in cu.prange(len(x)):
            scale = 2.0
            doubled = x[i] * scale
            scale = 5.0
            e = np.exp(x[i] - x[i].max())
            out[i] = e / e.sum()
            x[i, 0] = 9
            out[i] += doubled
            own = x[i] + 1
            own[1] = scale
            for j in range(len(own)):
                x[i, -1 - j] = own[j]
            out[i] += x[i] * 2 + clear(x[i])

    agree(kept, numbers(50, 7), np.zeros((50, 7)), check=True)


def test_rows_meet_vectors(device):
    @cu.defkernel
    def move(x: Matrix, out: Matrix):
        for i in cu.prange(len(x)):
            turn = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 2]])
            out[i] = turn @ x[i] + np.cross(x[i], x[0])
            out[i] += x[i] - Vec(x[1])
            out[i, :2] += np.sort(x[i, :2])

    agree(move, numbers(20, 3), np.zeros((20, 3)))


@pytest.mark.slow
def test_views_of_complex_numbers_and_of_vectors(device):
    @cu.defkernel
    def mix(z: cu.Array[cu.complex128, 2], x: Matrix, v: cu.Array[Vec, 1]):
        for i in cu.prange(len(z)):
            z[i, 1:] += z[i, :-1] * 2j + x[i, 1:] * z[i].mean()
            x[i] = np.abs(z[i])
        v[1:] = v[:-1]
        v[::2] *= v[1:][1, 2]
        z[0] = x[1]
        z[1, 0] = z.sum()

    agree(mix, numbers(9, 4) + 1j, numbers(9, 4), numbers(5, 3))


def test_views_in_a_kernel_with_a_grid(device):
    @cu.defkernel
    def rows(x: Matrix, out: Floats):
        tile = cu.shared_array((4, 5), cu.float64)
        t = cu.thread_idx_x
        tile[t] = x[cu.grid(1), 1:]
        tile[t, 1:] += tile[t, :-1]
        cu.syncthreads()
        out[cu.grid(1)] = tile[:, t].sum() + tile[3 - t, :].max()

    x, out = numbers(8, 6), np.zeros(8)
    rows[2, 4](x, out)
    tiles = x[:, 1:].copy()
    tiles[:, 1:] += x[:, 1:-1]
    tiles = tiles.reshape(2, 4, 5)
    np.testing.assert_allclose(out, (tiles.sum(1)[:, :4] + tiles.max(2)[:, ::-1]).ravel())


def test_the_lisp_spelling(device):
    m = cu.module("""
      (defkernel last-of (double ((v (array double 1))))
        (return (aref v (1- (length v)))))

      (defkernel rows (double ((x (array double 2)) (out (array double 2))))
        (pfor ((i (length x)))
          (let ((row (aref x i (slice 1 nil)))
                (work (np.zeros (array-dimension x 1) :dtype double)))
            (set (aref work (slice nil -1)) (* 2 row))
            (incf work (np.max row))
            (set (aref out i) (aref work (slice nil nil -1)))
            (decf (aref out i (slice 0 2)) (last-of row))))
        (pfor ((index (.shape out)))
          (incf (aref out index) 1))
        (return (np.sum (aref (np.transpose out) 0))))""")
    x, out, work = numbers(40, 5), np.zeros((40, 5)), np.zeros((40, 5))
    work[:, :-1] = 2 * x[:, 1:]
    expected = (work + x[:, 1:].max(1, keepdims=True))[:, ::-1] + 1
    expected[:, :2] -= x[:, -1:]
    assert m.rows(x, out) == pytest.approx(expected[:, 0].sum())
    np.testing.assert_allclose(out, expected)


@pytest.mark.slow
def test_derivatives_pass_through_views_and_scratch(device):
    @cu.defkernel
    def energy(x: Matrix, w: Floats, out: Matrix) -> float:
        for i in cu.prange(len(x)):
            work = np.exp(x[i] - x[i].max())
            work[1:] += work[:-1]
            out[i] = work / np.linalg.norm(work) * (x[i] @ w)
        return (out[:, ::2] ** 2).sum()

    x, w, direction = numbers(35, 5), numbers(5), numbers(2, 35, 5)[1]
    with cu.Tape() as tape:
        result = energy(x, w, np.zeros_like(x))
    (gradient,) = tape.vjp([result], [1], wrt=[x])
    ends = [energy.__wrapped__(x + h * direction, w, np.zeros_like(x)) for h in (1e-6, -1e-6)]
    assert np.vdot(gradient, direction) == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5)
