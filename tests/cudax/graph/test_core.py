"""Building a graph from arrays and from other libraries' objects."""

import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from clcuda.cudax.graph import Graph, UnknownVertexError, csr
from tests.support.graph_edges import edges_of

pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")

RULES = {"min": min, "max": max, "sum": sum, "first": lambda ws: ws[0], "last": lambda ws: ws[-1]}
SPELLINGS = [int, lambda v: v * 10**12 - 5, lambda v: 2**63 + v, lambda v: 2**70 * v, "v{}".format]


def rows_of(graph, rows):
    """Each arc of a CSR, by id, once its neighbours are seen to ascend."""
    pairs = list(zip(rows.rows().tolist(), rows.indices.tolist(), strict=True))
    assert pairs == sorted(set(pairs)) and rows.indices.dtype == rows.offsets.dtype == np.int32
    ids = graph.vertices.tolist()
    return {(ids[u], ids[v]): w for (u, v), w in zip(pairs, rows.weights.tolist(), strict=True)}


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(-9, 9)), max_size=30),
    st.lists(st.integers(0, 10), unique=True),
    st.sampled_from(SPELLINGS),
    st.sampled_from(sorted(RULES)),
    st.booleans(),
    st.booleans(),
)
def test_the_rows_match_a_dictionary_of_the_edges(edges, listed, spell, rule, directed, loops):
    edges, listed = [(spell(u), spell(v), w) for u, v, w in edges], list(map(spell, listed))
    expected = {}
    for u, v, w in edges:
        for arc in {(u, v)} if directed else {(u, v), (v, u)}:
            if loops or u != v:
                expected.setdefault(arc, []).append(w)
    expected = {arc: RULES[rule](weights) for arc, weights in expected.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csr, "_STEP", 4)
        columns = ([edge[i] for edge in edges] for i in range(3))
        options = {"duplicates": rule, "self_loops": "keep" if loops else "drop"}
        graph = Graph.from_edges(*columns, listed, directed, **options)
        assert rows_of(graph, graph._csr) == expected
        assert rows_of(graph, graph._transpose) == {(v, u): w for (u, v), w in expected.items()}
    rest = sorted({end for u, v, _ in edges for end in (u, v)} - set(listed))
    assert graph.vertices.tolist() == listed + rest
    assert [graph.index(v) for v in listed + rest] == list(range(len(graph)))
    assert spell(11) not in graph
    assert graph.num_edges == len({arc if directed else frozenset(arc) for arc in expected})


@pytest.mark.parametrize(("rule", "weight"), [("min", 2), ("sum", 7)])
def test_an_undirected_edge_given_twice(rule, weight):
    graph = Graph.from_edges([0, 1], [1, 0], [5, 2], duplicates=rule)
    assert graph.csr()[2].tolist() == [weight, weight]


def test_random_pairs_are_edges_though_some_meet_their_opposite():
    for count, size in ((20, 100), (300, 2000), (10**4, 10**5)):
        src, dst = (count * np.random.default_rng(count).random((2, size)) ** 2).astype(int)
        assert Graph.from_edges(src, dst).num_edges == len(set(map(frozenset, np.c_[src, dst])))


def test_a_matrix_that_is_not_symmetric_does_not_lose_a_triangle():
    with pytest.raises(ValueError, match=r"weights 1.0 and 9.0"):
        Graph.from_scipy(scipy.sparse.csr_array([[0, 1], [9, 0]]), directed=False)


def test_summing_unweighted_edges_counts_them():
    graph = Graph.from_edges([0, 1, 1], [1, 0, 2], duplicates="sum")
    assert edges_of(graph) == {(0, 1): 2, (1, 2): 1}


def test_types_come_back_as_given():
    small = Graph.from_edges(np.int8([-128, 127]), np.int8([127, 0]), np.float32([1, 2]))
    assert small.vertices.dtype == np.int8 and small.csr()[2].dtype == np.float32
    assert small.vertices.tolist() == [-128, 0, 127] and 1000 not in small
    big = Graph.from_edges(np.uint64([2**64 - 1, 2**53 + 1]), np.int64([-1, 2**53]))
    assert big.vertices.tolist() == [-1, 2**53, 2**53 + 1, 2**64 - 1]
    mixed = Graph.from_edges([1, "1", (0, 1)], np.array(["007", "NA", ""]))
    assert mixed.vertices.tolist() == [1, "1", (0, 1), "007", "NA", ""]


def test_a_graph_shares_nothing_with_its_inputs():
    src, weights, listed = np.int32([0, 1]), np.array([1.0, 2.0]), np.arange(3)
    graph = Graph.from_edges(src, src + 1, weights, listed, directed=True)
    src[:], weights[:], listed[:] = 9, 9, 9
    for copy in (graph, pickle.loads(pickle.dumps(graph))):
        assert edges_of(copy) == {(0, 1): 1, (1, 2): 2} and copy.directed
        assert not any(array.flags.writeable for array in (copy.vertices, *copy.csr()))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0], [1, 2]), {}, "src has 1 ids but dst has 2"),
        (([0], [1], [1, 2]), {}, "there are 1 edges"),
        (([0, 1], [1, 2], [1, np.nan]), {}, r"weights\[1\] is NaN"),
        (([0], [1], [None]), {}, "NaN or missing"),
        (([0], [1], [np.inf]), {}, "infinite"),
        (([0], [1], ["1"]), {}, "real numbers"),
        (([0, 0], [1, 1], [1e308, 1e308]), {"duplicates": "sum"}, "overflows"),
        ((["a", None], ["b", "c"]), {}, r"src\[1\] is a missing value"),
        ((np.array([0.5]), [1]), {}, "no exact integer"),
        ((np.ma.array([0], mask=True), [1]), {}, "missing value"),
        (([[0]], [1]), {}, "must hash"),
        (("ab", "cd"), {}, "a sequence of ids"),
        (([0], [1], None, [1, 1]), {}, "lists 1 more than once"),
        (([0], [1], None, range(10**12)), {}, "more than the limit"),
        ((["a", "b"], ["b", "a"]), {"duplicates": "error"}, r"\('a', 'b'\) occurs more than"),
        (([0, 4], [1, 4]), {"self_loops": "error"}, "vertex 4 has a self loop"),
        (([0], [1]), {"duplicates": "mean"}, "duplicates must be one of"),
        (([0], [1]), {"directed": "no"}, "directed must be one of"),
    ],
)
def test_bad_edges_are_refused(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Graph.from_edges(*arguments, **options)


def test_an_unknown_id_points_to_its_twin():
    with pytest.raises(UnknownVertexError, match=r"^vertex '1' is not in the graph; 1 is$"):
        Graph.from_edges([0], [1]).index("1")


def test_a_negative_weight_is_named():
    with pytest.raises(ValueError, match=r"sssp .* edge \('b', 'c'\) weighs -2"):
        Graph.from_edges(list("ab"), list("bc"), [1, -2])._require_nonnegative("sssp")


def test_scipy_matrices():
    matrix = scipy.sparse.coo_array(([1.0, 2.0, 5.0], ([0, 0, 2], [1, 1, 0])), shape=(4, 4))
    graph = Graph.from_scipy(matrix, list("dcba"))
    assert graph.directed and graph.vertices.tolist() == list("dcba") and matrix.nnz == 3
    assert edges_of(graph) == {("d", "c"): 3, ("b", "d"): 5}
    both = Graph.from_scipy(matrix + matrix.T, duplicates="sum")
    assert not both.directed and edges_of(both) == {(0, 1): 3, (0, 2): 5}
    assert Graph.from_scipy(matrix + matrix.T, directed=True).num_edges == 4
    assert not Graph.from_scipy(matrix.astype(bool)).weighted
    with pytest.raises(ValueError, match="square"):
        Graph.from_scipy(scipy.sparse.csr_array((2, 3)))


def test_networkx_graphs_keep_any_ids_in_their_order():
    source = nx.MultiDiGraph([((0, 1), frozenset("x"), {"cost": 4}), ((0, 1), frozenset("x"))])
    source.add_nodes_from([2.5, "lone"])
    graph = Graph.from_networkx(source, "cost", duplicates="sum")
    assert graph.directed and graph.vertices.tolist() == list(source)
    assert edges_of(graph) == {((0, 1), frozenset("x")): 5}
    assert not Graph.from_networkx(source).weighted


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table])
def test_data_frames(make):
    columns = {"note": ["x", "y"], "To": ["b", "NA"], "From": ["a", "007"], "km": [1.5, 2]}
    graph = Graph.from_dataframe(make(columns), directed=True)
    assert edges_of(graph) == {("a", "b"): 1.5, ("007", "NA"): 2}
    with pytest.raises(ValueError, match="could be 'km' or 'age'; choose with weight="):
        Graph.from_dataframe(make(columns | {"age": [1, 2]}))
    chosen = Graph.from_dataframe(make(columns), "note", 1, False, directed=True)
    assert edges_of(chosen) == {("x", "b"): None, ("y", "NA"): None}
    with pytest.raises(ValueError, match=r"b\[1\] is a missing value"):
        Graph.from_dataframe(make({"a": [1, 2], "b": [2, None]}))


@pytest.mark.parametrize("kind", [list, iter, np.array, pd.Series, pa.array])
def test_a_mask_does_not_pass_for_the_ids_0_and_1(kind):
    graph = Graph.from_edges([0, 1], [1, 2])
    assert graph.subgraph(kind([1, 0, 1])).vertices.tolist() == [0, 1]
    with pytest.raises(TypeError, match="not a mask"):
        graph.subgraph(kind([True, False, True]))
