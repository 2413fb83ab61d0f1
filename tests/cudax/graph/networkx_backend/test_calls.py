"""Calls of the NetworkX backend: accuracy, edits of the graph, and what it takes or declines."""

import os
import subprocess
import sys
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax.graph.networkx_backend import should_run

BACKEND = {"backend": "clcuda"}


def test_a_call_by_name_gives_plain_values():
    graph = nx.les_miserables_graph()
    ranks = nx.pagerank(graph, **BACKEND)
    assert type(ranks) is dict
    assert ranks == pytest.approx(nx.pagerank(graph, tol=1e-12), abs=1e-5)
    lengths = nx.single_source_dijkstra_path_length(graph, "Valjean", **BACKEND)
    assert lengths == nx.single_source_dijkstra_path_length(graph, "Valjean")
    assert {type(length) for length in lengths.values()} == {int}
    assert list(lengths.values()) == sorted(lengths.values())
    assert nx.community.modularity(graph, nx.community.louvain_communities(graph, **BACKEND)) > 0.54


def test_a_changed_graph_is_converted_again():
    graph = nx.path_graph(3)
    assert nx.triangles(graph, 0, **BACKEND) == 0
    graph.add_edge(0, 2)
    assert nx.triangles(graph, 0, **BACKEND) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("see", [lambda graph: graph, lambda graph: graph.subgraph([0, 1, 2])])
def test_an_edit_in_place_is_seen(see):
    graph = nx.Graph([(0, 1, {"weight": 1}), (1, 2, {"weight": 1})])
    seen = see(graph)
    assert nx.single_source_dijkstra_path_length(seen, 0, **BACKEND)[2] == 2
    graph[0][1]["weight"] = 5.5
    assert nx.single_source_dijkstra_path_length(seen, 0, **BACKEND)[2] == 6.5
    graph.add_edge(0, 2)
    assert nx.single_source_dijkstra_path_length(seen, 0, **BACKEND)[2] == 1


def test_a_given_tolerance_stops_where_networkx_documents():
    graph = nx.path_graph(3000, nx.DiGraph)
    expected = pytest.approx(nx.pagerank(graph, tol=1e-5), rel=1e-9)
    assert nx.pagerank(graph, tol=1e-5, **BACKEND) == expected


@pytest.mark.parametrize("name", ["pagerank", "eigenvector_centrality"])
def test_the_defaults_are_accurate_where_those_of_networkx_are_not(name):
    graph, function = nx.cycle_graph(3000, nx.DiGraph), getattr(nx, name)
    graph.add_edges_from((v, 0) for v in range(1, 3000, 3 if name != "pagerank" else 500))
    graph.add_edges_from((0, v) for v in range(1, 3000, 50) if name != "pagerank")
    exact = function(graph, tol=1e-14, max_iter=10_000)

    def error(found):
        return sum(abs(found[v] - exact[v]) for v in graph)

    assert error(function(graph, **BACKEND)) < 1e-4 < error(function(graph))


@pytest.mark.parametrize("weight", ["weight", None])
def test_parallel_edges_add_up_or_compete(weight):
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([(0, 1, 2), (0, 1, 5), (0, 2, 4), (1, 2, 1), (2, 0, 1)])
    for call in (
        lambda **b: nx.pagerank(graph.copy(), weight=weight, **b),
        lambda **b: nx.single_source_dijkstra_path_length(graph.copy(), 0, weight=weight, **b),
    ):
        assert call(**BACKEND) == pytest.approx(call())


def test_strong_components_come_in_reverse_topological_order():
    graph = nx.gnm_random_graph(80, 110, seed=2, directed=True)
    groups = nx.strongly_connected_components(graph, **BACKEND)
    number = {v: at for at, group in enumerate(groups) for v in group}
    assert all(number[u] >= number[v] for u, v in graph.edges)


def test_what_is_not_supported_is_declined():
    graph = nx.path_graph(3)
    for reason, call in {
        "function": lambda: nx.all_pairs_dijkstra(graph, weight=max, **BACKEND),
        "multigraph": lambda: nx.triangles(nx.MultiGraph(graph), **BACKEND),
        "seed": lambda: nx.community.louvain_communities(graph, seed=1, **BACKEND),
        "sort_neighbors": lambda: nx.bfs_edges(graph, 0, sort_neighbors=sorted, **BACKEND),
        "dim": lambda: nx.forceatlas2_layout(graph, dim=3, **BACKEND),
    }.items():
        with pytest.raises(NotImplementedError) as raised:
            call()
        assert reason in str(raised.value.__cause__)


def test_only_calls_with_enough_work_are_taken_unasked():
    def taken(name, *args, **kwargs):
        return should_run(name, args, kwargs) is True

    dense = nx.complete_graph(750)
    sparse = nx.path_graph(300_001)
    sparse.add_node("lone")
    assert taken("pagerank", sparse) and taken("pagerank", G=sparse)
    assert not taken("pagerank", nx.path_graph(5000)) and not taken("pagerank", dense)
    assert taken("clustering", sparse) and not taken("clustering", sparse, nodes=[0])
    assert not taken("has_path", dense, 0, 1) and not taken("forceatlas2_layout", dense)
    assert taken("single_source_bellman_ford", sparse, 0)
    assert not taken("single_source_bellman_ford", sparse, "lone")
    assert taken("all_pairs_dijkstra", dense) and not taken("all_pairs_dijkstra", dense, cutoff=1)
    assert not taken("all_pairs_dijkstra", nx.caveman_graph(1000, 3))
    assert taken("jaccard_coefficient", nx.path_graph(1000))
    assert not taken("jaccard_coefficient", dense, [(0, 1)])


def test_a_call_that_stays_with_networkx_loads_nothing_heavy():
    code = "import sys, networkx as nx; nx.triangles(nx.path_graph(5000)); print(*sys.modules)"
    environment = {**os.environ, "NETWORKX_BACKEND_PRIORITY": "clcuda"}
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, env=environment)
    assert "clcuda.cudax.graph.networkx_backend" in loaded.split()
    assert not {"numpy", "clcuda.api"} & set(loaded.split())


VIEWS = {
    "itself": lambda graph: graph,
    "subgraph": lambda graph: graph.subgraph(range(5)),
    "filtered": lambda graph: nx.subgraph_view(
        graph, filter_edge=lambda u, v: "shut" not in graph[u][v]
    ),
}
EDITS = {
    "weight": lambda graph: graph[2][3].update(weight=7),
    "edge": lambda graph: graph.add_edge(0, 4),
    "attribute": lambda graph: graph[1][2].update(shut=True),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("before", [0, 2])
def test_a_loop_over_the_answers_may_edit_the_graph(view, edit, before):
    def answers(function, *args, **backend):
        graph = nx.path_graph(6)
        found = function(VIEWS[view](graph), *args, **backend)
        first = [next(found) for _ in range(before)]
        EDITS[edit](graph)
        return first + list(found)

    pairs = [(0, 2), (1, 3), (0, 3), (2, 4), (0, 2)]
    for call in [nx.all_pairs_dijkstra], [nx.jaccard_coefficient, pairs]:
        assert answers(*call, **BACKEND) == answers(*call)


def test_leiden_finds_the_cliques_of_a_ring():
    graph = nx.ring_of_cliques(6, 5)
    found = nx.community.leiden_communities(graph, seed=1, **BACKEND)
    assert sorted(map(sorted, found)) == [list(range(at, at + 5)) for at in range(0, 30, 5)]


def test_a_layout_keeps_cliques_together_and_repeats_for_a_seed():
    graph = nx.barbell_graph(8, 0)
    places = nx.forceatlas2_layout(graph, seed=1, store_pos_as="at", **BACKEND)
    assert np.linalg.norm(places[0] - places[1]) < np.linalg.norm(places[0] - places[15])
    again = nx.forceatlas2_layout(graph, seed=1, **BACKEND)
    assert all((again[v] == graph.nodes[v]["at"]).all() for v in graph)


@pytest.mark.parametrize("weight", [Fraction(1, 3), 2**60 + 1, "2", float("inf"), -1])
def test_weights_that_floats_would_change_are_declined(weight):
    graph = nx.DiGraph([(0, 1, {"weight": weight})])
    with pytest.raises(NotImplementedError):
        nx.single_source_dijkstra_path_length(graph, 0, **BACKEND)


def test_importing_networkx_does_not_load_the_backend():
    code = (
        "import sys, networkx; assert 'clcuda' in networkx.pagerank.backends; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "clcuda.cudax.graph", "clcuda.api"} & set(loaded)


@pytest.mark.parametrize("normalized", [True, False])
def test_hits_scales_its_scores_as_this_networkx_does(normalized):
    G = nx.gnp_random_graph(40, 0.2, seed=1, directed=True)
    ours = nx.hits(G, normalized=normalized, backend="clcuda")
    for found, expected in zip(ours, nx.hits(G, normalized=normalized), strict=True):
        # A singular vector may have either sign.
        assert found == pytest.approx({node: abs(x) for node, x in expected.items()}, abs=1e-5)
