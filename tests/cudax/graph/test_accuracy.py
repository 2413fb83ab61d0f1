"""With no options, an iteration's errors sum to under 1e-4, whatever the graph's size or units."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

from clcuda.cudax import graph as cg
from tests.standin.cugraph.fixtures import *  # noqa: F403
from tests.support.centralities import (
    true_authorities,
    true_eigenvector,
    true_katz,
    true_pagerank,
    two_hubs,
)

pytestmark = pytest.mark.slow


def error(found, expected):
    return np.abs(found.array - expected).sum()


def test_pagerank_on_a_ring_of_a_million():
    count, ring = 10**6, np.arange(10**6)
    src = np.append(ring, 500 * np.arange(1, 1001))
    dst = np.append((ring + 1) % count, np.zeros(1000, int))
    ranks = cg.pagerank(cg.Graph.from_edges(src, dst, directed=True))
    assert ranks[1] == pytest.approx(3.6e-4, rel=0.01)
    assert (
        error(ranks, true_pagerank(scipy.sparse.csr_array((np.ones(len(src)), (src, dst))))) < 1e-4
    )


def check_every_centrality(matrix, engine):
    graph = cg.Graph.from_scipy(matrix)
    for found, expected in (
        (cg.pagerank(graph), true_pagerank(matrix)),
        (cg.pagerank(graph, 0.995), true_pagerank(matrix, 0.995)),
        (cg.katz_centrality(graph), true_katz(matrix, 0.1)),
        (cg.katz_centrality(graph, beta=1e-9), true_katz(matrix, 0.1)),
        (cg.eigenvector_centrality(graph), true_eigenvector(matrix)),
        (cg.hits(graph)[1], true_authorities(matrix)),
    ):
        assert found.engine == engine and error(found, expected) < 1e-4


@pytest.mark.parametrize("directed", [False, True])
def test_the_kernels(directed):
    matrix = two_hubs(30_000)
    matrix = matrix if directed else matrix.maximum(matrix.T)
    check_every_centrality(matrix, "kernels")
    raw = cg.katz_centrality(cg.Graph.from_scipy(matrix), normalized=False)
    assert error(raw, true_katz(matrix, 0.1, normalized=False)) < 1e-4


def test_cugraph(cugraph_library):
    check_every_centrality(two_hubs(3000), "cugraph")


def test_a_grid_whose_leading_eigenvalues_nearly_meet():
    sides = 150, 120
    waves = [np.sin(np.pi * np.arange(1, side + 1) / (side + 1)) for side in sides]
    expected = np.outer(*waves).ravel()
    graph = cg.Graph.from_networkx(nx.grid_2d_graph(*sides))
    assert error(cg.eigenvector_centrality(graph), expected / np.linalg.norm(expected)) < 1e-4
    assert error(cg.hits(graph)[0], expected / expected.sum()) < 1e-4


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("directed", [False, True])
def test_eigenvector_centrality_does_not_depend_on_the_unit(unit, directed):
    bipartite = nx.bipartite.random_graph(9, 12, 0.5, seed=1, directed=directed)
    matrix = nx.to_scipy_sparse_array(bipartite, dtype=float)
    found = cg.eigenvector_centrality(cg.Graph.from_scipy(unit * matrix), weight=True)
    assert error(found, true_eigenvector(matrix)) < 1e-4


def test_the_kernels_take_over_where_cugraph_does_not_converge(cugraph_library):
    matrix = nx.to_scipy_sparse_array(nx.karate_club_graph(), dtype=float)
    graph = cg.Graph.from_scipy(1e-12 * matrix)
    found = cg.eigenvector_centrality(graph, max_iter=50, weight=True)
    assert found.engine == "kernels" and error(found, true_eigenvector(matrix)) < 1e-4
    with pytest.raises(cg.ConvergenceError):
        cg.eigenvector_centrality(graph, max_iter=50, weight=True, engine="cugraph")


def test_with_no_cycle_the_centrality_ends_where_the_longest_paths_do():
    graph = cg.Graph.from_edges([0, 1, 1, 0], [1, 2, 3, 4], directed=True)
    assert error(cg.eigenvector_centrality(graph), np.array([0, 0, 1, 1, 0]) / 2**0.5) < 1e-4


def test_a_long_path():
    wave = np.sin(np.pi * np.arange(1, 3001) / 3001)
    found = cg.eigenvector_centrality(cg.Graph.from_edges(range(2999), range(1, 3000)))
    assert error(found, wave / np.linalg.norm(wave)) < 1e-4


def test_equal_components_share_the_centrality():
    graph = nx.disjoint_union_all([nx.path_graph(90)] * 2 + [nx.empty_graph(3)])
    wave = np.sin(np.pi * np.arange(1, 91) / 91)
    expected = np.concatenate([wave, wave, np.zeros(3)])
    found = cg.eigenvector_centrality(cg.Graph.from_networkx(graph))
    assert error(found, expected / np.linalg.norm(expected)) < 1e-4 and found.array.min() >= 0
