"""Kernels over chunks, against NumPy and against one launch on the whole array."""

import pickle

import pytest

pytest.importorskip("distributed")

import cloudpickle
import dask
import dask.array as da
import numpy as np

import clcuda.api as cu
import clcuda.api.dask as cd
from tests.support.centralities import true_pagerank, two_hubs
from tests.support.dask import KERNELS, networkx_answers, random_edges

MORE = cu.module("""
  (defglobal count 0)
  (defkernel halve (void ((x float*) (n int)))
    (let ((i (+ (* block-dim-x block-idx-x) thread-idx-x)))
      (when (< i n) (set (aref x i) (* 0.5 (aref x i))))))
  (defkernel ends (void ((rows (array long 2)) (first (array long 1)) (last (array long 1))))
    (pfor ((i (length rows)))
      (set (aref first i) (aref rows i 0))
      (set (aref last i) (aref rows i (- (array-dimension rows 1) 1)))))
  (defkernel rises (long ((x (array long 1))))
    (return (preduce + ((i (- (length x) 1))) (< (aref x i) (aref x (+ i 1))))))
  (defkernel smaller (long ((a long) (b long))) (return (min a b)))
  (defkernel least (long ((x (array long 1))))
    (return (preduce smaller ((i (length x))) (aref x i))))
  (defkernel head (double ((x (array double 1)))) (return (aref x 0)))
  (defkernel tick (void ((x (array long 1)))) (incf count) (set (aref x 0) 1))""")


@pytest.mark.parametrize("chunks", [(7, 9), (1, 30), ((0, 19, 1), (2, 0, 28)), -1])
def test_a_stencil_equals_one_launch(chunks):
    u = np.random.default_rng(0).random((20, 30))
    expected, before = u.copy(), u.copy()
    KERNELS.relax(u, expected)
    lazy = da.from_array(u, chunks)
    assert (cd.map_chunks(KERNELS.relax, lazy, lazy, halo=1).compute() == expected).all()
    assert (lazy.compute() == before).all()


@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("periodic", "wrap"), ("reflect", "symmetric"), ("nearest", "edge"), (0, "constant")],
)
def test_boundaries(boundary, mode):
    u = np.random.default_rng(0).random((9, 30))
    p = np.pad(u, 1, mode)
    expected = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 4
    lazy = da.from_array(u, (4, -1))
    found = cd.map_chunks(KERNELS.relax, lazy, da.empty(u.shape), halo=2, boundary=boundary)
    np.testing.assert_allclose(found.compute(), expected, rtol=1e-14)


def test_a_chunk_knows_its_place_and_is_never_modified():
    x = da.zeros(100, dtype="i8", chunks=17).persist()
    for halo in (0, 3, 40, {0: (5, 0)}):
        lazy = cd.map_chunks(KERNELS.add_index, x, lambda chunk: chunk.origin[0], halo=halo)
        assert lazy.compute().tolist() == lazy.compute().tolist() == list(range(100))
    assert not x.compute().any()


def test_an_explicit_grid(device):
    x = da.arange(300, dtype="f4", chunks=77).reshape(100, 3).T
    found = cd.map_chunks(
        MORE.halve, x, lambda c: c.size, grid_dim=lambda c: -(-c.size // 32), block_dim=32
    )
    assert (found.compute() == x.compute() / 2).all()


def test_several_results_of_other_ranks_and_chunks():
    rows = da.arange(60, chunks=21).reshape(20, 3).rechunk((7, 3))
    first, last = cd.map_chunks(
        MORE.ends, rows, *(da.empty(20, dtype="i8", chunks=n) for n in (5, 20))
    )
    assert dask.compute(first.sum(), last[-1]) == (570, 59)


def test_values_are_those_at_the_time_of_the_call():
    module, table = pickle.loads(pickle.dumps(KERNELS)), np.arange(4) * 10
    ones = da.ones((3, 30), chunks=10)
    relaxed = cd.map_chunks(module.relax, ones, ones, halo=1)
    looked_up = cd.map_chunks(module.look_up, da.arange(4, chunks=2), table)
    module.globals["rate"], table[:] = 1.0, 0
    assert relaxed.max().compute() == 1 and looked_up.compute().tolist() == [0, 10, 20, 30]
    assert cd.map_chunks(module.relax, ones, ones, halo=1).max().compute() == 4


def test_arrays_may_arrive_unaligned():
    shifted = np.zeros(33, np.uint8)[1:].view(np.int64)
    shifted[:] = 3, 2, 1, 0
    x = da.from_delayed(dask.delayed(lambda: shifted)(), (4,), np.int64)
    assert cd.map_chunks(KERNELS.look_up, x, x).compute().tolist() == [0, 1, 2, 3]


def test_reductions():
    values = np.random.default_rng(0).integers(5, 2**62, 200)
    x = da.from_array(values, ((0, *[10] * 20, 0),))
    assert cd.reduce_chunks(KERNELS.total, x, combine="+").compute() == KERNELS.total(values)
    for combine in ("min", min, MORE.smaller):
        assert cd.reduce_chunks(MORE.least, x, combine=combine).compute() == values.min()
    rises = cd.reduce_chunks(MORE.rises, x, combine="+", halo={0: (0, 1)})
    assert rises.compute() == (np.diff(values) > 0).sum()
    assert cd.reduce_chunks(KERNELS.total, x[:0], combine="+").compute() == 0


@pytest.mark.parametrize("halo", [0, 1])
def test_empty_arrays_in_several_chunks(halo):
    x = da.from_array(np.zeros(0, "i8"), ((0, 0, 0),))
    assert cd.map_chunks(KERNELS.add_index, x, 0, halo=halo).compute().shape == (0,)
    assert cd.reduce_chunks(KERNELS.total, x, combine="+", halo=halo).compute() == 0
    for chunks in [((0, 0), (0, 0)), ((0, 0), (2, 3)), ((2, 0, 3), (0,))]:
        u = da.from_array(np.zeros([sum(sizes) for sizes in chunks]), chunks)
        found = cd.map_chunks(KERNELS.relax, u, da.zeros(u.shape), halo=halo)
        assert found.compute().shape == u.shape


@pytest.mark.parametrize("halo", [0, 1])
@pytest.mark.parametrize(
    ("declared", "chunk", "message"),
    [
        (3, np.arange(5), r"shape \(5,\), but its Dask array declares \(3,\)"),
        (3, np.arange(2), r"shape \(2,\), but its Dask array declares \(3,\)"),
        (0, np.arange(2), r"shape \(2,\), but its Dask array declares \(0,\)"),
        (3, np.ones(3), "holds float64, but its Dask array declares int64"),
    ],
)
def test_a_chunk_that_is_not_as_declared_is_refused(declared, chunk, message, halo):
    graph = {("parts", 0): np.arange(4), ("parts", 1): chunk, ("parts", 2): np.arange(4)}
    x = da.Array(graph, "parts", ((4, declared, 4),), np.int64)
    for lazy in (
        cd.map_chunks(KERNELS.add_index, x, 0, halo=halo),
        cd.map_chunks(KERNELS.look_up, da.zeros(len(x), dtype="i8", chunks=2), x),
        cd.reduce_chunks(KERNELS.total, x, combine="+", halo=halo),
    ):
        with pytest.raises((ValueError, TypeError), match=rf"chunk \(1,\) of argument.*{message}"):
            lazy.compute()


def test_a_numpy_argument_is_in_the_graph_once():
    table = np.arange(100_000)
    lazy = cd.map_chunks(KERNELS.look_up, da.arange(100, chunks=1), table)
    (optimised,) = dask.optimize(lazy)
    sent = sum(len(cloudpickle.dumps(task)) for task in dict(optimised.dask).values())
    assert table.nbytes < sent < 2 * table.nbytes
    assert lazy.compute().tolist() == list(range(100))


@pytest.mark.parametrize("combine", ["min", "max"])
def test_a_chunk_s_nan_is_not_lost_in_combining(combine):
    x = da.from_array(np.array([1, np.nan, 2]), 1)
    assert np.isnan(cd.reduce_chunks(MORE.head, x, combine=combine).compute())


def test_mistakes_are_refused_at_the_call():
    x, add = da.arange(6, chunks=2), KERNELS.add_index
    for error, message, call in [
        (TypeError, "no argument", lambda: cd.map_chunks(add, np.arange(6), 0)),
        (
            TypeError,
            "keys of look-up is written",
            lambda: cd.map_chunks(KERNELS.look_up, np.arange(6), x),
        ),
        (TypeError, "not of float64", lambda: cd.map_chunks(add, x / 2, 0)),
        (TypeError, "compute", lambda: cd.map_chunks(add, x, x.sum())),
        (TypeError, "takes 2 arguments", lambda: cd.map_chunks(add, x)),
        (ValueError, "unknown size", lambda: cd.map_chunks(add, x[x > 1], 0)),
        (ValueError, "one length", lambda: cd.map_chunks(KERNELS.look_up, x, x[:5])),
        (
            ValueError,
            "one length",
            lambda: cd.map_chunks(MORE.ends, da.ones((6, 6), dtype="i8", chunks=2), x, x),
        ),
        (ValueError, "writes the global count", lambda: cd.map_chunks(MORE.tick, x)),
        (ValueError, "negative", lambda: cd.map_chunks(add, x, 0, halo=-1)),
        (TypeError, "halo is an integer", lambda: cd.map_chunks(add, x, 0, halo=(1, 2))),
        (ValueError, "names axis 1", lambda: cd.map_chunks(add, x, 0, halo={1: 1})),
        (ValueError, "boundary is", lambda: cd.map_chunks(add, x, 0, boundary="wrap")),
        (TypeError, "needs grid_dim", lambda: cd.map_chunks(MORE.halve, x.astype("f4"), 2)),
        (TypeError, "writes no array", lambda: cd.map_chunks(KERNELS.total, x)),
        (TypeError, "must return", lambda: cd.reduce_chunks(add, x, 0, combine="+")),
        (ValueError, "'mean' cannot", lambda: cd.reduce_chunks(KERNELS.total, x, combine="mean")),
        (ValueError, "edge 5 has a negative id", lambda: cd.pagerank(x, 4 - x)),
        (ValueError, "edge 5 has a negative or", lambda: cd.pagerank(x, x, 4 - x)),
        (ValueError, "ids need 6", lambda: cd.weakly_connected_components(x, x, vertex_count=5)),
        (TypeError, "ids are integers", lambda: cd.weakly_connected_components(x / 2, x)),
        (RuntimeError, "did not converge", lambda: cd.pagerank(x, x * 0, max_iter=1)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("directed", [False, True])
def test_graphs_agree_with_networkx(directed):
    columns = random_edges(300, 280)
    ranks, labels = networkx_answers(300, *columns, directed)
    src, dst, weights = (da.from_array(column, 50) for column in columns)
    found = cd.pagerank(
        src.astype("u2"), dst, weights, vertex_count=300, directed=directed, tol=1e-6
    )
    np.testing.assert_allclose(found, ranks, rtol=1e-9)
    assert (cd.weakly_connected_components(src, dst, vertex_count=300) == labels).all()


def test_default_pagerank_is_accurate_on_a_large_graph():
    matrix = two_hubs(100_000)
    src, dst = (da.from_array(end, 60_000) for end in matrix.nonzero())
    assert np.abs(cd.pagerank(src, dst, directed=True) - true_pagerank(matrix)).sum() < 1e-4


@pytest.mark.parametrize("count", [400, 150_000])
def test_arcs_are_not_taken_for_edges(count):
    def pagerank(src, dst, **options):
        return cd.pagerank(*(da.from_array(end, count) for end in (src, dst)), tol=1, **options)

    src, dst = np.random.default_rng(0).integers(0, count // 4, (2, count))
    arcs = np.append(src, dst[::2]), np.append(dst, src[::2])
    with pytest.raises(ValueError, match="directed=True"):
        pagerank(*arcs)
    for ranks in (pagerank(src, dst), pagerank(np.append(src, dst), np.append(dst, src))):
        assert ranks.sum() == pytest.approx(1)
    assert pagerank(*arcs, directed=False).sum() == pytest.approx(1)


def test_known_graphs(device):
    src, dst = da.from_array(np.array([[0, 1], [1, 0]]), 1)
    ranks = cd.pagerank(src, dst, vertex_count=3, directed=True, tol=1e-12)
    np.testing.assert_allclose(ranks, np.array([20, 20, 3]) / 43)
    path = da.from_array(np.random.default_rng(0).permutation(500), 250)
    assert not cd.weakly_connected_components(path[1:], path[:-1]).any()
    assert cd.pagerank(src[:0], dst[:0]).size == 0
