"""Stores and updates, with the plain function as the oracle, and what has to be refused."""

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from tests.support.python_source import defined

Vec, Mat = cu.Vector[cu.float64, 3], cu.Matrix[cu.float64, 3, 3]
Vecs, Mats, Ints = cu.Array[Vec, 1], cu.Array[Mat, 1], cu.Array[cu.int64, 1]
RANDOM = np.random.default_rng(2)


def assert_as_in_python(kernel, *arguments):
    copies = [np.copy(x) for x in arguments]
    found, wanted = kernel(*arguments), kernel.__wrapped__(*copies)
    for ours, theirs in zip((found, *arguments), (wanted, *copies), strict=True):
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, 1e-4 if theirs.dtype == "f4" else 1e-11)


@cu.defkernel
def parts(x: Vecs, a: Mats, picks: Ints, single: cu.Array[cu.Vector[cu.float32, 5], 1]):
    for i in cu.prange(len(x)):
        k, v, m = picks[i], x[i].copy(), a[i].copy()
        v[k] = 7
        v[1:] += v[:-1]
        v[::-1] = v
        m[k] = v
        m[:, k] *= 2
        m[0, 1], m[1, 0] = m[1, 0], m[0, 1]
        m.T[0][k] -= 1
        m @= m.T
        for row in range(3):
            m[row][row] /= 1 + row
        first, second, third = m
        x[i] = first - second * third
        x[i, k] += 1
        x[i][:2] = x[i][1:]
        a[i][k] = a[i][0] * 2
        a[i, 1:] -= a[i, :-1]
        single[i] = 1
        single[i][1:4] += v
        for item in v:
            single[i, -1] += item


def test_parts_are_assigned_as_in_numpy():
    x, a = RANDOM.normal(size=(6, 3)), RANDOM.normal(size=(6, 3, 3))
    assert_as_in_python(parts, x, a, np.arange(-3, 3), np.zeros((6, 5), np.float32))


@cu.defkernel
def scatter(
    x: Vecs,
    at: Ints,
    sums: Mats,
    single: cu.Array[cu.float3, 1],
    counts: cu.Array[cu.Vector[cu.int16, 2], 1],
    most: Vecs,
) -> Vec:
    total = np.zeros(3)
    for i in cu.prange(len(x)):
        k, v = at[i], x[i]
        sums[k] += np.outer(v, v)
        sums[k] = sums[k] + 1
        sums[k][1] += v
        sums[k][i % 3, 2] -= v[0]
        sums[k][0][i % 3] = sums[k][0][i % 3] + v[1]
        single[k] += v
        single[k] = single[k] + v + 1
        counts[k] += (v > 0.5)[:2]
        most[k] = np.maximum(most[k], v)
        total += v
        total[i % 3] -= 0.25
    return total


@pytest.mark.slow
def test_parts_are_assigned_alike_on_every_device(device):
    test_parts_are_assigned_as_in_numpy()


@pytest.mark.slow
def test_updates_of_shared_elements_are_not_lost(device):
    x, at = RANDOM.random((3000, 3)), RANDOM.integers(0, 3, 3000)
    outs = np.zeros((3, 3, 3)), np.zeros((3, 3), "f4"), np.zeros((3, 2), "i2"), np.zeros((3, 3))
    assert_as_in_python(scatter, x, at, *outs)


def test_every_shared_update_is_atomic():
    stores = [x for x in walk(scatter.program().entry) if isinstance(x, ir.Assign)]
    assert not [x for x in stores if any(isinstance(y, ir.Index) for y in walk(x.place))]


@pytest.mark.slow
def test_an_index_out_of_bounds_fails_the_launch(device):
    with pytest.raises(cu.KernelError, match="out of bounds for an axis of size 3"):
        parts(np.ones((1, 3)), np.ones((1, 3, 3)), np.array([3]), np.ones((1, 5), "f4"))
        cu.synchronize()


def program_of(folder, body):
    """The kernel with these statements, and the line that ends in #."""
    lines = body.split("; ")
    text = """\
GRAVITY = np.ones(3)
@cu.defkernel
def same(v: Vec) -> Vec: return v
def plain(v): return v
def early(v, n):
    if n: return -v
    return v[::-1]
def spoil(v):
    v *= 2
    return v
@cu.defkernel
def k(x: cu.Array[Vec, 1], grid: cu.Array[cu.float32, 3], given: Vec, n: int):
    a, m = x[0] * 2, np.eye(3)
"""
    kernel = defined(folder, text + "".join(f"    {line}\n" for line in lines))["k"]
    return kernel.program()


REFUSED = {
    "b = a; b[0] = 1 #; x[0] = a": "would also change a",
    "b = a; a += np.ones(3) #; x[0] = b": "would also change b",
    "row = m[n]; row *= 2 #; x[0] = m[0]": "would also change m",
    "t = m.T; m[0, 1] = 2 #; x[0] = t[1]": "would also change t",
    "b, c, d = m; m[:] = 0 #; x[0] = b": "would also change b",
    "b = a if n else -a; b[n] = 1 #; x[0] = a": "would also change a",
    "b = same(a); b[0] = 1 #; x[0] = a": "would also change a",
    "b = a; for i in range(n):;   x[i] = a;   b[0] = i #": "would also change a",
    "d = m.diagonal(); m += 1 #; x[0] = d": "would also change d",
    "b = plain(a); b[0] = 1 #; x[0] = a": "would also change a",
    "b = early(a, n); b[0] = 1 #; x[0] = a": "would also change a",
    "pair = a, m; b, c = pair; b[0] = 1 #; x[0] = a": "would also change a",
    "for row in m:;   row[0] = 1 #; x[0] = m[0]": "would also change",
    "for item in a:;   a[2] += item #": "would also change an array",
    "p = cu.float3(1, 2, 3); q = p; q.x = 2 #; x[0] = p + q": "would also change p",
    "b = GRAVITY; b *= 2 #": "a captured array",
    "given[0] = 1 #": "the caller's given",
    "x[0] = a + np.ones(2) #": "(3,) and (2,) do not broadcast",
    "x[0] = m #": "cannot fill the shape (3,)",
    "a += m #": "in place to a Matrix[float64, 3, 3]",
    "c = np.arange(3); c += 0.5 #": "a Vector[int64, 3] cannot be updated in place",
    "a = np.ones(4) #": "changes its type",
    "x[0] = a[3] #": "index 3 is out of bounds",
    "x[0] = a[n:] #": "must be a constant",
    "x[0] = a[0, 1] #": "too many",
    "x[0] = m @ np.ones(2) #": "cannot multiply the shapes (3, 3) and (2,)",
    "if a > 0: #;   pass": "must be a bool, not a Vector[bool, 3]",
    "grid[a.astype(int)] = 1 #": "list of positions",
    "x[0] = np.sum(a, out=a) #": "np.sum takes",
    "x[0] = np.linalg.inv(m[:2]) #": "square matrix",
    "x[0] = np.fft.fft(a) #": "cannot call",
    "b, c = a #": "3 items",
    "x[0] = np.array([a, 1]) #": "differ in shape",
    "(a + a)[0] = 1 #": "no variable, element or field",
}


@pytest.mark.parametrize("body", REFUSED)
def test_what_numpy_would_not_mean_is_refused_at_its_line(body, tmp_path):
    with pytest.raises(cu.CompileError) as caught:
        program_of(tmp_path, body)
    assert REFUSED[body] in caught.value.message
    assert caught.value.line == 16 + [line[-1] for line in body.split("; ")].index("#")


@pytest.mark.parametrize(
    "body",
    [
        "b = a.copy(); b[0] = 1; x[0] = a + b",
        "b = a; b[0] = 1; x[0] = b",
        "x[0] = spoil(a + 1) + a",
        "b = same(a.astype(np.float32) * 2); b[0] = 1; x[0] = a + b",
        "b = a; a = a + 1; a[0] = 1; x[0] = a + b",
        "for i in range(n):;   old = a;   a = a * 2;   a[0] = 1;   x[i] = a - old",
    ],
)
def test_a_change_that_no_other_name_could_show_is_allowed(body, tmp_path):
    assert any(isinstance(node, ir.Assign) for node in walk(program_of(tmp_path, body).entry))


def test_cuda_vectors_stay_values_where_nothing_of_numpy_is_used():
    @cu.defkernel
    def moved(p: cu.float3, by: cu.float3) -> cu.float3:
        q = p
        q += by
        p *= 2
        return q + p

    assert moved((1, 2, 3), (1, 1, 1)).tolist() == [4, 7, 10]


def test_a_function_cannot_change_a_copy_of_a_row_whose_matrix_is_still_read(tmp_path):
    with pytest.raises(cu.CompileError, match="would also change m"):
        program_of(tmp_path, "row = m[0]; x[1] = spoil(row); x[0] = m[n]")


def stress(F, mu, lam=0.0):
    U, _, Vt = np.linalg.svd(F)
    J = np.linalg.det(F)
    return 2 * mu * (F - U @ Vt) @ F.T + lam * J * (J - 1) * np.eye(3), J


@pytest.mark.slow
def test_a_step_of_a_material_point_method(device):
    @cu.defkernel
    def step(x: Vecs, F: Mats, grid: cu.Array[Vec, 3], volume: cu.Array[cu.float64, 1]):
        for p in cu.prange(len(x)):
            P, volume[p] = stress(F[p], mu=2.0)
            cell = np.floor(x[p] - 0.5).astype(np.int64)
            for i, j, k in np.ndindex(3, 3, 3):
                offset = cell + np.array([i, j, k]) - x[p]
                grid[cell[0] + i, cell[1] + j, cell[2] + k] += (
                    P @ offset / (1 + np.linalg.norm(offset))
                )

    x, F = RANDOM.uniform(1, 3, (50, 3)), np.eye(3) + RANDOM.normal(0, 0.2, (50, 3, 3))
    assert_as_in_python(step, x, F, np.zeros((5, 5, 5, 3)), np.zeros(50))


@cu.defkernel
def by_tuples(grid: cu.Array[Vec, 2], cube: cu.Array[cu.float64, 3]):
    for node in cu.prange((4, 5)):
        grid[node][2] += grid[node][0] + cube[node][1]
        cube[node][0] = np.dot(Vec(*node, 1), np.array([2, *grid[node][:2]]))
        cube[node][1] = np.maximum(*node)


def test_a_tuple_is_followed_by_an_index_and_spreads_into_a_vector(device):
    assert_as_in_python(by_tuples, *RANDOM.random((2, 4, 5, 3)))
