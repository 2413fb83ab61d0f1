"""The NetworkX backend, by NetworkX's own tests and by ours."""

import os
import re
import subprocess
import sys
from fractions import Fraction

import networkx as nx
import pytest

from clcuda.cudax._networkx_info import FUNCTIONS
from clcuda.cudax.graph import networkx_backend

THEIR_TESTS = {
    "link_analysis.": ["pagerank", "hits"],
    "centrality.": ["katz_centrality", "eigenvector_centrality", "betweenness_centrality"],
    "components.": ["connected", "weakly_connected", "strongly_connected"],
    "community.": ["louvain", "label_propagation"],
    "shortest_paths.": ["weighted", "unweighted"],
    "": ["cluster", "core", "link_prediction"],
}
BACKEND = {"backend": "clcuda"}


def test_networkx_own_tests_pass_and_reach_every_function(tmp_path):
    modules = [
        f"networkx.algorithms.{package}tests.test_{name}"
        for package, names in THEIR_TESTS.items()
        for name in names
    ]
    log = tmp_path / "dispatch.log"
    options = ["-q", "-p", "no:cacheprovider", f"--log-file={log}", "--log-file-level=DEBUG"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *modules],
        env={**os.environ, "NETWORKX_TEST_BACKEND": "clcuda", "NETWORKX_FALLBACK_TO_NX": "True"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    text = log.read_text()
    for name in FUNCTIONS:
        taken = text.count(f"Using backend 'clcuda' for call to '{name}'")
        declined = len(re.findall(f"Backend 'clcuda' raised when calling '{name}'", text))
        assert taken > 2 * declined, name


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
    graph, can_run = nx.path_graph(3), networkx_backend.can_run
    assert can_run("single_source_dijkstra_path_length", (graph, 0), {}) is True
    assert "function" in can_run("single_source_dijkstra_path_length", (graph, 0), {"weight": max})
    assert "multigraph" in can_run("triangles", (nx.MultiGraph(graph),), {})
    assert "seed" in can_run("louvain_communities", (graph,), {"seed": 1})
    assert networkx_backend.should_run("pagerank", (graph,), {}) is not True
    assert networkx_backend.should_run("pagerank", (nx.empty_graph(5000),), {}) is True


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
