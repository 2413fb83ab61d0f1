"""Lists, gathers, moving slices and changes in place, with the plain function as the oracle."""

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.python_source import defined

Vec, Mat = cu.Vector[cu.float64, 3], cu.Matrix[cu.float64, 3, 3]
Vecs, Mats = cu.Array[Vec, 1], cu.Array[Mat, 1]
RANDOM = np.random.default_rng(5)


def assert_as_in_python(kernel, *arguments):
    copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in arguments]
    found, wanted = kernel(*arguments) or (), kernel.__wrapped__(*copies) or ()
    for n, pair in enumerate(zip((*found, *arguments), (*wanted, *copies), strict=True)):
        assert np.shape(pair[0]) == np.shape(pair[1]), n
        np.testing.assert_allclose(*pair, 1e-6, err_msg=f"item {n}")


def pick(array, index):
    return array[index]


def test_vectors_and_lists_of_positions_gather():
    @cu.defkernel
    def gather(a, x: Vecs, m: Mat, at: cu.int3, i: int):
        rows = [0, 2]
        return (
            a[at, :2], a[:2, at], a[at, i], a[i, at], a[at, at[::-1]], a[at, :3][0],
            a[at[:, None], at], x[at], x[at, 0], x[at, 1:], x[at][0], x[rows],
            m[:, at], m[at, at], m[[0, 1], [1, 2]], m[rows], pick(m, [0, 1]), pick(m, (0, 1)),
            m[(rows + rows)[1:]], m[rows, i],
        )  # fmt: skip

    a, x, m = RANDOM.random((4, 4)), RANDOM.random((4, 3)), RANDOM.random((3, 3))
    assert_as_in_python(gather, a, x, m, np.int32([2, -3, 1]), 1)


def test_lists_conversions_and_named_results():
    @cu.defkernel
    def small(v: Vec, m: Mat, row, z, i: int):
        weights = [0.25, 0.5, v[0]]
        return (
            v + weights, m @ [1, 0, 2], weights[i], [[1, 2], [3, 4]][i][0], weights == (1, 2, 3),
            sum([k * v[k] for k in range(3)]), np.float32(v), np.int32(v * 9), np.float32([1, i]),
            np.float32(row).sum(), np.linalg.svd(m).S, np.linalg.eigh(m).eigenvalues,
            np.linalg.qr(m).R, m.mT, z @ z, np.vdot(z, z[::-1]),
        )  # fmt: skip

    v, m, row = RANDOM.random(3), RANDOM.random((3, 3)), RANDOM.random(5)
    assert_as_in_python(small, v, m, row, row + 1j * row[::-1], 1)


def test_ranges_limits_and_positions_from_a_view():
    @cu.defkernel
    def assorted(x, corners, n):
        for i in cu.prange(len(x)):
            x[i] += np.arange(x.shape[1]) * i
        return (
            x[corners[1, :3], :2], np.arange(n, -3, -2).sum(), np.arange(2, n, 3).sum(),
            len(np.arange(n, 0)), np.arange(200, dtype=np.float32).sum(), np.shape(x), np.size(x),
            np.ndim(x[0]), divmod(-n, 4), divmod(x[0, 0], 0.25), np.finfo(np.float32).eps,
            np.iinfo(np.int16).min,
        )  # fmt: skip

    assert_as_in_python(assorted, RANDOM.random((3, 5)), np.array([[0, 0, 0], [2, 0, 1]]), 9)


@pytest.mark.parametrize(("real", "whole"), [("f2", "i1"), ("f4", "u4"), ("f8", "i8")])
def test_the_limits_of_a_generic_type(real, whole):
    @cu.defkernel
    def limits(x, n):
        of_x, of_n = np.finfo(x.dtype), np.iinfo(n.dtype)
        return of_x.eps, of_x.min, of_x.max, of_x.tiny, of_x.smallest_normal, of_n.min, of_n.max

    x, n = np.zeros(1, real), np.zeros(1, whole)
    assert limits(x, n) == limits.__wrapped__(x, n)
    with pytest.raises(cu.CompileError, match="finfo needs a type of floats"):
        limits(n, n)


def test_errors_of_floats_can_be_ignored_but_not_raised():
    @cu.defkernel
    def inverse(v: Vec):
        with np.errstate(divide="ignore"):
            return 1 / v

    def strict(v: Vec):
        with np.errstate(divide="raise"):
            return 1 / v

    v = np.array([0.0, -0.0, 2.0])
    assert inverse(v).tolist() == inverse.__wrapped__(v).tolist() == [np.inf, -np.inf, 0.5]
    with pytest.raises(cu.CompileError, match="with is supported only"):
        cu.defkernel(strict)(v)


def test_a_field_may_be_named_t():
    @cu.defstruct
    class Stored:
        t: float

    @cu.defstruct
    class Generic:
        t: object

    @cu.defkernel
    def later(times, step):
        times[0].t += Generic(t=step.t).t

    times = np.array([Stored(t=1.0)])
    later(times, Generic(2.0))
    assert times["t"] == 3


@cu.defkernel
def blocks(v: Vec, count: int):
    b = np.zeros((3, 6))
    for n in range(count):
        b[n, 2 * n : 2 * n + 2] = v[n], v[0]
        b[:, 2 * n : 2 * (n + 1)] += 1
    return b, b[count - 2 : count, count - 1 : count + 2]


def test_a_slice_of_constant_width_may_move():
    assert_as_in_python(blocks, RANDOM.random(3), 3)
    with pytest.raises(cu.KernelError, match="must lie within an axis of size 3"):
        blocks(np.ones(3), 1)


def test_the_extremes_of_vectors_are_reductions(device):
    @cu.defkernel
    def bounds(x: Vecs):
        low, high = np.full(3, np.inf), np.full(3, -np.inf)
        for i in cu.prange(len(x)):
            low, high = np.minimum(low, x[i]), np.maximum(x[i] * 2, high)
        return low, high

    assert_as_in_python(bounds, RANDOM.normal(size=(3000, 3)))


def double(v):
    v *= 2
    v[0] += 1


@cu.defstruct
class Walker:
    rng: cu.Random
    at: float

    def step(self):
        self.at += self.rng.normal()


@cu.defstruct
class Ray:
    origin: Vec
    direction: Vec
    depth: cu.int32 = 0


def test_changes_in_place_reach_their_arrays():
    @cu.defkernel
    def change(a: Mats, x, out: Vecs):
        for i in cu.prange(len(a)):
            m = a[i] + 1
            double(m[1])
            double(m[:, i])
            double(a[i][i])
            double(a[i].T)
            ray = Ray(m[0], m[1])
            direction = ray.direction
            direction += ray.origin
            ray.direction = direction
            rng = cu.Random(1, i)
            walker = Walker(rng, 0.0)
            walker.step()
            out[i] = m @ ray.direction + walker.at + rng.random()
        for k, row in enumerate(x):
            k += 2
            row *= k

    assert_as_in_python(change, RANDOM.random((3, 3, 3)), RANDOM.random((3, 4)), np.zeros((3, 3)))


def test_a_list_of_records_with_padding_makes_an_array_of_structs():
    @cu.defkernel
    def deepest(rays: cu.Array[Ray, 1]) -> int:
        return max(rays[i].depth for i in cu.prange(len(rays)))

    assert deepest(np.array([Ray((0, 0, 0), (1, 0, 0), 7), Ray((0, 0, 0), (0, 1, 0))])) == 7


def kernel_of(folder, vector, body):
    text = f"""\
V = {vector}
@cu.defstruct
class Ray:
    o: V
    d: V
    n: int
def count(v=np.zeros(3)):
    v += 1
@cu.defkernel
def k(x: cu.Array[V, 1], given: Ray, out: cu.Array[int, 1]):
    a = x[0] * 2
    r = Ray(a, a, 0)
    {body}
"""
    return defined(folder, text)["k"]


# Kernels that use only CUDA's types may rely on copies.
ON_COPIES = {
    "b = a; b += a; x[0] = a": "would also change a",
    "b = a; b.x = 0; x[0] = a": "would also change a",
    "d = r.d; d += a; x[0] = r.d": "would also change r.d",
    "d = r.d; r.d += a; x[0] = d": "would also change d",
    "d = given.d; d += a; x[0] = d": "the caller's given",
    "given.n = 3; out[0] = given.n": "the caller's given",
    "p = x[0]; p += a": "p is a copy of an element",
}


@pytest.mark.parametrize("body", ON_COPIES)
def test_only_cudas_spelling_of_a_vector_makes_it_a_plain_value(body, tmp_path):
    with pytest.raises(cu.CompileError, match=ON_COPIES[body]) as caught:
        kernel_of(tmp_path, "cu.Vector[cu.float32, 3]", body).program()
    assert body in str(caught.value)
    assert kernel_of(tmp_path, "cu.float3", body).program().entry.body


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("given.n += 1; x[0] = given.o", "given is a copy of the argument"),
        ("np.diagonal(out[:3, None])", "cannot take a view with several axes"),
        ("count()", "a captured array"),
        ("w = [1, 2]; w[0] = 3", "cannot change a list"),
        ("w = [1, 2]; w += [3]", "cannot change a list"),
        ("x[0] = x[[0, 1, 2], [0, 1, 2]]", "cannot reach into an array's vectors"),
    ],
)
def test_what_would_be_lost_is_refused(body, message, tmp_path):
    with pytest.raises(cu.CompileError, match=message):
        kernel_of(tmp_path, "cu.float3", body).program()
