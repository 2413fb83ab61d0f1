"""GraphML, GEXF, GML, Pajek, DIMACS and NetworkX's lists; lone vertices; formats that we name."""

import gzip
import io
import json

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax.graph import GraphFileError
from clcuda.cudax.graph.readers import collector, table, text


def edges(graph):
    sources, targets, weights = graph.edges()
    pairs = zip(sources.tolist(), targets.tolist(), strict=True)
    pairs = [pair if graph.directed else tuple(sorted(pair)) for pair in pairs]
    return dict(zip(pairs, [1] * len(pairs) if weights is None else weights.tolist(), strict=True))


def written(writer, graph):
    writer(graph, data := io.BytesIO())
    return data.getvalue()


WRITERS = [nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_pajek, nx.write_edgelist]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("ids", [(3, 10, 20, 7), ("Zoë", "a&b", "x<y", "z")])
@pytest.mark.parametrize("writer", WRITERS)
def test_what_networkx_writes(load, writer, ids, directed):
    (a, b, c, lone), theirs = ids, nx.DiGraph() if directed else nx.Graph()
    theirs.add_edges_from([(a, b, {"weight": 2.5}), (b, c), (c, c, {"weight": 4.0})])
    theirs.add_node(lone)
    is_list = writer is nx.write_edgelist
    ours = load(gzip.compress(written(writer, theirs)), "g", directed=directed if is_list else None)
    assert edges(ours) == {(a, b): 2.5, (b, c): 1, (c, c): 4} and ours.directed == directed
    assert set(ours.vertices) == set(ids[: 4 - is_list])


@pytest.mark.parametrize("writer", WRITERS)
def test_parallel_edges_are_not_merged_unasked(load, writer):
    data = written(writer, nx.MultiGraph([(1, 2, {"weight": 1.0}), (1, 2, {"weight": 9.0})]))
    with pytest.raises(GraphFileError, match="duplicates="):
        load(data)
    assert edges(load(data, duplicates="sum")) == {(1, 2): 10}


GRAPHML = """<graphml><key id="k" for="edge" attr.name="km" attr.type="double"><default>7</default>
</key><graph edgedefault="directed"><node id="a"/><node id="b">{}</node>
<edge source="a" target="b"/><edge source="b" target="a"><data key="k">2</data></edge></graph>{}
</graphml>"""
GEXF = """<gexf xmlns="http://www.gexf.net/1.3"><graph><nodes><node id="1"/><node id="2"/>
<node id="3"/></nodes><edges><edge source="2" target="1" {}/><edge source="2" target="3"/></edges>
</graph></gexf>"""
GML = """graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] # a 5" disk
edge [ source 2 target 1 {} ] edge [ source 2 target 3 ] ]"""
PAJEK = '*Network n\n*Vertices 3\n1 "New York" 0.1 0.2\n2 b\n3 "c"\n'


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (GRAPHML.format("", ""), {("a", "b"): 7, ("b", "a"): 2}),
        (GRAPHML.format("", "").encode("utf-16"), {("a", "b"): 7, ("b", "a"): 2}),
        (
            'Creator "me"\ngraph\n[ node [ id 1 label "x" ] node [ id 2 label "x" ]\n'
            "edge [ source 1 target 2 value 3 ] edge [ source 2 target 1 value 3 ] ]",
            {(1, 2): 3},
        ),
        (
            PAJEK + "*Edges\n1 2 5 c Blue\n*Arcs\n2 3\n*Partition p\n*Vertices 3\n1\n1\n2\n",
            {("New York", "b"): 5, ("b", "New York"): 5, ("b", "c"): 1},
        ),
        (GRAPHML.format("", "").replace('"edge"', '"all"'), {("a", "b"): 7, ("b", "a"): 2}),
        (GEXF.format('start="3"'), {(1, 2): 1, (2, 3): 1}),
        (GEXF.format('type="directed" weight="4"'), {(2, 1): 4, (2, 3): 1, (3, 2): 1}),
        (GML.format("directed 1"), {(2, 1): 1, (2, 3): 1, (3, 2): 1}),
        (GML.format("weight 1e-07"), {(1, 2): 1e-7, (2, 3): 1}),
        (GML.format('weight -25E3 note "edge [ 1e5"'), {(1, 2): -25000, (2, 3): 1}),
        (GML.format("weight 1.5e+20"), {(1, 2): 1.5e20, (2, 3): 1}),
        ("*vertices 3\r\n*Arcslist\r\n1 2 3\r\n", {(1, 2): 1, (1, 3): 1}),
        ("*Vertices 2\n*Matrix\n0 2\n0.0 1\n", {(1, 2): 2, (2, 2): 1}),
        ("*Vertices 3 1\n*Matrix\n0 4\n", {(1, 3): 4}),
        ("c roads\np sp 3 2\nc arcs\na 1 2 8\na 2 1 9\n", {(1, 2): 8, (2, 1): 9}),
        ("p edge 3 2\ne 2 1\ne 2 3\n", {(1, 2): 1, (2, 3): 1}),
        ("p max 2 1\nn 1 s\nn 2 t\na 1 2 5\n", {(1, 2): 5}),
        ("0 1 {}\n1 2 {'weight': np.float64(0.5), 'by': 'a, b'}\n", {(0, 1): 1, (1, 2): 0.5}),
        ("New York,Rome,{'cost': 3}\n", {("New York", "Rome"): 3}),
    ],
)
def test_files_as_others_write_them(load, content, expected):
    assert edges(load(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GRAPHML.format("", "<graph/>"), "2 graphs"),
        (GRAPHML.format('<graph><node id="c"/></graph>', ""), "flatten nested"),
        (GRAPHML.format("", "")[:-20], "line 3: the XML is damaged"),
        ("graph [\nnode [ id 1 ]\nedge [ source 1 target 2 ] ]", "as GML: .*undefined target"),
        (PAJEK + "*Arcs\n1 4\n", "line 7: '4' is not a vertex"),
        (PAJEK + "*Matrix\n1 1\n", "2 entries, not 9"),
        (PAJEK + PAJEK, "line 6: a second network"),
        ("p sp 3 2\na 1 2 8\n", "promises 2 edges"),
        ("p min 2 1\na 1 2 0 4 9\n", "weight='capacity'"),
        ("0 1 {'weight': 'heavy'}\n", "line 1: .*no finite number"),
        ("0 1 {'km': 1, 'lanes': 2}\n", "'km' or 'lanes'"),
        ("// mine\ndigraph G {\na -> b;\n}\n", "DOT"),
        (json.dumps({"nodes": [], "links": []}), "JSON"),
        ("<?xml version='1.0'?><gxl/>", "neither GraphML nor GEXF"),
        ("# a note\n0 2\n1 {}\n2 {}\n1 0\n2 0\n", "multiline adjacency list"),
        (GRAPHML.format("", "").replace(' target="b"', ""), "lacks a source or a target"),
        ("id,source,target\n1,a,b\n2\n3,b,c\n", "line 3: '2' has 1 field"),
        ("1 2 {}\n4", "line 2: '4' could be a row that was cut short"),
        ("nodedef>name VARCHAR\n", "GDF"),
        ("3\n1 2\n2 3\n", "line 1: '3' could be a title or a count"),
        ("1 2\n2 3\n4", "line 3: '4' could be a row that was cut short"),
        ("a,b\nb,c\nTotal of 2 rows\n", "line 3: .* 1 field"),
    ],
)
def test_a_refusal_names_its_cause(load, content, message):
    with pytest.raises(GraphFileError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("content", "options", "vertices"),
    [
        ("1 2 0.5\n7\n2 3 1\n9\n", {}, [1, 2, 3, 7, 9]),
        ("1\n2\n7\n1 2\n", {}, [1, 2, 7]),
        ("1 2 {}\n7\n2 3 {}\n", {}, [1, 2, 3, 7]),
        ("7\n1 2\n", {"format": "edgelist"}, [1, 2, 7]),
        ("from,to\nSan Jose\nNew York,Rome\n", {}, ["New York", "Rome", "San Jose"]),
    ],
)
def test_a_line_of_one_id_is_a_vertex(load, content, options, vertices):
    assert load(content, **options).vertices.tolist() == vertices


@pytest.mark.parametrize("content", [GEXF, GML])
def test_an_edge_that_is_read_as_an_arc_points_as_written(load, content):
    assert edges(load(content.format(""), directed=True)) == {(2, 1): 1, (2, 3): 1}


@pytest.mark.parametrize(("duplicates", "weight"), [("first", 5), ("last", 6)])
def test_repeated_edges_keep_their_order(load, duplicates, weight):
    content = GML.format("weight 5 ] edge [ source 1 target 2 weight 6")
    assert edges(load(content, duplicates=duplicates))[1, 2] == weight


def test_names_are_numbered_alike_in_bulk_and_row_by_row(load, monkeypatch):
    pytest.importorskip("pyarrow")
    pairs = np.random.default_rng(0).integers(0, 300, (3000, 2))
    names = [(f"http://é/{a}#x", f"http://é/{b}#x") for a, b in pairs]
    lines = [f'"{a}","{b}"' if n > 1500 else f"{a},{b}" for n, (a, b) in enumerate(names)]
    lines[700:700] = ["# a note", "zed"]
    monkeypatch.setattr(text, "PIECE", 4000)
    monkeypatch.setattr(table, "BULK_FROM", 0)
    monkeypatch.setattr(collector, "_LEAST_WAITING", 500)
    graph = load("source,target\n" + "\n".join(lines) + "\n", directed=True)
    assert set(edges(graph)) == set(names)
    assert graph.vertices.tolist() == sorted({"zed", *np.ravel(names).tolist()})
