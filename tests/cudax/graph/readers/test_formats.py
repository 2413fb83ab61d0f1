"""Matrix Market, METIS, KONECT, SNAP and Parquet, and the public graphs."""

import gzip
import io
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from clcuda.cudax.graph import Graph, GraphFileError, read
from tests.support.graph_edges import edges_of
from tests.support.public_graphs import public_graph

pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def matrix_of(graph):
    offsets, indices, weights = graph.csr()
    values = np.ones(len(indices)) if weights is None else weights
    return scipy.sparse.csr_array((values, indices, offsets), shape=(len(graph),) * 2, copy=True)


@pytest.mark.parametrize("storage", [np.array, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    ("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)]
)
def test_matrix_market_files_that_scipy_writes(load, storage, symmetry, sign):
    dense = np.array([[2, 0, 1.5, 0], [7, 0, 0, 0], [0, -3, 0, 0], [0, 0, 0, 0]])
    dense, file = dense + sign * dense.T, io.BytesIO()
    scipy.io.mmwrite(file, storage(dense), symmetry=symmetry)
    for directed in (None, True):
        graph = load(gzip.compress(file.getvalue()), directed=directed)
        assert graph.vertices.tolist() == [1, 2, 3, 4] and graph.directed == (directed or sign != 1)
        np.testing.assert_array_equal(matrix_of(graph).toarray(), dense)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("% note\n4 2\n2\n1 4\n% note\n\n2\n", {(1, 2): None, (2, 4): None}),
        ("4 1 1\n2 5\n1 5\n\n", {(1, 2): 5}),
        ("4 1 111 2\n1 8 9 3 5\n1 8 9\n1 8 9 1 5\n1 8 9\n", {(1, 3): 5}),
    ],
)
def test_metis(load, text, expected):
    graph = load(text, "g.graph")
    assert len(graph) == 4 and edges_of(graph) == expected
    assert load(text, format="metis", directed=True).num_edges == 2 * len(expected)


def test_konect_and_snap_say_their_own_direction(load):
    graph = load("% asym posweighted\n% 2 4 4\n1 2  0.5\t99\n2 1  3\t100\n")
    assert graph.directed and len(graph) == 4 and edges_of(graph) == {(1, 2): 0.5, (2, 1): 3}
    sides = load("% bip unweighted\n1 1\n2 1\n")
    assert set(edges_of(sides)) == {("L1", "R1"), ("L2", "R1")} and not sides.directed
    with pytest.warns(UserWarning, match="promises 5 edges, but it holds 1"):
        assert load("# Directed graph: x\n# Nodes: 2 Edges: 5\n1\t2\n").directed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.mtx", BANNER + f"{10**15} {10**15} 1\n1 1 1\n", "line 2: .* the limit is"),
        ("g.mtx", BANNER + f"{2**31 - 1} {2**31 - 1} 1\n1 1 1\n", "line 2: .* vertices=range"),
        ("g.mtx", BANNER + f"2 2 {10**18}\n1 1 1\n", "line 2: .* but the file holds 1"),
        ("g.mtx", BANNER.replace("coordinate", "array") + "999999 999999\n1\n", "holds 1"),
        ("g.mtx", BANNER + "2 3 0\n", "square"),
        ("g.mtx", BANNER + "2 2 1\n0 1 1\n", "line 3: '0' is not a vertex from 1 to 2"),
        ("g.mtx", BANNER + "2 2 1\n1 1 NaN\n", "line 3: the weight is NaN"),
        ("g.mtx", BANNER + "2 2 1\n1 1\n", "line 3: .* has 2 fields"),
        ("g.mtx", BANNER.replace("real", "complex"), "complex"),
        ("g.mtx", BANNER, "sizes is missing"),
        ("g.mtx", "3 3 1\n1 2 1\n", "MatrixMarket line is missing"),
        ("g.graph", f"{10**12} 1\n2\n1\n", "line 1: .* the limit is"),
        ("g.graph", f"{10**9} 1\n2\n1\n", "but the file has 2"),
        ("g.graph", "2 5\n2\n1\n", "promises 5 edges"),
        ("g.graph", "3 1\n2\n\n1\n", "both its ends"),
        ("g.graph", "2 1 1\n2 5\n1 6\n", "both its ends"),
        ("g.graph", "2 1\n2\n3\n", "line 3: '3' is not a vertex"),
        ("g.graph", "2 1 1\n2\n1 6\n", "line 2: the last neighbour has no weight"),
        ("g.graph", "1 2\n2 3\n3 1\n", "format='edgelist'"),
        ("out.g", f"% sym unweighted\n% 1 {10**9} {10**9}\n1 2\n", "line 2: .* vertices=range"),
        ("out.g", "% asym dynamic\n1 2 -1 5\n", "added and removed"),
    ],
)
def test_false_headers_and_broken_entries(load, name, text, message):
    with pytest.raises(GraphFileError, match=message):
        load(text, name)


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_parquet(load, monkeypatch):
    numbers = parquet(w=np.float32([1, 2]), dst=np.uint64([2**63, 1]), src=np.int8([1, -2]))
    for content in (numbers, gzip.compress(numbers)):
        graph = load(content, directed=True)
        assert edges_of(graph) == {(1, 2**63): 1, (-2, 1): 2} and graph.csr()[2].dtype == np.float32
    words = parquet(a=pa.array(["1", "2"]).dictionary_encode(), b=["2", "3"])
    assert set(edges_of(load(words))) == {("1", "2"), ("2", "3")}
    for content, message in (
        (parquet(a=[1, None], b=[1, 2]), "row 2 has no a"),
        (parquet(a=[1], b=[2], weight=[np.nan]), "row 1 has a NaN"),
        (parquet(a=[1], b=[[2, 3]]), "each b is a list"),
        (numbers[:-20], "damaged"),
    ):
        with pytest.raises(GraphFileError, match=message):
            load(content)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"\.\[graph\]"):
        load(numbers)


@pytest.mark.parametrize("sources", [pd.RangeIndex(1, 12, 4), pd.Index([1, 9, 5])])
def test_a_pandas_index_may_hold_the_sources(load, sources):
    def from_parquet(frame, **options):
        return load(frame.to_parquet(), **options)

    frame = pd.DataFrame({"dst": [2, 6, 3], "km": [3.0, 4.0, 5.0]}, index=sources)
    expected = dict(zip(zip(sources, frame.dst, strict=True), frame.km, strict=True))
    for make in (from_parquet, Graph.from_dataframe):
        assert edges_of(make(frame.rename_axis("src"), directed=True)) == expected
        with pytest.raises(ValueError, match="could be the index 'town'"):
            make(frame.rename_axis("town"))
        assert edges_of(make(frame.rename_axis("town"), source="town", directed=True)) == expected
        assert make(frame.assign(src=sources).rename_axis("road")).num_edges == 3


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("cugraph/email-Eu-core.csv", (1005, 25571, 986, 803, 105461)),
        ("networkit/wiki-Vote.txt", (7115, 103689, 7066, 1300, 608389)),
        ("cugraph/karate.csv", (34, 156, 34, 34, 45)),
        ("cugraph/karate.mtx", (34, 156, 34, 34, 45)),
        ("lagraph/jagmesh7.mtx", (1138, 7450, 1138, 1138, 2016)),
    ],
)
def test_public_graphs_have_their_published_figures(name, figures):
    graph = read(public_graph(name), directed=True)
    matrix = matrix_of(graph)
    weak, strong = (
        np.bincount(connected_components(matrix, connection=kind)[1]).max()
        for kind in ("weak", "strong")
    )
    upper = scipy.sparse.triu(matrix + matrix.T, 1).astype(bool).astype(int).tocsr()
    assert (len(graph), graph.num_edges, weak, strong, (upper @ upper * upper).sum()) == figures


@pytest.mark.parametrize(
    ("name", "options", "figures"),
    [
        ("networkit/power.graph", {}, (4941, 6594, False)),
        ("networkit/foodweb-baydry.konect", {}, (128, 2137, True)),
        ("networkit/chesapeake.mtx", {}, (39, 170, False)),
        ("lagraph/west0067.mtx", {}, (67, 294, True)),
        ("cugraph/karate_str.mtx", {}, (34, 78, False)),
        ("graphalytics/example/example-directed.e", {"directed": True}, (10, 17, True)),
        ("graphalytics/example/example-undirected-input", {"format": "adjacency"}, (9, 12, False)),
    ],
)
def test_public_files_of_each_format(name, options, figures):
    graph = read(public_graph(name), **options)
    assert (len(graph), graph.num_edges, graph.directed) == figures


def test_an_empty_adjacency_list_is_refused(load):
    with pytest.raises(GraphFileError, match="holds no vertices"):
        load("# nothing\n", format="adjacency")
