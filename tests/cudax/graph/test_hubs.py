"""Rows that are cut into pieces, and loops that run ahead of the host, give NetworkX's answers."""

import random

import networkx as nx
import pytest

from clcuda.cudax import graph as cg
from clcuda.cudax.graph.kernels import betweenness, launch, products

KERNELS = {"engine": "kernels"}


def with_hubs(directed):
    """Rows of one piece, of one edge more and of several pieces, on a ring with a long tail."""
    rng = random.Random(1)
    made = nx.cycle_graph(600, nx.DiGraph if directed else nx.Graph)
    for hub, degree in enumerate((128, 129, 520), 600):
        made.add_edges_from((hub, v) for v in rng.sample(range(600), degree))
        made.add_edges_from((v, hub) for v in list(made[hub])[: 1 + 300 * (hub == 602)])
    nx.add_path(made, [0, *range(603, 630)])
    for edge in made.edges.values():
        edge["weight"] = rng.randrange(1, 5) / 2
    return cg.Graph.from_networkx(made), made


@pytest.mark.parametrize("directed", [False, True])
def test_searches(device, directed, monkeypatch):
    monkeypatch.setattr(launch, "GPU_WORK_LIMIT", 100)
    ours, theirs = with_hubs(directed)
    hops = cg.bfs(ours, 602, **KERNELS).distances
    assert dict(hops) == nx.single_source_shortest_path_length(theirs, 602)
    for weight in (None, "weight"):
        options = {"k": 5, "seed": 2, "weight": weight, "endpoints": directed}
        found = cg.betweenness_centrality(ours, **options, **KERNELS)
        assert dict(found) == pytest.approx(nx.betweenness_centrality(theirs, **options), abs=1e-12)


@pytest.mark.parametrize("weight", [None, "weight"])
def test_edge_betweenness_in_batches_of_sources(device, weight, monkeypatch):
    ours, theirs = with_hubs(directed=True)
    monkeypatch.setattr(betweenness, "_MOST_BYTES", 90 * len(theirs))
    options = {"k": 3, "seed": 2, "weight": weight}
    found = cg.edge_betweenness_centrality(ours, **options, **KERNELS)
    assert dict(found) == pytest.approx(nx.edge_betweenness_centrality(theirs, **options))


@pytest.mark.parametrize("weight", [None, "weight"])
def test_betweenness_has_the_same_bits_however_threads_share_it(device, weight, monkeypatch):
    ours, found = with_hubs(directed=False)[0], set()
    for limit in (0, 10**6):  # a whole grid, and one block
        monkeypatch.setattr(launch, "GPU_WORK_LIMIT", limit)
        scores = cg.betweenness_centrality(ours, 3, seed=2, weight=weight, **KERNELS)
        found.add(scores.array.tobytes())
    assert len(found) == 1


def test_pagerank_stops_at_networkx_s_step(device, monkeypatch):
    monkeypatch.setattr(products, "_LONGEST_SLICE", 2)
    ours, theirs = with_hubs(directed=False)
    found = cg.pagerank(ours, tol=1e-7, **KERNELS)
    assert dict(found) == pytest.approx(nx.pagerank(theirs, tol=1e-7), rel=1e-11)
    with pytest.raises(cg.ConvergenceError):
        cg.pagerank(ours, tol=1e-7, max_iter=3, **KERNELS)


def test_a_weight_that_a_distance_absorbs(device):
    theirs = nx.Graph()
    theirs.add_weighted_edges_from([(0, 1, 1.0), (1, 2, 1e-20), (2, 3, 1.0)])
    found = cg.betweenness_centrality(cg.Graph.from_networkx(theirs), weight="weight", **KERNELS)
    assert dict(found) == pytest.approx({0: 0, 1: 2 / 3, 2: 2 / 3, 3: 0})
