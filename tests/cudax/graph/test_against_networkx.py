"""The kernel engine agrees with NetworkX on seeded random graphs, on every device."""

import math
import pickle
import random
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.kernels import betweenness, launch

KERNELS = {"engine": "kernels"}


def random_graph(seed, directed):
    """Hubs, self loops, isolated vertices, tied weights, and ids that are not in order."""
    rng = random.Random(seed)
    ids = [f"v{number}" for number in range(rng.randrange(45, 70))]
    rng.shuffle(ids)
    made = nx.DiGraph() if directed else nx.Graph()
    made.add_nodes_from(ids)
    for _ in range(len(ids) * (1 + 2 * (seed % 3))):
        u, v = (ids[int((len(ids) - 3) * rng.random() ** power)] for power in (3, 1))
        made.add_edge(*rng.sample([u, v], 2), weight=rng.randrange(1, 9) / 4)
    made.add_edge(ids[5], ids[5], weight=0.5)
    return made


@pytest.fixture(params=["one block", "whole grid"])
def graphs(request, device, monkeypatch):
    """Gives pairs of equal graphs. Small graphs reach the whole grid only if told to."""
    if request.param == "whole grid":
        monkeypatch.setattr(launch, "_HOST_WORK_LIMIT", 0)
        monkeypatch.setattr(launch, "GPU_WORK_LIMIT", 0)
    seeds = [1, 2, 3] if device == "cpu" else [1]
    offset = 3 * (request.param == "whole grid")

    def pairs(kinds=(False, True), loops=True):
        for seed in seeds:
            for directed in kinds:
                theirs = random_graph(seed + offset, directed)
                if not loops:
                    theirs.remove_edges_from(list(nx.selfloop_edges(theirs)))
                yield cg.Graph.from_networkx(theirs), theirs

    return pairs


one_shape = pytest.mark.parametrize("graphs", ["one block"], indirect=True)


def close(ours, theirs, tolerance=1e-9):
    assert ours.engine == "kernels"
    assert dict(ours) == pytest.approx(theirs, rel=tolerance, abs=tolerance, nan_ok=True)


def same_groups(ours, theirs):
    assert set(map(frozenset, ours.groups())) == set(map(frozenset, theirs))


@one_shape
def test_pagerank(graphs):
    for ours, theirs in graphs():
        vectors = {
            "personalization": {"v1": 3, "v2": 1},
            "dangling": {"v3": 1, "v4": 1},
            "nstart": {"v5": 2},
        }
        for options in [{}, {"weight": None, "alpha": 0.6, **vectors}]:
            close(cg.pagerank(ours, tol=1e-6, **options, **KERNELS), nx.pagerank(theirs, **options))


@one_shape
def test_katz_and_eigenvector(graphs):
    for ours, theirs in graphs():
        beta = {v: len(v) for v in theirs}
        for options in [{}, {"beta": beta, "normalized": False, "weight": "weight"}]:
            expected = nx.katz_centrality(theirs, 0.02, **options)
            close(cg.katz_centrality(ours, 0.02, tol=1e-6, **options, **KERNELS), expected)
        options = {"weight": "weight", "max_iter": 500, "tol": 1e-4}
        expected = nx.eigenvector_centrality(theirs, **options)
        close(cg.eigenvector_centrality(ours, **options, **KERNELS), expected)
        expected = nx.eigenvector_centrality(theirs, 5000, 1e-13)
        close(cg.eigenvector_centrality(ours, **KERNELS), expected, 1e-7)


@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_parallel_edges_mean_what_they_do_in_networkx(kind, weight):
    theirs = kind(nx.karate_club_graph())
    theirs.add_weighted_edges_from([(0, 1, 1), (0, 1, 9), (5, 6, 20), (33, 9, 0.5), (4, 4, 2)] * 2)
    ours, options = pickle.loads(pickle.dumps(cg.Graph.from_networkx(theirs))), {"weight": weight}
    distances = nx.single_source_dijkstra_path_length(theirs, 0, **options)
    assert dict(cg.sssp(ours, 0, **options).distances) == distances and distances[1] == 1
    close(cg.betweenness_centrality(ours, **options), nx.betweenness_centrality(theirs, **options))
    close(cg.pagerank(ours, tol=1e-6, **options), nx.pagerank(theirs, **options))
    expected = nx.eigenvector_centrality_numpy(theirs, **options)
    close(cg.eigenvector_centrality(ours, **options), expected, 1e-7)
    found = cg.louvain(ours, seed=1, **options)
    score = nx.community.modularity(theirs, found.groups(), **options)
    assert cg.modularity(ours, found, **options) == pytest.approx(score)


@one_shape
def test_hits(graphs):
    for ours, theirs in graphs([True]):
        for found, expected in zip(cg.hits(ours, **KERNELS), nx.hits(theirs), strict=True):
            close(found, expected, 1e-7)


@one_shape
def test_betweenness(graphs):
    for ours, theirs in graphs():
        for options in [
            {},
            {"weight": "weight", "normalized": False},
            {"endpoints": True, "weight": "weight"},
            {"k": 7, "seed": 4},
            {"k": 7, "seed": 4, "endpoints": True, "normalized": False},
        ]:
            expected = nx.betweenness_centrality(theirs, **options)
            close(cg.betweenness_centrality(ours, **options, **KERNELS), expected)


@one_shape
def test_edge_betweenness(graphs):
    for ours, theirs in graphs():
        for options in [{}, {"weight": "weight", "normalized": False}, {"k": 7, "seed": 4}]:
            expected = nx.edge_betweenness_centrality(theirs, **options)
            found = cg.edge_betweenness_centrality(ours, **options, **KERNELS)
            assert len(found) == len(expected)
            assert {edge: found[edge] for edge in expected} == pytest.approx(expected)


def test_edge_betweenness_when_threads_share_their_sums(device, monkeypatch):
    theirs = random_graph(2, directed=False)
    monkeypatch.setattr(betweenness, "_MOST_BYTES", 100 * len(theirs))
    monkeypatch.setattr(betweenness, "_BUSY_GPU_WORKERS", 1)
    found = cg.edge_betweenness_centrality(cg.Graph.from_networkx(theirs), weight=True, **KERNELS)
    expected = nx.edge_betweenness_centrality(theirs, weight="weight")
    assert {edge: found[edge] for edge in expected} == pytest.approx(expected)


def check_paths(found, expected, theirs, weight):
    assert dict(found.distances) == {v: expected.get(v, math.inf) for v in theirs}
    for v in theirs:
        if v in expected:
            steps = pairwise(found.path(v))
            assert sum(theirs.edges[step].get(weight, 1) for step in steps) == expected[v]
        else:
            assert found.predecessors[v] is None


def test_bfs(graphs):
    for ours, theirs in graphs():
        for source, limit in zip(theirs, [None, None, 2, 0], strict=False):
            expected = nx.single_source_shortest_path_length(theirs, source, limit)
            check_paths(cg.bfs(ours, source, limit, **KERNELS), expected, theirs, None)


def test_sssp(graphs):
    for ours, theirs in graphs():
        for source, cutoff in zip(theirs, [None, 1.5], strict=False):
            expected = nx.single_source_dijkstra_path_length(theirs, source, cutoff)
            check_paths(cg.sssp(ours, source, cutoff, **KERNELS), expected, theirs, "weight")


@one_shape
def test_sssp_over_edges_that_add_nothing(graphs):
    for _, theirs in graphs():
        for *_, data in theirs.edges(data=True):
            data["weight"] = {0.25: 0.0, 0.5: 0.0, 0.75: -0.0}.get(data["weight"], data["weight"])
        source = next(iter(theirs))
        found = cg.sssp(cg.Graph.from_networkx(theirs), source, **KERNELS)
        check_paths(found, nx.single_source_dijkstra_path_length(theirs, source), theirs, "weight")


@one_shape
def test_components(graphs):
    for ours, theirs in graphs():
        arcs = theirs.to_directed()
        weak = cg.weakly_connected_components(ours, **KERNELS)
        assert weak.groups() == list(nx.weakly_connected_components(arcs))
        assert all(weak[v] == number for number, group in enumerate(weak.groups()) for v in group)
        strong = cg.strongly_connected_components(ours, **KERNELS)
        same_groups(strong, nx.strongly_connected_components(arcs))


@one_shape
def test_triangles_and_clustering(graphs):
    for ours, theirs in graphs():
        assert dict(cg.triangles(ours, **KERNELS)) == nx.triangles(nx.Graph(theirs))
        for weight in (None, "weight"):
            expected = nx.clustering(theirs, weight=weight)
            close(cg.clustering(ours, weight=weight, **KERNELS), expected)


def test_core_number(graphs):
    for ours, theirs in graphs(loops=False):
        assert dict(cg.core_number(ours, **KERNELS)) == nx.core_number(theirs)


def test_k_truss(graphs):
    for ours, theirs in graphs([False], loops=False):
        for k in range(2, 7):
            found, expected = cg.k_truss(ours, k, **KERNELS), nx.k_truss(theirs, k)
            assert len(found) == expected.number_of_edges()
            assert all(found[u, v] == weight for u, v, weight in expected.edges(data="weight"))


@one_shape
def test_jaccard(graphs):
    for ours, theirs in graphs([False]):
        for pairs in (None, list(theirs.edges)):
            found = cg.jaccard_coefficient(ours, pairs, **KERNELS)
            expected = list(nx.jaccard_coefficient(theirs, pairs))
            assert len(found) == len(expected)
            assert all(found[u, v] == share for u, v, share in expected)


@one_shape
def test_sorensen_and_overlap(graphs):
    for ours, theirs in graphs([False], loops=False):
        for measure, size in (cg.sorensen_coefficient, np.mean), (cg.overlap_coefficient, min):
            pairs = [*theirs.edges, *nx.non_edges(theirs)]
            sets = [(set(theirs[u]), set(theirs[v])) for u, v in pairs]
            expected = [len(a & b) / (size([len(a), len(b)]) or 1) for a, b in sets]
            assert measure(ours, pairs, **KERNELS).array.tolist() == expected


def same_graph(ours, theirs, order):
    assert ours.directed == theirs.is_directed()
    assert ours.vertices.tolist() == [v for v in order if v in theirs]
    for found, expected in zip(ours.csr(), as_rows(theirs, ours.vertices), strict=True):
        assert found.tolist() == expected


def as_rows(graph, order):
    rows = [
        [(at, graph[u][v]["weight"]) for at, v in enumerate(order) if v in graph[u]] for u in order
    ]
    columns, weights = np.reshape([entry for row in rows for entry in row], (-1, 2)).T.tolist()
    return np.cumsum([0, *map(len, rows)]).tolist(), columns, weights


@one_shape
def test_induced_and_ego_graphs(graphs):
    for ours, theirs in graphs():
        for chosen in [list(theirs)[5::-1] * 2, list(theirs)[::2], []]:
            same_graph(ours.subgraph(chosen), theirs.subgraph(chosen), theirs)
            same_graph(
                cg.induced_subgraph(ours, chosen, **KERNELS), theirs.subgraph(chosen), theirs
            )
        center = list(theirs)[9]
        for radius, undirected in (0, False), (1, False), (1, True), (2, False), (999, True):
            found = cg.ego_graph(ours, center, radius, undirected=undirected, **KERNELS)
            same_graph(found, nx.ego_graph(theirs, center, radius, undirected=undirected), theirs)
        found = cg.ego_graph(ours, center, 1.5, weight="weight", **KERNELS)
        same_graph(found, nx.ego_graph(theirs, center, 1.5, distance="weight"), theirs)


@one_shape
def test_k_core(graphs):
    for ours, theirs in graphs(loops=False):
        for k in None, 0, 3, 99:
            same_graph(cg.k_core(ours, k, **KERNELS), nx.k_core(theirs, k), theirs)


@one_shape
def test_minimum_spanning_tree(graphs):
    for _, theirs in graphs([False]):
        for number, (*_, data) in enumerate(theirs.edges(data=True)):
            data["weight"] = (data["weight"] - 1) * (-1) ** number  # zeros of both signs too
        ours = cg.Graph.from_networkx(theirs)
        for weight in "weight", None:
            tree, expected = (
                cg.minimum_spanning_tree(ours, weight, **KERNELS),
                nx.minimum_spanning_tree(theirs, weight or "none"),
            )
            forest = nx.create_empty_copy(theirs)
            forest.add_weighted_edges_from(zip(*tree.edges(), strict=True))
            same_graph(tree, forest, theirs)
            assert nx.is_forest(forest) and forest.size(weight) == expected.size(weight)
            assert all(theirs.edges[edge] == forest.edges[edge] for edge in forest.edges)
            assert forest.size() == expected.size()


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_degrees(kind, weight):
    whole = kind(random_graph(1, directed=True))
    whole.add_weighted_edges_from([("v1", "v2", 3), ("v3", "v3", 7)] * 2)
    chosen = [f"v{number}" for number in range(30)]
    graph = cg.Graph.from_networkx(whole)
    for ours, theirs in (graph, whole), (graph.subgraph(chosen), whole.subgraph(chosen)):
        for direction in "both", "in", "out":
            expected = getattr(theirs, f"{direction}_degree", theirs.degree)
            assert dict(ours.degrees(weight, direction)) == dict(expected(weight=weight))


@one_shape
def test_label_propagation(graphs):
    for ours, theirs in graphs([False]):
        expected = nx.community.label_propagation_communities(theirs)
        same_groups(cg.label_propagation(ours, **KERNELS), expected)


@pytest.mark.parametrize("divide", [cg.louvain, cg.leiden])
def test_communities(graphs, divide):
    for ours, theirs in graphs():
        for options in [{}, {"weight": None, "resolution": 1.5}]:
            found = divide(ours, seed=1, **options, **KERNELS)
            score = nx.community.modularity(theirs, found.groups(), **options)
            assert cg.modularity(ours, found, **options) == pytest.approx(score)
            assert cg.modularity(ours, dict(found), **options) == pytest.approx(score)
            rivals = [nx.community.louvain_communities(theirs, seed=s, **options) for s in range(4)]
            assert score > min(nx.community.modularity(theirs, r, **options) for r in rivals) - 0.02
            if divide is cg.leiden:
                assert all(nx.is_connected(nx.Graph(theirs.subgraph(g))) for g in found.groups())


@one_shape
def test_walks_follow_edges_until_none_is_left(graphs):
    for ours, theirs in graphs():
        walks = cg.random_walks(ours, length=6, seed=3, **KERNELS)
        assert [walk[0] for walk in walks] == list(theirs)
        for walk in walks:
            assert nx.is_path(theirs, walk)
            assert len(walk) == 7 or not theirs[walk[-1]]
        assert walks[:] == cg.random_walks(ours, length=6, seed=3, **KERNELS)[:]
        assert walks[:] != cg.random_walks(ours, length=6, seed=4, **KERNELS)[:]


@pytest.mark.parametrize("weight, shares", [("weight", [0.1, 0, 0.9, 0]), (None, [0.25] * 4)])
def test_walks_choose_by_weight(device, weight, shares):
    star = cg.Graph.from_edges([0] * 4, [1, 2, 3, 4], [1, 0, 9, 0], directed=True)
    steps = cg.random_walks(star, [0] * 4000, 1, weight, seed=0, **KERNELS).array[:, 1]
    counts = np.bincount(steps, minlength=5)[1:]
    assert counts / 4000 == pytest.approx(shares, abs=0.025)
    assert list(counts == 0) == [share == 0 for share in shares]
