"""The cuGraph engine gives NetworkX's answers in the graph's own order, or declines."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax.graph import ConvergenceError, Graph
from clcuda.cudax.graph import cugraph_engine as engine
from tests.standin.cugraph.fixtures import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("cugraph_library")


def pair(directed, loop=False):
    """A weighted graph with two lone vertices, for NetworkX and for us."""
    graph = nx.gnp_random_graph(24, 0.12 if directed else 0.25, seed=5, directed=directed)
    graph.add_nodes_from([24, 25])
    graph.add_edges_from([(3, 3)] * loop)
    nx.set_edge_attributes(graph, {(u, v): 1 + (u * v) % 4 / 2 for u, v in graph.edges}, "weight")
    return graph, Graph.from_networkx(graph)


def agree(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, [expected[v] for v in range(len(found))], atol=tolerance)


def firsts(groups):
    return {v: min(group) for group in groups for v in group}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_iterations_stop_where_networkx_stops(directed, weight):
    graph, g = pair(directed, loop=True)
    jump, weighted = np.arange(26.0) % 3, bool(weight)
    found = engine.pagerank(g, 0.85, jump, 100, 1e-4, jump + 1, weighted)
    given = {"personalization": dict(enumerate(jump)), "nstart": dict(enumerate(jump + 1))}
    agree(found, nx.pagerank(graph, tol=1e-4, weight=weight, **given))
    found = engine.katz_centrality(g, 0.05, 1.0, 1000, 1e-4, True, weighted)
    agree(found, nx.katz_centrality(graph, 0.05, tol=1e-4, weight=weight))
    found = engine.eigenvector_centrality(g, 100, 1e-4, weighted)
    agree(found, nx.eigenvector_centrality(graph, tol=1e-4, weight=weight))
    with pytest.raises(ConvergenceError, match="pagerank did not converge in 2 "):
        engine.pagerank(g, 0.85, None, 2, 1e-9, None, weighted)


def test_two_arcs_and_a_lone_vertex():
    g = Graph.from_edges([0, 1], [1, 0], vertices=[0, 1, 2], directed=True)
    agree(engine.pagerank(g, 0.85, None, 100, 1e-12, None, True), np.array([20, 20, 3]) / 43)


@pytest.mark.parametrize("directed", [False, True])
def test_hits(directed):
    graph, g = pair(directed)
    nx.set_edge_attributes(graph, 1, "weight")
    for found, expected in zip(engine.hits(g, 900, 1e-9, True, False), nx.hits(graph), strict=True):
        agree(found, expected, 1e-6)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("limit", [None, 0, 2])
def test_paths(directed, limit):
    graph, g = pair(directed)
    hops, before = engine.bfs(g, 1, limit)
    expected = nx.single_source_shortest_path_length(graph, 1, limit)
    assert hops.tolist() == [expected.get(v, -1) for v in graph]
    assert ((before < 0) == (hops <= 0)).all()
    lengths, before = engine.sssp(g, 1, limit)
    expected = nx.single_source_dijkstra_path_length(graph, 1, limit)
    assert lengths.tolist() == [expected.get(v, math.inf) for v in graph]
    for v in set(expected) - {1}:
        assert lengths[before[v]] + graph[before[v]][v]["weight"] == lengths[v]


def test_components_are_named_by_their_first_vertex():
    graph, g = pair(True, loop=True)
    agree(engine.weakly_connected_components(g), firsts(nx.weakly_connected_components(graph)))
    agree(engine.strongly_connected_components(g), firsts(nx.strongly_connected_components(graph)))


def test_triangles_and_their_kin_ignore_self_loops():
    graph, g = pair(False)[0], pair(False, loop=True)[1]
    agree(engine.triangles(g), nx.triangles(graph))
    agree(engine.clustering(g), nx.clustering(graph))
    agree(engine.core_number(g), nx.core_number(graph))
    for k in (2, 3, 2**40):
        expected = sorted(map(sorted, nx.k_truss(graph, k).edges))
        assert np.transpose(engine.k_truss(g, k)).tolist() == expected


def test_communities_similarity_and_walks():
    cliques = nx.ring_of_cliques(4, 5)
    labels = engine.louvain(Graph.from_networkx(cliques), 1.0, 1e-7, None, True)
    assert labels.tolist() == [v - v % 5 for v in cliques]
    graph, g = pair(False)
    pairs = [(0, 1), (4, 9), (24, 25)]
    expected = [score for *_, score in nx.jaccard_coefficient(graph, pairs)]
    agree(engine.similarity(g, "jaccard", *np.transpose(pairs)), expected)
    walk, stuck = engine.random_walks(g, np.array([1, 25]), 5, True, -3).tolist()
    assert stuck == [25] + [-1] * 5 and all(graph.has_edge(*arc) for arc in pairwise(walk))


def test_what_cugraph_would_answer_differently_is_declined():
    directed, looped = pair(True)[1], pair(False, loop=True)[1]
    for call in (
        lambda: engine.pagerank(directed, 0.85, None, 9, 1e-3, None, True, np.ones(26)),
        lambda: engine.katz_centrality(directed, 0.1, np.arange(26.0), 9, 1e-3, True, True),
        lambda: engine.katz_centrality(directed, 0.1, 1.0, 9, 1e-3, False, True),
        lambda: engine.hits(directed, 9, 1e-3, True, True),
        lambda: engine.core_number(directed),
        lambda: engine.louvain(looped, 1.0, 1e-7, None, True),
        lambda: engine.similarity(looped, "jaccard", np.array([3]), np.array([4])),
        lambda: engine.bfs(Graph.from_edges([], [], vertices=[0]), 0),
    ):
        with pytest.raises(engine.Unsupported, match="the cugraph engine does not support"):
            call()
