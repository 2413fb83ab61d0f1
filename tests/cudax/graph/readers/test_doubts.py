"""A table that would lose or gain data as an undirected, weighted list of edges is refused."""

import io

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax.graph import Graph, GraphFileError, read, strongly_connected_components
from tests.support.graph_edges import edges_of
from tests.support.public_graphs import public_graph

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


@pytest.fixture(params=["text", "parquet", "frame"])
def table(request, load):
    """Reads a CSV text with a header as itself, or by way of pandas."""

    def table(text, **options):
        if request.param == "text":
            return load(text, **options)
        frame = pd.read_csv(io.StringIO(text))
        if request.param == "frame":
            return Graph.from_dataframe(frame, **options)
        return load(frame.to_parquet(), **options)

    return table


def test_weights_that_conflict(table):
    text = "src,dst,w\na,b,1\nb,a,9\n"
    with pytest.raises(ValueError, match=r"weights 1.0 and 9.0; .*directed=True.*duplicates="):
        table(text)
    assert edges_of(table(text, directed=True)) == {("a", "b"): 1, ("b", "a"): 9}
    assert edges_of(table(text, duplicates="min")) == {("a", "b"): 1}
    assert edges_of(table(text.replace("9", "1"))) == {("a", "b"): 1}
    with pytest.raises(ValueError, match=r"9.0; choose with duplicates="):
        table(text.replace("b,a", "a,b"), directed=True)


def test_arcs_are_not_taken_for_edges(table):
    arcs = [(v, v + 1) for v in range(30)] + [(v + 1, v) for v in range(20)] + [(3, 3), (0, 1)]
    text = "src,dst\n" + "".join(f"{u},{v}\n" for u, v in arcs)
    with pytest.raises(ValueError, match=r"80% of the pairs .*directed=True"):
        table(text)
    assert (table(text, directed=True).num_edges, table(text, directed=False).num_edges) == (51, 31)


def test_a_file_may_say_that_it_is_undirected(load):
    with pytest.raises(GraphFileError, match="directed=True"):
        load("1 2 3\n2 1\n", format="adjacency")
    for note in ("# Undirected graph: x\n", "% sym unweighted\n"):
        assert load(note + "1 2\n2 1\n2 3\n").num_edges == 2


def test_who_wrote_to_whom():
    path = public_graph("cugraph/email-Eu-core.csv")
    with pytest.raises(GraphFileError, match="directed=True"):
        read(path)
    with pytest.raises(ValueError, match="directed=True"):
        Graph.from_edges(*np.loadtxt(path).T)
    assert len(strongly_connected_components(read(path, directed=True)).sizes()) == 203


def test_the_type_column_is_read_to_its_end(table):
    text = "Source,Target,Type\n" + "".join(f"{v},{v + 1},Directed\n" for v in range(300))
    assert table(text).directed
    with pytest.raises(ValueError, match="both directed and undirected"):
        table(text + "0,5,Undirected\n")


@pytest.mark.parametrize(
    ("first", "kind"),
    [
        (1082040961, "Unix times"),
        (1082040961.25, "Unix times"),
        (1082040961000, "Unix times"),
        (1082040961000000000, "Unix times"),
        (20240501, "dates"),
        (20240501120000, "dates"),
        (1995, "years"),
    ],
)
def test_times_are_not_taken_for_weights(table, load, first, kind):
    body = "".join(f"{v},{v + 1},{first + v}\n" for v in range(6))
    with pytest.raises(GraphFileError, match=rf"line 1: column 2 looks like {kind}.* weight=2,"):
        load(body)
    with pytest.raises(ValueError, match=f"looks like {kind}.* weight='time'"):
        table("a,b,time\n" + body)
    assert not table("a,b,time\n" + body, weight=False).weighted
    for graph in (load(body, weight=2), table("a,b,cost\n" + body)):
        assert edges_of(graph)[0, 1] == first


def test_what_is_no_time_is_a_weight_unless_it_is_an_id(table):
    for values in ([10**9, 10**9], [35, 1082040961], [2000, 1990]):
        assert table("a,b,time\n1,2,{}\n2,3,{}\n".format(*values)).weighted
    assert table("a,b,paid\n1,2,3\n").weighted
    assert not any(table(f"a,b,{name}\n1,2,3\n").weighted for name in ("order_id", "orderId"))


@pytest.mark.parametrize(
    "graph",
    [
        nx.complete_graph(3),
        nx.path_graph(3, nx.DiGraph),
        nx.path_graph(2, nx.DiGraph),
        nx.karate_club_graph(),
        nx.cycle_graph(210),
        nx.cycle_graph("abc"),
    ],
    ids=str,
)
def test_a_matrix_is_not_taken_for_edges(load, graph):
    frame = nx.to_pandas_adjacency(graph, dtype=int)
    texts = [frame.to_csv(header=False, index=False)]
    if len(graph) > 2:
        texts += [frame.to_csv(index=False), frame.to_csv(), frame.rename(str, axis=1).to_parquet()]
    for content in texts:
        with pytest.raises(GraphFileError, match=f"adjacency matrix of {len(graph)} vertices"):
            load(content, weight=False)
    with pytest.raises(ValueError, match="adjacency matrix"):
        Graph.from_dataframe(frame)


def test_a_square_list_of_edges_is_read(load):
    for text in ("0 1\n1 2\n", "0 1\n1 0\n", "0 1 2\n1 2 3\n2 3 4\n", "0 1 1\n1 2 1\n2 0 1\n"):
        assert edges_of(load(text, directed=True)).keys() >= {(0, 1)}
    for options in ({"source": 0, "target": 1}, {"format": "edgelist"}):
        assert load("0,1,1\n1,0,1\n1,1,0\n", **options).num_edges == 2


def test_a_bipartite_graph_keeps_the_vertices_that_its_header_promises(load):
    assert set(load("% bip unweighted\n% 1 2 1\n1 1\n").vertices) == {"L1", "L2", "R1"}


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("dolphins", 159),
        ("karate", 78),
        ("karate_multi_edge", 78),
        ("netscience", 2742),
        ("polbooks", 441),
    ],
)
def test_public_files_that_list_each_edge_both_ways_need_no_option(name, edges):
    assert read(public_graph(f"cugraph/{name}.csv")).num_edges == edges
