"""The kernels that ship with clcuda run clean, and give the right results, under checking."""

import networkx as nx
import numpy as np
import pytest

import clcuda.api as cu
import clcuda.cudax.graph as cg
from clcuda.cudax.graph.kernels import launch

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def checking():
    with cu.device("check"):
        yield


def test_sum_scan_sort_and_compact():
    x = np.random.default_rng(0).integers(-99, 99, 9001, np.int32)
    assert cu.sum(x) == x.sum()
    np.testing.assert_array_equal(cu.scan(x), np.cumsum(x))
    np.testing.assert_array_equal(cu.compact(x, x > 2), x[x > 2])
    order = cu.sort_by_key(x, np.arange(len(x)))[1]
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


def test_extremes_unique_and_histogram():
    x = np.random.default_rng(0).integers(-99, 99, (130, 35), np.int32)
    for axis in None, 0:
        np.testing.assert_array_equal(cu.argmax(x, axis), x.argmax(axis))
    np.testing.assert_array_equal(cu.unique(x), np.unique(x))
    np.testing.assert_array_equal(cu.histogram(x, 7)[0], np.histogram(x, 7)[0])


def test_parallel_loops():
    kernel = cu.defkernel("""
      (defkernel share (float ((x (array float 1))))
        (let ((total (preduce + ((i (length x))) (aref x i))))
          (pfor ((i (length x)))
            (set (aref x i) (/ (aref x i) total)))
          (return total)))""")
    x = np.ones(40_000, np.float32)
    assert kernel(x) == len(x) and (x == np.float32(1 / len(x))).all()


def test_collectives_random_numbers_and_maths():
    kernel = cu.defkernel("""
      (defkernel draw (void ((states curand-state-xorwow*) (sums int*) (x float*)))
        (let* ((i (+ (* block-dim-x block-idx-x) thread-idx-x))
               (state (pointer (aref states i))))
          (when (>= i 75)
            (return))
          (curand-init-xorwow 42 i 3 state)
          (set (aref x i) (expt (abs (curand-normal-float-xorwow state)) (sin (* 1e9 i))))
          (set (aref sums i) (+ (block-sum i) (block-scan 1) (warp-max i)))))""")
    results = []
    for name in ("check:nan", "cpu"):
        results.append((np.zeros(80, np.int32), np.zeros(80, np.float32)))
        with cu.device(name):
            kernel(
                cu.MemoryBlock("curand-state-xorwow", 80), *results[-1], grid_dim=2, block_dim=40
            )
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_allclose(results[0][1], results[1][1], rtol=1e-5)


ALGORITHMS = {
    "pagerank": lambda g, d: cg.pagerank(d, tol=1e-3),
    "katz": lambda g, d: cg.katz_centrality(d, alpha=0.01),
    "eigenvector": lambda g, d: cg.eigenvector_centrality(g, tol=1e-3),
    "hits": lambda g, d: cg.hits(d, tol=1e-3)[0],
    "betweenness": lambda g, d: cg.betweenness_centrality(d),
    "weighted betweenness": lambda g, d: cg.betweenness_centrality(g, weight="weight"),
    "bfs": lambda g, d: cg.bfs(d, 0).distances,
    "sssp": lambda g, d: cg.sssp(d, 0).distances,
    "weak": lambda g, d: cg.weakly_connected_components(d),
    "strong": lambda g, d: cg.strongly_connected_components(d),
    "triangles": lambda g, d: cg.triangles(g),
    "clustering": lambda g, d: cg.clustering(d, weight="weight"),
    "cores": lambda g, d: cg.core_number(g),
    "truss": lambda g, d: cg.k_truss(g, 4),
    "jaccard": lambda g, d: cg.jaccard_coefficient(g),
    "labels": lambda g, d: cg.label_propagation(g),
    "louvain": lambda g, d: {0: round(cg.modularity(g, cg.louvain(g, seed=1)), 1)},
    "walks": lambda g, d: dict(enumerate(map(len, cg.random_walks(g, seed=1)))),
}


def graphs():
    club = nx.karate_club_graph()
    arcs = club.to_directed()
    arcs.remove_edges_from([(u, v) for u, v in arcs.edges if u > v and (u + v) % 3])
    return cg.Graph.from_networkx(club), cg.Graph.from_networkx(arcs)


@pytest.mark.parametrize("form", ["host", "gpu"])
@pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)
def test_graph_kernels(algorithm, form, monkeypatch):
    """The kernels are shaped differently for a GPU, and the check device can run those too."""
    results = []
    monkeypatch.setattr(launch, "_GPU_BLOCK", 64)
    monkeypatch.setattr(launch, "on_host", lambda: form == "host")
    for work_limit in (1 << 13, 0):  # all in one block, then across the grid
        monkeypatch.setattr(launch, "_HOST_WORK_LIMIT", work_limit)
        monkeypatch.setattr(launch, "GPU_WORK_LIMIT", work_limit)
        results.append(dict(algorithm(*graphs())))
    assert results[0] and results[0] == pytest.approx(results[1], nan_ok=True)
