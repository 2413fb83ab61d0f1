"""Which engine runs, and that both give the same answers through the public functions."""

import networkx as nx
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


@pytest.mark.parametrize(
    "call, lack",
    [
        (cg.label_propagation, "label propagation"),
        (cg.betweenness_centrality, "betweenness"),
    ],
)
def test_what_cugraph_lacks_is_said_or_falls_back(cugraph_library, call, lack):
    assert call(karate()).engine == "kernels"
    with pytest.raises(NotImplementedError, match=f"cugraph engine does not support {lack}"):
        call(karate(), engine="cugraph")
