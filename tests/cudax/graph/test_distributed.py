"""A graph that is read from many files onto Dask's workers gives NetworkX's answers."""

import gzip
import math

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax.graph import GraphFileError, read

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=2, processes=False, dashboard_address=None) as client:
        yield client


@pytest.mark.parametrize(("directed", "suffix"), [(True, "csv"), (False, "parquet")])
def test_each_algorithm(client, tmp_path, directed, suffix):
    from clcuda.cudax.graph.distributed import read_parts

    made = nx.gnm_random_graph(90, 130, seed=1, directed=directed)
    made = nx.relabel_nodes(
        made, lambda n: (f"v{n}" if n > 60 else str(n)) if directed else 7**9 * n
    )
    frame = nx.to_pandas_edgelist(made).assign(weight=[n % 5 / 2 + 0.5 for n in range(130)])
    made = nx.from_pandas_edgelist(frame, edge_attr=True, create_using=type(made))
    frame = frame.iloc[
        (frame.source.astype(str) + frame.target.astype(str)).str.count("v").argsort()
    ]
    for n in range(11):  # the first hold only ids that look like integers, and the last is empty
        getattr(frame[13 * n : 13 * n + 13], f"to_{suffix}")(
            tmp_path / f"{n}.{suffix}", index=False
        )
    (tmp_path / "_SUCCESS").write_text("done")
    graph, start = read_parts(tmp_path, directed), max(made, key=made.degree)
    distributed = pytest.importorskip("distributed")
    distributed.wait(graph.src)
    holders = client.who_has(distributed.futures_of(graph.src))
    assert graph.src.numblocks[0] >= 10 and len(set(map(tuple, holders.values()))) > 1
    assert dict(graph.pagerank(tol=1e-5)) == pytest.approx(nx.pagerank(made, tol=1e-5))
    hops, far = nx.shortest_path_length(made, start), nx.single_source_dijkstra(made, start)[0]
    assert dict(graph.bfs(start)) == dict.fromkeys(made, -1) | hops
    assert dict(graph.sssp(start)) == dict.fromkeys(made, math.inf) | far
    groups = nx.connected_components(made.to_undirected())
    assert set(map(frozenset, graph.weakly_connected_components().groups())) == set(
        map(frozenset, groups)
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("3,4,1\n", "only one has weights"),
        ("3,4\n", "only one has a header"),
        ("3,4\n5,,\n", "b.csv, line 2"),
    ],
)
def test_files_that_do_not_fit(client, tmp_path, second, message):
    from clcuda.cudax.graph.distributed import read_parts

    (tmp_path / "a.csv").write_text("target,source\n1,2\n")
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(GraphFileError, match=message):
        read_parts(tmp_path / "*.csv")


def test_a_file_with_no_edges_keeps_its_vertices(client, tmp_path):
    from clcuda.cudax.graph.distributed import read_parts

    nx.write_graphml(nx.Graph([(1, 2)]), tmp_path / "a.graphml")
    nx.write_graphml(nx.empty_graph(["lone"]), tmp_path / "b.graphml")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b""))
    assert dict(read_parts(tmp_path).bfs("1")) == {"1": 0, "2": 1, "lone": -1}


@pytest.mark.parametrize("second", ["Rome,Oslo,5\nNice,Lyon,6\n", "from,to,minutes\nNice,Lyon,6\n"])
def test_headers_must_agree(client, tmp_path, second):
    from clcuda.cudax.graph.distributed import read_parts

    (tmp_path / "a.csv").write_text("from,to,km\nOslo,Bergen,463\n")
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(GraphFileError, match="the same header"):
        read_parts(tmp_path, header=True)
    (tmp_path / "b.csv").write_text("KM,dst,src\n6,Oslo,Nice\n")
    assert read_parts(tmp_path, directed=True).sssp("Nice")["Bergen"] == 469


@pytest.mark.parametrize(
    ("weight", "options"),
    [
        (lambda u, v, n: "", {"directed": False}),
        (lambda u, v, n: "", {"directed": True, "duplicates": "sum"}),
        (lambda u, v, n: f",{u + v + 0.5}", {"directed": False, "self_loops": "drop"}),
        (lambda u, v, n: f",{n + 0.5}", {"directed": True, "duplicates": "last"}),
        (lambda u, v, n: f",{n + 0.5}", {"duplicates": "first"}),
    ],
)
def test_repeated_edges_are_merged_as_in_one_file(client, tmp_path, weight, options):
    from clcuda.cudax.graph.distributed import read_parts

    ends = np.random.default_rng(0).integers(10, 22, (200, 2))
    rows = [f"{u},{v}{weight(u, v, n)}\n" for n, (u, v) in enumerate(ends)]
    (tmp_path / "whole.txt").write_text("".join(rows))
    for n in range(10):
        (tmp_path / f"{n}.csv").write_text("".join(rows[20 * n : 20 * n + 20]))
    whole, parts = (
        read(tmp_path / "whole.txt", **options),
        read_parts(tmp_path / "*.csv", **options),
    )
    found = [parts.vertices[x.compute()] for x in (parts.src, parts.dst)]
    found += [] if parts.weights is None else [parts.weights.compute()]
    wanted = [x for x in whole.edges() if x is not None]
    assert sorted(zip(*found, strict=True)) == sorted(zip(*wanted, strict=True))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1,2,0.5\n", "2,1,1.5\n", r"edge \(1, 2\) has the weights 0.5 and 1.5"),
        ("1,2\n3,4\n5,6\n", "2,1\n7,8\n", "as in a directed graph"),
        ("1 2 1.500\n", "3 4 2,5\n", "decimal marks are"),
    ],
)
def test_what_read_refuses_is_refused_across_files(client, tmp_path, first, second, message):
    from clcuda.cudax.graph.distributed import read_parts

    (tmp_path / "a.csv").write_text(first)
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(GraphFileError, match=message):
        read_parts(tmp_path)
