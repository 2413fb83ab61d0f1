"""`clcuda graph`, the pipeline example and the graph benchmark, as their users run them."""

import csv
import json
import runpy
import sys
from pathlib import Path

import networkx as nx
import pytest

from clcuda.tools import graph_progress
from clcuda.tools.cli import main

ROOT = Path(__file__).resolve().parents[2]
KARATE = nx.karate_club_graph()


@pytest.fixture
def clcuda(capsys, tmp_path, monkeypatch):
    """Runs the command beside karate.txt, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(graph_progress, "_PATIENCE", 3600)
    nx.write_weighted_edgelist(KARATE, "karate.txt")
    return lambda line: (main(["graph", *line.split()]), *capsys.readouterr())


@pytest.mark.parametrize(
    "text, flags",
    [
        ("1 2 1082040961\n", ["--weight-column 2", "--no-weights"]),
        ("a,b,1\nb,a,9\n", ["--directed", "--duplicates 'sum'"]),
        ("1 2\n2 1\n2 3\n", ["--directed", "--undirected"]),
        ("0,1,1\n1,0,1\n1,1,0\n", ["--source-column 0", "--target-column 1"]),
    ],
)
def test_a_doubtful_file_names_the_flags_that_settle_it(clcuda, text, flags):
    Path("doubtful.txt").write_text(text)
    status, _, err = clcuda("wcc doubtful.txt")
    assert status and all(flag in err for flag in flags)


def saved(name="out.json"):
    return json.loads(Path(name).read_text("utf-8"))


def test_the_table_shows_the_top_and_the_file_holds_everything(clcuda):
    status, out, err = clcuda("pagerank karate.txt --tol 1e-6 --top 2 -o out.csv")
    expected = nx.pagerank(KARATE)
    assert (status, err) == (0, "")
    assert "34 vertices, 78 edges, undirected, weighted" in out
    assert "kernels engine" in out
    table = [line.split() for line in out.splitlines()[3:7]]
    assert table[:3] == [["vertex", "pagerank"], *([str(v), f"{expected[v]:.6g}"] for v in (33, 0))]
    assert table[3] == ["...", "and", "32", "more"]
    with open("out.csv", newline="") as file:
        found = {int(row["vertex"]): float(row["pagerank"]) for row in csv.DictReader(file)}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    "line, column, oracle",
    [
        (
            "pagerank --personalization 3 --tol 1e-6",
            "pagerank",
            lambda g: nx.pagerank(g, 0.85, {3: 1}),
        ),
        ("pagerank --unweighted --tol 1e-6", "pagerank", lambda g: nx.pagerank(g, weight=None)),
        ("katz --alpha 0.05", "katz", lambda g: nx.katz_centrality_numpy(g, 0.05)),
        ("eigenvector_centrality", "eigenvector", nx.eigenvector_centrality_numpy),
        ("hits", "hub", lambda g: nx.hits(g)[0]),
        ("betweenness", "betweenness", nx.betweenness_centrality),
        ("bfs --source 5", "distance", lambda g: nx.shortest_path_length(g, 5)),
        ("sssp --source 5", "distance", lambda g: nx.shortest_path_length(g, 5, weight="weight")),
        ("triangles", "triangles", nx.triangles),
        ("clustering --weighted", "clustering", lambda g: nx.clustering(g, weight="weight")),
        ("core-number", "core_number", nx.core_number),
        ("wcc", "component", lambda g: dict.fromkeys(g, 0)),
        ("scc --directed", "component", lambda g: {v: v for v in g}),
    ],
)
def test_values_for_vertices(clcuda, line, column, oracle):
    assert clcuda(f"{line} -o out.json karate.txt")[0] == 0
    assert {row["vertex"]: row[column] for row in saved()} == pytest.approx(oracle(KARATE))


@pytest.mark.parametrize(
    "line, summary, rows",
    [
        ("louvain --seed 1", "4 communities, modularity 0.44", 34),
        ("label-propagation", "3 communities", 34),
        ("k-truss -k 4", "25 edges", 25),
        ("jaccard", "78 edges", 78),
        ("sorensen", "78 edges", 78),
        ("overlap", "78 edges", 78),
        ("leiden --seed 1", "4 communities, modularity 0.44", 34),
        ("edge-betweenness", "0.127", 78),
        ("k-core -k 4", "10 vertices, 25 edges", 25),
        ("mst", "34 vertices, 33 edges, weight 68", 33),
        ("ego --source 16", "3 vertices, 3 edges", 3),
        ("random-walks --length 2 --q 2", "34 walks", 102),
    ],
)
def test_other_results(clcuda, line, summary, rows):
    assert summary in clcuda(f"{line} karate.txt -o out.json")[1]
    assert len(saved()) == rows


def test_unreachable_is_null(clcuda):
    assert "reached 17 of 34" in clcuda("bfs karate.txt --source 0 --depth-limit 1 -o out.json")[1]
    assert saved()[33] == {"vertex": 33, "distance": None, "predecessor": None}


def test_ids_stay_text(clcuda):
    risky = ["=1+1", "+SUM(A1)", "-x", "@a", "007", "1e5", "1/2", "MARCH1", "TRUE", "1" * 17, "'a"]
    safe = ["12", "-5", "a,b", "Zoë", "may", "$x^$", "\x1b[2J"]
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        rows = [("source", "target"), *(("hub", name) for name in risky + safe)]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    status, out, _ = clcuda("pagerank in.csv -o out.csv --top 30 --plot out.svg")
    assert status == 0
    assert "\x1b" not in out
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("out.csv", newline="", encoding="utf-8-sig") as file:
        cells = {row["vertex"] for row in csv.DictReader(file)}
    assert cells == {"hub", *safe, *("'" + name for name in risky)}
    assert "$x^$" in Path("out.svg").read_text("utf-8")
    assert clcuda("bfs in.csv --source 007 -o out.json")[0] == 0
    assert {row["vertex"] for row in saved()} == {"hub", *safe, *risky}


def test_a_chart_has_a_default_name(clcuda):
    assert "wrote sssp.png" in clcuda("sssp karate.txt --source 0 --plot")[1]
    assert Path("sssp.png").read_bytes().startswith(b"\x89PNG")


def test_a_layout_is_drawn_in_the_colours_of_its_communities(clcuda):
    nx.write_edgelist(nx.ring_of_cliques(3, 6), "ring.txt", data=False)
    out = clcuda("layout ring.txt --seed 1 --max-iter 50 --plot -o out.json")[1]
    assert "3 communities" in out and list(saved()[0]) == ["vertex", "x", "y", "community"]
    pixels = (
        (pytest.importorskip("matplotlib.image").imread("layout.png")[..., :3] * 255)
        .round()
        .reshape(-1, 3)
    )
    colours = [(31, 119, 180), (255, 127, 14), (44, 160, 44), (214, 39, 40)]
    assert [(pixels == colour).all(1).sum() > 500 for colour in colours] == [1, 1, 1, 0]


def test_long_work_shows_progress_on_standard_error(clcuda, monkeypatch):
    monkeypatch.setattr(graph_progress, "_PATIENCE", 0)
    monkeypatch.setattr(graph_progress, "_IN_A_LOG", 0.001)
    _, out, err = clcuda("betweenness karate.txt")
    assert "/34" in err
    assert "/34" not in out
    assert clcuda("betweenness karate.txt --quiet")[2] == ""


@pytest.mark.parametrize(
    "line, message",
    [
        ("bfs karate.txt", "bfs needs --source"),
        ("bfs karate.txt --source 99", "source 99 is not in the graph"),
        ("wcc karate.txt --alpha 1", "wcc takes no --alpha; that is for pagerank, katz"),
        ("wcc absent.txt", "absent.txt"),
        ("wcc karate.txt -o out.xls", "ends in .csv or .json"),
        ("wcc karate.txt -o nowhere/out.csv", "no folder nowhere"),
        ("wcc wide.csv -o wide.csv", "would overwrite"),
        ("wcc wide.csv", "choose with --weight-column, or --no-weights"),
        ("pagerank karate.txt --max-iter 1", "raise --max-iter or --tol"),
        ("pagerank karate.txt --engine cugraph", "needs an NVIDIA GPU"),
        ("pagerank karate.txt --no-weights --weighted", "has no weights"),
    ],
)
def test_mistakes_are_explained(clcuda, line, message):
    Path("wide.csv").write_text("source,target,a,b\n1,2,3,4\n")
    status, out, err = clcuda(line)
    assert (status, out) == (1, "")
    assert message in err


def run_script(path, *args, monkeypatch):
    monkeypatch.setattr(sys, "argv", [path, *args])
    return runpy.run_path(str(ROOT / path))["main"]()


def test_the_example_finds_the_brokers(capsys, monkeypatch):
    run_script("examples/graph_pipeline.py", monkeypatch=monkeypatch)
    top = {line.split()[0] for line in capsys.readouterr().out.splitlines()[1:4]}
    assert top == {"oslo-0", "lima-0", "pune-0"}


def test_the_benchmark_checks_its_results_and_names_absent_peers(capsys, monkeypatch):
    for peer in "networkit", "igraph":
        monkeypatch.setitem(sys.modules, peer, None)
    options = "--scale", "8", "--repeats", "1", "--only", "bfs", "spanning tree", "leiden"
    assert run_script("benchmarks/graphs.py", *options, monkeypatch=monkeypatch) == 0
    out = capsys.readouterr().out
    assert "networkit is absent" in out
    assert out.count("| no peer: not checked") == 3
