"""Which engine runs, and that both give the same answers through the public functions."""

import math

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import graph as cg
from tests.standin.cugraph.fixtures import *  # noqa: F403


def karate():
    return cg.Graph.from_networkx(nx.karate_club_graph())


def test_the_cpu_runs_kernels_and_says_why_not_cugraph():
    assert cg.pagerank(karate()).engine == "kernels"
    with pytest.raises(cg.EngineError, match="needs an NVIDIA GPU"):
        cg.pagerank(karate(), engine="cugraph")
    with pytest.raises(ValueError, match="engine must be one of"):
        cg.pagerank(karate(), engine="gpu")


def test_a_gpu_without_cugraph_runs_kernels(standin, monkeypatch, tmp_path):
    monkeypatch.setenv("CLCUDA_CUGRAPH_ROOT", str(tmp_path))
    assert cg.pagerank(karate()).engine == "kernels"


@pytest.mark.parametrize(
    "call",
    [
        lambda g, **e: cg.pagerank(g, personalization={3: 1}, tol=1e-9, max_iter=500, **e),
        lambda g, **e: cg.pagerank(g, iterations=3, **e),
        lambda g, **e: cg.katz_centrality(g, tol=1e-9, **e),
        lambda g, **e: cg.eigenvector_centrality(g, tol=1e-9, **e),
        lambda g, **e: cg.hits(g, weight=None, **e)[0],
        lambda g, **e: cg.bfs(g, 4, 2, **e).distances,
        lambda g, **e: cg.sssp(g, 4, 6, **e).distances,
        lambda g, **e: cg.k_truss(g, 4, **e),
        cg.weakly_connected_components,
        cg.strongly_connected_components,
        cg.triangles,
        cg.clustering,
        cg.core_number,
        cg.jaccard_coefficient,
        cg.sorensen_coefficient,
        cg.overlap_coefficient,
    ],
)
def test_a_gpu_with_cugraph_runs_it_and_the_engines_agree(cugraph_library, call):
    chosen, ours = call(karate()), call(karate(), engine="kernels")
    assert (chosen.engine, ours.engine) == ("cugraph", "kernels")
    assert dict(chosen) == pytest.approx(dict(ours), abs=1e-6)


def test_weights_of_zero(cugraph_library):
    graph = cg.Graph.from_edges([0, 1], [1, 2], [0, 0], vertices=[3])
    assert dict(cg.sssp(graph, 0).distances) == {3: float("inf"), 0: 0, 1: 0, 2: 0}
    assert cg.random_walks(graph, [1], 2)[0] == [1]


def test_random_algorithms_run_on_cugraph(cugraph_library):
    communities, walks = cg.louvain(karate(), seed=1), cg.random_walks(karate(), [0, 5], 4, seed=1)
    assert communities.engine == walks.engine == "cugraph"
    assert cg.modularity(karate(), communities) > 0.38
    assert all(len(walk) == 5 and nx.is_path(nx.karate_club_graph(), walk) for walk in walks)


def test_subgraphs_run_on_cugraph_and_the_engines_agree(cugraph_library):
    sources, targets, _ = karate().edges()
    graph = cg.Graph.from_edges(sources, targets, np.arange(78) * 3 % 5 - 2)
    for call in (
        cg.minimum_spanning_tree,
        lambda g, **e: cg.minimum_spanning_tree(g, None, **e),
        cg.k_core,
        lambda g, **e: cg.k_core(g, 99, **e),
        lambda g, **e: cg.ego_graph(g, 16, 2, **e),
        lambda g, **e: cg.ego_graph(g, 16, 999, **e),
        lambda g, **e: cg.induced_subgraph(g, [3, 1, 2, 1, 20], **e),
    ):
        chosen, ours = call(graph), call(graph, engine="kernels")
        assert (chosen.engine, ours.engine) == ("cugraph", "kernels")
        assert chosen.to_arrow() == ours.to_arrow() and len(chosen) == len(ours)


def test_leiden_and_the_layout_run_on_cugraph(cugraph_library):
    communities = cg.leiden(karate(), seed=1)
    assert communities.engine == "cugraph" and cg.modularity(karate(), communities) > 0.38
    arcs = nx.DiGraph((v, u) for u, v in nx.ring_of_cliques(3, 5).edges)
    start = {v: np.float32([v % 4, v * v % 7 + v / 16]) for v in arcs}
    layout = cg.forceatlas2_layout(cg.Graph.from_networkx(arcs), start, max_iter=1)
    assert layout.engine == "cugraph"
    assert all(0 < math.dist(layout[v], start[v]) < 20 for v in arcs)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("name", ["betweenness_centrality", "edge_betweenness_centrality"])
def test_betweenness_runs_on_cugraph_only_by_name(cugraph_library, kind, normalized, name):
    theirs = kind([*nx.karate_club_graph().edges, (33, 0), (4, 4)])
    graph, call = cg.Graph.from_networkx(theirs), getattr(cg, name)
    found = call(graph, normalized=normalized, engine="cugraph")
    expected = getattr(nx, name)(theirs, normalized=normalized)
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert (found.engine, call(graph).engine) == ("cugraph", "kernels")


def test_cugraph_is_not_left_to_overflow(cugraph_library):
    diamonds = [(v - v % 3, v) for v in range(96) if v % 3]
    diamonds += [(v, u + 3) for u, v in diamonds]
    with pytest.raises(NotImplementedError, match="this many shortest paths"):
        cg.edge_betweenness_centrality(cg.Graph.from_networkx(nx.Graph(diamonds)), engine="cugraph")


@pytest.mark.parametrize(
    "call, lack",
    [
        (cg.label_propagation, "label propagation"),
        (lambda g, **e: cg.betweenness_centrality(g, 3, **e), "a sample of sources"),
    ],
)
def test_what_cugraph_lacks_is_said_or_falls_back(cugraph_library, call, lack):
    assert call(karate()).engine == "kernels"
    with pytest.raises(NotImplementedError, match=f"cugraph engine does not support {lack}"):
        call(karate(), engine="cugraph")
