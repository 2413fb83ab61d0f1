"""Tiny, degenerate and lopsided graphs, and bad arguments."""

import math
import random

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

from clcuda.cudax import graph as cg

KERNELS = {"engine": "kernels"}
edges = cg.Graph.from_edges


def test_pagerank_counts_a_lone_vertex(device):
    graph = edges([0, 1], [1, 0], vertices=[0, 1, 2], directed=True)
    ranks = cg.pagerank(graph, tol=1e-12, **KERNELS)
    assert ranks.array == pytest.approx([20 / 43, 20 / 43, 3 / 43])


@pytest.mark.parametrize("ids", [list("abcd"), np.int32([5, 6, 7, 8]), np.arange(4) + 2**40])
def test_unreachable_vertices_are_marked_alike_whatever_the_ids(device, ids):
    a, b, c, d = ids
    graph = edges(ids[::2], ids[1::2], directed=True)
    for paths in cg.bfs(graph, a, **KERNELS), cg.sssp(graph, a, **KERNELS):
        assert dict(paths.distances) == {a: 0, b: 1, c: math.inf, d: math.inf}
        assert dict(paths.predecessors) == {a: None, b: a, c: None, d: None}


@pytest.mark.parametrize("rule, weight", [("min", 2), ("sum", 7)])
def test_a_repeated_edge_weighs_the_same_both_ways(device, rule, weight):
    graph = edges([0, 1], [1, 0], [5, 2], duplicates=rule)
    assert [cg.sssp(graph, v, **KERNELS).distances[1 - v] for v in (0, 1)] == [weight] * 2


def test_one_seed_gives_one_partition_of_a_ring(device):
    ring = edges(range(12), [*range(1, 12), 0])
    found = {tuple(cg.louvain(ring, seed=7, **KERNELS).array) for _ in range(10)}
    assert len(found) == 1
    assert 3 <= len(set(found.pop())) <= 5


@pytest.mark.parametrize("count, loops", [(0, []), (1, []), (3, []), (3, [0, 2])])
def test_graphs_without_proper_edges(device, count, loops):
    graph = edges(loops, loops, [1.0] * len(loops), vertices=range(count))
    for split in (
        cg.weakly_connected_components,
        cg.strongly_connected_components,
        cg.label_propagation,
        cg.louvain,
        cg.leiden,
    ):
        assert split(graph, **KERNELS).groups() == [{v} for v in range(count)]
    for measure in cg.triangles, cg.clustering, cg.core_number, cg.betweenness_centrality:
        assert list(measure(graph, **KERNELS).values()) == [0] * count
    assert sum(cg.pagerank(graph, **KERNELS).values()) == pytest.approx(min(count, 1))
    assert not cg.k_truss(graph, 2, **KERNELS)
    assert list(cg.edge_betweenness_centrality(graph, **KERNELS).values()) == [0] * len(loops)
    tree, core = cg.minimum_spanning_tree(graph, **KERNELS), cg.k_core(graph, **KERNELS)
    assert (len(tree), tree.num_edges, len(core), core.num_edges) == (count, 0, count, len(loops))
    assert len(cg.sample_neighbors(graph, None, [2], **KERNELS)) == len(loops)
    places = cg.forceatlas2_layout(graph, max_iter=3, **KERNELS).array
    assert places.shape == (count, 2) and np.isfinite(places).all()
    assert not any(cg.jaccard_coefficient(graph, **KERNELS).values())
    assert [set(walk) for walk in cg.random_walks(graph, **KERNELS)] == [{v} for v in range(count)]
    if count:
        distances = cg.sssp(graph, 0, **KERNELS).distances
        assert list(distances.values()) == [0] + [math.inf] * (count - 1)


def matrix(graph):
    offsets, indices, weights = (np.array(part) for part in graph.csr())
    return csr_array((weights, indices, offsets), shape=(len(graph), len(graph)))


def skewed(count, size, directed):
    """A few hubs in a dense core, and a long sparse fringe."""
    rng = np.random.default_rng(5)
    ends = rng.permutation(count)[(count * rng.random((2, size)) ** 4).astype(int)]
    return edges(
        *ends, rng.random(size) ** 3, range(count), directed, self_loops="drop", duplicates="last"
    )


@pytest.mark.parametrize("directed", [False, True])
def test_hubs_against_scipy(device, directed):
    graph = skewed(*((12000, 60000) if device == "cpu" else (2500, 25000)), directed)
    weights, n = matrix(graph), len(graph)
    degrees = np.diff(weights.indptr)
    assert degrees.max() > 1024
    source = int(degrees.argmax())
    expected = csgraph.dijkstra(weights, indices=source, return_predecessors=True)
    found = cg.sssp(graph, source, **KERNELS)
    assert np.array_equal(found.distances.array, expected[0])
    assert np.array_equal(found.predecessors.array, np.maximum(expected[1], -1))
    first, second = (cg.bfs(graph, source, **KERNELS) for _ in range(2))
    hops = csgraph.dijkstra(weights, indices=source, unweighted=True)
    assert np.array_equal(first.distances.array, hops)
    assert np.array_equal(first.predecessors.array, second.predecessors.array)

    for kind in "weak", "strong":
        count, labels = csgraph.connected_components(weights, connection=kind)
        ours = getattr(cg, f"{kind}ly_connected_components")(graph, **KERNELS).array
        assert ours.max() + 1 == count == len(set(zip(ours, labels, strict=True)))

    if not directed:
        tree = csgraph.minimum_spanning_tree(weights)
        assert (matrix(cg.minimum_spanning_tree(graph, **KERNELS)) != tree + tree.T).nnz == 0

    sums, ranks = weights.sum(axis=1), np.full(n, 1 / n)
    for _ in range(3):
        sent = np.divide(ranks, sums, out=np.zeros(n), where=sums > 0)
        ranks = 0.85 * (sent @ weights + ranks[sums == 0].sum() / n) + 0.15 / n
    assert cg.pagerank(graph, iterations=3, **KERNELS).array == pytest.approx(ranks, rel=1e-10)


def test_hubs_against_networkx():
    graph = skewed(12000, 75000, directed=False)
    theirs = nx.empty_graph(len(graph))
    theirs.add_edges_from(zip(*(ends.tolist() for ends in graph.edges()[:2]), strict=True))
    assert dict(cg.triangles(graph)) == nx.triangles(theirs)
    assert dict(cg.core_number(graph)) == nx.core_number(theirs)


@pytest.mark.parametrize("divide", [cg.louvain, cg.leiden])
def test_planted_communities_are_recovered_each_time(divide):
    rng = np.random.default_rng(1)
    src = rng.integers(10000, size=100000)
    dst = np.where(
        rng.random(len(src)) < 0.8, rng.integers(200, size=len(src)) + src // 200 * 200, 0
    )
    dst[dst == 0] = rng.integers(10000, size=np.count_nonzero(dst == 0))
    graph = edges(src, dst)
    first, second = (divide(graph, seed=2).array for _ in range(2))
    assert np.array_equal(first, second)
    assert np.array_equal(first, np.arange(10000) // 200)


def test_leiden_leaves_no_community_in_pieces_and_is_as_good_as_louvain():
    graph = skewed(24000, 90000, directed=False)
    sources, targets, _ = graph.edges()
    for levels in 1, None:
        found = cg.leiden(graph, None, max_level=levels, seed=1)
        inner = found.array[sources] == found.array[targets]
        links = csr_array((inner[inner], (sources[inner], targets[inner])), (len(graph),) * 2)
        assert csgraph.connected_components(links)[0] == len(found.sizes())
    rival = cg.louvain(graph, None, seed=1)
    assert cg.modularity(graph, found, None) > 0.995 * cg.modularity(graph, rival, None)


def test_a_long_path_needs_no_recursion_and_few_launches(standin):
    n = 600
    path = edges(range(n - 1), range(1, n), np.full(n - 1, 0.5), directed=True)
    assert cg.bfs(path, 0, **KERNELS).distances[n - 1] == n - 1
    assert cg.sssp(path, 0, **KERNELS).distances[n - 1] == (n - 1) / 2
    assert 0 < standin.calls["cuLaunchKernel"] < 10


def test_a_long_cycle_is_one_strong_component():
    order = np.random.default_rng(0).permutation(300000)
    cycle = edges(order, np.roll(order, 1), directed=True)
    assert list(cg.strongly_connected_components(cycle).sizes()) == [len(order)]
    assert list(cg.weakly_connected_components(cycle).sizes()) == [len(order)]
    assert set(cg.core_number(cycle).array) == {2}


def test_weights_of_every_magnitude():
    rng = random.Random(0)
    theirs = nx.gnm_random_graph(200, 700, seed=1)
    for *_, data in theirs.edges(data=True):
        data["weight"] = 10.0 ** rng.randrange(-300, 300)
    found = cg.sssp(cg.Graph.from_networkx(theirs), 0)
    expected = nx.single_source_dijkstra_path_length(theirs, 0)
    assert {v: found.distances[v] for v in expected} == expected
    assert all(nx.path_weight(theirs, found.path(v), "weight") == expected[v] for v in expected)


def test_the_graph_stays_on_the_gpu_between_calls(standin):
    graph = skewed(200, 20000, directed=False)
    cg.pagerank(graph, **KERNELS)
    standin.reset_counts()
    cg.pagerank(graph, iterations=3, **KERNELS)
    assert 0 < standin.copied_bytes.total() < graph.csr()[1].nbytes


STAR = edges([0, 0, 0, 1], [1, 2, 3, 2], [1, 2, 3, 4])


@pytest.mark.parametrize("name", ["pagerank", "katz_centrality", "eigenvector_centrality"])
def test_a_run_that_did_not_converge_says_so(name):
    with pytest.raises(cg.ConvergenceError, match=f"{name} did not converge in 2 iterations"):
        getattr(cg, name)(STAR, max_iter=2)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: cg.katz_centrality(STAR, alpha=50), cg.ConvergenceError, "largest eigenvalue"),
        (lambda: cg.bfs(STAR, "1"), cg.UnknownVertexError, "source '1' is not in the graph; 1 is"),
        (lambda: cg.sssp(edges([0], [1], [-2]), 0), ValueError, r"edge \(0, 1\) weighs -2"),
        (lambda: cg.sssp(STAR, 0, cutoff=math.nan), ValueError, "cutoff must be finite"),
        (lambda: cg.sssp(edges([0, 1], [1, 2], [1e308] * 2), 0), ValueError, "largest float"),
        (lambda: cg.pagerank(STAR, alpha=1.5), ValueError, "alpha must be from 0 to 1"),
        (lambda: cg.pagerank(STAR, personalization={9: 1}), ValueError, "vertex 9 is not in"),
        (lambda: cg.pagerank(STAR, personalization={0: 0}), ValueError, "a positive value"),
        (lambda: cg.pagerank(STAR, nstart=[1, 2]), ValueError, "there are 4 vertices"),
        (lambda: cg.pagerank(STAR, weight="cost"), ValueError, "one set of weights"),
        (lambda: cg.pagerank(nx.path_graph(2)), TypeError, "not a networkx"),
        (lambda: cg.pagerank(STAR, max_iter=2.5), TypeError, "max_iter must be an integer"),
        (lambda: cg.katz_centrality(STAR, beta={0: 1}), ValueError, "every vertex"),
        (lambda: cg.hits(edges([], [], vertices=[1])), ValueError, "needs an edge"),
        (lambda: cg.betweenness_centrality(STAR, k=5), ValueError, "only 4 vertices"),
        (lambda: cg.betweenness_centrality(edges([0], [1], [0]), weight=True), ValueError, "0"),
        (lambda: cg.k_truss(edges([0], [1], directed=True), 3), ValueError, "undirected"),
        (
            lambda: cg.jaccard_coefficient(edges([], [], vertices=range(10**5))),
            ValueError,
            "ebunch",
        ),
        (
            lambda: cg.minimum_spanning_tree(edges([0], [1], directed=True)),
            ValueError,
            "undirected",
        ),
        (lambda: STAR.subgraph(np.array([1, 4])), cg.UnknownVertexError, "vertex 4 is not in"),
        (lambda: cg.induced_subgraph(STAR, [-1]), cg.UnknownVertexError, "vertex -1 is not in"),
        (lambda: cg.ego_graph(STAR, 7), cg.UnknownVertexError, "center 7 is not in"),
        (lambda: cg.ego_graph(STAR, 0, -1), ValueError, "radius must be at least 0"),
        (lambda: cg.leiden(edges([0], [1], [-2])), ValueError, "leiden takes no negative"),
        (lambda: cg.modularity(STAR, {0: 1}), ValueError, "lacks vertex 1"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
