"""The graph algorithms on an OpenCL device that has small blocks, or lacks a feature."""

import networkx as nx
import pytest

import clcuda.api as cu
from clcuda.cudax import graph as cg
from clcuda.cudax.graph.kernels import launch

pytestmark = pytest.mark.opencl


@pytest.fixture
def opencl():
    with cu.device("opencl") as device:
        yield device


def test_blocks_shrink_to_whole_warps(opencl, monkeypatch):
    monkeypatch.setattr(opencl, "limits", opencl.limits._replace(threads=48))
    known = nx.gnm_random_graph(70, 200, seed=1)
    graph = cg.Graph.from_networkx(known)
    assert dict(cg.pagerank(graph)) == pytest.approx(nx.pagerank(known), abs=1e-4)
    assert dict(cg.betweenness_centrality(graph)) == pytest.approx(nx.betweenness_centrality(known))
    assert dict(cg.core_number(graph)) == nx.core_number(known)


@pytest.mark.parametrize("lack", ["float64", "64-bit atomics", "blocks of 32 threads"])
def test_a_lack_is_named(opencl, monkeypatch, lack):
    monkeypatch.setattr(opencl, "features", opencl.features - {lack})
    if "blocks" in lack:
        monkeypatch.setattr(opencl, "limits", opencl.limits._replace(threads=16))
    monkeypatch.setattr(launch, "_module", launch._module.__wrapped__)  # nothing compiled earlier
    monkeypatch.setattr(launch, "_fill", cu.defkernel(launch._fill.__wrapped__))
    with pytest.raises(cg.EngineError, match=f"needs {lack}, which opencl:0 lacks"):
        cg.sssp(cg.Graph.from_networkx(nx.karate_club_graph()), 0)
