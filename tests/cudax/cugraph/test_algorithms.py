"""Each wrapper against NetworkX, on the stand-in library and, under `-m gpu`, on the real one."""

from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import cugraph
from tests.standin.cugraph.fixtures import *  # noqa: F403
from tests.support.centralities import (
    true_authorities,
    true_eigenvector,
    true_katz,
    true_pagerank,
    two_hubs,
)

pytestmark = pytest.mark.usefixtures("cugraph_library")


def club():
    """Zachary's club with scattered ids and distinct weights, a second component, a lone vertex."""
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda v: 3 * v + 5)
    graph.add_edge(500, 501)
    graph.add_node(900)
    for i, (u, v) in enumerate(graph.edges):
        graph[u][v]["weight"] = 1 + (37 * i % 128) / 64
    return graph


def web():
    graph = nx.gnp_random_graph(30, 0.1, seed=4, directed=True)
    nx.set_edge_attributes(graph, {(u, v): 1 + (u + v) % 3 for u, v in graph.edges}, "weight")
    return graph


def upload(graph, ids=np.int32, real=np.float64, **options):
    src, dst, weights = zip(*graph.to_directed().edges(data="weight"), strict=True)
    return cugraph.Graph(
        np.array(src, ids),
        np.array(dst, ids),
        None if real is None else np.array(weights, real),
        np.array(list(graph), ids),
        symmetric=not graph.is_directed(),
        **options,
    )


def by_vertex(result, field="values"):
    values = getattr(result, field).numpy().tolist()
    return dict(zip(result.vertices.numpy().tolist(), values, strict=True))


def arcs(edges, part=slice(None)):
    ends = (block.numpy()[part].tolist() for block in (edges.sources, edges.targets))
    return sorted(zip(*ends, strict=True))


def arcs_of(graph):
    return sorted(graph.to_directed().edges)


def groups(result):
    return {frozenset(group) for group in nx.utils.groups(by_vertex(result)).values()}


def close(expected):
    return pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(("ids", "real"), [(np.int32, np.float32), (np.int64, np.float64)])
def test_pagerank_follows_the_types_of_the_graph(ids, real):
    graph = web()
    on_gpu = upload(graph, ids, real)
    plain = cugraph.pagerank(on_gpu, alpha=0.8, epsilon=1e-6)
    assert (plain.vertices.dtype, plain.values.dtype) == (ids, real)
    assert plain.converged and 1 < plain.iterations < 100
    assert by_vertex(plain) == close(nx.pagerank(graph, 0.8, tol=1e-9))
    personal = cugraph.pagerank(
        on_gpu, personalization=([2, 7], [1, 3]), initial_guess=(plain.vertices, plain.values)
    )
    assert by_vertex(personal) == close(nx.pagerank(graph, 0.85, {2: 1, 7: 3}, 500, 1e-9))


def test_an_initial_guess_need_not_sum_to_one():
    graph = web()
    guess = list(graph), [1e6] * len(graph)
    found = cugraph.pagerank(upload(graph), initial_guess=guess, max_iterations=70)
    assert by_vertex(found) == close(nx.pagerank(graph, tol=1e-9))


@pytest.mark.parametrize("real", [None, np.float32])
def test_default_iterations_are_accurate_on_a_large_graph(real):
    matrix = two_hubs(5000)
    src, dst = (end.astype(np.int32) for end in matrix.nonzero())
    graph = cugraph.Graph(src, dst, real and np.ones(len(src), real))
    for found, field, expected in (
        (cugraph.pagerank(graph), "values", true_pagerank(matrix)),
        (cugraph.pagerank(graph, alpha=0.99), "values", true_pagerank(matrix, 0.99)),
        (cugraph.katz_centrality(graph, beta=1e-12), "values", true_katz(matrix, 0.1)),
        (cugraph.eigenvector_centrality(graph), "values", true_eigenvector(matrix)),
        (cugraph.hits(graph), "authorities", true_authorities(matrix)),
    ):
        values = getattr(found, field).numpy()
        assert values.dtype == np.float32
        assert np.abs(values - expected[found.vertices.numpy()]).sum() < 1e-4


def test_a_run_that_does_not_converge_says_so():
    on_gpu = upload(club())
    for algorithm in ("pagerank", "katz_centrality", "eigenvector_centrality", "hits"):
        with pytest.raises(cugraph.ConvergenceError, match="failed to converge"):
            getattr(cugraph, algorithm)(on_gpu, epsilon=1e-12, max_iterations=2)
    ranks = cugraph.pagerank(on_gpu, epsilon=1e-12, max_iterations=2, must_converge=False)
    assert (ranks.converged, ranks.iterations) == (False, 2)


def test_spectral_centralities():
    graph = web()
    on_gpu = upload(graph)
    katz = cugraph.katz_centrality(on_gpu, alpha=0.05, beta=2)
    assert by_vertex(katz) == close(nx.katz_centrality_numpy(graph, 0.05, weight="weight"))
    eigen = cugraph.eigenvector_centrality(on_gpu, epsilon=1e-9, max_iterations=500)
    assert by_vertex(eigen) == close(nx.eigenvector_centrality(graph, 500, 1e-9, weight="weight"))
    found = cugraph.hits(on_gpu, epsilon=1e-10, max_iterations=900)
    hubs, authorities = nx.hits(nx.DiGraph(list(graph.edges)))
    assert by_vertex(found, "hubs") == close(hubs)
    assert by_vertex(found, "authorities") == close(authorities)


@pytest.mark.parametrize("make", [club, web])
def test_betweenness(make):
    graph = make()
    on_gpu = upload(graph)
    for options in ({"normalized": False}, {"endpoints": True}):
        found = cugraph.betweenness_centrality(on_gpu, **options)
        assert by_vertex(found) == close(nx.betweenness_centrality(graph, **options))
    found, totals = cugraph.edge_betweenness_centrality(on_gpu), Counter()
    name = tuple if graph.is_directed() else frozenset
    for u, v, value in zip(*(b.numpy().tolist() for b in vars(found).values()), strict=True):
        totals[name((u, v))] += value
    assert totals == close({name(e): x for e, x in nx.edge_betweenness_centrality(graph).items()})


def test_betweenness_refuses_path_counts_that_would_overflow():
    def grid(side):
        graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
        nx.set_edge_attributes(graph, 1, "weight")
        return graph

    for algorithm in (cugraph.betweenness_centrality, cugraph.edge_betweenness_centrality):
        with pytest.raises(ValueError, match="can count with int32 ids; use int64 ids or"):
            algorithm(upload(grid(18)))
    for graph, ids, source in ((grid(18), np.int64, 0), (grid(18), np.int32, 1)):
        found = cugraph.edge_betweenness_centrality(upload(graph, ids), [source], normalized=False)
        hops = nx.single_source_shortest_path_length(graph, source)
        assert 2 * found.values.numpy().sum() == pytest.approx(sum(hops.values()))


@pytest.mark.parametrize("ids", [np.int32, np.int64])
@pytest.mark.parametrize("limit", [None, 2, 2**32 + 1, 2**64 - 1])
def test_bfs_depth_limits_survive_the_cast_to_the_id_type(ids, limit):
    graph = club()
    found = cugraph.bfs(upload(graph, ids), 5, depth_limit=limit, direction_optimizing=True)
    hops = nx.single_source_shortest_path_length(graph, 5, limit)
    assert by_vertex(found, "distances") == {v: hops.get(v, np.iinfo(ids).max) for v in graph}
    for v, before in by_vertex(found, "predecessors").items():
        assert hops[before] + 1 == hops[v] and v in graph[before] if hops.get(v) else before == -1


@pytest.mark.parametrize("sources", [[0, 3, 6], [6, 3, 0], [3, 6, 3, 0]])
def test_bfs_from_several_sources_in_any_order(sources):
    graph = cugraph.Graph([0, 1, 3, 4, 6, 6], [1, 2, 4, 5, 7, 8])
    cugraph.pagerank(graph)  # the transposed copy must not turn the arcs round
    hops = by_vertex(cugraph.bfs(graph, sources), "distances")
    assert [hops[v] for v in range(9)] == [0, 1, 2, 0, 1, 2, 0, 1, 1]


def test_sssp_includes_its_cutoff():
    graph = web()
    for cutoff in (np.inf, 4):
        found = cugraph.sssp(upload(graph, real=np.float32), 2, cutoff=cutoff)
        lengths = nx.single_source_dijkstra_path_length(graph, 2, cutoff)
        assert 4 in lengths.values()
        far = float(np.finfo(np.float32).max)
        assert by_vertex(found, "distances") == {v: lengths.get(v, far) for v in graph}


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_sssp_where_every_weight_is_zero(real):
    found = cugraph.sssp(cugraph.Graph([0, 1, 3], [1, 2, 0], np.zeros(3, real)), 0)
    assert by_vertex(found, "distances") == {0: 0, 1: 0, 2: 0, 3: np.finfo(real).max}
    assert by_vertex(found, "predecessors") == {0: -1, 1: 0, 2: 1, 3: -1}


def test_components():
    weak = cugraph.weakly_connected_components(upload(club()))
    assert groups(weak) == set(map(frozenset, nx.connected_components(club())))
    strong = cugraph.strongly_connected_components(upload(web()))
    assert groups(strong) == set(map(frozenset, nx.strongly_connected_components(web())))


@pytest.mark.parametrize("name", ["louvain", "leiden", "ecg"])
def test_communities(name):
    graph, seed = club(), {} if name == "louvain" else {"seed": 2**63 + 1}
    on_gpu = upload(graph)
    found = getattr(cugraph, name)(on_gpu, **seed)
    assert nx.community.modularity(graph, groups(found)) == pytest.approx(
        found.modularity, abs=0.05
    )
    assert found.modularity > 0.35
    assert groups(getattr(cugraph, name)(on_gpu, **seed)) == groups(found)
    assert len(groups(getattr(cugraph, name)(on_gpu, resolution=0.1, **seed))) < len(groups(found))


def test_ecg_takes_a_graph_without_weights():
    found = cugraph.ecg(upload(club(), real=None), seed=1)
    assert nx.community.modularity(club(), groups(found), weight=None) > 0.35


@pytest.mark.parametrize("real", [None, np.float32])
def test_triangles_cores_and_trusses(real):
    graph = club()
    on_gpu = upload(graph, real=real)
    assert by_vertex(cugraph.triangle_count(on_gpu)) == nx.triangles(graph)
    assert by_vertex(cugraph.core_number(on_gpu)) == nx.core_number(graph)
    core, truss = cugraph.k_core(on_gpu, 4), cugraph.k_truss(on_gpu, 4)
    assert arcs(core) == arcs_of(nx.k_core(graph, 4))
    assert arcs(truss) == arcs_of(nx.k_truss(graph, 4))
    assert (core.weights is None) == (truss.weights is None) == (real is None)
    assert arcs(cugraph.k_truss(on_gpu, 30)) == []


def test_similarity():
    graph = club()
    on_gpu, first, second = upload(graph), [5, 8, 5], [8, 104, 500]
    sets = [(set(graph[u]), set(graph[v])) for u, v in zip(first, second, strict=True)]
    for algorithm, formula in {
        cugraph.jaccard: lambda a, b: len(a & b) / len(a | b),
        cugraph.sorensen: lambda a, b: 2 * len(a & b) / (len(a) + len(b)),
        cugraph.overlap: lambda a, b: len(a & b) / min(len(a), len(b)),
    }.items():
        assert list(algorithm(on_gpu, first, second)) == close([formula(*pair) for pair in sets])
    assert (
        cugraph.jaccard(on_gpu, [5], [8], weighted=True)[0] != cugraph.jaccard(on_gpu, [5], [8])[0]
    )
    assert cugraph.jaccard(on_gpu, [], []).shape == (0,)


def test_subgraphs_trees_and_degrees():
    graph = club()
    on_gpu = upload(graph)
    assert arcs(cugraph.minimum_spanning_tree(on_gpu)) == arcs_of(nx.minimum_spanning_tree(graph))
    for found, expected in (
        (
            cugraph.ego_subgraphs(on_gpu, [53, 500], 2),
            [nx.ego_graph(graph, v, 2) for v in (53, 500)],
        ),
        (cugraph.ego_subgraphs(on_gpu, [53], 1000), [nx.ego_graph(graph, 53, 1000)]),
        (cugraph.ego_subgraphs(cugraph.Graph([4], [4]), [4, 4]), [nx.Graph([(4, 4)])] * 2),
        (
            cugraph.induced_subgraphs(on_gpu, [5, 8, 5, 11, 104, 11, 101, 104], [0, 4, 4, 8]),
            [graph.subgraph(group) for group in ([5, 8, 11], [], [11, 101, 104])],
        ),
    ):
        parts = [arcs(found, slice(*cut)) for cut in pairwise(found.offsets.numpy().tolist())]
        assert parts == list(map(arcs_of, expected))
    assert by_vertex(cugraph.degrees(on_gpu), "out_degrees") == dict(graph.degree)
    degrees = cugraph.degrees(upload(web()))
    assert by_vertex(degrees, "in_degrees") == dict(web().in_degree)
    assert by_vertex(degrees, "out_degrees") == dict(web().out_degree)


@pytest.mark.parametrize(
    "options", [{}, {"biased": True}, {"p": 4}, {"biased": True, "p": 4, "q": 0.5}]
)
def test_walks_follow_arcs_and_repeat_with_a_seed(options):
    graph = club()
    on_gpu, starts = upload(graph), [5, 104, 900]
    walks = cugraph.random_walks(on_gpu, starts, 6, seed=1, **options)
    paths = walks.paths.numpy().tolist()
    assert paths[2] == [900] + [-1] * 6 and [path[0] for path in paths] == starts
    for path, weights in zip(paths[:2], walks.weights.numpy().tolist(), strict=False):
        assert [graph[u][v]["weight"] for u, v in pairwise(path)] == weights
    again, other = (cugraph.random_walks(on_gpu, starts, 6, seed=s, **options) for s in (1, 2))
    assert again.paths.numpy().tolist() == paths != other.paths.numpy().tolist()


def test_node2vec_multiplies_the_weights_by_its_factors():
    arcs = [(0, 1, 3), (0, 2, 1), (1, 0, 2), (1, 2, 5), (1, 3, 1), (1, 4, 0)]
    graph = cugraph.Graph(*map(list, zip(*arcs, strict=True)))
    walks = cugraph.random_walks(graph, [0] * 2000, 2, biased=True, p=2, q=0.25, seed=1)
    shares = {path: n / 2000 for path, n in Counter(map(tuple, walks.paths.numpy())).items()}
    odds = {0: 2 / 2, 2: 5, 3: 1 / 0.25}
    expected = {(0, 2, -1): 0.25} | {(0, 1, v): 0.75 * x / 10 for v, x in odds.items()}
    assert shares == pytest.approx(expected, abs=0.03)


def test_force_atlas2_takes_arcs_as_edges():
    tree = nx.bfs_tree(nx.balanced_tree(3, 2), 0)
    nx.set_edge_attributes(tree, 1.0, "weight")
    start = list(tree), *np.random.default_rng(0).random((2, len(tree)), np.float32)
    found, expected = (
        cugraph.force_atlas2(upload(graph), max_iterations=3, start=start)
        for graph in (tree, tree.to_undirected())
    )
    assert by_vertex(found, "x") == pytest.approx(by_vertex(expected, "x"), rel=1e-2, abs=1e-2)


def test_neighbour_sampling():
    graph = club()
    on_gpu = upload(graph, real=None)
    assert cugraph.random_walks(on_gpu, [5], 2).weights is None
    assert arcs(cugraph.sample_neighbors(on_gpu, [8], [-1])) == sorted(graph.edges(8))
    assert arcs(cugraph.sample_neighbors(on_gpu, [500], [3], replace=True)) == [(500, 501)] * 3
    sample = cugraph.sample_neighbors(upload(graph), [5], [3, 1], biased=True, seed=3)
    assert len(set(arcs(sample))) == 6 and set(arcs(sample)) < set(arcs_of(graph))


def test_force_atlas2_draws_neighbours_together():
    graph = nx.barbell_graph(6, 0)
    nx.set_edge_attributes(graph, 1.0, "weight")
    on_gpu = upload(graph, real=np.float32)
    first = cugraph.force_atlas2(on_gpu, max_iterations=60, seed=1)
    found = cugraph.force_atlas2(on_gpu, max_iterations=60, start=first)
    x, y = by_vertex(found, "x"), by_vertex(found, "y")

    def mean_length(edges):
        return np.mean([np.hypot(x[u] - x[v], y[u] - y[v]) for u, v in edges])

    assert mean_length(graph.edges) < 0.7 * mean_length(nx.non_edges(graph))


def test_the_rules_for_building_hold_in_both_storages():
    graph = cugraph.Graph(
        [0, 1, 1, 2], [1, 0, 2, 2], [1.0, 3.0, 5.0, 9.0], symmetrize=True, drop_self_loops=True
    )
    edges = graph.edges()
    assert arcs(edges) == [(0, 1), (1, 0), (1, 2), (2, 1)]
    assert sorted(edges.weights) == [2, 2, 5, 5] and graph.symmetric and graph.weighted

    repeated = cugraph.Graph([0, 0, 0], [1, 1, 2], [1.0, 9.0, 1.0], drop_multi_edges=True)
    kept = by_vertex(cugraph.sssp(repeated, 0), "distances")[1]
    expected = nx.DiGraph([(0, 1, {"weight": kept}), (0, 2, {"weight": 1})])
    assert by_vertex(cugraph.pagerank(repeated)) == close(nx.pagerank(expected))
