"""Loops that the device ends stop at the right step, and the host does not wait for each one."""

from collections import Counter
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pytest

from clcuda.cudax import graph as cg
from clcuda.cudax.graph import progress
from clcuda.cudax.graph.kernels import products

KERNELS = {"engine": "kernels"}


@contextmanager
def counted_steps():
    steps = Counter()
    token = progress.watcher.set(lambda unit, count, total: steps.update({unit: count}))
    try:
        yield steps
    finally:
        progress.watcher.reset(token)


@pytest.mark.parametrize(
    "run",
    [
        lambda g: cg.eigenvector_centrality(g, tol=1e-4, **KERNELS),
        lambda g: cg.eigenvector_centrality(g, **KERNELS),
        lambda g: cg.hits(g, **KERNELS),
        lambda g: cg.label_propagation(g, iterations=40, **KERNELS),
    ],
    ids=["power iteration", "lanczos", "hits", "labels"],
)
def test_the_host_waits_seldom(standin, run):
    graph = cg.Graph.from_networkx(nx.path_graph(80))
    with counted_steps() as steps:
        run(graph)
    standin.reset_counts()
    run(graph)
    assert 3 * standin.work["waits"] < steps["iterations"]


def test_louvain_waits_for_a_level_and_not_for_its_passes(standin):
    graph = cg.Graph.from_networkx(nx.gnm_random_graph(40, 160, seed=1))
    single = cg.Graph.from_networkx(nx.Graph([(0, 1), (1, 2), (3, 4)]))
    passes, waits = [], []
    for each in graph, single:
        cg.louvain(each, seed=1, max_level=1, **KERNELS)
        standin.reset_counts()
        with counted_steps() as steps:
            cg.louvain(each, seed=1, max_level=1, **KERNELS)
        passes.append(steps["passes"])
        waits.append(standin.work["waits"])
    assert passes[0] > passes[1] and waits[0] <= waits[1] + 3


def test_power_iteration_stops_at_networkx_s_step(device):
    theirs = nx.lollipop_graph(4, 6)
    ours = cg.Graph.from_networkx(theirs)
    with counted_steps() as steps:
        found = cg.eigenvector_centrality(ours, tol=1e-7, **KERNELS)
    last = steps["iterations"]
    assert dict(found) == pytest.approx(nx.eigenvector_centrality(theirs, last, 1e-7), rel=1e-11)
    with pytest.raises(nx.PowerIterationFailedConvergence):
        nx.eigenvector_centrality(theirs, last - 1, 1e-7)
    with pytest.raises(cg.ConvergenceError):
        cg.eigenvector_centrality(ours, last - 1, 1e-7, **KERNELS)


def test_a_fixed_number_of_steps_and_a_hub_that_is_cut(device, monkeypatch):
    monkeypatch.setattr(products, "_LONGEST_SLICE", 1)
    theirs = nx.DiGraph([(v, 0) for v in range(1, 140)] + [(0, 1), (1, 2), (2, 140), (0, 141)])
    ours, google = cg.Graph.from_networkx(theirs), nx.google_matrix(theirs)
    for steps in 1, 2, 17:
        expected = np.linalg.matrix_power(google, steps).mean(0)
        found = cg.pagerank(ours, iterations=steps, **KERNELS)
        assert dict(found) == pytest.approx(dict(zip(theirs, expected, strict=True)), rel=1e-12)
    for found, expected in zip(cg.hits(ours, **KERNELS), nx.hits(theirs), strict=True):
        assert dict(found) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("iterations", [0, 1, 128, 129, 258])
def test_labels_that_swing_for_ever(device, iterations):
    star = cg.Graph.from_edges([0, 0], [1, 2], directed=False)
    found = cg.label_propagation(star, iterations=iterations, **KERNELS)
    expected = [1, 0, 0] if iterations % 2 else [0, 1, 1] if iterations else [0, 1, 2]
    assert found.array.tolist() == expected


@pytest.mark.parametrize("tol", [None, 1e-6])
def test_an_overflow_ends_the_loop(device, tol):
    theirs = nx.path_graph(5)
    nx.set_edge_attributes(theirs, 1e200, "weight")
    with pytest.raises(ValueError, match="weights are too large"):
        cg.eigenvector_centrality(
            cg.Graph.from_networkx(theirs), tol=tol, weight="weight", **KERNELS
        )
