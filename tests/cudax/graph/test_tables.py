"""Graphs and results as pandas and Arrow tables."""

import math
import sys

import pytest

from clcuda.cudax import graph as cg


@pytest.mark.parametrize("ids", [list("abc"), [2**60 + 1, 2**60 + 3, 2**60 + 5]])
def test_every_kind_of_result(ids):
    a, b, c = ids
    graph = cg.Graph.from_edges([a], [b], [2.5], vertices=ids, directed=True)
    edge, start = {"source": [a], "target": [b]}, [[0, 1], [2, 3], [4, 5]]
    paths = {"vertex": ids, "distance": [0, 2.5, math.inf], "predecessor": [None, a, None]}
    for result, expected in [
        (graph, edge | {"weight": [2.5]}),
        (graph.degrees(), {"vertex": ids, "degree": [1, 1, 0]}),
        (cg.weakly_connected_components(graph), {"vertex": ids, "component": [0, 0, 1]}),
        (cg.sssp(graph, a), paths),
        (cg.edge_betweenness_centrality(graph, None, False), edge | {"edge_betweenness": [1]}),
        (cg.random_walks(graph, [a, c]), {"walk": [0, 0, 1], "step": [0, 1, 0], "vertex": ids}),
        (cg.sample_neighbors(graph, [a], [1]), {"hop": [0]} | edge | {"weight": [2.5]}),
        (
            cg.forceatlas2_layout(graph, start, max_iter=0),
            {"vertex": ids, "x": [0, 2, 4], "y": [1, 3, 5]},
        ),
    ]:
        assert list(result.to_arrow().to_pydict().items()) == list(expected.items())
        frame = result.to_pandas().astype(object)
        assert frame.where(frame.notna(), None).to_dict("list") == expected


def test_a_frame_is_a_copy_and_makes_the_graph_again():
    graph = cg.Graph.from_edges([1, 2], [2, 3], [5, 6])
    degrees = graph.degrees()
    frame = degrees.to_pandas()
    frame.loc[0] = 9
    assert dict(degrees) == {1: 1, 2: 2, 3: 1}
    assert cg.Graph.from_dataframe(graph.to_pandas()).to_arrow() == graph.to_arrow()


def test_ids_of_mixed_types_and_a_missing_library(monkeypatch):
    degrees = cg.Graph.from_edges([1, "a"], ["a", (2, 3)]).degrees()
    assert degrees.to_pandas()["vertex"].tolist() == [1, "a", (2, 3)]
    with pytest.raises(TypeError, match="no one type for the ids in the column 'vertex'"):
        degrees.to_arrow()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="to_pandas needs pandas"):
        degrees.to_pandas()
