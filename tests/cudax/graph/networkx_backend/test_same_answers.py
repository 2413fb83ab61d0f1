"""Each exact function gives what NetworkX gives: values, types, order and exceptions."""

import random
from collections.abc import Iterator
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from clcuda.cudax._networkx_info import FUNCTIONS, SUBJECTS
from clcuda.cudax.graph.networkx_backend.signatures import original

WEIGHTS = {
    "none": None,
    "ties": [0, 1, 1, 2, 3],
    "floats": [0.1, 0.2, 0.3, 0.5],
    "mixed": [1, 1.0, 2, 0.5, None],
    "negative": [-1, 2, 3, 3, 4, 5, 5],
}
NAMES = int, lambda v: 3 * v, lambda v: -(10**12) * v, str, lambda v: (v, "x")


def graphs(kind, weights):
    for seed in range(8):
        draw, name = random.Random(seed), NAMES[seed % len(NAMES)]
        G, nodes = kind(title="t"), [name(v) for v in draw.sample(range(12), 12)]
        G.add_nodes_from(nodes, colour="red")
        for _ in range(draw.choice([6, 14, 30])):
            ends = draw.choices(range(12), k=2) if seed % 3 else sorted(draw.sample(range(12), 2))
            weight = weights and draw.choice(weights)
            G.add_edge(*(nodes[v] for v in ends), **({} if weight is None else {"weight": weight}))
        yield G.subgraph(nodes[1:]) if seed == 7 else G


def spelt(value):
    if isinstance(value, Iterator):
        return "iterator", [spelt(item) for item in value]
    if isinstance(value, nx.Graph):
        return repr((type(value), value.graph, value._node, value._adj))
    if sparse.issparse(value):
        return type(value), spelt(value.toarray().round(12))
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    return sorted(map(repr, value)) if type(value) is set else repr(value)


def outcome(name, *args, **kwargs):
    try:
        return spelt(original(name)(*args, **kwargs))
    except (nx.NetworkXException, KeyError, ValueError, ZeroDivisionError) as error:
        return type(error)


def calls(G):
    a, b, *rest = list(G)[1:]

    def each(names, *given):
        return [(name, args) for name in names.split() for args in given]

    yield from each(
        """connected_components weakly_connected_components is_arborescence is_branching is_tree
        is_connected is_forest is_strongly_connected is_weakly_connected number_connected_components
        number_strongly_connected_components number_weakly_connected_components degree_centrality
        in_degree_centrality out_degree_centrality isolates number_of_isolates overall_reciprocity
        transitivity tournament_matrix all_pairs_bellman_ford_path shortest_path
        all_pairs_bellman_ford_path_length shortest_path_length reverse complement core_number""",
        (),
    )
    yield from each("reciprocity triangles", (), (a,), ([b, "absent", a],))
    yield from each("k_truss", (2,), (3,))
    yield from each("jaccard_coefficient", ([(a, b), (b, rest[0]), (a, a)],))
    yield from each("adjacency_matrix to_scipy_sparse_array to_numpy_array", (), (rest[::-1],))
    yield from each("biadjacency_matrix", (rest,), ([b, a], rest), ([a, a],))
    for name in (name for name in SUBJECTS if name.startswith("all_pairs_")):
        yield from each(name, (), (1.5,)) if "bellman" not in name else ()
    yield from each(
        """ancestors descendants node_connected_component bfs_layers bfs_edges generic_bfs_edges
        bfs_successors single_source_bellman_ford single_source_bellman_ford_path shortest_path
        single_source_bellman_ford_path_length single_source_dijkstra""",
        *((node,) for node in (a, b, "absent")),
    )
    yield from each(
        """single_source_shortest_path single_source_shortest_path_length bfs_predecessors ego_graph
        single_target_shortest_path single_target_shortest_path_length descendants_at_distance
        single_source_dijkstra_path single_source_dijkstra_path_length bfs_successors""",
        *((a, cutoff) for cutoff in (None, -1, 0, 0.3, Fraction(3, 10), 1.5, 2)),
    )
    yield from each("bfs_edges bfs_tree", (a, True), (b, False, 2))
    yield "bfs_layers", ([a, b, a],)
    yield from each("ego_graph", (a, 2, False, True), (a, 2, True, True, "weight"))
    yield from each(
        """has_path dijkstra_path dijkstra_path_length bellman_ford_path bellman_ford_path_length
        single_source_dijkstra single_source_bellman_ford shortest_path_length
        lowest_common_ancestor""",
        *((a, b), (a, a), (a, "absent"), (rest[-1], rest[-2])),
    )
    for method in "dijkstra", "bellman-ford":
        yield from each("shortest_path shortest_path_length", (None, a, "weight", method))
        yield "shortest_path_length", (a, b, "weight", method)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_the_answers_are_those_of_networkx(kind, weights):
    declined = set()
    for G in graphs(kind, WEIGHTS[weights]):
        for name, args in calls(G):
            try:
                ours = outcome(name, G, *args, backend="clcuda")
            except NotImplementedError:
                declined.add(name)
            else:
                theirs = outcome(name, G, *args)
                if (name, theirs) != ("biadjacency_matrix", ValueError):  # for a matrix of zeros
                    assert ours == theirs, (name, args, G.edges(data=True))
    expected = {"transitivity", "triangles", "to_numpy_array"}
    if kind is not nx.DiGraph:
        expected |= {"reciprocity", "overall_reciprocity"}
    if weights == "negative":
        expected |= {name for name in FUNCTIONS if "dijkstra" in name}
        expected |= {"shortest_path", "shortest_path_length", "ego_graph"}
    assert declined <= expected


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_sums_of_floats_agree_but_for_rounding(kind):
    for G in graphs(kind, [1, 2, 2, 3]):
        cases = [
            ("edge_betweenness_centrality", {"weight": "weight"}),
            ("edge_betweenness_centrality", {"k": 5, "seed": 1}),
            ("bipartite_betweenness_centrality", {"nodes": list(G)[:4]}),
        ]
        if kind is not nx.MultiGraph:
            cases += [("average_clustering", {"weight": "weight"}), ("clustering", {})]
        for name, options in cases:
            ours, theirs = (original(name)(G, **options, backend=b) for b in ("clcuda", None))
            assert ours == pytest.approx(theirs), name
            assert not isinstance(theirs, dict) or list(ours) == list(theirs)


def test_a_path_between_two_nodes_is_one_of_the_shortest():
    G = nx.grid_2d_graph(4, 5)
    for function in nx.shortest_path, nx.bidirectional_shortest_path:
        path = function(G, (0, 0), (3, 4), backend="clcuda")
        assert path in list(nx.all_shortest_paths(G, (0, 0), (3, 4)))


def test_a_long_negative_cycle_is_found():
    G = nx.cycle_graph(50_000, nx.DiGraph)
    G.add_edge("start", 0)
    G[7][8]["weight"] = -49_999
    assert nx.bellman_ford_path_length(G, "start", 9, backend="clcuda") == -49_990
    G[7][8]["weight"] -= 1
    with pytest.raises(nx.NetworkXUnbounded):
        nx.bellman_ford_path_length(G, "start", 9, backend="clcuda")


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_a_constructor_that_names_the_backend_gives_an_ordinary_graph(kind):
    edges = [(1, 2), (2, 1), (1, 2)]
    G = kind(edges, day="Friday", backend="clcuda")
    assert type(G) is kind and nx.utils.graphs_equal(G, kind(edges, day="Friday"))


def test_every_function_is_one_that_networkx_dispatches_to_us():
    for name in FUNCTIONS:
        assert original(name).name == name and "clcuda" in original(name).backends
    assert nx.utils.graphs_equal(nx.wheel_graph(6, backend="clcuda"), nx.wheel_graph(6))
    G = nx.path_graph(2)
    nx.relabel_nodes(G, {0: "a"}, copy=False, backend="clcuda")
    assert set(G) == {"a", 1}
